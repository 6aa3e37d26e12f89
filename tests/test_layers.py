"""Scenes, the persona and the tidying of slots."""

import re
from datetime import timedelta

import pytest
import time_machine
from django.db import connections
from django.utils.timezone import now

from buffer.forgetting import forget_message
from buffer.status import status_of
from memobase.conf import config
from profiles import editing
from profiles.forgetting import forget_memory
from profiles.models import Memory
from profiles.schemas import MemoryEdit, NewMemory
from tests.harness import Server, eventually
from tests.model_server import echo, error, op, reply
from tests.talk import contents, flush, retell, say

MARATHON = ["I am training for the Porto marathon.", "Rui coaches me for the Porto marathon."]
BEES = ["我在屋顶养蜜蜂。", "屋顶的蜜蜂今年产了很多蜂蜜。"]


@pytest.fixture
def cast(cast):
    cast.model.default = retell
    return cast


@pytest.fixture
def meanwhile(db):
    """Lets a script act on the test's own transaction, while the job waits for its answer."""
    shared = connections["default"]

    def act(action):
        connections["default"] = shared
        action()

    shared.inc_thread_sharing()
    yield act
    shared.dec_thread_sharing()


def remember(cast, *texts, **fields):
    return [editing.create_memory(cast.access, cast.user, NewMemory(content=text, **fields)) for text in texts]


def edit(cast, memory, **fields):
    memory.refresh_from_db()
    return editing.edit_memory(cast.access, cast.user, memory.pk, MemoryEdit(version=memory.version, **fields))


def mature(cast):
    return cast.run_jobs("embed", "scenes", "persona")


def upper_layers(cast):
    return " ".join(contents(cast, kind__in=["scene", "persona"]))


def test_a_running_server_builds_every_layer_from_a_chat(folder, model):
    with Server(folder, llm_base_url=model.url, layers_delay=0.5) as server:
        ada = server.user()
        ada.say(*MARATHON, "I am allergic to peanuts.")
        ada.flush()
        [persona] = eventually(lambda: ada.all("persona"), timeout=60, interval=0.25)
        [scene] = ada.all("scenes")

        by_id = {memory["id"]: memory["content"] for memory in ada.all("memories")}
        assert sorted(by_id[source] for source in scene["sources"]) == MARATHON
        assert scene["id"] in persona["sources"]
        assert "peanuts" in persona["content"]
        assert ada.search("marathon", layers=["scene"])[0]["id"] == scene["id"]
        layers = ada.status()["layers"]
        assert all(layers[name]["last_output_at"] and not layers[name]["backlog"] for name in ("scene", "persona"))
        assert server.sql("SELECT minutes FROM django_q_schedule WHERE name = 'upkeep'") == [(360,)]


def test_related_memories_found_scenes_in_one_call_and_later_ones_join(cast):
    remember(cast, *MARATHON, *BEES, "My tax return is overdue.")
    mature(cast)
    assert len(cast.model.calls_with("SCENE 1")) == 1
    assert sorted(scene.sources.count() for scene in Memory.objects.filter(kind="scene")) == [2, 2]

    remember(
        cast, *(f"I bought {thing} for the Porto marathon." for thing in ("shoes", "gels", "a cap", "socks", "tea"))
    )
    mature(cast)

    assert sorted(scene.sources.count() for scene in Memory.objects.filter(kind="scene")) == [2, 7]
    assert "gels" in Memory.objects.get(kind="scene", content__contains="Rui").content


def test_a_little_news_waits_and_no_news_makes_no_call(cast):
    remember(cast, *MARATHON, *BEES)
    mature(cast)
    calls = len(cast.model.calls)
    remember(cast, "I play the oboe.")
    mature(cast)
    assert len(cast.model.calls) == calls
    assert status_of(cast.access, cast.user).layers["persona"].backlog == 1

    with time_machine.travel(now() + timedelta(days=8)):
        mature(cast)
        assert "oboe" in contents(cast, kind="persona")[0]
        calls = len(cast.model.calls)
    with time_machine.travel(now() + timedelta(days=80)):
        remember(cast, "The door code is 4417.", private=True)
        mature(cast)
    assert len(cast.model.calls) == calls


