"""Agents sharing task state."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import eventually


def put(agent, key, content, **fields):
    return agent.put(f"blackboard/{key}", json={"content": content, **fields})


def board(agent, **query):
    return {entry["key"]: entry["content"] for entry in agent.all("blackboard", **query)}


def test_an_entry_is_set_read_replaced_and_deleted(ada):
    first = put(ada, "task/1", "open", meta={"owner": None}, ttl=60).json()
    second = put(ada, "task/1", "done").json()

    assert (second["id"], second["version"], second["kind"]) == (first["id"], 2, "blackboard")
    assert (second["meta"], second["expires_at"]) == ({"owner": None}, None)
    assert ada.call("GET", "blackboard/task/1") == second
    assert ada.contents(f"memories/{first['id']}/history") == ["open", "done"]
    assert ada.delete("blackboard/task/1?version=1").status_code == 409
    assert ada.delete("blackboard/task/1?version=2").status_code == 204
    assert ada.get("blackboard/task/1").status_code == 404


def test_a_prefix_is_plain_text_and_lists_in_the_order_of_keys(ada):
    for key in ("task/2", "task/1", "tasks", "t_sk/1", "任务/1", "a/import"):
        put(ada, key, key)

    assert list(board(ada, prefix="task/", limit=1)) == ["task/1", "task/2"]
    assert list(board(ada, prefix="t_")) == ["t_sk/1"]
    assert list(board(ada, prefix="任务")) == ["任务/1"]
    assert board(ada, prefix="%") == {}


def test_of_eight_agents_that_claim_one_key_exactly_one_wins(ada):
    agents = [ada.as_client(f"agent-{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda agent: put(agent, "lock", "mine", version=0), agents))

    [winner] = [claim.json() for claim in claims if claim.is_success]
    assert [claim.json()["current"]["client"] for claim in claims if claim.status_code == 409] == [winner["client"]] * 7


def test_compare_and_set_loses_no_increment(ada):
    put(ada, "count", "0")

    def increment(_):
        entry = ada.call("GET", "blackboard/count")
        while not (answer := put(ada, "count", str(int(entry["content"]) + 1), version=entry["version"])).is_success:
            entry = answer.json()["current"]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(increment, range(12)))

    assert board(ada) == {"count": "12"}


def test_a_lapsed_claim_is_free_and_its_old_holder_cannot_renew_the_new_one(ada):
    old = put(ada, "lock", "first", version=0, ttl=0.2).json()
    eventually(lambda: board(ada) == {})
    assert put(ada, "lock", "renewed", version=1).json()["current"] is None

    new = put(ada, "lock", "second", version=0).json()

    assert new["id"] != old["id"]
    assert put(ada, "lock", "renewed", version=old["version"]).status_code == 409
    assert board(ada) == {"lock": "second"}


def test_a_retried_claim_is_still_won(ada):
    first, again = (put(ada, "lock", "mine", version=0, request_id="claim") for _ in range(2))

    assert (again.status_code, again.json()) == (200, first.json())


def test_each_namespace_has_its_own_board_behind_its_walls(ada):
    work, reader = ada.as_client("ide", namespaces=["work"]), ada.as_client("tv", read_only=True)
    put(work, "plan", "work's")
    put(ada, "plan", "default's")
    put(ada, "secret", "for the IDE", namespace="work", visible_to=["other"])

    assert (board(work), board(reader)) == ({"plan": "work's"}, {"plan": "default's"})
    assert reader.get("blackboard/plan?namespace=work").status_code == 403
    assert put(reader, "plan", "x").status_code == reader.delete("blackboard/plan").status_code == 403
    taken = put(work, "secret", "overwritten")
    assert (taken.status_code, taken.json()["current"]) == (409, None)


@pytest.mark.parametrize("event", ["set", "delete", "expiry"])
def test_a_watch_returns_when_a_key_with_its_prefix_changes(ada, event):
    put(ada, "task/1", "open", ttl=2 if event == "expiry" else None)
    seen = ada.call("GET", "blackboard", prefix="task/")["digest"]
    with ThreadPoolExecutor() as pool:
        watch = pool.submit(board, ada, prefix="task/", seen=seen, wait=60)
        put(ada, "other", "ignored")
        time.sleep(0.2)
        assert not watch.done()

        if event == "set":
            put(ada, "task/1", "done")
        elif event == "delete":
            ada.delete("blackboard/task/1")
        assert watch.result(30) == ({"task/1": "done"} if event == "set" else {})


@pytest.mark.parametrize(
    ("key", "fields", "field"),
    [("k" * 257, {}, "key"), ("%20", {}, "key"), ("k", {"ttl": 0}, "ttl"), ("k", {"version": -1}, "version")],
)
def test_a_bad_entry_names_its_field(ada, key, fields, field):
    refused = put(ada, key, "x", **fields)

    assert refused.status_code == 422
    assert refused.json()["detail"].startswith(field)
