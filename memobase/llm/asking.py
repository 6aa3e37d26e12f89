"""Asking the operator's model for JSON, and telling an outage from a request that fails by itself."""

import secrets
from dataclasses import dataclass, replace
from typing import Any

from memobase import usage
from memobase.conf import config
from memobase.errors import QuotaSpent
from memobase.llm.completions import json_object_in
from memobase.llm.dialect import Question
from memobase.llm.endpoint import complete
from memobase.llm.failures import BadReply, ModelUnavailable, Overflow, Rejected
from memobase.models import Project

# An overloaded endpoint lets some calls through, so one good answer does not show that it is well.
CHECKS_BEFORE_BLAME = 3


@dataclass(frozen=True)
class Answer:
    data: dict[str, Any]
    text: str


def strict_object(**properties: Any) -> dict[str, Any]:
    """A JSON Schema object as OpenAI's strict mode demands it: every key required, and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def ask(
    project: Project,
    *,
    system: str,
    prompt: str,
    schema: dict[str, Any],
    example: tuple[str, str] | None = None,
    model: str | None = None,
) -> Answer:
    """One JSON object with at least the schema's first key. Usage is counted, and the quota is checked first."""
    _require_model(project)
    model, question = model or config.best_llm_model, Question(system, prompt, schema, example)
    try:
        text = complete(project, model, question)
    except Rejected:
        # Only if a harmless request passes, and this one fails again, is it this request's fault.
        check(project, model, like=question)
        try:
            text = complete(project, model, question)
        except Rejected as again:
            if again.status == 500:
                check(project, model, like=question, times=CHECKS_BEFORE_BLAME)
            raise BadReply(f"The model's endpoint answered {again.status} to this request alone.", str(again)) from None
    return Answer(json_object_in(text, next(iter(schema["properties"]))), text)


def _require_model(project: Project) -> None:
    if not config.has_llm:
        raise ModelUnavailable("No model is set. Set MEMOBASE_LLM_API_KEY or MEMOBASE_LLM_BASE_URL.")
    try:
        usage.require_quota(project)
    except QuotaSpent as spent:
        raise ModelUnavailable(spent.detail) from None


def check(project: Project, model: str | None = None, *, like: Question | None = None, times: int = 1) -> None:
    """Make a small real call that holds no user's text. Raises ModelUnavailable with the cause."""
    if like and like.example:
        # The same instructions and schema, so that their rejection is not held against a user's text.
        harmless = replace(like, prompt=like.example[0])
    else:
        harmless = Question("Answer in JSON.", 'Say {"ok": true}.', strict_object(ok={"type": "boolean"}))
    for _ in range(times):
        # Or a gateway's cache could answer for a model that is down.
        unique = replace(harmless, prompt=f"(Check {secrets.randbelow(10**6)})\n{harmless.prompt}")
        try:
            complete(project, model or config.best_llm_model, unique)
        except Rejected as error:
            raise ModelUnavailable(str(error)) from None
        except Overflow:
            raise ModelUnavailable("The model's context cannot hold even the smallest batch.") from None
        except BadReply:
            # A poor answer is still an answer.
            continue
