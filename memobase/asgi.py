"""The web entry point: sends each connection to the part that serves it."""

import gc
import re

import django
from asgiref.typing import ASGIReceiveCallable, ASGISendCallable, Scope
from channels.routing import URLRouter
from django.urls import re_path

django.setup(set_prefix=False)

from memobase.api.bridge import ThreadedDjango, keep_user_encoded  # noqa: E402
from memobase.api.edge import guarded  # noqa: E402
from memobase.api.v1.views import waits_on_model  # noqa: E402
from memobase.console import live, timings  # noqa: E402
from memobase.tokens import encoding  # noqa: E402
from sync.api import urls as sync_urls  # noqa: E402
from sync.mcp import mcp  # noqa: E402
from sync.polling import POLLED_PATHS, long_poll  # noqa: E402
from sync.proxy.app import proxy  # noqa: E402
from sync.stream import UnknownRouteConsumer  # noqa: E402

# Routes that wait on a model or stream have their own threads, so that they cannot starve reads.
SLOW_PATHS = re.compile(r"/(flush|export|import)$|^/admin/")

quick = ThreadedDjango(threads=12)
slow = ThreadedDjango(threads=64, keeps_connections=False, max_waiting=64)
sockets = URLRouter([*sync_urls.sockets, *live.sockets, re_path("", UnknownRouteConsumer.as_asgi())])
encoding()
timings.keep_saving()
gc.freeze()  # Or each full collection would stall all requests while it walks our libraries.


@guarded
async def application(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
    if scope["type"] == "http" and scope["path"].startswith("/v1/"):
        await proxy(scope, receive, send)
    elif scope["type"] == "http" and scope["path"].rstrip("/") == "/mcp":
        await mcp(scope, receive, send)
    elif scope["type"] == "http":
        keep_user_encoded(scope)
        if scope["method"] == "GET" and POLLED_PATHS.match(scope["path"]):
            await long_poll(quick, scope, receive, send)
        else:
            is_slow = SLOW_PATHS.search(scope["path"]) or waits_on_model(scope)
            await (slow if is_slow else quick)(scope, receive, send)
    elif scope["type"] == "websocket":
        keep_user_encoded(scope)
        await sockets(scope, receive, send)
