"""Writing and editing memories directly, from clients that race each other and the model."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.following import edit
from tests.harness import eventually
from tests.model_server import op, reply

CARD = "My card is 4111 1111 1111 1111."


def patch(user, memory, **fields):
    return user.patch(f"memories/{memory['id']}", json={"version": memory["version"], **fields})


def history(user, memory):
    return [(version["version"], version["content"]) for version in user.all(f"memories/{memory['id']}/history")]


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def race(attempt):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(attempt, range(8)))


def test_an_edit_changes_only_what_it_names_and_keeps_the_past(ada):
    first = ada.remember("Ada lives in Lisbon.", type="preference", importance=0.9, meta={"a": 1}, ttl=60)
    second = edit(ada.as_client("phone"), first, content="Ada lives in Porto.", ttl=None)

    assert (second["version"], second["type"], second["importance"], second["meta"]) == (2, "preference", 0.9, {"a": 1})
    assert (first["pools"], second["pools"]) == (["short_term", "local"], ["long_term", "local"])
    assert history(ada, first) == [(1, "Ada lives in Lisbon."), (2, "Ada lives in Porto.")]
    assert [result["content"] for result in ada.search("Ada lives")] == ["Ada lives in Porto."]


def test_of_eight_racing_edits_one_wins_and_the_rest_are_shown_it(ada):
    memory = ada.remember("Draft.")

    answers = race(lambda number: patch(ada, memory, content=f"Edit {number}."))

    [winner] = [answer.json() for answer in answers if answer.is_success]
    assert [answer.json()["current"] for answer in answers if answer.status_code == 409] == [winner] * 7
    assert history(ada, memory) == [(1, "Draft."), (2, winner["content"])]


def test_eight_racing_retries_write_once(ada):
    created = race(lambda _: ada.post("memories", json={"content": "Once."}, headers={"Idempotency-Key": "create"}))
    edited = race(lambda _: patch(ada, created[0].json(), content="Twice.", request_id="edit"))

    assert {(answer.status_code, answer.json()["id"]) for answer in created} == {(201, ada.all("memories")[0]["id"])}
    assert {(answer.status_code, answer.json()["version"]) for answer in edited} == {(200, 2)}
    assert ada.contents("changes") == ["Once.", "Twice."]


def test_a_key_belongs_to_one_request_and_one_credential_and_a_refusal_leaves_it_free(ada):
    phone = ada.as_client("phone")
    assert phone.post("memories", json={"content": "A", "namespace": "work", "request_id": "k"}).status_code == 403
    phone.remember("A", request_id="k")

    assert phone.post("memories", json={"content": "B", "request_id": "k"}).status_code == 422
    ada.remember("B", request_id="k")
    assert ada.contents() == ["B", "A"]


@pytest.mark.parametrize("arrival", [(-20, -10), (-10, -20)])
def test_under_latest_the_later_edit_wins_whichever_arrives_first(ada, arrival):
    memory = ada.remember("Draft.")
    ada.server.sql("UPDATE profiles_memory SET said_at = now() - interval '1 minute' WHERE id = %s", [memory["id"]])

    for seconds in arrival:
        stands = edit(ada, memory, content=f"At {seconds}.", on_conflict="latest", edited_at=in_seconds(seconds))

    assert stands["content"] == "At -10."
    assert {content for _, content in history(ada, memory)} == {"Draft.", "At -20.", "At -10."}


def test_a_fast_clock_does_not_win_later_conflicts(ada):
    memory = ada.remember("Draft.")
    edit(ada, memory, content="From the future.", edited_at=in_seconds(3600))

    assert edit(ada, memory, content="Really later.", on_conflict="latest")["content"] == "Really later."


def test_a_move_needs_the_right_to_write_at_both_ends_and_leaves_the_past_behind(ada):
    ide, phone = ada.as_client("ide", namespaces=["work", "global"]), ada.as_client("phone")
    memory = edit(ide, ide.remember("Ada, of Initech, is vegan."), content="Ada is vegan.")
    assert patch(ide, memory, namespace="home").status_code == 403

    moved = edit(ide, memory, namespace="global")

    assert history(phone, moved) == [(3, "Ada is vegan.")]
    assert phone.search("Initech", as_of=memory["created_at"], include_archived=True) == []
    assert patch(phone, moved, namespace="default").status_code == 403


def test_a_memory_that_holds_a_secret_is_private_to_its_writer_and_stays_so(ada):
    ide, phone = ada.as_client("ide"), ada.as_client("phone")
    memory = ide.remember(CARD)

    assert (memory["private"], memory["content"]) == (True, CARD)
    assert (ide.contents(), ada.contents(), phone.contents()) == ([CARD], [CARD], [])
    assert ide.search("card") == []
    assert edit(ide, memory, private=False)["private"]


def test_the_secret_in_a_memorys_past_stays_private_when_the_memory_is_made_public(ada):
    ide, phone = ada.as_client("ide"), ada.as_client("phone")
    memory = edit(ide, ide.remember(CARD), content="Ada pays by card.", private=False)

    assert history(phone, memory) == [(2, "Ada pays by card.")]
    assert "4111" not in str([ide.search("card", as_of=memory["created_at"]), ide.all("changes"), ada.all("changes")])


def test_a_memory_ends_with_its_ttl_and_can_be_restored(ada):
    memory = ada.remember("Ada is on a train.", ttl=0.2)
    eventually(lambda: ada.contents() == [])
    assert ada.search("train") == []

    restored = edit(ada, memory, archived=False, on_conflict="latest")
    assert (restored["expires_at"], ada.contents()) == (None, ["Ada is on a train."])


def test_a_flush_never_overwrites_an_edit_made_while_the_model_was_thinking(ada, model, marker):
    memory = ada.remember("The call is at 3pm.")
    thinking, edited = threading.Event(), threading.Event()

    def think(call):
        thinking.set()
        edited.wait(30)
        return reply(op("replace", 1, "The call is at 4pm.", known=call.known("The call")))

    model.on(marker, think)
    ada.say(f"The call is at 4pm, {marker}.")
    ada.flush(wait=False)
    assert thinking.wait(30)
    edit(ada, memory, content="The call is at 5pm.")
    edited.set()
    ada.flush()

    assert ada.call("GET", f"memories/{memory['id']}")["content"] == "The call is at 5pm."
    assert "The call is at 4pm." in [content for _, content in history(ada, memory)]


@pytest.mark.parametrize(
    "fields", [{"content": " "}, {"type": "rumour"}, {"importance": 2}, {"ttl": -1}, {"namespace": "a*"}, {"colour": 1}]
)
def test_a_bad_field_is_named_and_nothing_is_written(ada, fields):
    memory = ada.remember("Sound.")

    for refused in (ada.post("memories", json={"content": "x"} | fields), patch(ada, memory, **fields)):
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, *fields)
    assert ada.contents("changes") == ["Sound."]


def test_a_value_that_only_its_key_or_sub_topic_shows_to_be_a_password_is_private(ada):
    labels = [{"key": "password"}, {"topic": "accounts", "sub_topic": "password"}, {"key": "task/7"}]

    assert [ada.remember("Zq8wobble77", **label)["private"] for label in labels] == [True, True, False]


def distilled(user, words):
    user.say(words)
    user.flush()
    return user.all("memories")[0]


@pytest.mark.parametrize("change", [{"namespace": "health"}, {"visible_to": ["doctor"]}, {"namespace": "global"}])
def test_the_messages_of_a_moved_or_limited_memory_are_found_where_they_were_said(ada, change):
    edit(ada, distilled(ada, "I keep bees."), **change)
    phone, other = ada.as_client("phone"), ada.as_client("other", namespaces=["health"])

    assert [found["content"] for found in phone.search("bees", layers=["message"])] == ["I keep bees."]
    assert other.search("bees", layers=["message"]) == []


def test_a_move_to_global_takes_nothing_from_its_event_until_the_memory_is_deleted(ada):
    memory = distilled(ada, "I keep bees.")
    [before] = ada.all("events")

    edit(ada, memory, namespace="global")
    assert [event["summary"] for event in ada.all("events")] == [before["summary"]] == ["- I keep bees."]

    ada.call("DELETE", f"memories/{memory['id']}")
    assert "bees" not in str(ada.all("events"))


def test_a_secret_in_meta_or_an_entity_makes_a_memory_private_until_it_is_taken_out(ada):
    ide, phone = ada.as_client("ide"), ada.as_client("phone")
    harmless = {"total_tokens": 12345678, "pins": 2, "cookie": "chocolate", "pwd": "/home/ada/app"}
    in_meta = ide.remember("Uses the staging database.", meta={"login": {"password": "tulip"}})
    in_entity = ide.remember("Pays by card.", entities=[CARD])
    edit(ide, phone.remember("Has a router."), meta={"password": "tulip"})
    ide.remember("Likes tea.", meta=harmless)

    in_meta = edit(ide, in_meta, private=False)
    edit(ide, in_entity, private=False)

    assert phone.contents() == ["Likes tea."]
    assert not edit(ide, in_meta, meta={}, private=False)["private"]


def test_a_secret_in_the_name_of_a_memory_makes_it_private(ada):
    slot = {"topic": "cards", "sub_topic": "4111 " + "1111 " * 2 + "1111"}

    assert ada.remember("For travel.", **slot)["private"]
    assert edit(ada, ada.remember("For food."), **slot)["private"]
    assert edit(ada, ada.remember("tulip" + "42"), topic="wifi", sub_topic="password")["private"]


@pytest.mark.parametrize(
    ("words", "left"),
    [("I no longer like jazz.", ["Likes techno."]), ("I gave up jazz and techno.", []), ("I gave up music.", [])],
)
def test_a_retraction_takes_from_a_slot_only_what_it_names(ada, model, marker, words, left):
    ada.remember("Likes jazz; Likes techno.", topic="interest", sub_topic="music")
    model.on(marker, lambda call: reply(op("retract", 1, known=1)))
    ada.say(f"{words} {marker}")
    ada.flush()

    assert ada.contents() == left
