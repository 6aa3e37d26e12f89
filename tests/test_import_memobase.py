"""`memobase import-memobase`, on a database with the oddities that real ones have."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx2
import pytest
from psycopg.types.json import Jsonb

from tests.harness import KEY, clean_environment, eventually, run
from tests.memobase_database import memobase_database
from tests.test_memobase_sdks import CACHE, sdk_python  # noqa: F401 (a fixture)

PLACEHOLDER, SHOP_KEY = "sk-__root__-placeholder", "sk-Old-shop-a1b2c3"
JSON_NULL = Jsonb(None)
TODAY = datetime.now(UTC).replace(microsecond=0)
DELTA = [{"content": "Porto", "attributes": {"topic": "contact_info", "sub_topic": "city"}}]
EVENT = {
    "event_tip": "- Moved to Porto (edited)",
    "event_tags": [{"tag": "mood", "value": "glad"}],
    "profile_delta": DELTA,
}
# Newest first.
PROFILES = [
    ("Porto", {"topic": "contact_info", "sub_topic": "city", "update_hits": 2}),
    ("Lisbon", {"topic": "contact_info", "sub_topic": "city"}),
    ("Card 4111 1111 1111 1111 <|endoftext|>", {"topic": " Odd Name", "sub_topic": "支付", "colour": [1]}),
    ("No topic", {"sub_topic": "stray"}),
    ("JSON null", JSON_NULL),
    ("SQL null", None),
]


def dated(days):
    return {"created_at": TODAY - timedelta(days=days + 1), "updated_at": TODAY - timedelta(days=days)}


def chat(text):
    return {"messages": [{"role": "user", "content": text, "alias": "Ada", "created_at": None}]}


def fill(old):
    old.add("projects", project_id="__root__", project_secret=PLACEHOLDER)
    old.add("projects", project_id="Old-shop", project_secret=SHOP_KEY, status="pro", profile_config="language: en")
    old.add("projects", project_id="shut", project_secret="sk-shut-1", status="suspended", profile_config="a: [")
    user = old.add("users", project_id="Old-shop", additional_fields={"name": "Ada"}, **dated(30))
    owner = {"user_id": user, "project_id": "Old-shop"}
    profiles = [
        old.add("user_profiles", **owner, content=content, attributes=attributes, **dated(days))
        for days, (content, attributes) in enumerate(PROFILES)
    ]
    event = old.add("user_events", **owner, event_data=EVENT, embedding="[1,2,3]", **dated(1))
    old.add("user_events", **owner, event_data={"event_tip": None, "profile_delta": None}, **dated(2))
    for days, line in enumerate(["- Moved to Porto", "- Keeps bees // info"], 1):
        old.add("user_event_gists", **owner, event_id=event, gist_data={"content": line}, **dated(days))
    blob = old.add("general_blobs", **owner, blob_type="chat", blob_data=chat("Hi."), additional_fields={"a": 1})
    old.add("general_blobs", **owner, blob_type="image", blob_data={"url": "a.png"})

    # The key of these tables is the id with the project, so a later project may have the same ids.
    old.add("users", id=user, project_id="__root__", additional_fields=JSON_NULL)
    owner = {"user_id": user, "project_id": "__root__"}
    old.add("user_profiles", **owner, id=profiles[0], content="Oslo", attributes=PROFILES[1][1])
    for status in ("idle", "processing", "failed", "done"):
        data = chat(f"My {status} chat is about kayaks.")
        stuck = old.add("general_blobs", **owner, blob_type="chat", blob_data=data, additional_fields=JSON_NULL)
        old.add("buffer_zones", **owner, blob_id=stuck, blob_type="chat", token_size=9, status=status)
    return SimpleNamespace(user=user, profiles=profiles, event=event, blob=blob)


def counts(output):
    return {name: tuple(map(int, rest.split())) for name, rest in re.findall(r"^(\w+) +([\d ]+)$", output, re.M)}


@pytest.fixture(scope="module")
def moved(server):
    with memobase_database(server.database_url) as old:
        moved = fill(old)
        moved.old, moved.dry_run = old, server.command("import-memobase", old.url, "--dry-run")
        moved.stored_by_dry_run = server.sql("SELECT id FROM memobase_project WHERE id = 'Old-shop'")
        moved.run = server.command("import-memobase", old.url)
        yield moved


@pytest.fixture
def v1(server):
    def call(path, key=SHOP_KEY, method="GET", **params):
        headers = {"Authorization": f"Bearer {key}"}
        answer = httpx2.request(method, f"{server.url}/api/v1/{path}", params=params, headers=headers, verify=False)
        return answer.json()["errno"] or answer.json()["data"]

    return call


def times(row):
    return {name: datetime.fromisoformat(row[name]) for name in ("created_at", "updated_at")}


def test_the_counts_reconcile_and_a_dry_run_foretells_them(moved):
    assert moved.stored_by_dry_run == []
    assert counts(moved.dry_run.stdout) == counts(moved.run.stdout)
    assert counts(moved.run.stdout) == {
        "projects": (3, 2, 1, 0),
        "users": (2, 2, 0, 0),
        "user_profiles": (7, 7, 0, 0),
        "user_events": (2, 2, 0, 0),
        "user_event_gists": (2, 2, 0, 0),
        "general_blobs": (6, 5, 0, 1),
    }
    assert "`image` are not supported" in moved.run.stderr
    assert "shut comes without its profile config" in moved.run.stderr
    assert "rows/s" not in moved.run.stderr


def test_project_keys_work_but_the_placeholder_is_no_key(moved, v1):
    user = v1(f"users/{moved.user}")
    assert (user["data"], times(user)) == ({"name": "Ada"}, dated(30))
    assert v1(f"users/{moved.user}", PLACEHOLDER) == v1(f"users/{moved.user}", "sk-shut-1") == 401


def test_profiles_events_blobs_and_context_read_as_they_did(moved, v1):
    profiles = v1(f"users/profile/{moved.user}")["profiles"]
    assert [(p["id"], p["content"], p["attributes"], times(p)) for p in profiles] == [
        (moved.profiles[days], content, attributes if isinstance(attributes, dict) else {}, dated(days))
        for days, (content, attributes) in enumerate(PROFILES)
    ]
    event, empty = v1(f"users/event/{moved.user}")["events"]
    assert (event["id"], event["event_data"], times(event)) == (moved.event, EVENT, dated(1))
    assert empty["event_data"] == {"event_tip": None, "event_tags": None, "profile_delta": []}
    blob = v1(f"blobs/{moved.user}/{moved.blob}")
    assert (blob["blob_data"], blob["fields"]) == (chat("Hi."), {"a": 1})
    context = v1(f"users/context/{moved.user}")["context"]
    assert "- contact_info::city: Porto\n- contact_info::city: Lisbon\n" in context
    assert "## Past Events:\n- Moved to Porto\n- Keeps bees // info\n---" in context


def test_the_unmodified_sdk_reads_the_same(moved, server, sdk_python):  # noqa: F811
    script = """if True:
        import json, sys
        from memobase import MemoBaseClient
        user = MemoBaseClient(project_url=sys.argv[1], api_key=sys.argv[2]).get_user(sys.argv[3])
        profiles = [[p.topic, p.sub_topic, p.content] for p in user.profile()]
        print(json.dumps([profiles, user.event()[0].event_data.model_dump(), user.context()]))
    """
    done = run(sdk_python, "-I", "-c", script, server.url, SHOP_KEY, moved.user, cwd=CACHE, env=clean_environment())

    profiles, event, context = json.loads(done.stdout)
    assert [content for _, _, content in profiles] == [content for content, _ in PROFILES]
    assert profiles[2][:2] == [" Odd Name", "支付"]
    assert event == EVENT
    assert "contact_info::city: Porto" in context
    assert "- Keeps bees // info" in context


def test_gists_are_embedded_anew(moved, server, v1):
    server.user(moved.user, SHOP_KEY).wait_until_embedded()
    found = v1(f"users/event_gist/search/{moved.user}", query="honey and hives")["gists"]
    assert found[0]["gist_data"]["content"] == "- Keeps bees // info"


def test_chats_that_were_stuck_are_distilled(moved, server):
    ada = server.user(moved.user, KEY)
    eventually(lambda: ada.status()["buffer"]["done"] == 4)
    stuck = {f"My {status} chat is about kayaks." for status in ("idle", "processing", "failed")}
    assert set(ada.contents()) == {"Oslo", *stuck}


def test_another_run_adds_only_what_is_missing_and_undoes_no_deletion(moved, server, v1):
    owner = {"user_id": moved.old.add("users", project_id="Old-shop"), "project_id": "Old-shop"}
    moved.old.add("user_profiles", **owner, content="New", attributes=PROFILES[0][1])
    v1(f"users/profile/{moved.user}/{moved.profiles[0]}", method="DELETE")

    again = counts(server.command("import-memobase", moved.old.url).stdout)

    assert (again["users"], again["user_profiles"], again["general_blobs"]) == (
        (3, 1, 2, 0),
        (8, 1, 7, 0),
        (6, 0, 5, 1),
    )
    assert [p["id"] for p in v1(f"users/profile/{moved.user}")["profiles"]] == moved.profiles[1:]
    assert [e["event_data"]["profile_delta"] for e in v1(f"users/event/{moved.user}")["events"]] == [[], []]


def test_a_source_that_is_not_memobases_is_refused_by_name(server):
    assert "not a Memobase database" in server.command("import-memobase", server.database_url, check=False).stderr
    password = uuid.uuid4().hex
    refusal = server.command("import-memobase", f"mysql://me:{password}@/old", check=False).stderr
    assert "must be a URL" in refusal
    assert password not in refusal
