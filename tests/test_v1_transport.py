"""The envelope, errors, keys, users and project routes of /api/v1."""

import json
import re
import uuid
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

import httpx2
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memobase.api.v1.queries import read_query
from memobase.api.v1.views import waits_on_model
from tests.harness import Server, eventually
from tests.model_server import ModelServer, echo, error
from tests.v1 import NOBODY, V1, chat

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{6})?Z")


@pytest.fixture
def v1(server):
    with closing(V1(server, server.new_project())) as client:
        yield client


def test_only_the_healthcheck_works_without_a_key(server, v1):
    token = v1.v2.as_client("phone").key
    health = httpx2.get(f"{server.url}/api/v1/healthcheck", verify=False)
    assert health.json() == {"data": None, "errno": 0, "errmsg": ""}
    assert float(health.headers["X-Process-Time"]) < 5

    suspended = server.new_project(suspended=True)
    for header in ("", v1.key, f"bearer {v1.key}", "Bearer wrong", f"Bearer {token}", f"Bearer {suspended}"):
        for path in (f"users/{v1.id}", f"users/{NOBODY}", "users/not-an-id", "project/billing", "nowhere"):
            response = v1.get(path, headers={"Authorization": header})
            assert (response.status_code, response.json()["errno"], response.json()["data"]) == (401, 401, None)


def test_unknown_routes_wrong_methods_and_trailing_slashes(server, v1):
    assert (v1.get("nowhere").status_code, v1.get("nowhere/").json()) == (404, {"detail": "Not Found"})
    assert (v1.patch("users").status_code, v1.get("users").json()) == (405, {"detail": "Method Not Allowed"})
    moved = v1.get("project/usage/?last_days=2")
    assert (moved.status_code, moved.headers["Location"]) == (307, "/api/v1/project/usage?last_days=2")


@pytest.mark.parametrize(
    ("method", "path", "options", "place"),
    [
        ("GET", "users/ada", {}, ["path", "user_id"]),
        ("GET", f"users/{NOBODY.replace('-4', '-7')}", {}, ["path", "user_id"]),
        ("GET", f"blobs/{NOBODY}/7", {}, ["path", "blob_id"]),
        ("GET", f"users/blobs/{NOBODY}/video", {}, ["path", "blob_type"]),
        ("GET", f"users/event/{NOBODY}?topk=many", {}, ["query", "topk"]),
        ("GET", f"users/event/search/{NOBODY}", {}, ["query", "query"]),
        ("GET", "project/users?order_by=id", {}, ["query", "order_by"]),
        ("POST", "users", {}, ["body"]),
        ("POST", "users", {"content": "{"}, ["body"]),
        ("POST", "users", {"content": "{}", "headers": {"Content-Type": "text/plain"}}, ["body"]),
        ("POST", "users", {"json": {"id": ""}}, ["body", "id"]),
        ("PUT", f"users/{NOBODY}", {"json": [1]}, ["body"]),
        ("PUT", f"users/profile/{NOBODY}/{NOBODY}", {"json": {"content": "x"}}, ["body", "attributes"]),
        ("POST", "project/profile_config", {"json": {}}, ["body", "profile_config"]),
    ],
)
def test_a_value_of_the_wrong_type_is_422_with_its_place(v1, method, path, options, place):
    response = v1.request(method, path, **options)

    first = response.json()["detail"][0]
    assert (response.status_code, first["loc"][: len(place)]) == (422, place)
    assert first.keys() == {"type", "loc", "msg", "input"}


def test_a_user_is_created_read_replaced_and_deleted(v1):
    chosen = uuid.uuid5(uuid.NAMESPACE_DNS, "ada")
    created = v1.post("users", content=json.dumps({"id": chosen.hex.upper(), "data": {"a": 1}, "unknown": 1}))
    assert created.json()["data"] == {"id": str(chosen)}
    assert v1.errno("POST", "users", {"id": str(chosen)}) == 500

    user = v1.data("GET", f"users/{chosen.hex}")
    assert (user["data"], user["id"]) == ({"a": 1}, None)
    assert TIMESTAMP.fullmatch(user["created_at"])
    assert v1.data("PUT", f"users/{chosen}", {"data": {"b": 2}}) == {"id": str(chosen)}
    assert v1.data("GET", f"users/{chosen}")["data"] == {"data": {"b": 2}}

    assert v1.data("DELETE", f"users/{chosen}") is None
    assert [v1.errno(method, f"users/{chosen}", {}) for method in ("GET", "PUT", "DELETE")] == [404] * 3
    v1.data("POST", "users", {"id": str(chosen)})
    assert v1.data("GET", f"users/{chosen}")["data"] is None


