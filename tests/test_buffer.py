"""When a flush starts, what goes into a batch, and what happens when one fails."""

from buffer import flushing
from buffer.flush_job import MAX_ATTEMPTS
from memobase.conf import config
from memobase.models import Job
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


def test_one_huge_message_is_read_whole_under_its_speaker_and_ends_in_one_event(cast):
    text = long_text(16_000)
    assert count_tokens(text) > 60_000
    say(cast, {"role": "user", "name": "Ada", "content": text})
    flush(cast)

    pieces = [piece for call in cast.model.calls for _, _, piece in call.lines]
    assert " ".join(pieces) == text
    assert sum(call.prompt.count(" user (Ada): ") for call in cast.model.calls) == len(pieces)
    assert max(count_tokens(call.section("MESSAGES")) for call in cast.model.calls) <= 16_400
    assert cast.user.events.count() == 1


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


def test_a_blob_that_alone_makes_the_endpoint_fail_is_parked_too(cast):
    cast.model.on("poison", lambda call: error(500))
    say(cast, "I am poison.")
    for _ in range(MAX_ATTEMPTS):
        flush(cast)

    assert states(cast) == ["failed"]


def test_an_outage_parks_nothing_and_backs_off(cast):
    say(cast, "I row.")
    for status in (500, 502, 503, 400, 401, 404, 429, 500):
        assert flush(cast, lambda call, status=status: error(status))

    entry, job = cast.user.buffer.get(), Job.objects.get(kind="flush")
    assert (entry.status, entry.attempts, job.failures) == ("processing", 0, 8)
    assert 29 <= (job.ready_at - job.due_at).total_seconds() <= 31
    flush(cast, echo)
    assert contents(cast) == ["I row."]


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
