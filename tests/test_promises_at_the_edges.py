"""Where two features meet: moves and forgetting, masking and updates, old chats and split batches."""

import pytest
from django.db import connection

from blobs import reading
from buffer.forgetting import discard_blobs, forget_namespace
from memobase.credentials import authenticate, issue_client_token
from profiles.editing import create_memory, edit_memory
from profiles.reading import memories
from profiles.recall.context import build_context
from profiles.recall.schemas import ContextRequest
from profiles.schemas import MemoryEdit, NewMemory
from sync.transfer.exporting import export_lines
from tests.model_server import echo, error, op, reply
from tests.talk import contents, flush, say, states
from tests.test_forgetting import forget, rebuild, tables_with, tell


def token_for(cast, *namespaces):
    return authenticate(issue_client_token(cast.user, client="phone", namespaces=namespaces)[1])[0]


def remember(cast, content, **fields):
    return create_memory(cast.access, cast.user, NewMemory(content=content, **fields))


def send_context_back(cast, source, target):
    cast.user.refresh_from_db()
    context = build_context(cast.access, cast.user, ContextRequest(namespaces=[source])).context
    say(cast, {"role": "system", "content": f"Be brief. {context}"}, "What is next?", namespace=target)
    return context


def test_context_that_comes_back_shows_no_token_another_namespace(cast, marker):
    remember(cast, f"The merger is with {marker}.", namespace="work")
    assert marker in send_context_back(cast, "work", "home")
    phone = token_for(cast, "home")

    shown = [reading.show(phone, message).content for message in reading.messages(phone, cast.user).order_by("seq")]

    assert shown == ["Be brief. ", "What is next?"]
    assert marker.encode() not in b"".join(export_lines(phone, cast.user))


def test_a_deleted_namespace_does_not_live_on_in_context_that_came_back(cast, marker):
    remember(cast, f"The merger is with {marker}.", namespace="work")
    assert marker in send_context_back(cast, "work", "home")

    forget_namespace(cast.access, cast.user, "work")

    assert tables_with(marker) == set()


def test_a_wording_from_before_a_move_does_not_come_back_in_the_new_namespace(cast, marker):
    memory = remember(cast, f"Works on {marker}.", namespace="work")

    def replacing(call):
        return reply(op("replace", 1, "Works on gardens.", known=call.known(marker)))

    said = tell(cast, "Now I work on gardens.", script=replacing, namespace="work")
    edit_memory(cast.access, cast.user, memory.pk, MemoryEdit(version=2, namespace="global"))

    forget(cast, said)
    rebuild(cast)

    assert not memories(token_for(cast, "home"), cast.user).exists()
    assert contents(cast) == [f"Works on {marker}."]


def test_a_summary_that_was_rebuilt_later_loses_words_that_it_copied_then(cast, marker):
    first = tell(cast, "I row.", "My dog is ill.")
    canary = tell(cast, f"My dog is {marker}.")
    forget(cast, first)
    rebuild(cast, lambda call: reply(summary=f"- {marker} is ill."))

    forget(cast, canary)

    assert tables_with(marker) == set()


def test_an_old_chat_overrides_nothing_from_an_earlier_call_of_its_batch(cast):
    def script(call):
        if len(call.lines) > 1:
            return error(413)
        if "Porto" in call.section("MESSAGES"):
            return reply(op("add", 1, "Lives in Porto."))
        return reply(op("replace", 1, "Lives in Lisbon.", known=call.known("Porto")))

    say(cast, "I live in Porto.")
    say(cast, "I live in Lisbon.", at="2020-01-01T10:00:00Z")

    assert not flush(cast, script)
    assert contents(cast) == ["Lives in Porto."]


@pytest.mark.parametrize("update", ["Mum's number is [phone].", "Mum's number is [phone], a landline."])
def test_an_update_never_puts_a_label_in_place_of_a_number_that_was_written_directly(cast, update):
    written = remember(cast, "Mum's number is +1 415 555 2671.").content

    tell(cast, "Mum's number is a landline.", script=lambda call: reply(op("update", 1, update, known=1)))

    assert contents(cast) == ([written, update] if "landline" in update else [written])


def test_a_blob_that_the_endpoint_forbids_is_parked_and_later_ones_go_on(cast):
    cast.model.on("flagged words", lambda call: error(403, "Your input was flagged."))
    say(cast, "These are flagged words.")
    say(cast, "I keep bees.")

    for _ in range(5):
        flush(cast, echo)

    assert states(cast) == ["failed", "done"]


def test_a_batch_that_takes_the_model_too_long_is_halved_and_nothing_is_blamed(cast):
    for verb in ("row", "swim", "run", "ski"):
        say(cast, f"I {verb}.")

    for _ in range(4):
        flush(cast, lambda call: error(504) if len(call.lines) > 1 else echo(call))

    assert states(cast) == ["done"] * 4
    assert not cast.user.buffer.exclude(attempts=0).exists()


def test_a_token_with_as_many_namespaces_as_allowed_reads_them(cast):
    names = [f"{number}:{'project-' * 15}*" for number in range(1000)]
    remember(cast, "Keeps bees.", namespace=names[-1].replace("*", "x"))

    assert memories(token_for(cast, *names), cast.user).count() == 1


def test_only_a_star_is_special_in_a_grant(cast):
    granted = ["a_b", "50%", "c\\", "d.e:1"]
    for namespace in [*granted, "axb", "500", "dxe:1", "A_B"]:
        remember(cast, namespace, namespace=namespace)

    seen = memories(token_for(cast, "a_b", "50%", "c\\", "d.e:*"), cast.user)

    assert {memory.namespace for memory in seen} == set(granted)


@pytest.mark.parametrize(("origin", "target"), [("messages", "memories"), ("memories", "messages")])
def test_the_cursor_of_another_list_is_refused(cast, client, origin, target):
    for words in ("I row.", "I swim."):
        say(cast, words)
        remember(cast, words)
    headers = {"Authorization": f"Bearer {issue_client_token(cast.user, client='ide')[1]}"}
    following = client.get(f"/api/v2/users/ada/{origin}?limit=1", headers=headers).json()["next"]

    refused = client.get(following.replace(origin, target), headers=headers)

    assert (refused.status_code, refused.json()["detail"][:7]) == (422, "cursor:")


def test_messages_that_go_while_their_page_is_being_read_are_left_out(cast, client):
    cut, deleted, dropped = say(cast, "I row.", "I swim."), say(cast, "I run."), say(cast, "I ski.")
    flush(cast)
    headers = {"Authorization": f"Bearer {issue_client_token(cast.user, client='ide')[1]}"}

    def delete_before_blobs_are_read(execute, statement, *rest):
        if statement.startswith('SELECT "blobs_generalblob"'):
            connection.execute_wrappers[-1] = lambda execute, *arguments: execute(*arguments)
            forget(cast, cut.messages[0].pk)
            forget(cast, deleted.messages[0].pk)
            discard_blobs(cast.user, [dropped.blob.pk])
        return execute(statement, *rest)

    with connection.execute_wrapper(delete_before_blobs_are_read):
        page = client.get("/api/v2/users/ada/messages", headers=headers).json()

    assert [message["content"] for message in page["results"]] == ["I swim."]
