"""What a release stored opens in every later one. A new format adds files to `stored/`, and changes none."""

from pathlib import Path

import pytest

from memobase.database import programs
from tests.harness import Server

STORED = Path(__file__).with_name("stored")


def assert_whole(ada):
    first, *_, last = ada.all("messages")
    assert (first["content"], first["at"]) == ("I live in Lisbon.", "2025-01-10T10:00:00Z")
    assert (first["session"], first["client"], first["meta"]) == ("first", "phone", {"app": "notes"})
    assert ada.search("花生")[0]["id"] == last["id"]

    [city] = ada.all("memories", topic="contact_info")
    assert ada.contents(f"memories/{city['id']}/history") == ["Lives in Lisbon.", "Lives in Porto."]
    assert first["id"] in city["sources"]
    then = ada.search("lives", layers=["memory"], as_of="2025-06-01T00:00:00Z")
    assert then[0]["content"] == "Lives in Lisbon."
    assert "bees" in ada.contents("persona")[0]
    assert ada.contents(key="task/1") == ["claimed"]
    assert first["blob_id"] in ada.all("events")[-1]["blob_ids"]

    assert ada.as_client("ide", namespaces=["work"]).contents() == ["The merger is in June."]
    assert ada.as_client("phone", namespaces=["work"]).contents() == []


@pytest.mark.parametrize("backup", sorted(STORED.glob("*.backup")), ids=lambda path: path.stem)
def test_a_database_of_every_release_opens(folder, backup):
    server = Server(folder, "--only", "web")
    server.command("restore", backup)
    with server:
        ada = server.user("ada")
        assert_whole(ada)
        assert "bees" in ada.search("insects")[0]["content"]


@pytest.mark.parametrize("export", sorted(STORED.glob("*.jsonl")), ids=lambda path: path.stem)
def test_an_export_of_every_release_imports(server_without_model, export):
    ada = server_without_model.user()
    assert ada.post("import", content=export.read_bytes()).is_success

    assert_whole(ada)


def test_the_embedded_postgresql_reads_existing_data_folders():
    """A data folder opens only under the major version that made it, so a newer one needs an upgrade step first."""
    assert programs.MAJOR_VERSION == 18
