"""A chat that is imported late brings back nothing that has ended since."""

import pytest

from tests.model_server import op, reply
from tests.test_memory_over_time import CITY, last_flush, memories_found, tell

LONG_AGO = "2020-01-10T10:00:00Z"


@pytest.fixture
def canoe(ada, model, marker):
    """A memory that the user has retracted."""
    tell(ada, model, marker, "I own a canoe.", lambda call: [op("add", 1, "Owns a canoe.")], at="2021-01-01T10:00:00Z")
    tell(ada, model, marker, "I sold the canoe.", lambda call: [op("retract", 1, known=1)], at="2024-01-01T10:00:00Z")
    return ada.all("memories", include_archived=True)[0]


@pytest.mark.parametrize(
    "script",
    [
        lambda call: [op("add", 1, "owns a canoe")],
        lambda call: [op("confirm", 1, known=call.known("canoe"))],
        lambda call: [op("update", 1, "Owns a red canoe.", known=call.known("canoe"))],
    ],
)
def test_a_retracted_fact_only_gains_a_source(ada, model, marker, canoe, script):
    said = tell(ada, model, marker, "I own a red canoe.", script, at=LONG_AGO)

    assert ada.contents() == []
    assert said["message_ids"][0] in [source["id"] for source in ada.all(f"memories/{canoe['id']}/sources")]


def test_a_retracted_fact_that_is_said_anew_is_remembered_anew(ada, model, marker, canoe):
    model.on(marker, lambda call: reply(op("confirm", 2, known=call.known("canoe"))))
    ada.say({"role": "user", "content": f"I paddle, {marker}.", "at": LONG_AGO}, "I own a canoe again.")
    ada.flush()

    assert ada.contents() == ["Owns a canoe."]


def test_the_model_is_shown_no_ended_fact_for_a_later_chat_or_from_behind_a_wall(ada, model, marker, canoe):
    tell(ada, model, marker, "A canoe passed by.", lambda call: [])
    assert last_flush(model, marker).section("KNOWN") == ""

    tell(ada, model, marker, "My canoe leaks.", lambda call: [], at=LONG_AGO, namespace="work")
    assert last_flush(model, marker).section("KNOWN") == ""


def test_a_fact_that_was_archived_by_hand_stays_archived(ada, model, marker):
    memory = ada.remember("Owns a canoe.")
    ada.call("PATCH", f"memories/{memory['id']}", {"version": 1, "archived": True})

    tell(ada, model, marker, "I own a canoe.", lambda call: [op("add", 1, "Owns a canoe.")], at=LONG_AGO)

    assert ada.contents() == []


def test_replaced_words_do_not_come_back_beside_their_successor(ada, model, marker):
    lisbon = [op("add", 1, "Lives in Lisbon.", slot=CITY)]
    tell(ada, model, marker, "I live in Lisbon.", lambda call: lisbon, at="2021-01-01T10:00:00Z")
    tell(ada, model, marker, "I moved to Porto.", lambda call: [op("replace", 1, "Lives in Porto.", known=1)])

    tell(ada, model, marker, "Lisbon is where I live.", lambda call: lisbon, at=LONG_AGO)

    assert ada.contents() == ["Lives in Porto."]


def test_a_retraction_holds_against_an_old_chat_in_its_own_batch(ada, model, marker):
    ada.remember("Owns a canoe.")
    model.on(marker, lambda call: reply(op("retract", 1, known=1), op("add", 2, "Owns a canoe.")))
    ada.say(f"I sold the canoe, {marker}.", {"role": "user", "content": "I own a canoe.", "at": LONG_AGO})
    ada.flush()

    assert ada.contents() == []


def test_an_old_chat_that_confirms_a_fact_dates_it_back(ada, model, marker):
    ada.remember("Lives in Porto.")
    tell(ada, model, marker, "I live in Porto.", lambda call: [op("confirm", 1, known=1)], at=LONG_AGO)

    assert memories_found(ada, "Porto", as_of="2021-01-01T00:00:00Z") == ["Lives in Porto."]
