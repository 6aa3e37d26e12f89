import io
import json
import random
import zipfile
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobs.readers import UnreadableFile, read_messages
from blobs.readers.chats import read_chats
from blobs.readers.json_records import read_records
from blobs.readers.notes import read_notes
from tests.chat_files import FORMATS, START, chatgpt, chatgpt_node, claude, openai, save, sharegpt, zipped

TEXTS = ["I live in Lisbon.", "Noted, Zoë.", "yes", "我对花生过敏", "yes", "half a pair \ud83d and a \0"]
seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def contents(path):
    return [message.body["content"] for message in read_messages(path)]


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".zip"])
@pytest.mark.parametrize("form", FORMATS)
def test_each_format_gives_its_messages_in_order(tmp_path, form, suffix):
    messages = list(read_messages(save(tmp_path / f"chats{suffix}", [form("a", TEXTS), form("b", ["Hello"])])))

    assert [message.body["content"] for message in messages] == [*TEXTS, "Hello"]
    assert [message.body["role"] for message in messages[:2]] == ["user", "assistant"]
    assert messages[1].at == (None if form is sharegpt else START + timedelta(minutes=1))
    assert len({message.session for message in messages}) == 2
    assert len({message.fingerprint for message in messages}) == 7


@pytest.mark.parametrize("form", FORMATS)
def test_messages_keep_their_identity_in_a_later_export(tmp_path, form):
    earlier = list(read_messages(save(tmp_path / "may.json", [form("a", TEXTS[:2])])))
    later = list(read_messages(save(tmp_path / "june.zip", [form("b", ["Hello"]), form("a", TEXTS)])))
    assert later[1:3] == earlier


def test_chatgpt_gives_the_kept_branch_without_tools_or_hidden_messages(tmp_path):
    chat = chatgpt("a", ["Where should I eat?", "A discarded answer"])
    voice = {
        "parts": [{"content_type": "image_asset_pointer"}, {"content_type": "audio_transcription", "text": "Thanks"}]
    }
    chat["mapping"] |= {
        "hidden": chatgpt_node(
            "node0", "user", "context", START, metadata={"is_visually_hidden_from_conversation": True}
        ),
        "call": chatgpt_node("hidden", "assistant", "search(food)", START, recipient="web"),
        "result": chatgpt_node("call", "tool", "ten pages", START),
        "kept": chatgpt_node("result", "assistant", "The market. \ue200cite\ue202turn0search1\ue201", START),
        "voice": chatgpt_node("kept", "user", "", START, content=voice, create_time=None),
    }
    assert contents(save(tmp_path / "a.json", [chat | {"current_node": "voice"}])) == [
        "Where should I eat?",
        "The market.",
        "Thanks",
    ]
    assert contents(save(tmp_path / "a.json", [chat | {"current_node": None}]))[-1] == "A discarded answer"


def test_claude_gives_the_newest_branch_with_pasted_text_and_without_reasoning(tmp_path):
    chat = claude("a", ["Read this", "First try", "unused", "Second try"])
    question, first, _, second = chat["chat_messages"]
    question["attachments"] = [{"file_name": "paste.txt", "extracted_content": "My essay"}]
    first["parent_message_uuid"] = second["parent_message_uuid"] = question["uuid"]
    second["content"].insert(0, {"type": "thinking", "thinking": "Hmm"})
    chat["chat_messages"] = [question, second, first]
    assert contents(save(tmp_path / "a.json", [chat])) == ["Read this\n\nMy essay", "Second try"]


def test_parts_tool_calls_and_speakers_are_kept(tmp_path):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Weather?"}], "name": "Ada"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "function": {"name": "sky", "arguments": "{}"}}],
        },
        {"role": "tool", "content": "Rain", "tool_call_id": "1"},
    ]
    path = save(tmp_path / "a.jsonl", [*messages, {"From": "Bo", "Value": "Again!"}])
    assert [message.body for message in read_messages(path)] == [
        *messages,
        {"role": "user", "content": "Again!", "name": "Bo"},
    ]


