"""A scripted model behind OpenAI's HTTP API: the tests' only stand-in."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LINE = re.compile(r"^(\d+) (\w+)(?: \((.*?)\))?: (.*)$", re.M)


@dataclass
class Call:
    """One request to the model."""

    body: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def prompt(self):
        return str(self.body["messages"][-1]["content"])

    @property
    def text(self):
        return "\n".join(str(message.get("content")) for message in self.body["messages"])

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    @property
    def is_flush(self):
        return bool(re.search(r"^MESSAGES$", self.prompt, re.M))

    def section(self, name):
        found = re.search(rf"^{name}\n(.*?)(?=^[A-Z]+$|\Z)", self.prompt, re.M | re.S)
        return found[1] if found else ""

    @property
    def lines(self):
        """(number, role, text) of each message in a flush."""
        return [(int(number), role, text) for number, role, _, text in LINE.findall(self.section("MESSAGES"))]

    def message(self, words):
        return next(number for number, _, text in self.lines if words in text)

    def known(self, words):
        return next(int(line.split()[0]) for line in self.section("KNOWN").splitlines() if words in line)


@dataclass
class Raw:
    """An HTTP answer, sent as it is."""

    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


# The connection is closed with no answer.
HANG_UP = Raw(0)


def error(status, message="scripted failure", **headers):
    return Raw(status, {"error": {"message": message}}, {name.replace("_", "-"): v for name, v in headers.items()})


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return Raw(200, {"id": "scripted", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]})


def vectors_for(call, width=4):
    """Embeddings that know one thing: whether a text is about a dog."""
    about_dogs = ["dog" in text or "puppy" in text for text in call.body["input"]]
    return [[float(axis == is_dog) for axis in range(width)] for is_dog in about_dogs]


def embedded(call, width=4):
    """OpenAI's answer, in reverse: only `index` tells which vector is whose."""
    rows = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors_for(call, width))]
    return Raw(200, {"data": rows[::-1]})


def stream(deltas):
    """A streamed completion. `deltas` may be a generator that waits between them."""

    def events():
        for delta in deltas:
            choice = {"index": 0, "delta": {"content": delta} if isinstance(delta, str) else delta}
            chunk = {"id": "scripted", "object": "chat.completion.chunk", "created": 0, "model": "m"}
            yield f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n".encode()
        yield b"data: [DONE]\n\n"

    return Raw(200, events(), {"Content-Type": "text/event-stream"})


def op(verb, cited, text="", **fields):
    return {"from": cited if isinstance(cited, list) else [cited], "op": verb, "text": text, **fields}


def reply(*operations, summary="- The user spoke.", **fields):
    return {"memories": list(operations), "summary": summary, **fields}


def echo(call):
    """Remember each thing the user said, word for word. Any other question gets its own prompt back."""
    if not call.is_flush:
        return filled(call.schema, call.prompt[:2000]) if call.schema else "Hello from the scripted model."
    said = [(number, text[:500]) for number, role, text in call.lines if role == "user"]
    summary = "\n".join(f"- {text}" for _, text in said[:20])
    sessions = [summary for _ in call.section("SESSIONS").splitlines()]
    return reply(*(op("add", number, text) for number, text in said), summary=summary, sessions=sessions)


def filled(schema, text):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: filled(shape, text) for name, shape in schema["properties"].items()}
    return {"string": text, "array": [], "boolean": True, "integer": 1, "number": 1}.get(str(schema["type"]))


class ModelServer(ThreadingHTTPServer):
    """Tests that share one tell their calls apart by a marker word in what their user says."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}/v1"
        self.calls = []
        self.scripts = {}
        self.default = echo
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def on(self, marker, script):
        """Answer calls that hold `marker` with `script(call)`: a dict, a string or a Raw. Later scripts win."""
        self.scripts.pop(marker, None)
        self.scripts[marker] = script

    def calls_with(self, marker):
        return [call for call in self.calls if marker in call.text]

    def answer(self, call):
        self.calls.append(call)
        scripts = [script for marker, script in list(self.scripts.items()) if marker in call.text]
        result = (scripts[-1] if scripts else self.default)(call)
        if isinstance(result, Raw):
            return result
        return completion(result if isinstance(result, str) else json.dumps(result))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        """Callers are killed and time out on purpose."""
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionError
        self.send(self.server.answer(Call(json.loads(content), dict(self.headers))))

    def do_GET(self):
        self.send(Raw(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]}))

    def send(self, answer):
        if answer is HANG_UP:
            self.close_connection = True
            return
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in {"Content-Type": "application/json", **answer.headers}.items():
                self.send_header(name, value)
            if isinstance(answer.body, Iterator):
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.writelines(answer.body)
                return
            content = answer.body.encode() if isinstance(answer.body, str) else json.dumps(answer.body).encode()
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
