"""Every route of the URL table against the access rule. A new route is walked without anybody listing it here."""

import re
from types import SimpleNamespace
from urllib.parse import quote

import httpx
import pytest
from django.urls import URLResolver, get_resolver

from memobase.api.views import UserView
from tests.following import Follower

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
}
READS_BY_POST = {"POST search", "POST context"}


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
    with httpx.Client(base_url=work.owner.server.url, verify=False) as client:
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
