"""What MCP and the proxy add to the REST calls beneath them, and how long the terminal commands take."""

import argparse
import asyncio
import http.client
import json
import threading
import time
from itertools import cycle, islice

from mcp import Client

from tests.benchmarks import locomo
from tests.benchmarks.search import milliseconds, percentiles
from tests.harness import Server, eventually, scratch_folder
from tests.model_server import ModelServer, stream
from tests.test_mcp import over_http

OPEN_STREAMS = 200


def post(port, path, key, body, **headers):
    """A connection whose request has been sent."""
    connection = http.client.HTTPConnection("127.0.0.1", port) if isinstance(port, int) else port
    connection.request("POST", path, json.dumps(body).encode(), {"Authorization": f"Bearer {key}", **headers})
    return connection


def chat(question):
    return {"model": "m", "stream": True, "messages": [{"role": "user", "content": question}]}


def first_token_milliseconds(port, key, questions):
    times = []
    for question in questions:
        started = time.perf_counter()
        response = post(port, "/v1/chat/completions", key, chat(question)).getresponse()
        assert response.readline().startswith(b"data:")
        times.append((time.perf_counter() - started) * 1000)
        response.read()
    return times


def raw_mcp_milliseconds(user, questions):
    connection, times = http.client.HTTPConnection("127.0.0.1", user.server.port), []
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    for question in questions:
        params = {"name": "get_context", "arguments": {"query": question}}
        started = time.perf_counter()
        post(
            connection,
            "/mcp",
            user.key,
            {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
            **headers,
        )
        answer = connection.getresponse().read()
        times.append((time.perf_counter() - started) * 1000)
        assert not json.loads(answer)["result"]["isError"]
    return times


async def mcp_client_milliseconds(user, questions):
    times = []
    async with Client(over_http(user)) as client:
        for question in questions:
            started = time.perf_counter()
            assert not (await client.call_tool("get_context", {"query": question})).is_error
            times.append((time.perf_counter() - started) * 1000)
    return times


def searches_beside_open_streams(ada, other, model, bodies):
    finished = threading.Event()
    model.on("linger", lambda call: stream("word " for _ in iter(lambda: finished.wait(0.5), True)))
    opened = [
        post(ada.server.port, "/v1/chat/completions", other.key, chat(f"linger {n}")) for n in range(OPEN_STREAMS)
    ]
    responses = [connection.getresponse() for connection in opened]
    eventually(lambda: other.status()["unembedded"] == 0)
    try:
        return milliseconds(ada, "search", bodies)
    finally:
        finished.set()
        for response in responses:
            response.read()


def command_milliseconds(server, *arguments):
    times = []
    for _ in range(5):
        started = time.perf_counter()
        server.command(*arguments)
        times.append((time.perf_counter() - started) * 1000)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    locomo.add_data_argument(parser)
    data = parser.parse_args().data
    questions = cycle(question["question"] for conversation in data for question in conversation["questions"])

    def some():
        return list(islice(questions, 100))

    def bodies():
        return [{"query": question} for question in some()]

    settings = {"max_chat_blob_buffer_token_size": 10**9}
    with (
        ModelServer() as model,
        scratch_folder() as folder,
        Server(folder, llm_base_url=model.url, **settings) as server,
    ):
        model.default = lambda call: stream(["Hello."])
        ada = server.user()
        for conversation in data:
            locomo.send(ada, conversation["turns"])
        ada.wait_until_embedded(600)
        app = ada.as_client("app")
        raw_mcp_milliseconds(app, ["Warm up."])
        times = {
            "REST context": milliseconds(ada, "context", bodies()),
            "MCP get_context, same HTTP client": raw_mcp_milliseconds(app, some()),
            "MCP get_context, official client": asyncio.run(mcp_client_milliseconds(app, some())),
            "First token, model alone": first_token_milliseconds(model.server_port, "none", some()),
            "First token, through the proxy": first_token_milliseconds(server.port, app.key, some()),
        }
        ada.wait_until_embedded()
        times["REST search"] = milliseconds(ada, "search", bodies())
        beside = searches_beside_open_streams(ada, server.user().as_client("app"), model, bodies())
        times[f"REST search beside {OPEN_STREAMS} open streams"] = beside
        times["memobase remember"] = command_milliseconds(server, "remember", "I row.", "--user", ada.id)
        times["memobase recall"] = command_milliseconds(server, "recall", "rowing", "--user", ada.id)
    locomo.print_table(["Call", "p50 / p95 ms"], [[name, percentiles(values)] for name, values in times.items()])


if __name__ == "__main__":
    main()
