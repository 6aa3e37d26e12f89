"""Calling the services, which are synchronous, from code that runs on the event loop."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from memobase.sql import drop_broken_connection

Params = ParamSpec("Params")
Result = TypeVar("Result")

# Each thread keeps one database connection.
_threads = ThreadPoolExecutor(8, "services")


async def in_thread(service: Callable[Params, Result], *args: Params.args, **kwargs: Params.kwargs) -> Result:
    def call() -> Result:
        drop_broken_connection()
        return service(*args, **kwargs)

    return await asyncio.get_running_loop().run_in_executor(_threads, contextvars.copy_context().run, call)
