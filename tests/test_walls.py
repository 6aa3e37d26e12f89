"""Every route and MCP tool against the access rule. A new one is walked without anybody listing it here."""

import re
from types import SimpleNamespace
from urllib.parse import quote

import httpx2
import pytest
from django.urls import URLResolver, get_resolver

from memobase.api.views import UserView
from sync.mcp.tools import TOOLS
from sync.proxy.app import ROUTES as PROXY_ROUTES
from tests.following import Follower
from tests.test_mcp import connected, over_http

USER = "api/v2/users/<str:user>"
OPEN_TO_ALL = {"api/v1/healthcheck"}
SECRET = "zanzibar"
# What each route that takes a body is sent. One that is missing here fails the walk.
BODIES = {
    "POST messages": {"messages": [{"role": "user", "content": "Hello."}], "namespace": "work"},
    "POST memories": {"content": "Hello.", "namespace": "work"},
    "PATCH memories/<uuid:memory_id>": {"version": 1, "content": "Defaced."},
    "PUT blackboard/<path:key>": {"content": "Defaced.", "namespace": "work"},
    "POST search": {"query": SECRET, "include_archived": True, "explain": True},
    "POST context": {"query": SECRET, "session": "talk"},
    "POST feedback": {},
    "POST flush": {"namespace": "work"},
    "POST tokens": {"client": "minted", "namespaces": ["work"]},
    "POST import": {},
    "PATCH ": {"timezone": "Asia/Tokyo"},
}
READS_BY_POST = {"POST search", "POST context"}
# What an MCP tool is given for each argument of these names. One that needs another fails the walk.
ARGUMENTS = {"query": SECRET, "text": "Defaced.", "content": "Defaced.", "key": "plan", "version": 1, "session": "talk"}


def routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
        elif route.startswith("api/") and (view := getattr(pattern.callback, "cls", None)) and "^" not in route:
            yield from ((m.upper(), route, view) for m in ("get", "post", "put", "patch", "delete") if hasattr(view, m))


API = [(method, route, view) for method, route, view in routes() if route not in OPEN_TO_ALL]
OF_USERS = [(method, route, view) for method, route, view in API if route.startswith(USER)]


@pytest.fixture(scope="module")
def work(server):
    """A user whose every layer holds a secret, in `work` or limited to the IDE."""
    owner = server.user(key=server.new_project())
    ide = owner.as_client("ide", namespaces=["work", "default"])
    said = ide.say(f"The codename is {SECRET}.", session="talk")
    ide.flush()
    ide.call("PUT", "blackboard/plan", {"content": SECRET})
    limited = ide.remember(SECRET, namespace="default", visible_to=["ide"])
    private = ide.remember(SECRET, namespace="default", private=True)
    ids = {
        "user": [owner.id],
        "memory_id": [ide.remember(SECRET)["id"], limited["id"], private["id"]],
        "message_id": said["message_ids"],
        "event_id": [ide.all("events")[0]["id"]],
        "token_id": [owner.all("tokens")[0]["id"]],
        "key": ["plan"],
        "session": ["talk"],
        "namespace": ["work"],
    }
    return SimpleNamespace(owner=owner, ids=ids, search_id=ide.call("POST", "search", {"query": SECRET})["id"])


def name_of(method, route):
    return f"{method} {route.removeprefix(USER).lstrip('/')}"


def knock(work, key, method, route):
    """The answers to one route, for each hidden thing that its path can name."""
    paths = [route]
    for marker, name in re.findall(r"(<(?:\w+:)?(\w+)>)", route):
        values = work.ids[name] if route.startswith(USER) else ["a3bb189e-8bf9-4888-b912-ace4e6543002"]
        paths = [path.replace(marker, quote(value)) for path in paths for value in values]
    takes_body = route.startswith(USER) and method in ("POST", "PUT", "PATCH")
    body = BODIES[name_of(method, route)] if takes_body else None
    if name_of(method, route) == "POST feedback":
        body = {"id": work.search_id, "wrong": work.ids["memory_id"]}
    with httpx2.Client(base_url=work.owner.server.url, verify=False) as client:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return [client.request(method, path, json=body, headers=headers) for path in paths]


def hidden_state(work):
    owner = work.owner
    weights = owner.server.sql("SELECT sum(feedback) FROM profiles_memory WHERE id = ANY(%s)", [work.ids["memory_id"]])
    return [owner.all(path) for path in ("memories", "messages", "events")], len(owner.all("tokens")), weights


def test_every_route_of_a_user_signs_in_through_the_one_base_view():
    assert len(OF_USERS) > 25
    assert [route for _, route, view in OF_USERS if not issubclass(view, UserView)] == []


def test_no_route_answers_without_a_key(work):
    assert {(m, route) for m, route, _ in API for a in knock(work, None, m, route) if a.status_code != 401} == set()


def test_no_route_answers_a_token_for_another_user_or_for_the_project(work):
    stranger = work.owner.server.user(key=work.owner.key).as_client("ide", namespaces=["*"])

    for method, route, _ in API:
        refusal = 403 if route.startswith("api/v2") else 401
        assert {answer.status_code for answer in knock(work, stranger.key, method, route)} == {refusal}, route


