"""The tools, served by the official MCP package over streamable HTTP or stdio."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any
from urllib.parse import parse_qs

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings

from memobase.api.bridge import send_response
from memobase.api.problems import as_problem, problem_response
from memobase.api.threads import in_thread
from memobase.credentials import bearer_secret
from memobase.errors import Problem
from sync.mcp.tools import INSTRUCTIONS, TOOLS, Caller, call_tool, identify

LISTING = types.ListToolsResult(
    tools=[
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=tool.arguments.model_json_schema(),
            annotations=types.ToolAnnotations(
                read_only_hint=tool.effect == "reads", destructive_hint=tool.effect == "changes", open_world_hint=False
            ),
        )
        for name, tool in TOOLS.items()
    ]
)


def _server(call: Callable[[Any, types.CallToolRequestParams], Awaitable[types.CallToolResult]]) -> Server:
    async def list_tools(*_: Any) -> types.ListToolsResult:
        return LISTING

    release = version("memobase-server")
    return Server("memobase", version=release, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call)


async def _run_tool(caller: Callable[[], Caller], params: types.CallToolRequestParams) -> types.CallToolResult:
    """A failure is a result too, so that the model can read its cause and correct the call."""
    try:
        text, failed = await in_thread(lambda: call_tool(caller(), params.name, params.arguments or {})), False
    except Exception as error:
        problem = as_problem(error)
        current = problem.extra.get("current")
        text, failed = problem.detail + (f" Current: {current.model_dump_json()}" if current else ""), True
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)


class HttpEndpoint:
    """Stateless, so any web process can answer any request, and a revoked token stops at once."""

    def __init__(self) -> None:
        self._manager = StreamableHTTPSessionManager(
            _server(lambda context, params: _run_tool(lambda: context.request.scope["caller"], params)),
            json_response=True,
            stateless=True,
            # Hosts are checked at our own edge, and no request passes without a token.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self._started = asyncio.Event()
        self._running = asyncio.create_task(self._run())

    async def _run(self) -> None:
        async with self._manager.run():
            self._started.set()
            await asyncio.Future()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        scope["route_name"] = "/mcp"
        try:
            secret = bearer_secret(dict(scope["headers"]).get(b"authorization", b"").decode("latin1"))
            named = parse_qs(scope["query_string"].decode(errors="replace")).get("user", [None])[0]
            scope["caller"] = await in_thread(identify, secret, named)
        except Exception as error:
            await send_response(problem_response(as_problem(error)), send)
            return
        await self._started.wait()
        await self._manager.handle_request(scope, receive, send)


async def _serve_stdio(server: Server) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def serve_locally(caller: Callable[[], Caller]) -> None:
    """Stdio, on this machine's database. `caller` is asked afresh for every call."""
    await _serve_stdio(_server(lambda _, params: _run_tool(caller, params)))


async def relay_to(url: str, secret: str) -> None:
    """Stdio, for a server that runs elsewhere."""
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {secret}"}, timeout=60) as http:
        await _require_welcome(http, url)
        async with Client(streamable_http_client(url, http_client=http, keep_open_on_network_error=True)) as client:
            await _serve_stdio(_server(lambda _, params: client.call_tool(params.name, params.arguments)))


async def _require_welcome(http: httpx2.AsyncClient, url: str) -> None:
    """The MCP client would not say why it is refused. A GET that passes authentication gets 405."""
    try:
        answer = await http.get(url)
    except httpx2.TransportError:
        raise Problem(f"{url} cannot be reached. Is `memobase serve` running?") from None
    if answer.status_code != 405:
        raise Problem(f"{url} answered {answer.status_code}: {answer.text[:300]}")
