"""The envelope, error numbers and shared shapes of /api/v1."""

import re
from functools import cache
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse
from pydantic import UUID4, UUID5, AfterValidator, BaseModel, ValidationError, create_model
from pydantic_core import to_json

from memobase.api.problems import as_problem
from memobase.errors import Problem

Id = UUID4 | UUID5
BlobTypeName = Literal["chat", "summary", "doc", "code", "image", "transcript"]

# These travel as HTTP statuses too. Every other failure is HTTP 200, which `get_or_create_user` depends on.
_HTTP_STATUSES = (401, 429)
_ERRNO_OF_STATUS = {402: 503, 409: 500, 413: 400, 422: 400}


@cache
def envelope_of(data: Any) -> type[BaseModel]:
    """For the OpenAPI document, in which a name cannot hold brackets."""
    name = "".join(re.findall(r"\b(?!None)[A-Z]\w+", str(data))) or "Empty"
    return create_model(f"{name}Envelope", data=(data and data | None, ...), errno=(int, ...), errmsg=(str, ...))


class Identified(BaseModel):
    id: UUID | str


class Mistake(BaseModel):
    type: str
    loc: list[str | int]
    msg: str
    input: Any = None


class Mistakes(BaseModel):
    detail: list[Mistake]


class Errno(Problem):
    """A failure for which Memobase has a number of its own."""

    def __init__(self, errno: int, detail: str) -> None:
        super().__init__(detail)
        self.status = errno


class Bare(Exception):
    """A failure that Memobase answers outside the envelope, as `{"detail": ...}`."""

    def __init__(self, status: int, detail: str | list[Mistake]) -> None:
        self.status, self.detail = status, detail


def _not_negative(number: int) -> int:
    if number < 0:
        raise Errno(500, "A limit, page or offset cannot be negative.")
    # PostgreSQL's limits and offsets have 64 bits, and an offset may be the product of two.
    return min(number, 2**31)


Limit = Annotated[int, AfterValidator(_not_negative)]


def mistakes_in(part: str, error: ValidationError) -> list[Mistake]:
    return [
        Mistake(type=item["type"], loc=[part, *item["loc"]], msg=item["msg"], input=item["input"])
        for item in error.errors(include_url=False)[:20]
    ]


def _json(body: Any, status: int = 200) -> HttpResponse:
    return HttpResponse(to_json(body), "application/json", status=status)


def success(data: Any) -> HttpResponse:
    return _json({"data": data, "errno": 0, "errmsg": ""})


def failure(error: Exception) -> HttpResponse:
    if isinstance(error, Bare):
        return _json({"detail": error.detail}, error.status)
    problem = as_problem(error)
    body = {"data": None, "errno": _ERRNO_OF_STATUS.get(problem.status, problem.status), "errmsg": problem.detail}
    response = _json(body, problem.status if problem.status in _HTTP_STATUSES else 200)
    if problem.retry_after is not None:
        response["Retry-After"] = problem.retry_after
    return response