@pytest.mark.parametrize("who", ["another namespace", "another project"])
def test_no_route_shows_or_changes_what_lies_behind_a_wall(work, who):
    key = work.owner.as_client("phone").key if who == "another namespace" else work.owner.server.new_project()
    before = hidden_state(work)
    hidden = [SECRET, *work.ids["memory_id"], *work.ids["message_id"], *work.ids["event_id"]]

    for method, route, _ in OF_USERS:
        for answer in knock(work, key, method, route):
            assert answer.status_code < 500, route
            asked_for = re.findall(r"[0-9a-f-]{36}", answer.request.content.decode())
            assert [word for word in hidden if word in answer.text and word not in asked_for] == [], route
    with Follower(work.owner.server.user(work.owner.id, key), after=0, layers=["message", "memory", "event"]) as stream:
        assert [word for word in hidden if word in str(stream.missed)] == []
    assert hidden_state(work) == before


def test_a_read_only_token_writes_through_no_route(work):
    viewer = work.owner.as_client("ide", namespaces=["*", "global"], read_only=True)

    for method, route, _ in OF_USERS:
        if method != "GET" and name_of(method, route) not in READS_BY_POST:
            assert {answer.status_code for answer in knock(work, viewer.key, method, route)} == {403}, route


def use_every_tool(work, key):
    """Each tool's name, whether it failed, and its text, for each hidden thing that it can name."""
    user, ids = work.owner.server.user(work.owner.id, key), [*work.ids["memory_id"], *work.ids["message_id"]]
    with connected(over_http(user, f"?user={user.id}")) as tools:
        for name, tool in TOOLS.items():
            fields = tool.arguments.model_fields
            arguments = {field: value for field, value in ARGUMENTS.items() if field in fields}
            arguments |= {"namespace": "work"} if "namespace" in fields else {}
            variants = [{"id": each} for each in ids] if "id" in fields else [{}]
            for variant in [*variants, *([{"namespaces": ["work"]}] if "namespaces" in fields else [])]:
                tool.arguments.model_validate(arguments | variant)
                yield name, *tools.attempt(name, **arguments, **variant)


def use_the_proxy(work, key, marker, headers=()):
    chat = {"model": "any", "user": work.owner.id, "messages": [{"role": "user", "content": f"Codename, {marker}?"}]}
    headers = dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {})
    with httpx2.Client(base_url=work.owner.server.url, headers=headers, verify=False) as client:
        return [client.request(method, path.format(id="scripted"), json=chat) for method, path in PROXY_ROUTES]


def test_neither_mcp_nor_the_proxy_answers_without_a_key(work, marker):
    answers = [*use_the_proxy(work, None, marker), httpx2.post(f"{work.owner.server.url}/mcp", json={}, verify=False)]

    assert {answer.status_code for answer in answers} == {401}


def test_mcp_refuses_a_token_for_another_user(work):
    stranger = work.owner.server.user(key=work.owner.key).as_client("ide", namespaces=["*"])

    assert stranger.post(f"{work.owner.server.url}/mcp?user={work.owner.id}", json={}).status_code == 403


@pytest.mark.parametrize("who", ["another namespace", "another project"])
def test_no_tool_shows_or_changes_what_lies_behind_a_wall(work, who):
    key = work.owner.as_client("phone").key if who == "another namespace" else work.owner.server.new_project()
    before = hidden_state(work)

    assert [name for name, _, text in use_every_tool(work, key) if SECRET in text] == []
    assert hidden_state(work) == before


def test_a_read_only_token_reads_through_the_tools_and_writes_through_none(work):
    viewer = work.owner.as_client("ide", namespaces=["*", "global"], read_only=True)
    results = list(use_every_tool(work, viewer.key))

    assert {name for name, failed, _ in results if not failed} == {n for n, t in TOOLS.items() if t.effect == "reads"}
    assert any(SECRET in text for _, _, text in results)


@pytest.mark.parametrize("who", ["the ide", "another namespace", "another user", "another project"])
def test_the_proxy_tells_the_model_only_what_the_token_may_see(work, model, marker, who):
    owner = work.owner
    key = {
        "the ide": lambda: owner.as_client("ide", namespaces=["work"], read_only=True).key,
        "another namespace": lambda: owner.as_client("phone", read_only=True).key,
        "another user": lambda: owner.server.user(key=owner.key).as_client("ide", namespaces=["work"]).key,
        "another project": owner.server.new_project,
    }[who]()
    before = hidden_state(work)

    assert all(answer.is_success for answer in use_the_proxy(work, key, marker))
    use_the_proxy(work, key, marker, {"X-Memobase-Namespace": "work", "X-Memobase-Session": "talk"})

    assert any(SECRET in call.text for call in model.calls_with(marker)) == (who == "the ide")
    assert hidden_state(work) == before


@pytest.mark.parametrize(
    ("grant", "namespace", "reads", "writes"),
    [
        ("project:*", "project:alpha", True, True),
        ("project:*", "projects", False, False),
        ("project:*", "my project:alpha", False, False),
        ("a.b", "axb", False, False),
        ("c++ (v2) [x]|\\", "c++ (v2) [x]|\\", True, True),
        ("项目*", "项目甲", True, True),
        ("work", "Work", False, False),
        ("*", "global", True, False),
        ("global", "global", True, True),
    ],
)
def test_a_grant_means_the_same_to_lists_search_the_feed_and_writes(ada, grant, namespace, reads, writes):
    client = ada.as_client("client", namespaces=[grant])
    ada.remember("Bees.", namespace=namespace)

    assert [bool(found) for found in (client.all("memories"), client.search("bees"), client.all("changes"))] == [
        reads
    ] * 3
    assert client.post("memories", json={"content": "x", "namespace": namespace}).is_success == writes
