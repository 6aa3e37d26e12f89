import hashlib
import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psycopg
import pytest
import standardwebhooks

from memobase.conf import config
from memobase.errors import Invalid
from memobase.masking import mask
from sync.models import new_signing_secret
from sync.webhook_posting import new_client, post
from sync.webhooks import check_url
from tests.harness import eventually

CARD = "4111 " + "1111 " * 2 + "1111"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        status, headers = self.server.answer()
        request = SimpleNamespace(path=self.path, headers=dict(self.headers), body=body, status=status, at=time.time())
        self.server.requests.append(request)
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)  # An echo, which must not reach the log.

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], lambda: (200, {})
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Hook:
    """A new project with one webhook, added as an operator would."""

    def __init__(self, server, receiver):
        self.server, self.receiver, self.key = server, receiver, server.new_project()
        key_hash = hashlib.sha256(self.key.encode()).hexdigest()
        [(self.project,)] = server.sql("SELECT project_id FROM memobase_credential WHERE secret_hash = %s", [key_hash])
        self.ada = server.user("ada", self.key)
        self.secret = server.command("webhook", "add", receiver.url, "--project", self.project).stdout.strip()
        [(self.id,)] = server.sql("SELECT id FROM sync_webhook WHERE project_id = %s", [self.project])

    def command(self, action):
        return self.server.command("webhook", action, self.id).stdout

    def events(self, count):
        """What the receiver has accepted, once that is this many, each checked against its signature."""
        eventually(lambda: sum(request.status == 200 for request in self.receiver.requests) >= count)
        verify = standardwebhooks.Webhook(self.secret).verify
        return [verify(request.body, request.headers) for request in self.receiver.requests if request.status == 200]

    def contents(self, count):
        return [event["data"]["content"] for event in self.events(count)]

    def statuses(self):
        return [
            row[0]
            for row in self.server.sql("SELECT status FROM sync_delivery WHERE webhook_id = %s ORDER BY id", [self.id])
        ]


@pytest.fixture
def hook(server_without_model, receiver):
    added = Hook(server_without_model, receiver)
    yield added
    server_without_model.sql("UPDATE sync_webhook SET enabled = false WHERE id = %s", [added.id])


def test_a_projects_changes_arrive_signed_masked_and_in_order(hook):
    hook.server.user().remember("Another project's memory")
    hook.ada.say(f"Pay with {CARD}")
    memory = hook.ada.remember("Ada keeps bees.", namespace="hobby")
    hook.ada.call("PATCH", f"memories/{memory['id']}", {"content": "Ada keeps wasps.", "version": 1})
    private = hook.ada.remember(f"Her card is {CARD}")

    events = hook.events(4)

    assert [event["type"] for event in events] == [
        "message.created",
        "memory.created",
        "memory.updated",
        "memory.created",
    ]
    assert hook.contents(4) == ["Pay with [card]", "Ada keeps bees.", "Ada keeps wasps.", None]
    assert events[1]["data"].items() >= {"project": hook.project, "user": "ada", "namespace": "hobby"}.items()
    assert events[3]["data"]["id"] == private["id"]
    assert "bees" not in str(hook.server.sql("SELECT * FROM sync_delivery"))
    assert mask(hook.secret) == "[credential]"


def test_a_failed_delivery_is_retried_under_its_id_and_holds_back_later_ones(hook, receiver):
    answers = [(503, {"retry-after": 2}), (307, {"location": "/elsewhere"})]
    receiver.answer = lambda: answers.pop(0) if answers else (200, {})
    hook.ada.say("first", "second")

    assert hook.contents(2) == ["first", "second"]
    ids = [request.headers["webhook-id"] for request in receiver.requests]
    assert ids[0] == ids[1] == ids[2] != ids[3]
    assert receiver.requests[1].at - receiver.requests[0].at >= 2
    assert {request.path for request in receiver.requests} == {"/hook"}
    assert [ids[0], "message.created", "delivered", "3", "HTTP", "200"] in [
        row.split()[1:] for row in hook.command("log").splitlines()
    ]


