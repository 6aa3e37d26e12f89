"""What every connection passes first, whichever part serves it: host and origin rules, a request id, and counting."""

import logging
import os
import re
import time
from collections.abc import Awaitable, Callable
from http import HTTPMethod
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpResponse
from django.http.request import split_domain_port, validate_host
from prometheus_client import Histogram

from memobase.api.bridge import send_response
from memobase.api.problems import problem_response
from memobase.conf import config
from memobase.errors import Problem
from memobase.logs import request_id

logger = logging.getLogger("memobase.requests")

Application = Callable[[Any, Any, Any], Awaitable[None]]

# Balancers and scrapers call each host by its address, which no list of names can foresee.
PROBES = frozenset({"/healthz", "/readyz", "/metrics", "/api/v1/healthcheck"})
USABLE_REQUEST_ID = re.compile(rb"[\w.-]{8,64}")
REQUESTS = Histogram(
    "memobase_request_seconds",
    "Time to answer an HTTP request",
    ["method", "route", "status"],
    buckets=(0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)


def guarded(application: Application) -> Application:
    inner = _with_cors(application) if config.use_cors else application

    async def edge(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            return await application(scope, receive, send)
        headers = dict(scope["headers"])
        given = headers.get(b"x-request-id", b"")
        request_id.set(given.decode() if USABLE_REQUEST_ID.fullmatch(given) else os.urandom(8).hex())
        serve = _admit(scope, headers) or inner
        if scope["type"] == "http":
            return await _observe(serve, scope, receive, send)
        return await serve(scope, receive, send)

    return edge


def _admit(scope: Any, headers: dict[bytes, bytes]) -> Application | None:
    """Apply the host and origin rules. Returns what answers in the application's place, if anything does."""
    host = headers.get(b"host", b"localhost").decode("latin1")
    if scope["type"] == "http" and scope["path"] in PROBES:
        scope["headers"] = list({**headers, b"host": b"localhost"}.items())
        return _alive if scope["path"] == "/healthz" else None
    if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
        return _refuse_host
    if scope["type"] == "websocket" and b"origin" in headers:
        origin = headers[b"origin"].decode("latin1")
        if origin.partition("://")[2] not in (host, urlsplit(config.public_url or f"//{host}").netloc):
            # Browsers send our cookies with a socket that any site opens. Such a page has to bring a token.
            scope["headers"] = [header for header in scope["headers"] if header[0] != b"cookie"]
    return None


async def _alive(scope: Any, receive: Any, send: Any) -> None:
    await send_response(HttpResponse("ok\n", "text/plain"), send)


async def _refuse_host(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        detail = "This server does not go by that host name. Set MEMOBASE_PUBLIC_URL or MEMOBASE_ALLOWED_HOSTS."
        await send_response(problem_response(Problem(detail)), send)


async def _observe(serve: Application, scope: Any, receive: Any, send: Any) -> None:
    started, status = time.perf_counter(), 499  # As in nginx: the client left before any answer.

    async def send_with_id(message: Any) -> None:
        nonlocal status
        if message["type"] == "http.response.start":
            status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.get().encode())]
        await send(message)

    try:
        await serve(scope, receive, send_with_id)
    except Exception:
        status = 500
        raise
    finally:
        seconds, route = time.perf_counter() - started, scope.get("route_name") or _plain_route(scope["path"])
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        REQUESTS.labels(method, route, status).observe(seconds)
        if status >= 400 or config.log_requests:
            fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            level = logging.WARNING if status >= 500 else logging.INFO
            logger.log(level, "%(method)s %(route)s %(status)s %(ms)s ms", fields, extra={"fields": fields})


def _plain_route(path: str) -> str:
    """The label of a request that Django did not route. Only known paths are named, so labels stay few."""
    return path if path in ("/healthz", "/mcp", "/v1/chat/completions") else "other"


def _with_cors(application: Application) -> Application:
    """Cookies are never allowed across origins, so the console stays closed to other sites."""
    from starlette.middleware.cors import CORSMiddleware

    return CORSMiddleware(
        application,
        allow_origins=[origin.rstrip("/") for origin in config.api_hosts],
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Retry-After", "X-Request-Id", "Mcp-Session-Id"],
    )
