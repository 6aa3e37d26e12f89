"""The Model Context Protocol: `tools` says what an assistant can do, and `server` carries it."""

import asyncio
from functools import cache
from importlib import import_module
from typing import Any


@cache
def _loading() -> "asyncio.Task[Any]":
    """The MCP package takes most of a second to import, so that waits for its first caller and stays off the loop."""

    async def load() -> Any:
        return (await asyncio.to_thread(import_module, "sync.mcp.server")).HttpEndpoint()

    return asyncio.create_task(load())


async def mcp(scope: Any, receive: Any, send: Any) -> None:
    endpoint = await asyncio.shield(_loading())
    await endpoint(scope, receive, send)