def test_lists_of_messages_are_read_however_they_are_wrapped(tmp_path):
    one, two = openai("a", TEXTS[:2]), openai("b", TEXTS[2:4])
    expected = list(read_messages(save(tmp_path / "a.json", [one, two])))
    for name, value in [
        ("a.jsonl", [one["messages"], two["messages"]]),
        ("a.json", [one["messages"], two["messages"]]),
        ("a.json", {"conversations": [one, two]}),
    ]:
        assert list(read_messages(save(tmp_path / name, value))) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(tmp_path, encoding):
    chat = json.dumps(openai("a", TEXTS[:4]), ensure_ascii=False)
    assert contents(written(tmp_path / "A.JSONL", f"\r\n{chat}\r\n\r\n", encoding)) == TEXTS[:4]
    assert contents(written(tmp_path / "A.TXT", "Zoë's\r\ncafé \r\n\r\n花生", encoding)) == ["Zoë's\ncafé", "花生"]


@pytest.mark.parametrize(
    "spelling",
    [
        1683554160,
        1683554160000,
        "1683554160",
        "2023-05-08 15:56",
        "2023/05/08 15:56",
        "08.05.2023 15:56",
        "May 8, 2023 3:56 PM",
        "2023-05-08 13:56:00 UTC",
        "Mon May 08 2023 14:56:00 GMT+0100 (British Summer Time)",
        "2023年5月8日 15:56",
    ],
)
def test_times_are_read_as_they_are_spelled(tmp_path, spelling):
    path = save(tmp_path / "a.json", [{"role": "user", "content": "Hi", "timestamp": spelling}])
    assert next(read_messages(path, ZoneInfo("Europe/Berlin"))).at == START


def test_notes_are_split_under_their_headings_and_dated(tmp_path):
    note = "---\ndate: 2022-01-02\n---\nUndated.\n# 2023-05-08\n"
    note += "## Food\n- No nuts\n  - or seeds\n- Tea\n# Code\n```\n# a\n\nb\n```\n"
    read = [(message.body["content"], message.at.year) for message in read_messages(written(tmp_path / "a.md", note))]
    assert read == [
        ("Undated.", 2022),
        ("2023-05-08", 2023),
        ("Food\n- No nuts\n  - or seeds", 2023),
        ("Food\n- Tea", 2023),
        ("Code\n```\n# a\n\nb\n```", 2022),
    ]


def test_a_note_is_the_same_after_another_editor_has_saved_it(tmp_path):
    (original,) = read_messages(written(tmp_path / "a.txt", "Zo\u00eb is here"))
    _, saved_again = read_messages(written(tmp_path / "b.txt", "New.\n\nZoe\u0308\u00a0is\r\nhere"))
    assert saved_again.fingerprint == original.fingerprint


def test_a_folder_of_notes_is_dated_by_file_name_and_hidden_files_are_left_out(tmp_path):
    (tmp_path / ".trash").mkdir()
    for name in ("2023-05-08.md", "2023-05-09.md", ".trash/old.md", "photo.png"):
        written(tmp_path / name, "Ran 5 km")
    first, second = read_messages(tmp_path)
    assert (first.at, second.at.day) == (datetime(2023, 5, 8, tzinfo=UTC), 9)
    assert first.fingerprint != second.fingerprint


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.jsonl", '{"messages": []}\n{"messages": ["secret" x]}', "line 2, column 24: not valid JSON"),
        ("a.json", '[{"messages": []},\n', "line 2, column 1: not valid JSON .the file ends early"),
        ("a.json", '[{"messages": [{"content": "secret"}]}]', "conversation 1: message 1: the message has no `role`"),
        ("a.json", '{"role": "user", "body": "secret"}', "line 1: the message has no `content`"),
        ("a.json", '{"role": "user", "content": "secret", "at": "01/02/2024"}', "01/02/2024 could have its day or"),
        ("a.json", '{"role": "user", "content": "secret", "at": "8 May"}', "cannot read '8 May' as a time"),
        ("a.json", '{"email": "secret"}', "expected `messages`"),
        ("a.json", '{"mapping": {"a": {"parent": "a"}}}', "in a loop"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.txt", "secret café au lait", "byte 11 is not valid UTF-8"),
        ("a.json", '{"chat_messages": [{"uuid": "m1", "text": "secret"}]}', "the author of message 'm1' is none of"),
        ("a.json", "", "holds no messages"),
        ("a.pdf", "secret", "only .zip"),
        ("a.zip", "secret", "damaged or incomplete"),
    ],
    ids=range(14),
)
def test_an_unreadable_file_names_the_place_and_cause_but_no_text(tmp_path, name, text, complaint):
    with pytest.raises(UnreadableFile, match=f"{name}: .*{complaint}") as raised:
        contents(written(tmp_path / name, text, "latin-1"))
    assert "secret" not in str(raised.value)


