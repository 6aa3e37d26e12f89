"""One call to the operator's endpoint, made with what this process has learnt of the model."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from memobase import providers, usage
from memobase.conf import config
from memobase.jobs import MAX_RETRY_AFTER_SECONDS
from memobase.llm.completions import Completion, error_in, read_completion
from memobase.llm.dialect import Dialect, Question
from memobase.llm.failures import BadReply, CutOff, ModelUnavailable, Overflow, Rejected, TooSlow, Unanswered
from memobase.llm.patience import Patience
from memobase.masking import mask
from memobase.models import Project
from memobase.text import one_line, storable
from memobase.tokens import count_tokens

if TYPE_CHECKING:
    import openai

OPENAI_URL = "https://api.openai.com/v1"
CONNECT_SECONDS = 10
# Statuses that one request's own text often causes. Moderation and web firewalls answer 403.
MAYBE_OUR_TEXT = (400, 403, 422, 500)
# A gateway gave up waiting for the model. 524 is Cloudflare's.
GAVE_UP = (408, 504, 524)
# A complaint that shares this many characters in a row with the prompt is taken to quote it.
QUOTE_LENGTH = 20


@dataclass
class _Model:
    name: str
    dialect: Dialect = field(default_factory=Dialect)
    patience: Patience = field(default_factory=Patience)
    paused_until: float = 0


_model = cache(_Model)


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

    # No option switches these off, and they would send another account's headers, even its key, to our endpoint.
    for name in ("OPENAI_CUSTOM_HEADERS", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        os.environ.pop(name, None)
    return openai.OpenAI(**json.loads(options), http_client=openai.DefaultHttpxClient(**providers.route_options()))


def complete(project: Project, model_name: str, question: Question) -> str:
    """The text of the model's whole answer to the whole question."""
    model = _model(model_name)
    if (pause := model.paused_until - time.monotonic()) > 0:
        raise ModelUnavailable("The model's endpoint answered 429 and asked for a pause.", pause)
    # Without the example, which Ollama drops before it cuts anything else.
    tokens = count_tokens(question.system + question.prompt)
    completion = _negotiate(model, question, tokens)
    usage.count(
        project,
        calls=1,
        input_tokens=completion.input_tokens or count_tokens("".join([question.system, *question.turns])),
        output_tokens=completion.output_tokens or count_tokens(completion.text),
    )
    if completion.lost_part_of(tokens):
        raise Overflow("The endpoint cut the prompt to fit the model's context.")
    if completion.is_cut_off:
        raise CutOff("The model's reply was cut off.", completion.text)
    if completion.refusal is not None:
        raise BadReply("The model refused.", completion.refusal)
    return completion.text


def _negotiate(model: _Model, question: Question, tokens: int) -> Completion:
    """An option stays out only if that helped: an error may name it by chance, or because it quotes the user."""
    dialect = known = model.dialect
    while True:
        try:
            completion = read_completion(_post(model, dialect.request(question), tokens))
        except Rejected as rejection:
            if not (weaker := dialect.without(str(rejection))):
                raise
            dialect = weaker
        else:
            if dialect != known:
                model.dialect = dialect
            return completion


def _post(model: _Model, request: dict[str, Any], tokens: int) -> Any:
    import httpx2
    import openai

    chat = _client(json.dumps(client_options())).chat.completions.with_streaming_response
    seconds, started, content = model.patience.seconds_for(tokens), time.monotonic(), bytearray()
    try:
        timeout = openai.Timeout(seconds, connect=CONNECT_SECONDS)
        with chat.create(model=model.name, timeout=timeout, **request) as response:
            for chunk in response.iter_bytes():
                content += chunk
                # Some endpoints send blank lines while they wait, which would put the client's timeout off for ever.
                if chunk.isspace() and time.monotonic() - started > seconds:
                    raise TimeoutError
    except openai.APIStatusError as error:
        raise _failure(model, request, error.status_code, error.body, error.response.headers) from None
    except (openai.APIConnectionError, httpx2.RequestError, TimeoutError):
        if time.monotonic() - started < seconds:
            raise Unanswered("The model's endpoint cannot be reached.") from None
        model.patience.note_timeout(seconds)
        raise TooSlow(f"The model did not answer in {seconds:.0f} s.") from None
    model.patience.note_answer(time.monotonic() - started)
    try:
        body = json.loads(content.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    if reported := error_in(body):
        code = str(reported.get("code")) if isinstance(reported, dict) else ""
        status = int(code) if code in map(str, range(400, 600)) else 500
        raise _failure(model, request, status, reported, response.headers)
    return body


def _failure(model: _Model, request: dict[str, Any], status: int, body: Any, headers: Mapping[str, str]) -> Exception:
    if 300 <= status < 400:
        return ModelUnavailable(f"The model's endpoint answered {status}. Redirects are not followed: set its new URL.")
    complaint = providers.complaint_in(body)
    if providers.is_too_large(status, complaint):
        return Overflow("The prompt does not fit the model's context.")
    detail = mask(storable(one_line(complaint[:5000])).replace(config.llm_api_key or "\0", "[credential]"))[:300]
    if status in MAYBE_OUR_TEXT:
        return Rejected(status, f"The model's endpoint answered {status}: {detail}")
    # The other failures are logged as they are.
    prompt = request["messages"][-1]["content"]
    if any(detail[at : at + QUOTE_LENGTH] in prompt for at in range(len(detail) - QUOTE_LENGTH + 1)):
        detail = "(left out, since it quotes the prompt)"
    cause = f"The model's endpoint answered {status}: {detail}"
    if pause := min(providers.retry_after(headers) or 0, MAX_RETRY_AFTER_SECONDS):
        if status == 429:
            model.paused_until = time.monotonic() + pause
        return ModelUnavailable(cause, pause)
    if status in GAVE_UP:
        return TooSlow(cause)
    return Unanswered(cause) if status > 500 else ModelUnavailable(cause)
