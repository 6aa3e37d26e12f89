"""Building blocks for what callers send and get."""

from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from memobase.access import Namespace

Item = TypeVar("Item")


def _plausible(moment: datetime) -> datetime:
    # Near year 1 or 9999, a change of time zone overflows.
    if not 1000 <= moment.year <= 9000:
        raise ValueError("the year must be from 1000 to 9000")
    return moment


Moment = Annotated[datetime, AfterValidator(_plausible)]


class Input(BaseModel):
    """Unknown fields are refused: a misspelt `namespace` must not send a write to the default one."""

    model_config = ConfigDict(extra="forbid")


class Output(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class PageQuery(Input):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = None


class NamespaceQuery(Input):
    namespace: list[Namespace] = []


class Page(BaseModel, Generic[Item]):
    results: list[Item]
    next: str | None

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        """OpenAPI allows no brackets in a component's name."""
        return f"PageOf{params[0].__name__}"
