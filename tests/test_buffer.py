"""When a flush starts, what goes into a batch, and what happens when one fails."""

from buffer import flushing
from buffer.flush_job import MAX_ATTEMPTS
from memobase.conf import config
from memobase.tokens import count_tokens
from profiles.models import IndexEntry
from tests.conftest import run_jobs
from tests.model_server import echo, error
from tests.talk import contents, flush, say, states


def long_text(words, stem="word"):
    return " ".join(f"{stem}{number}." for number in range(words))


def test_a_flush_starts_by_itself_only_above_the_threshold(cast):
    say(cast, long_text(200))
    run_jobs("flush")
    assert states(cast) == ["idle"]

    say(cast, long_text(200, "more"))
    run_jobs("flush")
    assert states(cast) == ["done", "done"]
    assert len(cast.model.calls) == 1


def test_a_batch_stays_within_one_namespace(cast):
    say(cast, "The launch code name is Heron.", namespace="project:alpha")
    flush(cast)
    say(cast, "The launch moved to May.", namespace="project:alpha")
    say(cast, "My launch party needs a cake.")
    flush(cast)

    [at_home] = cast.model.calls_with("cake")
    assert "Heron" not in at_home.text
    assert "moved to May" not in at_home.text


def test_a_large_buffer_is_split_oldest_first_and_nothing_is_dropped(cast, monkeypatch):
    monkeypatch.setattr(config, "max_chat_blob_buffer_process_token_size", 700)
    for stem in ("alpha", "beta", "gamma"):
        say(cast, long_text(150, stem))
    flush(cast)

    assert [call.lines[0][2][:4] for call in cast.model.calls] == ["alph", "beta", "gamm"]
    assert cast.user.events.count() == 3


def test_a_blob_that_arrives_during_a_flush_waits_for_the_next_one(cast):
    say(cast, "I live in Lisbon.")
    flushing.flush(cast.access, cast.user)
    say(cast, "I have just moved to Porto.")
    run_jobs("flush")

    assert states(cast) == ["done", "idle"]


def test_a_blob_that_fails_by_itself_is_parked_and_later_blobs_go_on(cast):
    cast.model.on("poison", lambda call: "I would rather not.")
    for words in ("I row.", "I swim.", "I am poison.", "I run.", "I ski."):
        say(cast, words)
    for _ in range(MAX_ATTEMPTS + 2):
        flush(cast)

    assert states(cast) == ["done", "done", "failed", "done", "done"]
    assert contents(cast) == ["I row.", "I swim.", "I run.", "I ski."]
    parked = cast.user.buffer.get(status="failed")
    assert "not JSON" in parked.error
    assert parked.reply == "I would rather not."

    cast.model.on("poison", echo)
    assert [flushing.requeue(cast.user, cast.user.buffer.all()) for _ in range(2)] == [1, 0]
    run_jobs("flush")
    assert set(states(cast)) == {"done"}


def test_chat_text_is_dropped_once_distilled_and_never_before(cast, monkeypatch):
    monkeypatch.setattr(config, "persistent_chat_blobs", False)
    recorded = say(cast, "I keep bees.")
    flush(cast, lambda call: error(503))
    assert cast.user.messages.get().text == "I keep bees."

    flush(cast, echo)
    assert (cast.user.messages.get().text, cast.user.blobs.get().data) == ("", None)
    assert not IndexEntry.objects.filter(message__isnull=False).exists()
    assert cast.user.memories.get().sources.get().message_id == recorded.messages[0].pk
    assert cast.user.events.get().blob_ids == [recorded.blob.pk]


def test_chat_text_stays_when_no_model_has_read_it(cast, monkeypatch):
    monkeypatch.setattr(config, "persistent_chat_blobs", False)
    monkeypatch.setattr(config, "llm_base_url", None)
    say(cast, "I keep bees.")
    flush(cast)

    assert states(cast) == ["done"]
    assert cast.user.messages.get().text == "I keep bees."


def test_usage_is_recorded_for_the_project(cast):
    say(cast, "I keep bees.")
    flush(cast)

    usage = cast.project.usage.get()
    assert (usage.inserts, usage.calls) == (1, 1)
    sent = "".join(message["content"] for message in cast.model.calls[0].body["messages"])
    assert usage.input_tokens == count_tokens(sent)