def test_an_unknown_user_reads_as_empty_and_cannot_be_written_to(v1):
    v1.id = NOBODY
    assert v1.errno("POST", "blobs/insert/{u}", {"blob_type": "doc", "blob_data": {"content": "x"}}) == 500
    row = {"content": "x", "attributes": {"topic": "a", "sub_topic": "b"}}
    assert v1.errno("POST", "users/profile/{u}", row) == 500
    assert v1.errno("POST", "users/profile/import/{u}", {"context": "x"}) == 500
    assert v1.rows() == v1.events() == v1.gists("x") == v1.flush() == v1.past("x") == []
    assert v1.errno("PUT", f"users/profile/{{u}}/{NOBODY}", row) == v1.errno("DELETE", f"blobs/{{u}}/{NOBODY}") == 0
    for method, kind in (("DELETE", "profile"), ("DELETE", "event"), ("PUT", "event")):
        assert v1.errno(method, f"users/{kind}/{{u}}/{NOBODY}", {}) == 404
    assert v1.errno("GET", "users/{u}") == 404


def test_two_projects_share_nothing_under_one_id(server, v1):
    row_id = v1.add_row("work", "title", "pilot")
    other = V1(server, server.new_project())
    other.id = other.data("POST", "users", {"id": v1.id})["id"]

    assert other.rows() == []
    assert other.errno("DELETE", f"users/profile/{{u}}/{row_id}") == 404
    other.data("DELETE", "users/{u}")
    assert v1.contents() == ["pilot"]


def test_the_project_lists_its_users(server, v1):
    busy = V1(server, v1.key)
    busy.add_row("work", "title", "pilot")
    v1.tell("I keep bees.")
    V1(server, v1.key).data("DELETE", "users/{u}")

    def listed(**params):
        found = v1.data("GET", "project/users", **params)
        return found["count"], [(user["id"], user["profile_count"], user["event_count"]) for user in found["users"]]

    assert listed(order_by="profile_count") == (2, [(busy.id, 1, 0), (v1.id, 0, 1)])
    assert listed(order_by="event_count", order_desc="Off", limit=1, offset=1) == (2, [(v1.id, 0, 1)])
    assert listed(search=busy.id[4:20]) == (1, [(busy.id, 1, 0)])
    assert v1.errno("GET", "project/users", limit=-1) == 500


def test_the_config_is_kept_byte_for_byte_and_mistakes_name_their_line(v1):
    text = "# ours\r\nlanguage: zh  \r\nunknown: 1\r\n"
    v1.configure(text)
    mistakes = {
        "language: en\nevent_tags: [a": (400, "line 2"),
        "language: en\nadditional_user_profiles:\n  - topic: pets\n": (400, "line 3"),
        "additional_user_profiles:\n  - topic: pets\n    sub_topics: []\n    colour: red": (500, "line 4"),
        "- a list": (500, "line 1"),
        "#" * 65_536: (400, "65,535"),
    }
    for bad, (errno, words) in mistakes.items():
        answer = v1.answer("POST", "project/profile_config", {"profile_config": bad})
        assert (answer["errno"], words in answer["errmsg"]) == (errno, True)

    assert v1.data("GET", "project/profile_config") == {"profile_config": text}
    v1.configure(None)
    assert v1.data("GET", "project/profile_config") == {"profile_config": ""}


