"""Random writes under random grants, and three clients through restarts."""

import fnmatch
import random
import re
import signal
from contextlib import ExitStack

import httpx2
import psutil
import pytest

from tests.following import Follower
from tests.harness import Server, eventually

NAMESPACES = ["default", "global", "work", "project:a", "project:b"]
GRANTS = [*NAMESPACES, "project:*", "*"]
CLIENTS, GROUPS = ["ide", "phone", "agent"], ["coders", "family"]
LISTS = ("memories", "messages", "scenes", "persona")
# Each text is one word that no other holds, so any copy of it can be traced.
WORD = re.compile(r"zq[a-z]{10}")


def fresh_state(client):
    """A private memory is known by its id alone."""
    items = [item for path in LISTS for item in client.all(path)]
    return {item["id"]: (item["namespace"], None if item.get("private") else item["content"]) for item in items}


def applied(state, frames):
    state = dict(state)
    for frame in frames:
        if frame["action"] == "delete":
            state.pop(frame["id"], None)
        else:
            state[frame["id"]] = (frame["namespace"], frame["content"])
    return state


class World:
    """Makes random writes, and keeps its own account of who was ever allowed to see each word."""

    def __init__(self, owner, seed):
        self.owner, self.random = owner, random.Random(seed)
        self.tokens = {
            name: {"namespaces": self.some(GRANTS, 1, 3), "groups": self.some(GROUPS, 0, 1)} for name in CLIENTS
        }
        self.clients = {name: owner.as_client(name, **token) for name, token in self.tokens.items()}
        self.readers, self.open_in, self.heard = {}, {}, {name: [] for name in CLIENTS}

    def some(self, choices, least, most):
        return self.random.sample(choices, self.random.randint(least, most))

    def word(self):
        return "zq" + "".join(self.random.choices("bcdfghjklmnpqrtvw", k=10))

    def may_see(self, name, item):
        token = self.tokens[name]
        if not any(fnmatch.fnmatchcase(item["namespace"], grant) for grant in [*token["namespaces"], "global"]):
            return False
        if item.get("private"):
            return item["client"] == name
        return not item.get("visible_to") or bool({name, *token["groups"]} & set(item["visible_to"]))

    def note(self, item):
        for word in WORD.findall(item["content"]):
            self.readers.setdefault(word, set()).update(name for name in CLIENTS if self.may_see(name, item))
            if not item.get("private") and not item.get("visible_to"):
                self.open_in.setdefault(word, set()).add(item["namespace"])

    def walls(self):
        return self.random.choice(
            [{}, {}, {"private": True}, {"private": False}, {"visible_to": self.some(CLIENTS + GROUPS, 0, 2)}]
        )

    def step(self):
        name = self.random.choice([*CLIENTS, None])
        writer, namespace = self.clients.get(name, self.owner), self.random.choice(NAMESPACES)
        memories, messages = self.owner.all("memories", include_archived=True), self.owner.all("messages")
        # Ids are random, so the seed picks by age.
        memory, word = self.random.choice(memories or [None]), self.word()
        said = {"messages": [{"role": "user", "content": word}], "namespace": namespace}
        requests = [
            ("POST", "memories", {"content": word, "namespace": namespace, **self.walls()}),
            ("POST", "messages", said),
            ("PUT", f"blackboard/{self.random.choice('ab')}", {"content": word, "namespace": namespace}),
            ("POST", "flush", {"wait": True}),
        ]
        if memory:
            path, stale = f"memories/{memory['id']}", self.random.random() < 0.2
            edits = [{"content": word}, {"namespace": namespace}, self.walls(), self.walls() | {"content": word}]
            edits += [{"archived": memory["state"] == "current"}]
            requests += [("PATCH", path, {"version": memory["version"] - stale} | fields) for fields in edits]
            requests += [("DELETE", path, None)]
        if messages:
            requests += [("DELETE", f"messages/{self.random.choice(messages)['id']}", None)]
        method, path, body = self.random.choice(requests)
        answer = writer.request(method, path, json=body)
        assert answer.status_code < 500
        if answer.is_success and path == "messages":
            self.note({"content": word, "namespace": namespace})
        elif answer.is_success and method != "DELETE" and path != "flush":
            self.note(answer.json())
        elif name:
            self.heard[name].append(answer.text)

    def settled(self, name):
        """A state, and the `seq` that it is of. Workers may still be rewriting summaries."""
        client = self.clients[name]

        def read():
            seq, state = client.call("GET", "changes", limit=1)["latest"], fresh_state(client)
            return client.call("GET", "changes", limit=1)["latest"] == seq and (seq, state)

        return eventually(read)

    def everything_read_by(self, name):
        client = self.clients[name]
        memories = client.all("memories", include_archived=True)
        return [
            self.heard[name],
            memories,
            [client.all(f"memories/{memory['id']}/history") for memory in memories],
            [client.all(path) for path in (*LISTS, "events")],
            client.all("changes", layers=["message", "memory", "scene", "persona", "event"]),
            client.search(" ".join(self.readers), limit=1000, include_archived=True),
            client.context(" ".join(self.readers), max_tokens=10_000),
        ]


