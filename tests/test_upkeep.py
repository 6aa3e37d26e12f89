"""A user's year, the consistency check, pruning, and distilling the past."""

from datetime import timedelta
from io import StringIO

import pytest
import time_machine
from django.core.management import CommandError, call_command
from django.utils.timezone import now

from buffer.forgetting import discard_blobs, forget_user
from memobase import upkeep
from memobase.conf import config
from memobase.errors import Gone
from memobase.models import Change, EndUser, Job, Worker
from memobase.users import create_user, ensure_user, find_user
from profiles import editing
from profiles.models import IndexEntry, Memory
from profiles.recall.schemas import SearchRequest
from profiles.recall.search import search
from profiles.schemas import MemoryEdit, NewMemory
from sync import feed
from tests.model_server import op, reply
from tests.talk import contents, flush, retell, say

DAY = timedelta(days=1)


def keep_up(**options):
    return {name: count for name, count in upkeep.perform(**options) if count}


def results(cast, query, **fields):
    cast.user.refresh_from_db()
    return search(cast.access, cast.user, SearchRequest(query=query, **{"layers": ["memory"], **fields})).results


def found(cast, query, **fields):
    return [result.content for result in results(cast, query, **fields) if query in result.content]


def remember(cast, content, **fields):
    return editing.create_memory(cast.access, cast.user, NewMemory(content=content, **fields))


def command(*arguments):
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue()


def test_a_user_through_a_year(cast):
    start = now()
    facts = {
        "I keep bees.": {},
        "We chose PostgreSQL.": {"type": "decision", "lasting": False},
        "I always skip lunch.": {"lasting": False},
        "I am reading Middlemarch.": {"lasting": False},
        "I must stay in Paris this week.": {"importance": "high", "until": f"{start + 4 * DAY:%Y-%m-%d}"},
    }
    say(cast, *facts, session="first")
    flush(cast, lambda call: reply(*(op("add", n, text, **facts[text]) for n, _, text in call.lines), sessions=["Hi."]))
    remember(cast, "The trial licence is active.", type="decision", ttl=30 * 86_400)
    remember(cast, "Step 3 of 5.", key="progress", ttl=3600)
    cast.model.default = retell

    with time_machine.travel(start) as clock:

        def live_until(day):
            while now() < start + day * DAY:
                clock.shift(5 * DAY)
                keep_up()
                assert cast.run_jobs("embed", "scenes", "persona") == []

        live_until(10)
        assert not Memory.objects.filter(kind__in=["summary", "blackboard"]).exists()
        assert found(cast, "Paris") == []
        assert found(cast, "Paris", as_of=start + DAY) == found(cast, "Paris", include_archived=True) != []
        assert "unused" not in results(cast, "bees", explain=True)[0].explain

        live_until(100)
        assert found(cast, "licence") == []
        assert results(cast, "bees", explain=True)[0].explain["unused"] < 0
        assert "Middlemarch" in contents(cast, kind="persona")[0]

        live_until(365)
        assert contents(cast, kind="note") == ["I keep bees.", "We chose PostgreSQL.", "I always skip lunch."]
        assert found(cast, "PostgreSQL")
        assert "Middlemarch" not in contents(cast, kind="persona")[0]
        assert len(cast.model.calls) == 3

        book = Memory.objects.get(kind="note", content__contains="Middlemarch")
        assert (book.state, book.sources.get().message.text) == ("archived", book.content)
        editing.edit_memory(cast.access, cast.user, book.pk, MemoryEdit(version=book.version, archived=False))
        keep_up()
        assert found(cast, "Middlemarch")


def test_a_dry_run_counts_and_an_interrupted_run_is_finished_by_the_next(cast, monkeypatch):
    monkeypatch.setattr(upkeep, "BATCH", 2)
    for number in range(5):
        remember(cast, f"Offer {number} stands.", ttl=60)
    remember(cast, "Step 3.", key="progress", ttl=60)

    with time_machine.travel(now() + DAY):
        assert "5  Memories archived" in command("upkeep", "--dry-run")
        assert not Memory.objects.filter(state="archived").exists()
        assert next(count for _, count in upkeep.perform() if count) == 5
        assert "Memories archived" not in keep_up()

    assert list(Memory.objects.values_list("state", "version")) == [("archived", 2)] * 5
    assert Change.objects.filter(action="update").count() == 5


