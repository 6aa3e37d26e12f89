"""Promise 6: what is deleted stops appearing anywhere, and what rested on more is rebuilt."""

import pytest
from django.db import connection

from blobs.returned import CLOSING, OPENING
from buffer import flushing
from buffer.forgetting import discard_blobs, forget_message, forget_namespace, forget_session, forget_user
from buffer.models import BufferZone
from memobase.changes import writing
from memobase.conf import config
from memobase.models import Job
from memobase.users import ensure_user
from profiles import store
from profiles.editing import create_memory, edit_memory
from profiles.forgetting import forget_event, forget_memory
from profiles.models import EventBlob, Kind, Memory, State
from profiles.recall.words import pack
from profiles.schemas import MemoryEdit, NewMemory
from tests.model_server import echo, error, op, reply
from tests.talk import contents, flush, say, states


def run_sql(statement, params=None):
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.fetchall()


def tables_with(word, sql=run_sql):
    """Reads every column of every table, for the word and for its hash in the index."""
    tables = [name for (name,) in sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    pattern = f"{word}|{pack(word)[:8].hex()}"
    return {name for name in tables if sql(f'SELECT 1 FROM "{name}" t WHERE t::text ~* %s LIMIT 1', [pattern])}


def tell(cast, *messages, script=echo, **fields):
    """Say and flush. Returns the first message's id."""
    said = say(cast, *messages, **fields)
    assert not flush(cast, script)
    return said.messages[0].pk


def forget(cast, message_id):
    forget_message(cast.access, cast.user, message_id)


def rebuild(cast, script=echo):
    cast.model.default = script
    assert not cast.run_jobs("rebuild")


def memory_with(cast, words):
    return cast.user.memories.get(content__contains=words, kind__in=store.FACT_KINDS)


def summaries(cast):
    return list(cast.user.events.order_by("created_at").values_list("summary", flat=True))


def derive(cast, kind, *parents):
    with writing(cast.user) as write:
        content = " ".join(parent.content for parent in parents)
        upper = store.add(write, Memory(namespace="default", kind=kind, content=content), author=store.MODEL)
        store.cite(upper, parents=[parent.pk for parent in parents])
    return upper


def test_a_canary_is_in_no_table_once_its_message_is_deleted(cast, marker):
    def everywhere(call):
        said = call.message(marker)
        return reply(
            op("add", said, f"Has a dog, {marker}.", slot=f"{marker}::{marker}", entities=[marker]),
            op("add", call.message("Lisbon"), "Lives in Lisbon."),
            summary=f"- {marker}",
            sessions=[f"About {marker}."],
            tags=[{"tag": "pet", "value": marker}],
        )

    def copying(call):
        assert marker in call.section("KNOWN")
        return reply(op("add", 1, f"{marker} is ill."), summary=f"- {marker} is ill", sessions=[marker])

    cast.project.profile_config = "event_tags: [{name: pet}]"
    cast.project.save()
    fields = {"session": "s", "meta": {"title": marker}}
    canary = tell(cast, f"My dog is {marker}.", "I live in Lisbon.", script=everywhere, **fields)
    returned = {"role": "system", "content": f"{OPENING}Has a dog, {marker}.{CLOSING}"}
    tell(cast, "My dog is ill.", script=copying, session="s")
    derive(cast, Kind.PERSONA, derive(cast, Kind.SCENE, memory_with(cast, "Has a dog"), memory_with(cast, "Lisbon")))
    say(cast, returned, "Is my dog well?")
    flush(cast, lambda call: f"No JSON, but {call.prompt}")
    assert len(tables_with(marker)) == 7

    forget(cast, canary)

    assert tables_with(marker) == set()
    assert contents(cast) == ["Lives in Lisbon."]
    calls = len(cast.model.calls)
    rebuild(cast)
    assert contents(cast, kind=Kind.NOTE) == ["Lives in Lisbon.", "My dog is ill."]
    assert contents(cast, kind=Kind.SUMMARY) == ["- I live in Lisbon. - My dog is ill."]
    assert summaries(cast) == ["- I live in Lisbon.", "- My dog is ill."]
    assert not any(marker in call.text for call in cast.model.calls[calls:])
    assert tables_with(marker) == set()


def test_a_message_that_only_confirmed_a_memory_is_just_one_source_less(cast):
    first = tell(cast, "I row.")
    second = tell(cast, "I row.")

    forget(cast, second)

    memory = memory_with(cast, "row")
    assert (memory.state, memory.version) == (State.CURRENT, 1)
    assert [source.message_id for source in memory.sources.all()] == [first]
    assert summaries(cast) == ["- I row."]


def test_a_memory_is_rebuilt_from_the_message_that_confirmed_it(cast, marker):
    first = tell(cast, f"I row with {marker}.")
    tell(cast, "I row a lot.", script=lambda call: reply(op("confirm", 1, known=call.known("row"))))
    memory = memory_with(cast, "row")

    forget(cast, first)
    assert contents(cast) == []
    rebuild(cast)

    memory.refresh_from_db()
    assert (memory.content, memory.state) == ("I row a lot.", State.CURRENT)
    assert [version.reason for version in memory.history.all()] == ["rebuilt"]


def test_a_memory_that_was_said_three_times_outlives_its_first_message(cast):
    first, *_ = [tell(cast, "I keep bees.") for _ in range(3)]

    forget(cast, first)
    rebuild(cast)

    assert contents(cast) == ["I keep bees."]
    assert memory_with(cast, "bees").sources.count() == 2


def test_a_memory_stays_hidden_while_the_model_is_down(cast, marker):
    first = tell(cast, f"I row with {marker}.")
    tell(cast, "I row a lot.", script=lambda call: reply(op("confirm", 1, known=1)))
    forget(cast, first)

    cast.model.default = lambda call: error(503)
    assert cast.run_jobs("rebuild")
    assert contents(cast) == []
    rebuild(cast)
    assert contents(cast) == ["I row a lot."]


@pytest.mark.parametrize(
    "failure", [lambda call: call.prompt, lambda call: error(502, call.section("KNOWN").split()[-1])]
)
def test_a_failed_attempt_does_not_keep_a_deleted_memory(cast, marker, failure):
    memory = create_memory(cast.access, cast.user, NewMemory(content=marker, topic="pets", sub_topic="dog"))
    say(cast, "My dog is ill.")
    flush(cast, failure)
    assert tables_with(marker) & {"buffer_bufferzone", "memobase_job"}

    forget_memory(cast.access, cast.user, memory.pk)

    assert tables_with(marker) == set()


def test_a_copy_is_found_in_an_unspaced_script(cast):
    said = tell(cast, "我的狗叫饼干")
    tell(cast, "我的狗病了", script=lambda call: reply(op("add", 1, "狗饼干病了"), summary="- 饼干病了"))

    forget(cast, said)
    rebuild(cast)

    assert contents(cast) + summaries(cast) == ["我的狗病了", "- 我的狗病了"]


def test_an_earlier_wording_taints_a_memory_that_no_longer_holds_it(cast, marker):
    first = tell(cast, f"I live in {marker}.")
    tell(cast, "I moved to Porto.", script=lambda call: reply(op("replace", 1, "Lives in Porto.", known=1)))

    forget(cast, first)

    assert contents(cast) == []
    assert tables_with(marker) == set()
    rebuild(cast)
    assert contents(cast) == ["I moved to Porto."]


def test_words_that_a_person_wrote_come_back_without_a_model_call(cast, marker):
    create_memory(cast.access, cast.user, NewMemory(content="Likes tea", topic="drinks", sub_topic="hot"))
    update = op("update", 1, f"Likes tea and {marker}", known=1)
    said = tell(cast, f"I like {marker}.", script=lambda call: reply(update))
    calls = len(cast.model.calls)

    forget(cast, said)
    rebuild(cast)

    assert contents(cast, topic="drinks") == ["Likes tea"]
    assert len(cast.model.calls) == calls
    assert tables_with(marker) == set()


def test_what_was_learnt_from_dropped_text_survives_the_deletion_of_a_later_message(cast, marker, monkeypatch):
    monkeypatch.setattr(config, "persistent_chat_blobs", False)
    tell(cast, "I like tea.", script=lambda call: reply(op("add", 1, "Likes tea", slot="interest::foods")))
    update = op("update", 1, f"Likes tea and {marker}", known=1)
    said = tell(cast, f"I like {marker}.", script=lambda call: reply(update))

    forget(cast, said)
    rebuild(cast)

    assert contents(cast, topic="interest") == ["Likes tea"]
    assert tables_with(marker) == set()


def test_unrelated_memories_and_events_are_left_alone(cast):
    jazz = tell(cast, "I like jazz, says the user guide.")
    tell(cast, "Tea is the best.", script=lambda call: reply(op("add", 1, "The user likes tea.")))

    forget(cast, jazz)

    assert contents(cast) == ["The user likes tea."]
    assert summaries(cast) == ["- The user spoke."]


def test_a_deleted_memory_leaves_only_its_message_which_never_yields_it_again(cast, marker):
    said = tell(cast, f"My dog is {marker}.", "I live in Lisbon.", session="s")
    derive(cast, Kind.SCENE, memory_with(cast, marker), memory_with(cast, "Lisbon"))
    only_the_message = {"blobs_generalblob", "blobs_message", "profiles_indexentry"}

    assert forget_memory(cast.access, cast.user, memory_with(cast, marker).pk) == [said]
    assert tables_with(marker) == only_the_message
    rebuild(cast)
    assert summaries(cast) == ["- I live in Lisbon."]

    EventBlob.objects.all().delete()
    BufferZone.objects.update(status="failed")
    flushing.requeue(cast.user, BufferZone.objects.all())
    assert not cast.run_jobs("flush")
    assert states(cast) == ["done"]
    assert tables_with(marker) == only_the_message


@pytest.mark.parametrize("change", [{"private": True}, {"visible_to": ["doctor"]}, {"namespace": "health"}])
def test_what_was_derived_stops_showing_a_memory_that_leaves_its_audience(cast, marker, change):
    found = [op("add", 1, f"Takes {marker}.", slot="health::drugs"), op("add", 2, "Rows.")]
    tell(
        cast,
        "I take pills.",
        "I row.",
        session="s",
        script=lambda call: reply(*found, summary=marker, sessions=[marker]),
    )
    memory = memory_with(cast, marker)
    derive(cast, Kind.PERSONA, derive(cast, Kind.SCENE, memory, memory_with(cast, "Rows")))

    edit_memory(cast.access, cast.user, memory.pk, MemoryEdit(version=1, **change))
    rebuild(cast)

    assert list(cast.user.memories.filter(history__content__contains=marker).distinct()) == [memory]
    assert "profiles_userevent" not in tables_with(marker)
    assert summaries(cast) == ["- I row."]


def test_deleting_an_event_removes_the_memories_that_no_other_event_supports(cast):
    create_memory(cast.access, cast.user, NewMemory(content="I swim."))
    tell(cast, "I ski.")
    tell(cast, "I row.", "I ski.", "I swim.", "I run.")
    tell(cast, "I run.")
    _, middle, last = cast.user.events.order_by("created_at")

    forget_event(cast.access, cast.user, middle.pk)

    assert contents(cast) == ["I swim.", "I ski.", "I run."]
    assert memory_with(cast, "run").event == last
    assert cast.user.messages.count() == 6


def test_a_session_goes_with_its_summary_and_its_name(cast, marker):
    say(cast, "I row.", session="other")
    tell(cast, f"I like {marker}.", "I ski.", session=marker)

    forget_session(cast.access, cast.user, marker)
    assert tables_with(marker) == set()
    rebuild(cast)

    assert contents(cast, kind=Kind.NOTE) == ["I row."]
    assert summaries(cast) == ["- I row."]


def test_a_namespace_goes_with_what_was_moved_out_of_it(cast, marker):
    tell(cast, "I row.")
    tell(cast, f"I like {marker}.", f"I also grow {marker}.", namespace="secret", session="s")
    edit_memory(cast.access, cast.user, memory_with(cast, "grow").pk, MemoryEdit(version=1, namespace="default"))
    create_memory(cast.access, cast.user, NewMemory(content=marker, key="k", namespace="secret"))
    say(cast, f"More {marker}.", namespace="secret")

    forget_namespace(cast.access, cast.user, "secret")

    assert tables_with(marker) == set()
    assert contents(cast) == ["I row."]
    assert list(cast.user.changes.order_by("seq").values_list("seq", flat=True)) == [*range(1, cast.user.seq + 1)]


def test_a_deleted_user_keeps_only_a_sequence_number(cast, marker):
    cast.user.data = {"name": marker}
    cast.user.save()
    tell(cast, f"I like {marker}.", namespace=marker, session=marker, client=marker)
    before = cast.user.changes.count()

    forget_user(cast.access, cast.user)

    assert tables_with(marker) == set()
    assert not Job.objects.filter(user=cast.user).exists()
    cast.user = ensure_user(cast.user)
    assert say(cast, "Hello again.").messages[0].seq == before + 2


def test_discarding_a_blob_keeps_what_was_learnt(cast):
    tell(cast, "I row.")
    say(cast, "I ski.")

    discard_blobs(cast.user, list(cast.user.blobs.values_list("pk", flat=True)))

    assert contents(cast) == ["I row."]
    assert list(cast.user.messages.values_list("text", flat=True)) == [""]
    assert states(cast) == []


def test_without_a_model_an_event_is_excerpted_again(cast, marker, monkeypatch):
    monkeypatch.setattr(config, "llm_base_url", None)
    forget(cast, tell(cast, f"I like {marker}.", "I row."))
    rebuild(cast)

    assert summaries(cast) == ["- I row."]
