"""Long polling that holds no thread: a view with nothing to say is run again once there may be something."""

import asyncio
import re
from dataclasses import dataclass
from typing import Annotated, Any, cast
from urllib.parse import urlencode

from pydantic import Field
from rest_framework.request import Request

from memobase.access import Access
from memobase.api.bridge import send_response
from memobase.api.edge import Application
from memobase.api.problems import problem_response
from memobase.errors import Problem
from sync.hub import hub, woken

POLLED_PATHS = re.compile(r"^/api/v2/(users/[^/]+/)?(changes|blackboard)$")
MAX_WAIT_SECONDS = 300

WaitSeconds = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for something new.")]


@dataclass(frozen=True)
class Wait:
    access: Access
    topic: str
    seconds: float
    # For what will happen with no notice, such as an expiry.
    look_again_in: float = MAX_WAIT_SECONDS


def query_with(request: Request, **position: Any) -> str:
    return urlencode(dict(request.GET.lists()) | position, doseq=True)


def hold(request: Request, wait: Wait, **position: Any) -> None:
    """Have this answer sent only if nothing happens in time. The view's next run gets `position` in its query."""
    if wait.seconds:
        cast(Any, request).scope.update(wait=wait, query_string=query_with(request, **position).encode())


async def long_poll(views: Application, scope: Any, receive: Any, send: Any) -> None:
    clock = asyncio.get_running_loop().time
    started = clock()
    answer, wait = await _ask(views, scope)
    if wait:
        try:
            with hub.following(wait.access, wait.topic) as bell:
                leaving = asyncio.create_task(_until_disconnected(receive))
                leaving.add_done_callback(lambda _: bell.set())
                # The server asks for the answer as it stands when it stops.
                scope["on_shutdown"] = leaving.cancel
                try:
                    # The first look was before anybody listened.
                    answer, wait = await _ask(views, scope)
                    while wait and not leaving.done() and (left := started + wait.seconds - clock()) > 0:
                        await woken(bell, min(left, wait.look_again_in))
                        answer, wait = await _ask(views, scope)
                finally:
                    leaving.cancel()
        except Problem as problem:
            return await send_response(problem_response(problem), send)
    for message in answer:
        await send(message)
    return None


async def _ask(views: Application, scope: Any) -> tuple[list[Any], Wait | None]:
    answer: list[Any] = []

    async def no_body() -> dict[str, Any]:
        return {"type": "http.request", "body": b""}

    async def keep(message: Any) -> None:
        answer.append(message)

    await views(scope, no_body, keep)
    return answer, scope.pop("wait", None)


async def _until_disconnected(receive: Any) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
