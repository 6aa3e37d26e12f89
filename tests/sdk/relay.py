"""A TCP relay in front of the real server, which notes requests and breaks the network on demand."""

import re
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

REQUEST = re.compile(rb"([A-Z]+) /(?:api/v2/users/[^/ ]+/)?([^? ]*)\S* HTTP/1\.1\r\n")


class Relay(ThreadingTCPServer):
    """It also serves a blank page and the files in `static`, so that a browser finds all at one origin."""

    daemon_threads = True

    def __init__(self, server, static=None):
        super().__init__(("127.0.0.1", 0), Link)
        self.target, self.static = ("127.0.0.1", server.port), static
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests, self.streams = [], []
        self.answers_to_lose, self.takes_streams = 0, True
        self.passes_answers, self.passes_frames, self.holds_an_answer = (threading.Event() for _ in range(3))
        self.passes_answers.set()
        self.passes_frames.set()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *_):
        self.passes_answers.set()
        self.passes_frames.set()
        self.shutdown()
        self.server_close()

    def cut_streams(self):
        while self.streams:
            self.streams.pop().cut()


class Link(BaseRequestHandler):
    is_stream = False

    def handle(self):
        relay = self.server
        with suppress(OSError), socket.create_connection(relay.target) as self.upstream:
            for end in (self.request, self.upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.answer, daemon=True).start()
            while (data := self.request.recv(65536)) and self.admits(data):
                self.upstream.sendall(data)
            self.cut()

    def admits(self, data):
        relay, request = self.server, REQUEST.match(data)
        if not request:
            return True
        method, path = request[1].decode(), request[2].decode()
        if b"/api/v2/" not in request[0]:
            self.serve_file(path)
            return False
        relay.requests.append(f"{method} {path}")
        if path == "stream":
            self.is_stream = True
            relay.streams.append(self)
        return relay.takes_streams or not self.is_stream

    def serve_file(self, name):
        is_script = re.fullmatch(r"\w+\.js", name)
        kind, body = ("javascript", (self.server.static / name).read_bytes()) if is_script else ("html", b"<p>")
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/{kind}\r\nContent-Length: {len(body)}\r\nConnection: close"
        self.request.sendall(head.encode() + b"\r\n\r\n" + body)

    def answer(self):
        relay = self.server
        with suppress(OSError):
            while data := self.upstream.recv(65536):
                if self.is_stream:
                    relay.passes_frames.wait()
                elif relay.answers_to_lose:
                    relay.answers_to_lose -= 1
                    break
                elif not relay.passes_answers.is_set():
                    relay.holds_an_answer.set()
                    relay.passes_answers.wait()
                self.request.sendall(data)
        self.cut()

    def cut(self):
        for end in (self.request, self.upstream):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
