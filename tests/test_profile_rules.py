"""How a project's profile config steers a flush, and what a flush does with untidy rows."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.model_server import op, reply
from tests.v1 import V1, fills

PETS = """
  - topic: My Pets
    description: animals at home
    sub_topics:
      - Breed
      - {name: Pet Name, description: what it answers to, update_description: keep the latest, validate_value: true}
"""


@pytest.fixture
def v1(server):
    with closing(V1(server, server.new_project())) as client:
        yield client


@pytest.fixture
def told(v1, model, marker):
    """The instructions of a flush under a config."""

    def instructions(config):
        v1.configure(config)
        # A message that only repeats what is known would cost no call.
        v1.tell(f"I have {len(model.calls) + 2} dogs, {marker}.")
        return [call for call in model.calls_with(marker) if call.is_flush][-1].body["messages"][0]["content"]

    return instructions


def slots(v1):
    return {(row["attributes"]["topic"], row["attributes"]["sub_topic"]): row["content"] for row in v1.rows()}


def test_topics_are_added_to_the_defaults_or_replace_them(told):
    added = told(f"additional_user_profiles:{PETS}")
    for words in ("basic_info", "my_pets", "animals at home", "breed", "pet_name", "answers to", "keep the latest"):
        assert words in added

    replaced = told(f"overwrite_user_profiles:{PETS}additional_user_profiles: [{{topic: cars, sub_topics: [make]}}]")
    assert [topic in replaced for topic in ("my_pets", "basic_info", "cars")] == [True, False, False]


def test_the_language_chooses_the_default_topics_and_the_wording(told):
    chinese, unknown = told("language: zh"), told("language: fr")
    assert ["生活方式" in chinese, "in Chinese" in chinese, "basic_info" in chinese] == [True, True, False]
    assert ["basic_info" in unknown, "language of the messages" in unknown] == [True, True]
    assert told("language: ZH") == chinese


def test_the_theme_and_the_validate_mode_reach_the_model(told):
    assert "only what concerns money" in told("event_theme_requirement: only what concerns money")
    assert "a value that fits it" in told("")
    relaxed = told(f"profile_validate_mode: false\nadditional_user_profiles:{PETS}")
    assert "a value that fits it" not in relaxed
    assert "keep the latest; only a value that fits" in relaxed


@pytest.mark.parametrize(("strict", "topics"), [("true", {"my_pets"}), ("false", {"my_pets", "cars"})])
def test_strict_mode_keeps_the_profile_to_configured_slots(v1, model, marker, strict, topics):
    v1.configure(f"profile_strict_mode: {strict}\noverwrite_user_profiles:{PETS}")
    found = op("add", 1, "A collie.", slot="My Pets::Breed"), op("add", 1, "A Volvo.", slot="cars::make")
    model.on(marker, lambda call: reply(*found))
    v1.tell(f"I have a collie and a Volvo, {marker}.")

    assert {topic for topic, _ in slots(v1)} == topics
    assert "A Volvo." in v1.context()


def test_only_configured_tags_are_kept(v1, model, marker, told):
    tags = [{"tag": "Main Mood", "value": "glad"}, {"tag": "invented", "value": "x"}]
    model.on(marker, lambda call: reply(tags=tags))

    assert "main_mood (how they feel)" in told("event_tags: [{name: Main Mood, description: how they feel}, goal]")
    assert v1.events()[0]["event_data"]["event_tags"] == [{"tag": "main_mood", "value": "glad"}]
    assert "main_mood" not in told("event_tags: []")
    assert v1.events()[0]["event_data"]["event_tags"] is None


def test_duplicates_keep_their_ids_until_a_flush_touches_their_slot(v1, model, marker):
    first, second = v1.add_row("Interest", "Music", "jazz"), v1.add_row("interest", "music", "folk")
    v1.tell("I keep bees.")
    assert [row["id"] for row in v1.rows()] == [second, first]

    model.on(marker, fills("interest::music", "techno"))
    result = v1.tell(f"I like techno, {marker}.")

    assert (result["add_profiles"], result["update_profiles"], result["delete_profiles"]) == ([], [first], [second])
    assert slots(v1) == {("interest", "music"): "jazz; folk; techno"}
    assert v1.rows()[0]["attributes"]["update_hits"] == 1
    assert {"jazz", "folk"} <= set(v1.v2.contents(f"memories/{first}/history"))


def test_saying_a_duplicate_again_merges_its_slot_too(v1, model, marker):
    v1.add_row("interest", "music", "jazz"), v1.add_row("interest", "music", "folk")
    model.on(marker, fills("interest::music", "folk"))
    v1.tell(f"I like folk, {marker}.")

    assert [set(content.split("; ")) for content in v1.contents()] == [{"jazz", "folk"}]


def test_a_replaced_value_does_not_live_on_in_its_duplicate(v1, model, marker):
    v1.add_row("contact_info", "city", "Lisbon"), v1.add_row("contact_info", "city", "Lisbon")
    model.on(marker, lambda call: reply(op("replace", 1, "Porto", known=call.known("Lisbon"))))
    v1.tell(f"I moved to Porto, {marker}.")

    assert v1.contents() == ["Porto"]


def test_a_chat_dated_only_by_todays_date_is_not_older_than_this_morning(v1, model, marker):
    v1.add_row("contact_info", "city", "Lisbon")
    model.on(marker, lambda call: reply(op("replace", 1, "Porto", known=call.known("Lisbon"))))
    v1.tell({"role": "user", "content": f"I moved to Porto, {marker}.", "created_at": f"{datetime.now(UTC):%Y/%m/%d}"})

    assert v1.contents() == ["Porto"]


def test_an_older_chat_does_not_undo_a_persons_edit(v1, model, marker):
    row = v1.add_row("contact_info", "city", "Lisbon")
    v1.say(f"I moved to Porto, {marker}.")
    v1.data("PUT", f"users/profile/{{u}}/{row}", {"content": "Braga", "attributes": None})
    model.on(marker, lambda call: reply(op("replace", 1, "Porto", known=call.known("Braga"))))
    v1.flush()

    assert v1.contents() == ["Braga"]
    assert "Porto" in v1.v2.contents(f"memories/{row}/history")