def test_a_refused_delivery_is_given_up_and_can_be_sent_again(hook, receiver):
    answers = [(422, {})] * 3
    receiver.answer = lambda: answers.pop() if answers else (200, {})
    hook.ada.say("first", "second")
    eventually(lambda: hook.statuses() == ["failed", "delivered"])

    assert "to retry: 1" in hook.command("resume")
    assert hook.contents(2) == ["second", "first"]


def test_gone_pauses_a_webhook_and_a_retry_omits_what_was_forgotten(hook, receiver):
    receiver.answer = lambda: (410, {})
    memory = hook.ada.remember("A regretted remark")
    eventually(lambda: hook.server.sql("SELECT 1 FROM sync_webhook WHERE id = %s AND NOT enabled", [hook.id]))
    assert "paused  HTTP 410" in hook.server.command("webhook", "list", "--project", hook.project).stdout

    hook.ada.call("DELETE", f"memories/{memory['id']}")
    receiver.answer = lambda: (200, {})
    hook.command("resume")

    assert [(event["type"], event["data"]["content"]) for event in hook.events(1)] == [("memory.deleted", None)]
    eventually(lambda: hook.statuses() == ["dropped", "delivered"])


def test_a_change_that_commits_late_is_not_skipped(hook):
    hook.ada.say("first")
    hook.events(1)
    with psycopg.connect(hook.server.database_url) as slow:
        slow.execute(
            """INSERT INTO memobase_change (project_id, user_id, seq, action, layer, item_id, version, namespace,
                   audience, previous_namespace, previous_audience, at)
               SELECT project_id, user_id, seq + 1, 'delete', layer, item_id, 1, namespace, '{}', '', '{}', now()
               FROM memobase_change WHERE project_id = %s""",
            [hook.project],
        )
        hook.server.user("bo", hook.key).say("overtaking")
        last_look = "SELECT finished_at FROM memobase_job WHERE namespace = %s"
        for _ in range(2):
            before = hook.server.sql(last_look, [str(hook.id)])
            eventually(lambda before=before: hook.server.sql(last_look, [str(hook.id)]) != before)

    assert [event["type"] for event in hook.events(3)] == ["message.created", "message.deleted", "message.created"]


def test_a_webhook_that_fell_behind_the_log_is_told_to_resync_and_removing_it_leaves_nothing(hook):
    hook.server.sql("UPDATE sync_webhook SET cursor = '1-1-1' WHERE id = %s", [hook.id])
    assert hook.events(1)[0]["type"] == "resync"
    hook.ada.say("after")
    assert hook.events(2)[1]["data"]["content"] == "after"

    hook.command("remove")
    assert hook.statuses() == hook.server.sql("SELECT id FROM memobase_job WHERE namespace = %s", [str(hook.id)]) == []


def test_a_receiver_that_is_down_or_silent_gives_a_cause(receiver, monkeypatch):
    monkeypatch.setattr(config, "webhook_timeout", 0.1)
    done = threading.Event()
    receiver.answer = lambda: (done.wait(), (200, {}))[1]
    request = {"secret": new_signing_secret(), "message_id": "1", "body": json.dumps({}).encode()}
    with new_client() as client, socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        assert post(client, url=receiver.url, **request).summary == "No answer in 0.1 s"
        refused = post(client, url=f"http://127.0.0.1:{unlistening.getsockname()[1]}", **request)
    done.set()
    assert refused.summary.startswith("Could not connect")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.test/hook",
        "ftp://example.test",
        "http://",
        "http://a:b@example.test",
        "http://a..test",
        "http://example.test:99999",
        "http://exa mple.test",
    ],
)
def test_a_url_that_cannot_work_is_refused(url):
    with pytest.raises(Invalid, match="url: "):
        check_url(url)