def test_layers_see_one_namespace_masked_and_nothing_that_is_limited(cast):
    remember(cast, *MARATHON, "For the Porto marathon, call +351 912 345 678.", namespace="project:run")
    remember(cast, "The Porto marathon is a secret.", namespace="project:run", visible_to=["coach"])
    remember(cast, "The Porto marathon board.", namespace="project:run", key="board")
    remember(cast, "I dislike the Porto marathon crowds.")
    mature(cast)

    for call in cast.model.calls:
        assert ("Rui" in call.prompt) != ("crowds" in call.prompt)
        assert not re.search("secret|board|912", call.prompt)
    assert len(contents(cast, kind="persona")) == 2


def test_a_correction_reaches_the_scene_and_the_persona(cast):
    _, coach = remember(cast, *MARATHON)
    mature(cast)
    edit(cast, coach, content="Marta coaches me for the Porto marathon.")
    mature(cast)

    assert upper_layers(cast).count("Marta") >= 2
    assert "Rui" not in upper_layers(cast)


@pytest.mark.parametrize("kind", ["scene", "persona"])
def test_a_persons_edit_is_not_overwritten(cast, kind):
    _, coach = remember(cast, *MARATHON)
    mature(cast)
    edit(cast, Memory.objects.get(kind=kind), content="In my own words.")
    edit(cast, coach, content="Marta coaches me for the Porto marathon.")
    remember(cast, *(f"Porto marathon note {number}." for number in range(9)))
    mature(cast)

    assert "In my own words." in contents(cast, kind=kind)
    assert status_of(cast.access, cast.user).layers[kind].backlog == 0


@pytest.mark.parametrize("how", ["message deleted", "made private"])
def test_what_is_withdrawn_leaves_at_once_and_the_rest_is_rebuilt(cast, how):
    recorded = say(cast, *MARATHON)
    flush(cast)
    mature(cast)
    if how == "made private":
        edit(cast, Memory.objects.get(kind="note", content__contains="Rui"), private=True)
    else:
        forget_message(cast.access, cast.user, recorded.messages[1].pk)
    assert upper_layers(cast) == ""
    assert status_of(cast.access, cast.user).layers["scene"].backlog

    mature(cast)

    assert len(contents(cast, kind__in=["scene", "persona"], content__contains="training")) == 2
    assert "Rui" not in upper_layers(cast)


def test_a_memory_deleted_while_the_model_writes_does_not_come_back(cast, meanwhile):
    _, coach = remember(cast, *MARATHON)

    def forgetting_meanwhile(call):
        meanwhile(lambda: forget_memory(cast.access, cast.user, coach.pk))
        cast.model.on("SCENE 1", retell)
        return retell(call)

    cast.model.on("SCENE 1", forgetting_meanwhile)
    mature(cast)
    mature(cast)

    assert "training" in upper_layers(cast)
    assert "Rui" not in upper_layers(cast)


@pytest.mark.parametrize("failure", [error(503), "Sorry.", {"scene_1": " "}])
def test_a_failing_layer_is_reported_retried_and_holds_up_nothing(cast, failure):
    cast.model.on("SCENE 1", lambda call: failure)
    remember(cast, *MARATHON)
    assert mature(cast)
    say(cast, "I play the oboe.")

    assert flush(cast) == []
    layers = status_of(cast.access, cast.user).layers
    assert (layers["scene"].backlog, bool(layers["scene"].last_error), layers["memory"].last_error) == (3, True, None)
    assert contents(cast, kind="persona")

    cast.model.on("SCENE 1", retell)
    assert mature(cast) == []
    assert status_of(cast.access, cast.user).layers["scene"].last_error is None


def test_a_request_that_keeps_failing_is_passed_over_and_tried_with_the_next_news(cast):
    cast.model.on("SCENE 1", lambda call: "I cannot help with that.")
    remember(cast, *MARATHON)
    for _ in range(8):
        cast.run_jobs("scenes")
    assert len(cast.model.calls) == 5

    cast.model.on("SCENE 1", retell)
    remember(cast, "I bought shoes for the Porto marathon.", "The Porto marathon is in May.")
    mature(cast)

    assert "Rui" in contents(cast, kind="scene")[0]


