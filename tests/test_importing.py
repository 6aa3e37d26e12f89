import io
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from buffer.importing import BATCH_MESSAGES, ChatImport
from memobase.conf import config
from tests.chat_files import FORMATS, START, chatgpt, claude, openai, save, sharegpt

TEXTS = ["I am allergic to peanuts.", "I will keep that in mind.", "yes", "Good.", "yes"]


def import_chats(path, *arguments):
    output = io.StringIO()
    call_command("import_chats", str(path), "--user", "ada", "--project", "test", *arguments, stdout=output)
    return output.getvalue()


def texts(cast):
    return list(cast.user.messages.order_by("seq").values_list("text", flat=True))


def test_an_imported_export_is_searched_and_distilled_with_its_own_times(server_without_model, folder):
    ada = server_without_model.user()
    path = save(folder / "export.zip", [chatgpt("Food", [*TEXTS[:2], "Call me on 212-555-0123, \ud83d\0"])])

    assert "Imported 3 of 3" in server_without_model.command("import-chats", path, "--user", ada.id).stdout

    found = ada.search("peanuts")[0]
    assert (found["content"], found["at"]) == (TEXTS[0], "2023-05-08T13:56:00Z")
    assert ada.search("call me")[0]["content"] == "Call me on [phone], \ufffd\ufffd"
    ada.flush()
    assert TEXTS[0] in ada.all("events")[0]["summary"]


def test_a_message_that_was_forgotten_does_not_come_back(server_without_model, folder):
    ada = server_without_model.user()
    arguments = ["import-chats", save(folder / "a.json", [claude("a", TEXTS[:2])]), "--user", ada.id]
    server_without_model.command(*arguments)

    ada.call("DELETE", f"messages/{ada.all('messages')[0]['id']}")
    server_without_model.command(*arguments)
    assert ada.contents("messages") == [TEXTS[1]]

    ada.call("DELETE", ada.url)
    server_without_model.command(*arguments)
    assert ada.contents("messages") == TEXTS[:2]


@pytest.mark.parametrize("form", FORMATS)
def test_a_later_export_adds_only_what_is_new(cast, tmp_path, form):
    import_chats(save(tmp_path / "may.json", [form("a", TEXTS[:3])]), "--yes")
    june = save(tmp_path / "june.json", [form("b", ["Hello"]), form("a", TEXTS), form("a", TEXTS)])

    assert "Imported 3 of 11" in import_chats(june, "--yes")
    assert "Nothing to add" in import_chats(june, "--yes")
    assert texts(cast) == [*TEXTS[:3], "Hello", *TEXTS[3:]]
    assert cast.user.messages.values("session").distinct().count() == 2


def test_each_user_and_namespace_gets_its_own_copy(cast, tmp_path):
    path = save(tmp_path / "a.json", [openai("a", TEXTS)])
    for arguments in [(), ("--namespace", "work"), ("--user", "bo")]:
        assert "Imported 5 of 5" in import_chats(path, "--yes", *arguments)
    assert cast.user.messages.filter(namespace="work").count() == 5


def test_an_interrupted_import_resumes(cast, tmp_path):
    many = [f"Note {number}" for number in range(BATCH_MESSAGES + 10)]
    history = ChatImport(cast.access, cast.user, save(tmp_path / "a.json", [sharegpt("a", many)]))

    def interrupt(count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        history.run(interrupt)
    assert history.run() == 10
    assert texts(cast) == many


def test_two_imports_at_once_store_each_message_once(server_without_model, folder):
    ada = server_without_model.user()
    path = save(folder / "a.json", [chatgpt(str(number), TEXTS) for number in range(400)])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: server_without_model.command("import-chats", path, "--user", ada.id), range(2)))
    assert len(ada.all("messages", limit=1000)) == 2000


def test_the_expected_calls_are_shown_and_need_consent(cast, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "max_chat_blob_buffer_process_token_size", 4000)
    path = save(tmp_path / "a.json", [claude(str(number), ["word " * 96] * 10) for number in range(9)])
    with pytest.raises(CommandError, match="Add --yes"):
        import_chats(path)
    assert texts(cast) == []

    assert "about 3." in import_chats(path, "--yes")
    assert cast.run_jobs("flush") == []
    assert len(cast.model.calls) == 3


def test_a_fault_at_the_end_of_a_file_stores_nothing(cast, tmp_path):
    chats = [openai(str(number), [f"Note {number}"]) for number in range(BATCH_MESSAGES + 1)]
    path = save(tmp_path / "a.jsonl", [*chats, {"messages": [{"role": "user", "content": "Hi", "name": "x" * 2000}]}])
    with pytest.raises(CommandError, match=r"a\.jsonl: message 502 of the file: name: .* at most 1024"):
        import_chats(path, "--yes")
    assert texts(cast) == []


def test_times_come_from_the_zone_or_else_from_the_file(cast, tmp_path):
    local = save(tmp_path / "a.json", [{"role": "user", "content": "Hi", "at": "2023-05-08 22:56"}])
    undated = save(tmp_path / "b.json", [sharegpt("b", ["Hello"])])
    os.utime(undated, (0, (START - timedelta(days=9)).timestamp()))

    import_chats(local, "--yes", "--timezone", "Asia/Tokyo")
    assert "1 named no time" in import_chats(undated, "--yes")

    assert [message.at for message in cast.user.messages.order_by("seq")] == [START, START - timedelta(days=9)]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--project", "nope"], "There is no project nope"),
        (["--namespace", "a*"], "namespace: "),
        (["--timezone", "Mars"], "IANA time zone"),
        (["--user", ""], "user: "),
    ],
)
def test_bad_options_are_named(cast, tmp_path, arguments, complaint):
    with pytest.raises(CommandError, match=complaint):
        import_chats(save(tmp_path / "a.json", [openai("a", TEXTS)]), "--yes", *arguments)
