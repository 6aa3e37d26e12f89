"""The web process: uvicorn on a listening socket that `serve` hands down."""

import asyncio
import math
import resource
import socket
import sys
from typing import cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from memobase.cli.serve import WEB_GRACE_SECONDS
from memobase.conf import config as settings

OTHER_OPEN_FILES = 4096
MAX_HEAD_BYTES = 1024 * 1024
MAX_FRAME_BYTES = 64 * 1024  # Clients only listen on our websockets.


class LongQueryProtocol(HttpToolsProtocol):
    """httptools refuses a URL above 64 kB, where `/api/v1` sends whole chats, yet buffers headers without end."""

    head_bytes: int | None = None

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self.head_bytes is not None:
            self.head_bytes += len(data)
            if self.head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The URL and headers are longer than {MAX_HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.head_bytes = 0

    def on_headers_complete(self) -> None:
        self.head_bytes = None
        url = self.url
        self.url, _, query = url.partition(b"?")
        super().on_headers_complete()
        self.url, self.scope["query_string"] = url, query

    def shutdown(self) -> None:
        """A long poll answers now, so that stopping does not wait for it."""
        if self.cycle and (answer_now := cast(dict, self.cycle.scope).get("on_shutdown")):
            answer_now()
        super().shutdown()


class StallProofSocket(WebSocketsSansIOProtocol):
    """Drops a client that has stopped reading. A close frame, and so a polite close, would wait behind the rest."""

    watchdog: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self.watch(math.inf)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self.watchdog:
            self.watchdog.cancel()

    def watch(self, unsent_before: float) -> None:
        if self.disconnected:
            return
        if (unsent := self.transport.get_write_buffer_size()) < unsent_before:
            self.watchdog = self.loop.call_later(2 * settings.heartbeat_seconds, self.watch, unsent)
        else:
            self.transport.abort()


def allow_open_files(wanted: int) -> None:
    """The usual soft limit, 1,024, is less than the sockets that we take."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard))


def serve_on(listener: socket.socket) -> None:
    allow_open_files(settings.max_followers + OTHER_OPEN_FILES)
    config = uvicorn.Config(
        "memobase.asgi:application",
        loop="uvloop",
        http=LongQueryProtocol,
        ws=StallProofSocket,
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,  # A compressor costs each socket more memory than all the rest.
        log_config=None,
        log_level="warning",  # At `info` uvicorn logs query strings, which hold what users said.
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than proxies keep an idle connection, so that they close it first.
        timeout_graceful_shutdown=WEB_GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    serve_on(socket.socket(fileno=int(sys.argv[1])))
