"""The model's answer, checked field by field. One bad operation is refused, and the rest stands."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, StrictInt, ValidationError

from memobase.llm import Answer, WrongShape
from profiles.schemas import TypeName

Verb = Literal["add", "update", "replace", "confirm", "retract"]
IMPORTANCE = {"low": 0.3, "medium": 0.5, "high": 0.8}
PLACEHOLDERS = {"", "null", "none", "unknown", "n/a"}


def _or_none(value: Any) -> Any:
    return None if isinstance(value, str) and value.strip().lower() in PLACEHOLDERS else value


Day = Annotated[Annotated[date, Field(gt=date(1000, 1, 1), lt=date(9000, 1, 1))] | None, BeforeValidator(_or_none)]
Words = Annotated[Annotated[str, Field(max_length=8000)] | None, BeforeValidator(_or_none)]


class Operation(BaseModel):
    cited: list[StrictInt] = Field(alias="from", min_length=1)
    op: Verb
    known: StrictInt | None = None
    text: Words = None
    type: TypeName = "fact"
    importance: Literal["low", "medium", "high"] = "medium"
    slot: Words = None
    about: Day = None
    until: Day = None
    lasting: bool = True
    entities: list[Annotated[str, Field(max_length=256)]] = Field([], max_length=100)


class Tag(BaseModel):
    tag: str
    value: Words = None


class Reply(BaseModel):
    memories: list[Any]
    summary: str
    sessions: list[str] | None = None
    tags: list[Tag] | None = None


def read_reply(answer: Answer) -> Reply:
    try:
        return Reply.model_validate(answer.data)
    except ValidationError:
        raise WrongShape(answer.text) from None


def read_operation(raw: Any) -> Operation | None:
    try:
        return Operation.model_validate(raw)
    except ValidationError:
        return None