def test_damage_is_found_and_mended_and_what_is_sound_is_left(cast):
    dropped = say(cast, "I own a canoe.")
    say(cast, "我对花生过敏", "I keep bees.", " ")
    flush(cast)
    discard_blobs(cast.user, [dropped.blob.pk])
    secret = remember(cast, "The safe is behind the clock.")
    cast.run_jobs("embed")
    assert keep_up() == {}

    IndexEntry.objects.filter(memory__content__contains="canoe").delete()
    IndexEntry.objects.filter(message__text__contains="bees").delete()
    IndexEntry.objects.filter(memory__content__contains="bees").update(vector=None)
    Memory.objects.filter(pk=secret.pk).update(private=True, audience=["nobody"])
    say(cast, "I row.")
    Job.objects.all().delete()

    assert keep_up() == {
        "Memories indexed": 1,
        "Messages indexed": 1,
        "Stray index entries removed": 1,
        "Missing vectors queued": 1,
        "Scenes resumed": 1,
        "Flushes resumed": 1,
    }
    cast.run_jobs("embed")
    assert found(cast, "canoe") == ["I own a canoe."]
    assert found(cast, "bees", layers=["message", "memory"]) == ["I keep bees."] * 2
    assert keep_up() == {}


def test_old_changes_are_pruned_and_a_reader_behind_them_is_told(cast):
    remember(cast, "Keeps bees.")
    Worker.objects.create(name="gone:1", seen_at=now())
    deliveries = cast.project.webhooks.create(url="https://example.test").deliveries
    for status in ("delivered", "pending"):
        deliveries.create(status=status)

    with time_machine.travel(now() + 31 * DAY):
        remember(cast, "Rows.")
        assert keep_up() == {"Old changes pruned": 1, "Silent workers pruned": 1, "Webhook deliveries pruned": 1}
    assert deliveries.get().status == "pending"

    cast.user.refresh_from_db()
    assert [frame["content"] for frame in feed.changes_after(cast.access, cast.user, 1).frames] == ["Rows."]
    with pytest.raises(Gone):
        feed.changes_after(cast.access, cast.user, 0)


@pytest.mark.parametrize("returns_by", ["a write", "v1"])
def test_a_deleted_users_id_is_erased_and_their_seq_still_goes_on(cast, returns_by):
    remember(cast, "Keeps bees.")
    forget_user(cast.access, cast.user)
    assert "Ids of deleted users erased" not in keep_up()

    with time_machine.travel(now() + 31 * DAY):
        assert keep_up()["Ids of deleted users erased"] == 1
        assert keep_up() == {}
    assert not EndUser.objects.filter(external_id="ada").exists()

    if returns_by == "v1":
        create_user(cast.project, "ada", None)
    returned = ensure_user(find_user(cast.project, "ada"))
    assert (returned.external_id, returned.seq, returned.exists) == ("ada", cast.user.seq, True)


def test_distill_shows_the_calls_and_then_replaces_the_excerpts(cast, monkeypatch):
    monkeypatch.setattr(config, "llm_base_url", None)
    for words in ("I keep bees.", "I row."):
        say(cast, words)
        flush(cast)
    with pytest.raises(CommandError, match="No model is set"):
        command("distill", "--yes")
    monkeypatch.setattr(config, "llm_base_url", cast.model.url)

    assert "about 1," in command("distill", "--dry-run")
    with pytest.raises(CommandError, match="--yes"):
        command("distill")
    command("distill", "--yes")
    assert cast.user.events.count() == 2
    cast.run_jobs("flush")

    event = cast.user.events.get()
    assert (event.distilled, len(event.blob_ids), len(cast.model.calls)) == (True, 2, 1)
    assert contents(cast) == ["I keep bees.", "I row."]
    assert "Nothing is left" in command("distill", "--yes")


def test_distill_skips_what_was_deleted_and_an_event_quotes_only_the_blobs_that_it_keeps(cast, monkeypatch):
    monkeypatch.setattr(config, "llm_base_url", None)
    say(cast, "I keep bees.", "I row.")
    dropped = say(cast, "I own a canoe.")
    flush(cast)
    discard_blobs(cast.user, [dropped.blob.pk])
    cast.user.messages.filter(text="I row.").update(muted=True)
    monkeypatch.setattr(config, "llm_base_url", cast.model.url)

    command("distill", "--yes", "--project", "test", "--user", "ada")
    cast.run_jobs("flush")

    assert contents(cast) == ["I keep bees."]
    assert "bees" not in cast.user.events.get(distilled=False).summary