def test_usage_and_billing_count_inserts_and_tokens(v1):
    v1.tell("I keep bees.")
    v1.errno("POST", "blobs/insert/{u}", {"blob_type": "doc", "blob_data": {}})

    today, yesterday = v1.data("GET", "project/usage", last_days=2)
    billing = v1.data("GET", "project/billing")
    assert (today["date"], today["total_insert"], today["total_success_insert"]) == (
        str(datetime.now(UTC).date()),
        2,
        1,
    )
    assert yesterday["total_insert"] == yesterday["total_input_token"] == 0
    assert billing["project_token_cost_month"] >= today["total_input_token"] + today["total_output_token"] > 0
    assert (billing["token_left"], billing["next_refill_at"][7:]) == (None, "-01T00:00:00Z")


def test_blobs_held_for_quota_wait_and_then_resume(server, marker):
    v1 = V1(server, server.new_project(monthly_token_quota=10))
    v1.insert("doc", {"content": f"I keep bees, {marker}."})
    v1.tell("I live in Lisbon.")

    assert v1.data("GET", "project/billing")["token_left"] < 0
    assert v1.errno("POST", "blobs/insert/{u}", {"blob_type": "doc", "blob_data": {"content": "More."}}) == 503
    assert v1.errno("POST", "users/profile/import/{u}", {"context": "More."}) == 503
    assert v1.errno("POST", "users/buffer/{u}/doc", wait_process=True) == 503
    assert len(v1.data("GET", "users/buffer/capacity/{u}/doc")["ids"]) == 1

    project = v1.data("GET", "project/users")["users"][0]["project_id"]
    server.sql("UPDATE memobase_project SET monthly_token_quota = NULL WHERE id = %s", [project])
    assert eventually(lambda: v1.gists(marker)) == [f"- I keep bees, {marker}."]


def test_the_status_check_is_for_root_and_calls_the_model(server, model, v1):
    assert v1.get("admin/status_check").status_code == 405
    root = V1(server)
    assert root.data("GET", "admin/status_check") is None

    model.on('Say {"ok"', lambda call: error(401, "bad key"))
    try:
        down = root.get("admin/status_check")
    finally:
        del model.scripts['Say {"ok"']
    assert (down.status_code, "401" in down.json()["detail"]) == (500, True)


def test_memobases_own_config_and_env_files_work_unchanged(folder, model, marker):
    (folder / "config.yaml").write_text(
        f"""
        llm_api_key: XXX
        llm_base_url: {model.url}/
        llm_style: openai
        best_llm_model: overridden
        llm_openai_default_header: {{X-Team: blue}}
        llm_tab_separator: "::"
        system_prompt: You are the ship's archivist.
        enable_event_embedding: false
        embedding_dim: 1536
        persistent_chat_blobs: false
        cache_user_profiles_ttl: 1200
        use_timezone: Asia/Shanghai
        language: zh
        event_tags: [mood]
        """
    )
    (folder / ".env").write_text(
        'REDIS_URL="redis://localhost:6379/0"\nPROJECT_ID="memobase_dev"\nUSE_CORS=false\nUSAGE_TOKEN_LIMIT_ACTIVE=50000\n'
        'API_HOSTS="http://0.0.0.0:8019,http://localhost:8019"\nMEMOBASE_PROFILE_STRICT_MODE=true\n'
        "USAGE_TOKEN_LIMIT_PRO=90000\nUSAGE_TOKEN_LIMIT_ULTRA=-1\nLOG_FORMAT=Plain\nMEMOBASE_LOG_LEVEL=INFO\n"
        """MEMOBASE_BEST_LLM_MODEL='"their-model"'\n"""
    )
    model.on(marker, echo)
    with Server(folder) as server:
        v1 = V1(server)
        plans = [V1(server, server.new_project(plan=plan)) for plan in ("active", "pro", "ultra")]
        assert [plan.data("GET", "project/billing")["token_left"] for plan in plans] == [50_000, 90_000, None]
        blob_id = v1.say(f"I keep bees, {marker}.")["id"]
        v1.flush()

        [call] = model.calls_with(marker)
        assert (call.body["model"], httpx2.Headers(call.headers)["X-Team"]) == ("their-model", "blue")
        assert all(words in call.text for words in ("ship's archivist", "基本信息", "mood", "no others"))
        assert v1.errno("GET", f"blobs/{{u}}/{blob_id}") == 404
        assert v1.data("GET", "users/buffer/capacity/{u}/chat", status="done") == {"ids": []}
        assert v1.errno("GET", "users/event_gist/search/{u}", query="bees") == 501
        assert v1.past("anything") == [f"- I keep bees, {marker}."]
        assert server.log.count("REDIS_URL") == 1