@pytest.mark.parametrize("seed", range(4))
def test_old_state_plus_the_feed_is_fresh_state_and_nothing_crosses_a_wall(ada, model, seed):
    world = World(ada, seed)
    snapshots = {name: [(0, {})] for name in CLIENTS}
    with ExitStack() as sockets:
        live = {name: sockets.enter_context(Follower(client)) for name, client in world.clients.items()}
        for _ in range(3):
            for _ in range(25):
                world.step()
            for name in CLIENTS:
                snapshots[name].append(world.settled(name))
        ada.remember("The end.", namespace="global")

        for name, client in world.clients.items():
            pushed = live[name].until("The end.")
            seq, state = world.settled(name)
            since = [frame for frame in client.all("changes", after=live[name].after - 1) if frame["seq"] <= seq]
            assert applied({}, pushed + since) == state
            for old_seq, old_state in snapshots[name]:
                assert applied(old_state, [f for f in client.all("changes", after=old_seq) if f["seq"] <= seq]) == state
            world.heard[name].append(pushed)

    for name, client in world.clients.items():
        words = set(WORD.findall(str(world.everything_read_by(name))))
        assert {word for word in words if name not in world.readers[word]} == set()
        said = [message for message in ada.all("messages") if world.may_see(name, message)]
        assert sum(client.status()["buffer"].values()) == len(said)
        assert client.contents(kind="note") == [
            m["content"] for m in ada.all("memories", kind="note") if world.may_see(name, m)
        ]
    for call in model.calls:
        if words := set(WORD.findall(call.text)) & set(world.readers):
            assert set.intersection(*(world.open_in.get(word, set()) for word in words)), "a prompt mixed namespaces"


def test_three_clients_on_two_web_processes_each_see_their_share_through_restarts(folder):
    with Server(folder) as first, ExitStack() as sockets:
        second = Server(folder, "--only", "web", database_url=first.database_url, data_dir=folder / "second")
        sockets.enter_context(second)
        ada, written = first.user(), []
        grants = {"ide": ["work", "project:*"], "phone": ["home"], "agent": ["project:a"]}
        keys = {name: ada.as_client(name, namespaces=namespaces).key for name, namespaces in grants.items()}
        homes = {"ide": first, "phone": second, "agent": second}
        frames = {name: [] for name in grants}

        def follow(name, after):
            follower = sockets.enter_context(Follower(homes[name].user(ada.id, keys[name]), after=after))
            frames[name] += follower.missed
            return follower

        def write_round(through, label):
            writer = through.user(ada.id)
            for namespace in ("work", "home", "project:a", "project:b", "global"):
                body = {"content": f"{label} {namespace}", "namespace": namespace, "request_id": label + namespace}
                eventually(lambda body=body: writer.post("memories", json=body).is_success)
                written.append(body)

        def listen(name, label):
            while not frames[name] or frames[name][-1]["content"] != f"{label} global":
                frames[name].append(followers[name].next())

        followers = {name: follow(name, 0) for name in grants}
        write_round(second, "calm")
        for name in grants:
            listen(name, "calm")

        second.stop()
        write_round(first, "web down")
        with pytest.raises(httpx2.ConnectError):
            second.user(ada.id).get("changes")
        second.start()
        followers |= {name: follow(name, frames[name][-1]["seq"]) for name in ("phone", "agent")}

        postmaster = psutil.Process(int((first.data_dir / "postgres/postmaster.pid").read_text().split()[0]))
        postmaster.send_signal(signal.SIGINT)
        eventually(lambda: not postmaster.is_running())
        write_round(first, "database back")

        for name, namespaces in grants.items():
            listen(name, "database back")
            share = [
                w["content"]
                for w in written
                if any(fnmatch.fnmatch(w["namespace"], n) for n in [*namespaces, "global"])
            ]
            assert [frame["content"] for frame in frames[name]] == share