def test_an_export_in_several_files_is_read_whole_and_errors_name_the_file(tmp_path):
    files = {f"export/conversations-00{n}.json": json.dumps([chatgpt(text, [text])]) for n, text in enumerate("ab")}
    assert contents(zipped(tmp_path / "a.zip", files | {"upload.md": "Not a chat"})) == ["a", "b"]
    with pytest.raises(UnreadableFile, match=r"a\.zip: conversations\.json: line 1"):
        contents(zipped(tmp_path / "a.zip", {"conversations.json": "oops"}))


def test_archives_that_could_exhaust_memory_are_refused_unread(tmp_path):
    with pytest.raises(UnreadableFile, match="would expand to 20,000,000 bytes"):
        contents(zipped(tmp_path / "a.zip", {"conversations.json": " " * 20_000_000}))
    with pytest.raises(UnreadableFile, match="unpack the archive first"):
        contents(zipped(tmp_path / "a.zip", {"conversations.json": "[]"}, zipfile.ZIP_BZIP2))


def test_a_damaged_archive_is_read_rightly_or_refused(tmp_path):
    whole = save(tmp_path / "a.zip", [claude("a", TEXTS)]).read_bytes()
    rng = random.Random(1)
    for position in range(len(whole)):
        (tmp_path / "a.zip").write_bytes(whole[:position] + rng.randbytes(1) + whole[position + 1 :])
        try:
            assert contents(tmp_path / "a.zip") == TEXTS
        except UnreadableFile as error:
            assert "a.zip" in str(error)


class Trickle(io.StringIO):
    """Gives a few characters a read, so that the buffer ends in every kind of place."""

    def read(self, size):
        return super().read(1 + self.tell() % 7)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=20),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["role", "text", "messages", "a"]), inner)
    ),
    max_leaves=6,
)


@seeded
@given(st.lists(json_values, max_size=4), st.sampled_from([None, 1]))
def test_streaming_agrees_with_reading_at_once(values, indent):
    records = [{"value": value} for value in values]
    assert [record.value for record in read_records(Trickle(json.dumps(records, indent=indent)))] == records


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@settings(seeded, max_examples=600)
@given(st.sampled_from(FORMATS), st.integers(0, 10_000), json_values)
def test_any_value_in_any_field_is_read_or_refused_clearly(form, choice, value):
    chats = [form("a", TEXTS[:2])]
    places = list(slots(chats))
    holder, key = places[choice % len(places)]
    holder[key] = value
    try:
        assert all(
            message.session and message.body["role"] for message in read_chats(io.StringIO(json.dumps(chats)), UTC)
        )
    except UnreadableFile as error:
        assert str(error).startswith("line 1")


@seeded
@given(
    st.lists(
        st.sampled_from(
            ["\n", "\n\n", "# ", "- ", "1. ", "> ", "```", "    ", "===", "<div>", "[a]: ", "WORD", "WORD"]
        ),
        max_size=25,
    )
)
def test_no_word_of_a_note_is_lost(pieces):
    words = [f"w{number}x " if piece == "WORD" else piece for number, piece in enumerate(pieces)]
    read = " ".join(message.body["content"] for message in read_notes(io.StringIO("".join(words)), "a.md", UTC))
    assert [word for word in words if word.startswith("w") and word.strip() not in read] == []
