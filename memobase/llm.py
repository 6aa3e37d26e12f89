"""Asking the operator's model for JSON, and telling an outage from a request that fails by itself."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

from memobase import usage
from memobase.conf import config
from memobase.errors import Invalid, QuotaSpent
from memobase.jobs import MAX_RETRY_AFTER_SECONDS, Postponed
from memobase.masking import mask
from memobase.models import Project
from memobase.text import one_line, storable, storable_json
from memobase.tokens import count_tokens

if TYPE_CHECKING:
    import openai

OPENAI_URL = "https://api.openai.com/v1"
# Statuses that one request's own text can cause. All others are the endpoint's trouble.
# Moderation and web firewalls answer 403.
MAYBE_OUR_TEXT = (400, 403, 422, 500)
# A gateway gave up waiting for the model. 524 is Cloudflare's.
GAVE_UP = (408, 504, 524)
_OVERFLOW = re.compile(
    r"context.{0,20}(length|size|window|limit)|too (long|large|many tokens)|maximum.{0,30}tokens|token count", re.I
)
_FORMAT = re.compile(r"response.?format|json.?schema|json.?object|structured.?output", re.I)
_WEAKER_FORMAT = {"json_schema": "json_object", "json_object": None}


class ModelUnavailable(Postponed):
    """No request would succeed now. Waiting is the cure, and no blob is to blame."""


class TooSlow(ModelUnavailable):
    """The model hangs, or needs longer for a request of this size than anybody waits."""


class BadReply(Postponed):
    """The model works, but not on this request. `reply` may quote the user, so it is never logged."""

    def __init__(self, cause: str, reply: str = "") -> None:
        super().__init__(cause)
        self.reply = reply


class CutOff(BadReply):
    """The answer did not fit. A smaller request may."""


class Overflow(CutOff):
    """The prompt did not fit the model's context."""


@dataclass(frozen=True)
class Answer:
    data: dict[str, Any]
    text: str


@dataclass
class _Dialect:
    """What this process has learnt of a model from its refusals."""

    options: dict[str, Any] = field(default_factory=lambda: {"temperature": 0.2})
    json_mode: str | None = "json_schema"
    paused_until: float = 0


@cache
def _dialect(model: str) -> _Dialect:
    return _Dialect()


def client_options() -> dict[str, Any]:
    """Every option is explicit, so that stray OPENAI_* variables cannot redirect users' text."""
    return {
        "base_url": config.llm_base_url or OPENAI_URL,
        "api_key": config.llm_api_key or "none",
        "default_headers": config.llm_openai_default_header,
        "default_query": config.llm_openai_default_query,
        "max_retries": 0,
    }


@cache
def _client(options: str) -> "openai.OpenAI":
    # Imported late: it takes a second and 40 MB, which a process without a model never needs.
    import openai

    return openai.OpenAI(**json.loads(options), timeout=openai.Timeout(config.llm_timeout, connect=10))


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
    if not config.has_llm:
        raise ModelUnavailable("No model is set. Set MEMOBASE_LLM_API_KEY or MEMOBASE_LLM_BASE_URL.")
    try:
        usage.require_quota(project)
    except QuotaSpent as spent:
        raise ModelUnavailable(spent.detail) from None
    model, texts = model or config.best_llm_model, [system, *(example or ()), prompt]
    try:
        text = _complete(project, model, texts, schema)
    except _Suspect:
        # Only if a trivial request passes, and this one fails again, is it this request's fault.
        check(project, model)
        try:
            text = _complete(project, model, texts, schema)
        except _Suspect as again:
            raise BadReply(f"The model's endpoint answered {again.status} to this request alone.", str(again)) from None
    return Answer(json_object_in(text, next(iter(schema["properties"]))), text)


def check(project: Project, model: str | None = None) -> None:
    """Make the smallest real call. Raises ModelUnavailable with the cause."""
    schema = strict_object(ok={"type": "boolean"})
    try:
        _complete(project, model or config.best_llm_model, ["Answer in JSON.", 'Say {"ok": true}.'], schema)
    except _Suspect as error:
        raise ModelUnavailable(str(error)) from None
    except BadReply:
        # A poor answer is still an answer.
        return


