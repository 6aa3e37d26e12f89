"""A client of the change feed, with nothing but a websocket library."""

import json
from contextlib import ExitStack
from urllib.parse import urlencode

from websockets.sync.client import connect


def stream_url(user, **query):
    return f"{user.url.replace('http', 'ws', 1)}/stream?{urlencode(query, doseq=True)}"


class Follower:
    """Connects, and reads up to `ready`. What came before that is in `missed`."""

    def __init__(self, user, **query):
        headers = {"Authorization": f"Bearer {user.key}"}
        self._open = ExitStack()
        self.socket = self._open.enter_context(
            connect(stream_url(user, **query), additional_headers=headers, proxy=None, max_size=None)
        )
        self.missed = []
        while (frame := self.frame()).get("type") != "ready":
            self.missed.append(frame)
        self.after = frame["after"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open.close()

    def frame(self):
        return json.loads(self.socket.recv(timeout=30))

    def next(self):
        """The next frame that is not a heartbeat."""
        while (frame := self.frame()).get("type") == "heartbeat":
            pass
        self.after = frame.get("seq", self.after)
        return frame

    def take(self, count):
        return [self.next() for _ in range(count)]

    def until(self, content):
        """The frames before the one with this content."""
        frames = []
        while (frame := self.next()).get("content") != content:
            frames.append(frame)
        return frames


def told(frames):
    return [(frame["action"], frame["content"]) for frame in frames]


def edit(user, memory, **fields):
    return user.call("PATCH", f"memories/{memory['id']}", {"version": memory["version"], **fields})


def prune(user, seq):
    user.server.sql(
        """WITH pruned AS (UPDATE memobase_enduser SET pruned_seq = %s WHERE external_id = %s RETURNING id, pruned_seq)
           DELETE FROM memobase_change USING pruned WHERE user_id = pruned.id AND seq <= pruned_seq""",
        [seq, user.id],
    )
