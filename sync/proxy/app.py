"""/v1/chat/completions and /v1/models: the operator's endpoint, with memory. A stream holds no thread."""

import asyncio
import json
import logging
from collections.abc import Callable, Iterator
from functools import cache
from io import BytesIO
from typing import Any, NamedTuple

import httpx2
from django.http import JsonResponse

from memobase.api.bridge import receive_body, send_response
from memobase.api.problems import as_problem
from memobase.api.threads import in_thread
from memobase.conf import config
from memobase.credentials import authenticate, bearer_secret
from memobase.errors import NotFound, Problem, TooMany, Unavailable
from memobase.llm import client_options
from memobase.llm.dialect import SYSTEM_ROLE_COMPLAINT
from memobase.providers import route_options
from memobase.text import require_few_values
from sync.proxy import turns
from sync.proxy.replies import END_OF_STREAM, read_reply
from sync.proxy.turns import Options, Turn

logger = logging.getLogger(__name__)

CHAT, ONE_MODEL = ("POST", "/v1/chat/completions"), "/v1/models/"
ROUTES = (CHAT, ("GET", "/v1/models"), ("GET", ONE_MODEL + "{id}"))
MAX_OPEN_CHATS = 1000
PASSED_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")


class BadGateway(Problem):
    status = 502


class _Forwarding(NamedTuple):
    request: httpx2.Request
    # What to send if the model's template refuses the message that we added.
    instead: Iterator[httpx2.Request]
    turn: Turn | None


@cache
def _upstream() -> httpx2.AsyncClient:
    options = client_options()
    return httpx2.AsyncClient(
        base_url=options["base_url"],
        headers={"Authorization": f"Bearer {options['api_key']}", **(options["default_headers"] or {})},
        params=options["default_query"],
        timeout=httpx2.Timeout(config.llm_timeout, connect=10, pool=0.1),
        limits=httpx2.Limits(max_connections=MAX_OPEN_CHATS),
        **route_options(),
    )


async def proxy(scope: Any, receive: Any, send: Any) -> None:
    try:
        request, instead, turn = await _prepare(scope, receive)
        if scope["path"].startswith(ONE_MODEL):
            await send_response(await _listed_model(request, scope["path"].removeprefix(ONE_MODEL)), send)
            return
    except Exception as error:
        await _refuse(as_problem(error), send)
        return
    relay = _Relay(send, turn)
    # When the app leaves, closing the upstream request stops a generation that nobody will read.
    relaying, leaving = asyncio.create_task(relay.run(request, instead)), asyncio.create_task(receive())
    await asyncio.wait([relaying, leaving], return_when=asyncio.FIRST_COMPLETED)
    leaving.cancel()
    if not relaying.cancel():
        relaying.result()
    await relay.record_reply()


async def _prepare(scope: Any, receive: Any) -> _Forwarding:
    headers = {name.decode("latin1"): value.decode(errors="replace") for name, value in scope["headers"]}
    path = ONE_MODEL + "{id}" if scope["path"].startswith(ONE_MODEL) else scope["path"]
    secret, route = bearer_secret(headers.get("authorization", "")), (scope["method"], path)
    body = BytesIO()
    if not await receive_body(scope, receive, body):
        raise Problem("The body is incomplete.")
    if route not in ROUTES:
        raise NotFound(f"The proxy serves {', '.join(map(' '.join, ROUTES))}.")
    if route == CHAT:
        forwarding = await in_thread(_chat_request, secret, body.getvalue(), headers)
    else:
        await in_thread(authenticate, secret)
        forwarding = _Forwarding(_upstream().build_request("GET", "models"), iter(()), None)
    scope["route_name"] = path
    if not config.has_llm:
        raise Unavailable("No model is set to forward to. Set MEMOBASE_LLM_API_KEY or MEMOBASE_LLM_BASE_URL.")
    return forwarding


def _chat_request(secret: str, content: bytes, headers: dict[str, str]) -> _Forwarding:
    require_few_values(content)
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        raise Problem("The body is not valid JSON.") from None
    named = {name: headers.get(f"x-memobase-{name.replace('_', '-')}") for name in Options.model_fields}
    turn = turns.begin(secret, body, Options.model_validate({name: value for name, value in named.items() if value}))
    bodies = (json.dumps(body | {"messages": messages}) for messages in turn.with_context(body["messages"]))
    as_json = {"Content-Type": "application/json"}
    requests = (_upstream().build_request("POST", "chat/completions", content=each, headers=as_json) for each in bodies)
    return _Forwarding(next(requests), requests, turn)


