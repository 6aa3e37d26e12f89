"""Errors as RFC 9457 problem documents."""

import logging
from http import HTTPStatus

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from rest_framework.exceptions import APIException

from memobase.errors import Invalid, NotFound, Problem, Unauthorized, Unavailable, describe, field_errors

logger = logging.getLogger(__name__)

CONTENT_TYPE = "application/problem+json"


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def as_problem(error: Exception) -> Problem:
    """What to tell the caller about any exception. The text of an unexpected one stays out of the answer."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, ValidationError):
        return Invalid(describe(error), errors=field_errors(error))
    if isinstance(error, SuspiciousOperation):
        return Problem(str(error))
    if isinstance(error, OperationalError | InterfaceError):
        logger.warning("The database is unavailable: %s", type(error.__cause__).__name__)
        return Unavailable("The database is unavailable or its disk is full. Try again.", retry_after=1)
    if isinstance(error, APIException):
        problem = Problem(str(error.detail))
        problem.status = error.status_code
        return problem
    logger.error("A request failed", exc_info=error)
    problem = Problem("The server failed. Its log has the cause.")
    problem.status = 500
    return problem


def problem_response(problem: Problem) -> HttpResponse:
    document = ProblemDocument(title=HTTPStatus(problem.status).phrase, status=problem.status, detail=problem.detail)
    response = HttpResponse(to_json(dict(document) | problem.extra), CONTENT_TYPE, status=problem.status)
    if problem.retry_after is not None:
        response["Retry-After"] = problem.retry_after
    if isinstance(problem, Unauthorized):
        response["WWW-Authenticate"] = "Bearer"
    return response


@csrf_exempt
def unknown_route(request: HttpRequest) -> HttpResponse:
    return problem_response(NotFound("There is no such route. /docs lists them."))
