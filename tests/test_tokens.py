"""Client tokens, as the holder of a project key manages them."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import eventually


def test_a_token_is_shown_once_stored_hashed_and_listed_with_its_last_use(ada):
    issued = ada.call("POST", "tokens", {"client": "ide", "namespaces": ["work", "project:*"], "groups": ["coders"]})
    secret = issued.pop("token")
    assert ada.all("tokens") == [issued]
    assert (issued["client"], issued["last_used_at"]) == ("ide", None)

    assert ada.server.user(ada.id, secret).remember("Tabs, not spaces.")["namespace"] == "work"

    assert ada.all("tokens")[0]["last_used_at"]
    assert not ada.server.sql("SELECT FROM memobase_credential c WHERE strpos(c::text, %s) > 0", [secret])


def test_a_repeated_request_issues_one_token_and_does_not_show_it_again(ada):
    first, second = (ada.post("tokens", json={"client": "ide", "request_id": "once"}) for _ in range(2))

    assert (second.status_code, second.json()) == (201, {"id": first.json()["id"]})
    assert len(ada.all("tokens")) == 1


def test_a_revoked_token_stops_working_at_once(ada):
    phone = ada.as_client("phone")
    [token] = ada.all("tokens")

    assert ada.server.user().delete(f"tokens/{token['id']}").status_code == 404
    assert phone.get("memories").status_code == 200
    assert ada.delete(f"tokens/{token['id']}").status_code == 204
    assert phone.get("memories").status_code == 401
    assert ada.all("tokens") == []


def test_a_token_expires(ada):
    phone = ada.as_client("phone", expires_at=(datetime.now(UTC) + timedelta(seconds=1)).isoformat())

    eventually(lambda: phone.get("memories").json().get("detail") == "This token has expired.")


def test_a_token_cannot_manage_tokens(ada):
    phone = ada.as_client("phone")
    [token] = ada.all("tokens")

    answers = [phone.post("tokens", json={"client": "x"}), phone.get("tokens"), phone.delete(f"tokens/{token['id']}")]
    assert [answer.status_code for answer in answers] == [403] * 3


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "client"),
        ({"client": " "}, "client"),
        ({"client": "ide", "namespaces": []}, "namespaces"),
        ({"client": "ide", "namespaces": [" work"]}, "namespaces"),
        ({"client": "ide", "namespace": "work"}, "namespace"),
        ({"client": "ide", "expires_at": "2020-01-01T00:00:00"}, "expires_at"),
    ],
)
def test_a_bad_token_request_names_its_field(ada, body, field):
    refused = ada.post("tokens", json=body)

    assert refused.status_code == 422
    assert refused.json()["detail"].startswith(field)
