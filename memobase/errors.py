"""Failures that a caller or an operator is told about in words."""

from typing import Any

from pydantic import ValidationError


class SetupError(Exception):
    """The service cannot start as it is set up. The message says what to change."""


class Problem(Exception):
    """A refused request. Each interface renders it in its own error format."""

    status = 400

    def __init__(self, detail: str, *, retry_after: int | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.retry_after = retry_after
        self.extra = extra


class Unauthorized(Problem):
    status = 401


class QuotaSpent(Problem):
    status = 402


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    status = 404


class NoSuchUser(NotFound):
    def __init__(self) -> None:
        super().__init__("This user does not exist.")


class Conflict(Problem):
    status = 409


class Gone(Problem):
    status = 410


class TooLarge(Problem):
    status = 413


class Invalid(Problem):
    status = 422


class TooMany(Problem):
    status = 429


class Unavailable(Problem):
    status = 503


def field_errors(error: ValidationError) -> list[dict[str, str]]:
    """Name each bad field without repeating its value, which may be private."""
    return [
        {"field": ".".join(map(str, item["loc"])), "message": item["msg"].removeprefix("Value error, ")}
        for item in error.errors(include_url=False, include_input=False)[:20]
    ]


def describe(error: ValidationError) -> str:
    return "; ".join(f"{item['field']}: {item['message']}".removeprefix(": ") for item in field_errors(error))
