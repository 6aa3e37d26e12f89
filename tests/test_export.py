"""Export and import: a round trip loses nothing, and a damaged file imports nothing."""

import io
import json
import re

import pytest

from blobs.models import GeneralBlob, Message
from buffer.forgetting import discard_blobs, forget_message, forget_user
from buffer.models import BufferZone, ImportedMessage
from buffer.recording import record
from memobase.access import Access
from memobase.errors import Problem
from memobase.models import EndUser, Project
from memobase.users import find_user
from profiles.editing import create_memory
from profiles.models import IndexEntry, Kind, Memory, MemoryVersion, UserEvent
from profiles.schemas import NewMemory
from sync.transfer import records
from sync.transfer.exporting import export_lines, export_project_lines
from sync.transfer.importing import import_project, import_user
from tests.model_server import op, reply
from tests.talk import contents, flush, say
from tests.test_forgetting import derive, memory_with, rebuild, tell

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
CARD = "4111 1111 1111 1111"


@pytest.fixture
def life(cast):
    """A user with a little of everything."""
    cast.user.data, cast.user.timezone = {"plan": "pro"}, "Asia/Tokyo"
    cast.user.save()
    city = {"slot": "contact_info::city"}
    moved_in = op("add", 1, "Lives in Lisbon", **city)
    tell(cast, "I live in Lisbon.", at="2020-01-01T23:30:00-08:00", script=lambda call: reply(moved_in))
    tell(cast, "I moved to Porto.", script=lambda call: reply(op("replace", 1, "Lives in Porto", known=1, **city)))
    secret = tell(cast, "I sing.", "我对花生过敏\u2028", f"My card is {CARD}.", session="s", meta={"k": [1.5]})
    record(cast.access, cast.user, {"content": "Bees dance."}, blob_type="doc", namespace="notes")
    flush(cast)
    discard_blobs(cast.user, [cast.user.blobs.get(blob_type="doc").pk])
    derive(cast, Kind.PERSONA, derive(cast, Kind.SCENE, memory_with(cast, "Porto")))
    for fields in ({"key": "plan", "ttl": 600}, {"private": True}, {"visible_to": ["doctor"]}):
        create_memory(cast.access, cast.user, NewMemory(content="Written.", **fields))
    forget_message(cast.access, cast.user, secret)
    say(cast, {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]})
    IndexEntry.objects.filter(message__text__contains="Porto").update(feedback=0.5)
    ImportedMessage.objects.create(user=cast.user, mark=secret)
    return cast


def exported(user):
    user.refresh_from_db()
    return b"".join(export_lines(Access(user.project), user))


def body(file):
    return file.splitlines()[2:]


def renumbered(lines):
    """Ids replaced by their order of appearance, so that a copy with other ids compares equal."""
    numbers = {}
    return [UUID.sub(lambda found: str(numbers.setdefault(found[0], len(numbers))), line.decode()) for line in lines]


def load(cast, file, name="bea"):
    result = import_user(cast.access, find_user(cast.project, name), io.BytesIO(file))
    return find_user(cast.project, name), result


def index_of(user):
    return sorted((bytes(e.terms), e.past_id is None, e.feedback) for e in user.index_entries.all())


@pytest.mark.parametrize(
    ("model", "shape", "made_anew"),
    [
        (Project, records.ProjectRecord, ""),
        (GeneralBlob, records.BlobRecord, "user_id"),
        (Message, records.MessagePart, "user_id blob_id seq namespace session text tokens"),
        (BufferZone, records.BufferPart, "user_id blob_id seq namespace blob_type token_size"),
        (UserEvent, records.EventRecord, "user_id"),
        (Memory, records.MemoryRecord, "user_id audience"),
        (MemoryVersion, records.VersionPart, "id memory_id"),
    ],
)
def test_the_format_has_a_place_for_every_column(model, shape, made_anew):
    columns = {field.attname for field in model._meta.concrete_fields}
    assert columns - set(shape.model_fields) == set(made_anew.split())


def test_a_deleted_user_comes_back_from_their_export_with_the_same_ids(life):
    file, index = exported(life.user), index_of(life.user)
    forget_user(life.access, life.user)

    life.user, _ = load(life, file, "ada")

    assert body(exported(life.user)) == body(file)
    assert index_of(life.user) == index
    assert (life.user.data, life.user.timezone) == ({"plan": "pro"}, "Asia/Tokyo")
    rebuild(life)
    assert "花生" in contents(life, kind=Kind.SUMMARY)[0]


def test_a_copy_into_another_user_has_its_own_ids_and_is_made_once(life):
    file = exported(life.user)

    bea, first = load(life, file)
    _, second = load(life, file)

    assert renumbered(body(exported(bea))) == renumbered(body(file))
    assert body(exported(life.user)) == body(file)
    assert (second.added, second.skipped) == ({}, first.added)