async def _listed_model(listing: httpx2.Request, name: str) -> JsonResponse:
    """From the list, because local servers often lack this route, and so that no caller chooses an upstream path."""
    try:
        models = {model["id"]: model for model in (await _upstream().send(listing)).raise_for_status().json()["data"]}
    except httpx2.HTTPStatusError as error:
        raise BadGateway(f"The model's endpoint answered {error.response.status_code} for its models.") from None
    except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
        raise BadGateway(f"The model's endpoint gave no list of models: {type(error).__name__}.") from None
    if name not in models:
        raise NotFound("The endpoint lists no such model.")
    return JsonResponse(models[name])


async def _objects_to_system_message(response: httpx2.Response) -> bool:
    if response.is_success:
        return False
    await response.aread()
    return SYSTEM_ROLE_COMPLAINT.search(response.text) is not None


async def _refuse(problem: Problem, send: Any) -> None:
    """In OpenAI's error shape, which is what the app's client can show."""
    error = {"message": problem.detail, "type": type(problem).__name__, "param": None, "code": None}
    headers = {"Retry-After": str(problem.retry_after)} if problem.retry_after else {}
    await send_response(JsonResponse({"error": error}, status=problem.status, headers=headers), send)


class _Relay:
    def __init__(self, send: Any, turn: Turn | None) -> None:
        self._send, self._turn = send, turn
        self._received: list[bytes] = []
        self._question: asyncio.Task[None] | None = None
        self._is_stream = self._is_question_due = False

    async def run(self, request: httpx2.Request, instead: Iterator[httpx2.Request]) -> None:
        try:
            response = await _upstream().send(request, stream=True)
            if await _objects_to_system_message(response) and (other := await asyncio.to_thread(next, instead, None)):
                response = await _upstream().send(other, stream=True)
        except httpx2.PoolTimeout:
            await _refuse(TooMany(f"{MAX_OPEN_CHATS:,} chats are already open.", retry_after=1), self._send)
            return
        except httpx2.TransportError as error:
            await _refuse(BadGateway(f"The model's endpoint failed: {type(error).__name__}."), self._send)
            return
        try:
            await self._pass_on(response)
        finally:
            await response.aclose()

    async def _pass_on(self, response: httpx2.Response) -> None:
        self._is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
        if not response.is_success:
            self._turn = None
        self._is_question_due = True
        if not self._is_stream:
            await self._record_question()
        headers = [(name, response.headers[name]) for name in PASSED_HEADERS if name in response.headers]
        # nginx would otherwise hold a stream back.
        encoded = [(name.encode(), value.encode()) for name, value in [*headers, ("x-accel-buffering", "no")]]
        await self._send({"type": "http.response.start", "status": response.status_code, "headers": encoded})
        if self._is_stream:
            async for chunk in response.aiter_bytes():
                self._received.append(chunk)
                await self._pass_on_chunk(chunk)
            last = b""
        else:
            self._received.append(last := await response.aread())
        await self.record_reply()
        if not response.is_success and config.llm_api_key:
            # Some endpoints quote the key that they reject.
            last = last.replace(config.llm_api_key.encode(), b"[credential]")
        await self._send({"type": "http.response.body", "body": last})

    async def _pass_on_chunk(self, chunk: bytes) -> None:
        """Tokens wait for no commit. The end of the stream does, since the app may search as soon as it sees it."""
        end = max(chunk.rfind(b"data:"), 0) if chunk.rstrip().endswith(END_OF_STREAM) else len(chunk)
        await self._send({"type": "http.response.body", "body": chunk[:end], "more_body": True})
        await self._record_question()
        if chunk[end:]:
            await self.record_reply()
            await self._send({"type": "http.response.body", "body": chunk[end:], "more_body": True})

    async def _record_question(self) -> None:
        if self._turn and self._is_question_due:
            self._is_question_due = False
            self._question = asyncio.create_task(_quietly(self._turn.record_question))
        if self._question:
            await asyncio.shield(self._question)

    async def record_reply(self) -> None:
        await self._record_question()
        turn, self._turn = self._turn, None
        if turn and self._received:
            content = b"".join(self._received)
            await _quietly(lambda: turn.record_reply(read_reply(content, is_stream=self._is_stream)))


async def _quietly(step: Callable[[], None]) -> None:
    """The answer has been paid for, so it reaches the app even if it cannot be recorded."""
    try:
        await asyncio.shield(in_thread(step))
    except Exception:
        logger.exception("A proxied turn could not be recorded")
