"""The main job, end to end."""

from tests.model_server import op, reply


def test_a_conversation_comes_back_as_context_at_once(server_without_model):
    ada = server_without_model.user()
    ada.say("I am allergic to peanuts.", {"role": "assistant", "content": "I will keep that in mind."})

    assert "I am allergic to peanuts." in ada.context("what am I allergic to?")


def test_a_flush_turns_messages_into_memories_with_their_sources(ada, model, marker):
    model.on(marker, lambda call: reply(op("add", 1, "Ada lives in Lisbon.", slot="Contact Info::City")))
    recorded = ada.say(f"I live in Lisbon, {marker}.")

    assert ada.flush() == {"pending": 0, "failed": 0, "error": None}

    [memory], [event] = ada.all("memories"), ada.all("events")
    assert (memory["topic"], memory["sub_topic"]) == ("contact_info", "city")
    assert memory["sources"] == recorded["message_ids"]
    assert event["blob_ids"] == [recorded["id"]]
    assert ada.status()["buffer"] == {"idle": 0, "processing": 0, "done": 1, "failed": 0}
    assert "Ada lives in Lisbon." in ada.context("where does Ada live?")


def test_with_no_model_a_flush_writes_excerpts_marked_as_not_distilled(server_without_model):
    ada = server_without_model.user()
    ada.say("I keep bees.")
    ada.flush()

    [event] = ada.all("events")
    assert (event["summary"], event["distilled"]) == ("- I keep bees.", False)


def test_messages_are_embedded_off_the_request(ada):
    ada.say("My dog is called Biscuit.", "The tax return is due in April.")
    ada.wait_until_embedded()

    assert ada.search("puppy")[0]["content"] == "My dog is called Biscuit."