def test_a_project_is_copied_with_its_settings_and_users(life):
    Project.objects.filter(pk="test").update(profile_config="language: zh", masked_kinds=["phone"])
    life.project.users.create(external_id="a/b")
    file = b"".join(export_project_lines(Project.objects.get(pk="test")))

    import_project(Project.objects.create(id="copy"), io.BytesIO(file))

    copy = Project.objects.get(pk="copy")
    assert (copy.profile_config, copy.masked_kinds) == ("language: zh", ["phone"])
    assert renumbered(body(b"".join(export_project_lines(copy)))) == renumbered(body(file))
    with pytest.raises(Problem, match="Line 2: this is the export of a project"):
        load(life, file)


def test_a_file_that_an_editor_has_saved_reads_the_same(life):
    file = exported(life.user)
    bea, _ = load(life, b"\xef\xbb\xbf" + file.replace(b"\n", b"\r\n\r\n").rstrip())
    assert renumbered(body(exported(bea))) == renumbered(body(file))


def changed(line, **fields):
    return json.dumps(json.loads(line) | fields).encode()


@pytest.mark.parametrize(
    ("at", "damaged", "message"),
    [
        (0, lambda line: b'{"role": "user"}', "Line 1: it is not the header"),
        (0, lambda line: changed(line, version=2), "Line 1: the export is not of version 1"),
        (3, lambda line: line[:50], "Line 4: it is not one whole JSON object"),
        (3, lambda line: line + b"\xff", "Line 4: it is not UTF-8"),
        (3, lambda line: b"null", "Line 4: "),
        (3, lambda line: changed(line, namespace="a*"), "Line 4: blob.namespace"),
        (3, lambda line: changed(line, created_at="2020-01-01T00:00:00"), "Line 4: blob.created_at.*timezone"),
        (3, lambda line: changed(line, data={}), "Line 4: data: it does not have the shape"),
        (3, lambda line: changed(line, messages=[]), "Line 4: messages: their positions"),
        (3, lambda line: line + b"\n" + line, "Line 5: the id .* is used twice"),
        (3, lambda line: b"", r"Line \d+: it names the blob"),
        (-3, lambda line: changed(line, importance=2), r"Line \d+: memory.importance"),
        (-2, lambda line: b"", "records, but this file has"),
        (-1, lambda line: b"", "cut off"),
    ],
)
def test_a_damaged_file_names_its_line_and_imports_nothing(life, at, damaged, message):
    lines = exported(life.user).splitlines()
    lines[at] = damaged(lines[at])

    with pytest.raises(Problem, match=message) as refusal:
        load(life, b"\n".join(lines))

    assert refusal.value.status == 422
    assert not EndUser.objects.filter(external_id="bea").exists()


def test_a_key_that_the_user_has_given_to_something_else_is_a_conflict(life):
    create_memory(life.access, find_user(life.project, "bea"), NewMemory(content="Hers.", key="plan"))
    with pytest.raises(Problem, match="another blackboard with its key") as refusal:
        load(life, exported(life.user))
    assert refusal.value.status == 409


def test_a_token_exports_what_it_may_see_masked_and_cannot_import(ada):
    ada.say(f"My card is {CARD}.", "I keep bees.", namespace="a", meta={"card": CARD})
    ada.say("I keep wasps.", namespace="b")
    ada.flush()
    ada.remember("I keep hornets.", namespace="a", visible_to=["doctor"])
    token = ada.as_client("app", namespaces=["a"])

    whole, own = ada.get("export").text, token.get("export").text

    assert all(words in whole for words in (CARD, "wasps", "hornets"))
    assert not any(words in own for words in (CARD, "wasps", "hornets"))
    assert token.post("import", content=own).status_code == 403
    bea = ada.server.user()
    assert bea.get("export").status_code == 404
    assert bea.post("import", content=own[:-10]).json()["line"] == len(own.splitlines())
    assert bea.post("import", content=own, headers={"Idempotency-Key": "k"}).json()["added"]["blob"] == 1
    assert bea.post("import", content=whole, headers={"Idempotency-Key": "k"}).status_code == 422
    assert bea.search("bees", namespaces=["a"])[0]["content"] == "I keep bees."


def test_the_commands_carry_a_user_through_a_file(ada, folder):
    ada.say("I keep bees.")
    server, file, bea = ada.server, folder / "ada.jsonl", ada.server.user()

    server.command("export", file, "--user", ada.id)
    server.command("import", file, "--user", bea.id)

    assert file.stat().st_mode & 0o077 == 0
    assert bea.contents("messages") == ["I keep bees."]
