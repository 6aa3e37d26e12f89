"""Each interface's client, as `drive(user, action, texts, connections)`, which returns a Timing.

The actions are `search`, `context` and `write`. A write is one message, but through MCP it is one memory.
"""

import asyncio
import json
from functools import partial
from urllib.parse import urlencode

from mcp import Client
from memobase_client import AsyncMemobase, Memobase

from tests.benchmarks.measuring import Connection, Timing, timed, timed_async
from tests.harness import KEY
from tests.test_mcp import over_http
from tests.v1 import chat

MCP_TOOLS = {"search": ("search", "query"), "context": ("get_context", "query"), "write": ("remember", "content")}
SDK_METHODS = {"search": "search", "context": "recall", "write": "record"}
DRIVE_IN_JS = """(async (options, method, inputs, connections) => {
    const client = new sdk.Memobase(options), times = [], waiting = inputs.values(), started = performance.now();
    await Promise.all(Array.from({length: connections}, async () => {
        for (const input of waiting) {
            const sent = performance.now();
            await client[method](input);
            times.push(performance.now() - sent);
        }
    }));
    const seconds = (performance.now() - started) / 1000;
    await client.close();
    return [times, seconds];
})"""


def v2_request(user_id, action, text, **fields):
    route, body = ("messages", {"messages": chat(text)}) if action == "write" else (action, {"query": text})
    return "POST", f"/api/v2/users/{user_id}/{route}", body | fields


def send_all(server, requests, connections=1, key=KEY, check=None, **headers):
    """Times each (method, path, body). `check` is for protocols that fail with HTTP 200."""

    def send(connection, request):
        answer = connection.call(*request)
        assert not check or check(answer), answer[:500]

    return timed(send, requests, connections, partial(Connection, server.port, key, **headers))


def rest_v2(user, action, texts, connections=1, **fields):
    return send_all(user.server, [v2_request(user.id, action, text, **fields) for text in texts], connections, user.key)


def v1_request(user_id, action, text):
    if action == "write":
        return "POST", f"/api/v1/blobs/insert/{user_id}", {"blob_type": "chat", "blob_data": {"messages": chat(text)}}
    if action == "search":
        return "GET", f"/api/v1/users/event_gist/search/{user_id}?{urlencode({'query': text})}"
    return "GET", f"/api/v1/users/context/{user_id}?{urlencode({'chats_str': json.dumps(chat(text))})}"


def send_v1(server, requests, connections=1):
    return send_all(server, requests, connections, check=lambda answer: b'"errno":0' in answer)


def rest_v1(user, action, texts, connections=1):
    return send_v1(user.server, [v1_request(user.id, action, text) for text in texts], connections)


def mcp(user, action, texts, connections=1):
    (tool, field), call = MCP_TOOLS[action], {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    requests = [("POST", "/mcp", call | {"params": {"name": tool, "arguments": {field: text}}}) for text in texts]
    accepted = {"Accept": "application/json, text/event-stream"}
    return send_all(user.server, requests, connections, user.key, lambda got: b'"isError":false' in got, **accepted)


def official_mcp(user, action, texts, connections=1):
    tool, field = MCP_TOOLS[action]

    async def call(client, text):
        assert not (await client.call_tool(tool, {field: text})).is_error

    async def drive():
        async with Client(over_http(user)) as client:
            return await timed_async(partial(call, client), texts, connections)

    return asyncio.run(drive())


def sdk_inputs(action, texts):
    return [chat(text) for text in texts] if action == "write" else texts


def python_sdk(user, action, texts, connections=1):
    with Memobase(user.server.url, user.key, user.id) as client:
        return timed(getattr(client, SDK_METHODS[action]), sdk_inputs(action, texts), connections)


def async_python_sdk(user, action, texts, connections=1):
    async def drive():
        async with AsyncMemobase(user.server.url, user.key, user.id) as client:
            return await timed_async(getattr(client, SDK_METHODS[action]), sdk_inputs(action, texts), connections)

    return asyncio.run(drive())


def js_sdk(evaluate, url, user, action, texts, connections=1):
    """`evaluate` runs an expression in Node or in a page."""
    options = {"url": url, "token": user.key, "user": user.id}
    arguments = json.dumps([options, SDK_METHODS[action], sdk_inputs(action, texts), connections])
    return Timing(*evaluate(f"{DRIVE_IN_JS}(...{arguments})"))
