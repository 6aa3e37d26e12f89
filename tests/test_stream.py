"""The websocket, as clients meet it."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.following import Follower, edit, prune, stream_url, told
from tests.harness import Server, eventually, scratch_folder


@pytest.fixture(scope="module")
def strict(server):
    """A second web process, with small limits."""
    settings = {"database_url": server.database_url, "max_followers": 8, "heartbeat_seconds": 0.25}
    with scratch_folder() as folder, Server(folder, "--only", "web", **settings) as web:
        yield web


def refusal(url, **options):
    with pytest.raises(InvalidStatus) as raised, connect(url, proxy=None, **options):
        pass
    return json.loads(raised.value.response.body)


def last_words(follower):
    frame = follower.next()
    with pytest.raises(ConnectionClosed) as closed:
        follower.next()
    return frame["type"], frame["detail"], closed.value.rcvd.code


def test_what_one_client_writes_another_hears(ada):
    ide, phone = ada.as_client("ide", namespaces=["work", "global"]), ada.as_client("phone")
    ide.remember("Said before the phone listened.", namespace="global")
    with Follower(phone) as follower:
        ide.remember("Work only.")
        memory = ide.remember("Ada is vegetarian.", namespace="global")

        assert follower.missed == []
        assert [follower.next()] == phone.all("changes", after=1)
        edit(ide, memory, namespace="work")
        assert told([follower.next()]) == [("delete", None)]


@pytest.mark.parametrize("user_id", ["a/b c%2F?é", "A3BB189E8BF94888B912ACE4E6543002"])
def test_a_user_who_has_not_written_yet_can_be_followed(server, user_id):
    newcomer = server.user(user_id, server.new_project())
    with Follower(newcomer) as follower:
        newcomer.say("Hello.")

        assert told([follower.next()]) == [("create", "Hello.")]


def test_a_client_that_reconnects_amid_writes_gets_each_change_once_in_order(ada):
    frames = []
    with ThreadPoolExecutor(4) as pool:
        writes = pool.map(ada.remember, map(str, range(60)))
        while len(frames) < 60:
            with Follower(ada, after=frames[-1]["seq"] if frames else 0) as follower:
                frames += follower.missed
                frames += follower.take(min(7, 60 - len(frames)))
        written = {memory["id"] for memory in writes}

    assert [frame["seq"] for frame in frames] == list(range(1, 61))
    assert {frame["id"] for frame in frames} == written


def test_a_replay_runs_over_many_batches(ada):
    ada.say(*map(str, range(1200)), namespace="work")
    ada.say("The last.")

    with Follower(ada, after=0, layers="message") as everything, Follower(ada, after=0, namespaces="default") as some:
        assert [frame["content"] for frame in everything.missed] == [*map(str, range(1200)), "The last."]
        assert told(some.missed) == [("create", "The last.")]
    ada.server.sql(
        "DELETE FROM memobase_job USING memobase_enduser u WHERE u.id = user_id AND external_id = %s", [ada.id]
    )


def test_a_cursor_older_than_the_log_is_told_to_resync_and_goes_on_from_now(ada):
    ada.say("one", "two", "three")
    prune(ada, 2)
    with Follower(ada, after=1) as follower:
        ada.say("four")

        assert follower.missed == [{"type": "resync", "after": 3}]
        assert follower.next()["content"] == "four"


def test_a_handshake_is_refused_with_its_cause_and_never_reads_a_token_from_the_url(ada):
    phone = ada.as_client("phone")
    as_phone = {"additional_headers": {"Authorization": f"Bearer {phone.key}"}}

    assert refusal(stream_url(ada))["status"] == 401
    assert refusal(stream_url(ada, token=ada.key))["status"] == 422
    assert refusal(stream_url(ada.server.user()), **as_phone)["detail"] == "This token belongs to another user."
    assert refusal(stream_url(ada, namespaces="work"), **as_phone)["status"] == 403
    assert refusal(stream_url(ada).replace("stream", "nothing"), **as_phone)["status"] == 404


def test_a_browser_signs_in_by_subprotocol_and_is_told_of_a_refusal_in_a_frame(ada):
    with connect(stream_url(ada), subprotocols=["bearer", ada.as_client("web").key], proxy=None) as accepted:
        assert (accepted.subprotocol, json.loads(accepted.recv(30))["type"]) == ("bearer", "ready")
    with connect(stream_url(ada), subprotocols=["bearer", "wrong"], proxy=None) as refused:
        assert json.loads(refused.recv(30))["status"] == 401


def test_revoking_a_token_closes_its_sockets_in_every_process_and_no_others(ada, strict):
    phone, ide = ada.as_client("phone"), ada.as_client("ide")
    with Follower(phone) as here, Follower(strict.user(ada.id, phone.key)) as there, Follower(ide) as other:
        ada.call("DELETE", f"tokens/{ada.all('tokens')[1]['id']}")
        ada.remember("After the revocation.")

        assert last_words(here) == last_words(there) == ("error", "This key or token is unknown or revoked.", 4401)
        assert other.next()["content"] == "After the revocation."


def test_deleting_the_user_ends_their_tokens_sockets_and_is_all_that_a_project_key_is_told(ada):
    ada.say("one", "two")
    with Follower(ada.as_client("phone")) as phone, Follower(ada, namespaces="work") as backend:
        ada.call("DELETE", ada.url)
        ada.say("A new life.", namespace="work")

        assert last_words(phone)[2] == 4401
        frames = backend.take(2)
    assert [(f["seq"], f["layer"], f["action"]) for f in frames] == [(3, "user", "delete"), (4, "message", "create")]
    assert ada.all("changes", after=1) == frames


def test_expiry_closes_a_quiet_socket(ada):
    phone = ada.as_client("phone", expires_at=(datetime.now(UTC) + timedelta(seconds=2)).isoformat())
    with Follower(phone) as follower:
        assert last_words(follower) == ("error", "This token has expired.", 4401)


def test_suspending_a_project_closes_a_quiet_socket(server):
    user = server.user(key=server.new_project())
    user.remember("Anything.")
    with Follower(user) as follower:
        server.sql(
            "UPDATE memobase_project p SET suspended = true FROM memobase_enduser u"
            " WHERE u.project_id = p.id AND external_id = %s",
            [user.id],
        )
        assert last_words(follower) == ("error", "This project is suspended.", 4401)


def test_heartbeats_carry_the_cursor_past_changes_that_were_not_shown(strict):
    ada = strict.user()
    with Follower(ada, namespaces="home") as follower:
        follower.socket.send("What a client sends is ignored.")
        until = time.monotonic() + 0.6
        while time.monotonic() < until:
            ada.remember("Elsewhere.", namespace="work")
        latest = ada.call("GET", "changes")["latest"]

        beats = [follower.frame()]
        while beats[-1] != {"type": "heartbeat", "after": latest}:
            beats.append(follower.frame())
    assert len(beats) > 1, "changes that were not shown held the heartbeat back"


def test_a_lost_listening_connection_loses_no_change(ada):
    listeners = "FROM pg_stat_activity WHERE application_name = 'memobase listener'"
    with Follower(ada) as follower:
        eventually(lambda: ada.server.sql(f"SELECT pg_terminate_backend(pid) {listeners}"))
        ada.remember("While nobody listened.")

        assert follower.next()["content"] == "While nobody listened."


def test_a_client_that_stops_reading_is_dropped_and_can_resume(strict):
    ada = strict.user()
    for _ in range(80):
        ada.remember("x" + " " * 99_000)
    small = socket.socket()
    small.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    small.connect(("127.0.0.1", strict.port))
    port, seen = small.getsockname()[1], []

    def is_held():
        held = (link for process in strict.processes() for link in process.net_connections())
        return any(link.raddr and link.raddr.port == port and link.status == psutil.CONN_ESTABLISHED for link in held)

    with connect(stream_url(ada, after=0), sock=small, subprotocols=["bearer", ada.key], max_queue=1) as stalled:
        eventually(lambda: not is_held())
        with suppress(ConnectionClosed):
            seen += (json.loads(stalled.recv(30))["seq"] for _ in range(2))
        small.shutdown(socket.SHUT_RDWR)

    with Follower(ada, after=seen[-1]) as resumed:
        assert seen + [frame["seq"] for frame in resumed.missed] == list(range(1, 81))


def test_sockets_are_limited_for_a_token_and_for_the_process(strict):
    ada = strict.user()
    phone = ada.as_client("phone")

    def follow(user):
        with suppress(InvalidStatus):
            return held.enter_context(Follower(user))
        return None

    with ExitStack() as held:
        for _ in range(2):
            eventually(lambda: follow(phone))
        assert phone.get("changes?wait=5").json()["detail"] == "This token holds its limit of 2 sockets and long polls."
        for _ in range(6):
            eventually(lambda: follow(ada))
        assert refusal(stream_url(ada), additional_headers={"Authorization": f"Bearer {ada.key}"})["status"] == 429
    with ExitStack() as held:
        eventually(lambda: follow(phone))


def test_a_server_that_stops_answers_its_long_polls(strict):
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(strict.user().get, "changes?wait=80")
        time.sleep(1)
        strict.stop()

        assert (poll.result().status_code, poll.result().json()["results"]) == (200, [])
    assert "Traceback" not in strict.log
