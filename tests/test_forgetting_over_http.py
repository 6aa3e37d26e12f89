"""Deleting and provenance as a client sees them, with real workers running meanwhile."""

import threading

import pytest

from tests.harness import eventually
from tests.model_server import echo, op, reply
from tests.test_forgetting import tables_with


def is_drained(user):
    return user.status()["buffer"]["processing"] == 0


@pytest.fixture
def held_flush(model, marker):
    """Starts a flush whose model call lasts until the returned function is called."""
    may_end = threading.Event()

    def start(user, script=echo):
        calls = len(model.calls_with(marker))
        model.on(marker, lambda call: may_end.wait(60) and script(call))
        user.flush(wait=False)
        eventually(lambda: len(model.calls_with(marker)) > calls)
        return may_end.set

    yield start
    may_end.set()


def test_provenance_leads_from_a_memory_to_its_messages_and_back(ada):
    (said,) = ada.say("I keep bees.")["message_ids"]
    ada.flush()
    (memory,) = ada.all("memories")

    (source,) = ada.all(f"memories/{memory['id']}/sources")
    assert (source["id"], source["layer"], source["content"]) == (said, "message", "I keep bees.")
    assert [link["id"] for link in ada.all(f"messages/{said}/derived")] == [memory["id"]]

    answer = ada.call("DELETE", f"memories/{memory['id']}")
    assert answer["message_ids"] == [said]
    assert "kept" in answer["detail"]
    assert ada.all(f"messages/{said}/derived") == []
    assert ada.contents("messages") == ["I keep bees."]


def test_a_deleted_message_leaves_search_and_context_at_once(ada, marker):
    said, _ = ada.say(f"My dog is {marker}.", "I live in Lisbon.", session="s")["message_ids"]
    ada.flush()
    assert marker in ada.context(marker)

    assert ada.delete(f"messages/{said}").status_code == 204

    assert marker not in str(ada.search(marker)) + ada.context(marker, session="s")
    assert marker not in ada.get("changes", params={"after": 0}).text + ada.get("export").text
    assert tables_with(marker, ada.server.sql) == set()
    assert ada.contents("messages") == ["I live in Lisbon."]
    eventually(lambda: [event["summary"] for event in ada.all("events")] == ["- I live in Lisbon."])
    assert ada.delete(f"messages/{said}").status_code == 404


@pytest.mark.parametrize("script", [echo, lambda call: call.prompt], ids=["good reply", "bad reply"])
@pytest.mark.parametrize("path", ["/messages/{}", "/sessions/a%2Fb", "/namespaces/default", ""])
def test_a_flush_in_flight_brings_nothing_back(ada, marker, held_flush, path, script):
    said, _ = ada.say(f"My dog is {marker}.", "I row.", session="a/b")["message_ids"]
    let_the_model_answer = held_flush(ada, script)

    assert ada.delete(ada.url + path.format(said)).status_code == 204
    let_the_model_answer()

    ada.say("I ski.")
    ada.flush()
    eventually(lambda: is_drained(ada))
    assert "I ski." in ada.contents()
    assert tables_with(marker, ada.server.sql) == set()


def test_a_flush_in_flight_does_not_copy_a_memory_that_was_deleted_meanwhile(ada, marker, held_flush):
    memory = ada.remember(f"Has a dog, {marker}.", topic="pets", sub_topic="dog")
    ada.say("My dog is ill.")
    let_the_model_answer = held_flush(ada, lambda call: reply(op("add", 1, f"{marker} is ill.")))

    ada.call("DELETE", f"memories/{memory['id']}")
    let_the_model_answer()

    eventually(lambda: is_drained(ada))
    assert ada.contents() == ["My dog is ill."]
    assert tables_with(marker, ada.server.sql) == set()


def test_a_token_deletes_only_where_it_may_write(ada):
    ids = {name: ada.say("I row.", namespace=name, session="s")["message_ids"][0] for name in ("a", "b", "global")}
    token, reader = ada.as_client("app", namespaces=["a"]), ada.as_client("app", namespaces=["a"], read_only=True)

    assert token.delete(f"messages/{ids['b']}").status_code == 404
    assert token.get(f"messages/{ids['b']}/derived").status_code == 404
    assert token.delete(f"messages/{ids['global']}").status_code == 403
    assert token.delete("sessions/s").status_code == 403
    assert token.delete("namespaces/b").status_code == 403
    assert token.delete(ada.url).status_code == 403
    assert reader.delete(f"messages/{ids['a']}").status_code == 403
    assert token.delete("sessions/s", params={"namespace": "a"}).status_code == 204
    assert {message["namespace"] for message in ada.all("messages")} == {"b", "global"}


def test_a_deleted_user_loses_their_tokens_and_a_retry_deletes_nothing_new(server):
    ada = server.user("a/b é")
    ada.say("I row.")
    token, once = ada.as_client("app"), {"Idempotency-Key": "k"}

    assert ada.delete(ada.url, headers=once).status_code == 204
    assert token.get("messages").status_code == 401
    assert ada.delete(ada.url).status_code == 404

    ada.say("I ski.")
    assert ada.delete(ada.url, headers=once).status_code == 204
    assert [result["content"] for result in ada.search("I row and ski")] == ["I ski."]
