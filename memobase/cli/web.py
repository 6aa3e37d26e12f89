"""The web process: uvicorn on a listening socket that `serve` hands down."""

import socket
import sys

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from memobase.cli.serve import WEB_GRACE_SECONDS

MAX_HEAD_BYTES = 1024 * 1024
MAX_FRAME_BYTES = 64 * 1024  # Clients only listen on our websockets.


class LongQueryProtocol(HttpToolsProtocol):
    """httptools refuses a URL above 64 kB, where `/api/v1` sends whole chats, yet buffers headers without end."""

    head_bytes: int | None = None

    def data_received(self, data: bytes) -> None:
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


def serve_on(listener: socket.socket) -> None:
    config = uvicorn.Config(
        "memobase.asgi:application",
        loop="uvloop",
        http=LongQueryProtocol,
        ws="websockets-sansio",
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
