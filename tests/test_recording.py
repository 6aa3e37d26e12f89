"""What clients send, and what they get back."""

import json
import uuid

import httpx2
import pytest

CARD = "4111 1111 1111 1111"


def test_every_shape_of_message_is_recorded_whole_and_its_text_is_searchable(ada, model, marker):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1hZ2VkYXRh"}}
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Tromso"}'}}
    sent = [
        {"role": "system", "content": "Be laconic."},
        {"role": "developer", "content": "Prefer celsius."},
        {"role": "user", "name": "Ada L.", "content": [{"type": "text", "text": f"Is a {marker} warm?"}, image]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Sleet."},
    ]
    recorded = ada.say(*sent, session="s1", client="phone", meta={"app": "weather"})
    ada.flush()

    stored = ada.all("messages", session="s1")
    assert [{key: row[key] for key in message} for row, message in zip(stored, sent, strict=True)] == sent
    assert (stored[0]["client"], stored[0]["meta"]) == ("phone", {"app": "weather"})
    found = [
        ada.search(word, layers=["message"])[0]["id"] for word in ("laconic", "celsius", marker, "Tromso", "sleet")
    ]
    assert found == recorded["message_ids"]
    assert "aW1hZ2VkYXRh" not in model.calls_with(marker)[0].text


def test_text_that_trips_tokenizers_and_databases_is_accepted(ada):
    body = json.dumps({"messages": [{"role": "user", "content": "odd <|endoftext|> \x00 \ud83d end"}]})
    assert ada.post("messages", content=body).status_code == 201
    ada.flush()

    assert ada.contents("messages") == ["odd <|endoftext|> \ufffd \ufffd end"]
    assert "<|endoftext|>" in ada.context("odd")


def test_secrets_stay_in_the_record_and_reach_nothing_downstream(ada, model, marker):
    ada.say(f"My {marker} card is {CARD}.")
    ada.flush()

    assert CARD in ada.contents("messages")[0]
    assert ada.search(marker, layers=["message"])[0]["content"] == f"My {marker} card is [card]."
    assert "4111" not in model.calls_with(marker)[0].text + ada.context(marker)


def test_a_project_may_mask_before_storage(server):
    ada = server.user(key=server.new_project(mask_before_storage=True))
    ada.say(f"My card is {CARD}.")

    assert ada.contents("messages") == ["My card is [card]."]


def test_one_call_takes_thousands_of_messages_and_pages_return_them_in_order(server_without_model):
    ada = server_without_model.user("a/b c%2F?é#" + uuid.uuid4().hex)
    said = [f"line {number}" for number in range(1200)]
    ada.say(*said)

    assert ada.contents("messages", limit=500) == said


def test_commas_and_quotes_inside_text_do_not_count_as_values(server_without_model):
    table = '"a\\",' * 500_001

    assert server_without_model.user().say("A table.", meta={"csv": table})["id"]


def test_two_projects_with_one_user_id_share_nothing(server):
    ours, theirs = server.user("twin", server.new_project()), server.user("twin", server.new_project())
    ours.say("The safe is behind the painting.")
    ours.flush()

    assert (theirs.search("safe"), theirs.all("messages"), theirs.all("events"), theirs.all("memories")) == ([],) * 4


def test_every_spelling_of_a_uuid_names_one_user(server):
    user_id = uuid.uuid4()
    server.user(str(user_id).upper()).say("I row.")

    assert server.user(user_id.hex).contents("messages") == ["I row."]


def nested(depth):
    return {"deeper": nested(depth - 1)} if depth else {}


HELLO = {"role": "user", "content": "Hello"}


@pytest.mark.parametrize(
    ("body", "status", "names"),
    [
        ({}, 422, "messages"),
        ({"messages": []}, 422, "messages"),
        ({"messages": [HELLO, {"content": "no role"}]}, 422, "messages.1.role"),
        ({"messages": [HELLO | {"content": 5}]}, 422, "messages.0.content"),
        ({"messages": [HELLO | {"at": "last week"}]}, 422, "messages.0.at"),
        ({"messages": [HELLO | {"at": "0001-01-01T00:00:00+10:00"}]}, 422, "messages.0.at"),
        ({"messages": [HELLO], "namspace": "work"}, 422, "namspace"),
        ({"messages": [HELLO], "namespace": "project:*"}, 422, "namespace"),
        ({"messages": [HELLO], "meta": nested(70)}, 422, "nested"),
        ({"messages": [HELLO] * 10_001}, 422, "at most 10000"),
        ([HELLO], 422, "object"),
        (b'{"messages": [', 400, "not valid JSON"),
        (b"[" * 100_000, 422, "nested"),
        ({"messages": [HELLO], "meta": {"many": [0] * 500_001}}, 413, "500,000 values"),
        (b'{"messages": [], "meta": {"n": NaN}}', 422, "finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_field_and_stores_nothing(server, ada, body, status, names):
    response = ada.post("messages", content=body if isinstance(body, bytes) else json.dumps(body))

    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    assert names in response.json()["detail"]
    assert server.sql("SELECT id FROM memobase_enduser WHERE external_id = %s", [ada.id]) == []


def test_a_body_past_the_limit_is_refused_whether_or_not_its_length_is_announced(ada):
    megabyte = b" " * 2**20
    for content in (megabyte * 33, iter([megabyte] * 33)):
        response = ada.post("messages", content=content)
        assert (response.status_code, response.json()["detail"]) == (413, "The body is larger than 32 MB.")


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer secret"}, {"Authorization": "Basic abc"}])
def test_there_is_no_default_secret(ada, headers):
    assert httpx2.get(f"{ada.url}/status", headers=headers).status_code == 401


def test_keys_are_stored_hashed(server):
    assert server.user().key not in str(server.sql("SELECT * FROM memobase_credential"))


def test_the_api_is_described_and_its_docs_need_no_other_host(server):
    page = httpx2.get(f"{server.url}/docs").text
    assert "https://" not in page
    script = page.split('<script src="')[1].split('"')[0]
    assert httpx2.get(server.url + script).is_success

    paths = httpx2.get(f"{server.url}/openapi.json").json()["paths"]
    assert {f"/api/v2/users/{{user}}/{name}" for name in ("messages", "flush", "search", "context")} <= set(paths)