def json_object_in(text: str, key: str) -> dict[str, Any]:
    """Find the object after any reasoning, fence or prose. Broken JSON is not repaired: half an answer is none."""
    decoder = json.JSONDecoder(strict=False)
    thinking_ends = text.find("</think>")
    if thinking_ends < 0 and text.lstrip().startswith("<think>"):
        thinking_ends = len(text)
    for opening in islice(re.finditer(r'\{\s*"', text), 1000):
        with suppress(ValueError, RecursionError, Invalid):
            found, end = decoder.raw_decode(text, opening.start())
            if key in found and end > thinking_ends:
                return storable_json(found)
    raise BadReply("The model's reply was not JSON of the shape asked for." if text else "The reply was empty.", text)


class _Suspect(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _complete(project: Project, model: str, texts: list[str], schema: dict[str, Any]) -> str:
    import openai

    dialect = _dialect(model)
    if (pause := dialect.paused_until - time.monotonic()) > 0:
        raise ModelUnavailable("The model's endpoint answered 429 and asked for a pause.", pause)
    request = _request(dialect, texts, schema)
    try:
        completion = _client(json.dumps(client_options())).chat.completions.create(model=model, **request)
        choice = completion.choices[0]
        text = storable(choice.message.content or "")
    except openai.APIStatusError as error:
        _adapt_or_raise(dialect, request, error)
        return _complete(project, model, texts, schema)
    except openai.APITimeoutError:
        raise TooSlow("The model did not answer in time.") from None
    except openai.APIConnectionError:
        raise ModelUnavailable("The model's endpoint cannot be reached.") from None
    except (AttributeError, IndexError, TypeError, ValueError):
        # The client does not validate, so a proxy's page or an empty list of choices ends here.
        raise _Suspect(200, "The model's endpoint did not answer with a chat completion.") from None

    input_tokens = getattr(completion.usage, "prompt_tokens", None) or count_tokens("".join(texts))
    output_tokens = getattr(completion.usage, "completion_tokens", None) or count_tokens(text)
    usage.count(project, calls=1, input_tokens=input_tokens, output_tokens=output_tokens)
    if choice.finish_reason == "length":
        raise CutOff("The model's reply was cut off.", text)
    if choice.message.refusal or choice.finish_reason == "content_filter":
        raise BadReply("The model refused.", storable(choice.message.refusal or ""))
    return text


def _request(dialect: _Dialect, texts: list[str], schema: dict[str, Any]) -> dict[str, Any]:
    """No token limit is sent: providers disagree on its name, and reasoning models spend it on thinking."""
    request, (system, *turns) = dict(dialect.options), texts
    if dialect.json_mode == "json_schema":
        described = {"name": "answer", "strict": True, "schema": schema}
        request["response_format"] = {"type": "json_schema", "json_schema": described}
    else:
        system += f"\nThe JSON follows this schema: {json.dumps(schema)}"
        if dialect.json_mode:
            request["response_format"] = {"type": dialect.json_mode}
    chat = [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), turns)]
    return request | {"messages": [{"role": "system", "content": system}, *chat]}


def _adapt_or_raise(dialect: _Dialect, request: dict[str, Any], error: "openai.APIStatusError") -> None:
    """Return only after dropping an option that the endpoint rejected."""
    status, said = error.status_code, error.message
    if status in MAYBE_OUR_TEXT:
        if "temperature" in said and "temperature" in request:
            dialect.options = {}
            return
        if _FORMAT.search(said) and "response_format" in request:
            dialect.json_mode = _WEAKER_FORMAT[request["response_format"]["type"]]
            return
    if status == 413 or (status in MAYBE_OUR_TEXT and _OVERFLOW.search(said)):
        raise Overflow("The prompt does not fit the model's context.") from None

    detail = error.body.get("message", said) if isinstance(error.body, dict) else said
    detail = mask(storable(one_line(str(detail))).replace(config.llm_api_key or "\0", "[credential]"))[:300]
    cause = f"The model's endpoint answered {status}: {detail}"
    if status in MAYBE_OUR_TEXT:
        raise _Suspect(status, cause) from None
    retry_after = error.response.headers.get("retry-after", "")
    pause = min(float(retry_after), MAX_RETRY_AFTER_SECONDS) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else None
    if status == 429 and pause:
        dialect.paused_until = time.monotonic() + pause
    raise (TooSlow if status in GAVE_UP else ModelUnavailable)(cause, pause) from None