def test_the_openapi_document_describes_v1(server):
    document = httpx2.get(f"{server.url}/openapi.json", verify=False, timeout=60).json()
    operations = [op for path, item in document["paths"].items() if "/v1/" in path for op in item.values()]

    assert len({operation["operationId"] for operation in operations}) == 30
    context = document["paths"]["/api/v1/users/context/{user_id}"]["get"]
    assert {"user_id", "chats_str", "topic_limits_json"} <= {parameter["name"] for parameter in context["parameters"]}
    for name in re.findall(r'#/components/schemas/([^"]+)', json.dumps(operations)):
        assert name.isalnum() and name in document["components"]["schemas"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.sampled_from('ab &+="\\[]{}:,花'), max_size=20))
def test_a_chat_arrives_whole_whether_or_not_it_was_escaped(text):
    sent = json.dumps(chat(text, "second"), ensure_ascii=False)
    unescaped = httpx2.URL(f"/?a=1&chats_str={sent}&topk=3").query.decode()
    for raw in (unescaped, urlencode({"a": 1, "chats_str": sent, "topk": 3}), f"a=1&chats_str={quote(sent)}&topk=3"):
        assert read_query(raw) == {"a": ["1"], "chats_str": [sent], "topk": ["3"]}


@pytest.mark.parametrize(
    "message", [{"role": "user", "content": "I like C#."}, {"content": "I like C#.", "role": "user"}]
)
def test_a_chat_that_the_client_cut_at_a_hash_is_read_up_to_there(message):
    [text] = read_query(httpx2.URL(f"/?chats_str={json.dumps([message])}").query.decode())["chats_str"]
    assert json.loads(text) == chat("I like C")


@pytest.mark.parametrize(
    ("raw", "name", "values"),
    [
        ("query=Q&A%20night&topk=3", "query", ["Q&A night"]),
        ("query=C++&topk=3", "query", ["C++"]),
        ("query=two+words&unknown=1", "query", ["two words"]),
        ("a=1&only_topics=a,b&&only_topics=R&D", "only_topics", ["a,b", "R&D"]),
    ],
)
def test_unescaped_text_in_a_query_is_read_as_it_was_meant(raw, name, values):
    assert read_query(raw)[name] == values


@pytest.mark.parametrize(
    ("url", "waits"),
    [
        ("blobs/insert/u?wait_process=True", True),
        ("blobs/insert/u?wait_process=False", False),
        ("users/profile/u?topk=1&chats_str=[]", True),
        ("users/context/u?chats_str=[]", False),
        ("users/context/u?chats_str=[]&full_profile_and_only_search_event=false", True),
        ("users/profile/import/u?", True),
    ],
)
def test_only_requests_that_wait_for_the_model_leave_the_quick_threads(url, waits):
    path, _, query = url.partition("?")
    assert waits_on_model({"path": f"/api/v1/{path}", "query_string": query.encode()}) is waits


def test_with_the_embedder_down_no_context_is_lost_and_with_the_database_down_the_checks_say_so(folder, model):
    with ModelServer() as embedder:
        embedder.default = lambda call: error(503)
        with Server(folder, llm_base_url=model.url, embedding_base_url=embedder.url, embedding_api_key="k") as server:
            v1 = V1(server)
            v1.tell("I keep bees.")
            v1.tell("The rent is due.")
            assert v1.gists("bees") == ["- I keep bees."]
            assert v1.past("bees?") == ["- I keep bees.", "- The rent is due."]
            assert v1.get("admin/status_check").status_code == 500

            [(name,)] = server.sql("SELECT current_database()")
            with psycopg.connect(server.database_url, dbname="template1", autocommit=True) as outside:
                outside.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
                outside.execute(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
                )
                down = [v1.get(path) for path in ("healthcheck", "admin/status_check")]
                errno = v1.errno("GET", "users/{u}")
                outside.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
            assert [(response.status_code, list(response.json())) for response in down] == [(500, ["detail"])] * 2
            assert errno == 503