def test_scenes_are_bounded_in_number_and_length(cast, monkeypatch):
    monkeypatch.setattr(config, "max_scenes", 1)
    cast.model.on("SCENE 1", lambda call: {"scene_1": call.prompt + " and so on" * 500})
    remember(cast, *MARATHON)
    mature(cast)
    remember(
        cast, *(f"The kitchen renovation needs {thing}." for thing in ("tiles", "taps", "paint", "lamps", "doors"))
    )
    mature(cast)

    [scene] = contents(cast, kind="scene")
    assert "kitchen" in scene
    assert len(scene) < 1000


def fill_slots(cast, facts):
    say(cast, *facts)
    flush(cast, lambda call: reply(*(op("add", n, text, slot=facts[text]) for n, _, text in call.lines)))


TASTES = dict.fromkeys(["Likes jazz.", "Likes techno.", "Likes fado.", "Does not like opera."], "interest::music")


def test_a_long_slot_is_condensed_and_what_the_model_drops_stays_a_memory(cast, monkeypatch):
    monkeypatch.setattr(config, "max_pre_profile_token_size", 12)
    fill_slots(cast, TASTES)
    cast.model.default = lambda call: {"slot_1": "Likes jazz, techno, opera."}
    cast.run_jobs("tidy")

    assert contents(cast, kind="profile") == ["Likes jazz, techno, opera."]
    assert contents(cast, kind="note") == ["Likes fado", "Does not like opera."]
    assert all(note.sources.exists() for note in Memory.objects.filter(kind="note"))


def test_an_edit_made_while_a_slot_is_condensed_wins(cast, monkeypatch, meanwhile):
    monkeypatch.setattr(config, "max_pre_profile_token_size", 12)
    fill_slots(cast, TASTES)
    mine = "These days I listen to nothing but silence, at home and on every train."

    def editing_meanwhile(call):
        meanwhile(lambda: edit(cast, Memory.objects.get(kind="profile"), content=mine))
        return {"slot_1": "Likes music."}

    cast.model.default = editing_meanwhile
    cast.run_jobs("tidy", "tidy")

    assert contents(cast) == [mine]


def test_a_flush_that_saw_a_slot_before_it_was_condensed_reads_again(cast, monkeypatch, meanwhile):
    monkeypatch.setattr(config, "max_pre_profile_token_size", 12)
    fill_slots(cast, TASTES)
    cast.model.on("SLOT 1", lambda call: {"slot_1": "Jazz, techno, fado; not opera"})

    def updating(call):
        meanwhile(lambda: cast.run_jobs("tidy"))
        return reply(op("update", 1, call.section("KNOWN").partition("] ")[2].strip() + "; Likes salsa.", known=1))

    say(cast, "I like salsa.")
    flush(cast, updating)

    assert contents(cast) == ["Jazz, techno, fado; not opera; Likes salsa."]


def test_a_crowded_topic_is_reorganised_without_losing_a_fact(cast, monkeypatch):
    monkeypatch.setattr(config, "max_profile_subtopics", 3)
    pets = ["cat", "dog", "newt", "carp", "mule", "hen"]
    fill_slots(cast, {f"Has a {pet}.": f"pets::{pet}" for pet in pets})
    groups = [{"name": "Furry Ones", "rows": [1, 2, 2, 99]}, {"name": "wet", "rows": [3, 4]}]
    cast.model.default = lambda call: {"groups": groups} if call.prompt.startswith("TOPIC") else echo(call)
    cast.run_jobs("tidy", "tidy")

    rows = Memory.objects.filter(kind="profile")
    assert sorted((row.sub_topic, row.sources.count()) for row in rows) == [("furry_ones", 2), ("wet", 2)]
    assert all(f"Has a {pet}" in " ".join(contents(cast)) for pet in pets)
