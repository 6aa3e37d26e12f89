"""What both SDKs promise, against the real server: in Python, in Node and in Chromium."""

import time

import pytest
from memobase_client import MemobaseError

from tests.browser import chromium
from tests.following import edit, prune, told
from tests.harness import Server, eventually, scratch_folder
from tests.sdk.drivers import JS_MODULES, JsDriver, Node, PythonDriver, load_sdk
from tests.sdk.relay import Relay

QUERY = "When is the call?"


@pytest.fixture(scope="module", params=["python", "node", "chromium"])
def runtime(request, js_project):
    """Gives a driver for the relay at a URL."""
    if request.param == "python":
        yield lambda url: PythonDriver()
    elif request.param == "node":
        with Node(js_project) as node:
            yield lambda url: JsDriver(node.evaluate)
    else:
        with chromium() as browser:
            page = browser.new_page()
            yield lambda url: load_sdk(page, url) or JsDriver(page.evaluate)


@pytest.fixture(scope="module")
def hasty(server_without_model):
    """A second web process, with quick heartbeats and a low rate limit."""
    settings = {"database_url": server_without_model.database_url, "heartbeat_seconds": 0.3, "token_rate_limit": 1}
    with scratch_folder() as folder, Server(folder, "--only", "web", **settings) as web:
        yield web


class App:
    """An application that uses the SDK, behind a relay."""

    def __init__(self, driver, relay):
        self.driver, self.relay, self.start, self.subscribe = driver, relay, driver.start, driver.subscribe

    def __getattr__(self, method):
        return lambda *arguments, **options: self.start(method, *arguments, **options)()

    def asks_server(self, query=QUERY, **options):
        before = self.relay.requests.count("POST context")
        self.recall(query, **options)
        return self.relay.requests.count("POST context") > before

    def warm(self, query=QUERY, **options):
        eventually(lambda: not self.asks_server(query, **options))

    def hears(self, count):
        eventually(lambda: len(self.driver.heard()[0]) >= count, interval=0.01)
        return self.driver.heard()[0]


@pytest.fixture
def open_app(runtime, js_project, request):
    def opened(user, **options):
        relay = Relay(user.server, js_project / JS_MODULES)
        request.addfinalizer(relay.__exit__)
        driver = runtime(relay.url)
        driver.open(relay.url + "/", user.key, user.id, **options)
        request.addfinalizer(driver.finish)
        return App(driver, relay)

    return opened


@pytest.fixture
def app(open_app, ada):
    return open_app(ada.as_client("app", namespaces=["default", "work"]))


@pytest.fixture
def call(ada):
    memory = ada.remember("The call is at 3pm.")
    ada.wait_until_embedded()
    return memory


def test_it_remembers_recalls_and_reaches_the_rest_of_the_api(open_app, ada):
    app = open_app(ada.server.user(f"{ada.id}/é ?#%2F"))
    app.subscribe()
    memory = app.remember("Ada is vegan.", type="preference")
    app.record([{"role": "user", "content": "I keep bees."}], session="garden")
    app.request("PUT", "blackboard/task/1 ?#é", {"content": "open", "version": 0})

    assert told(app.hears(3)) == [("create", "Ada is vegan."), ("create", "I keep bees."), ("create", "open")]
    assert "Ada is vegan." in app.recall("Is Ada vegan?", max_tokens=200)["context"]
    assert [found["content"] for found in app.search("bees", layers=["message"])["results"]] == ["I keep bees."]
    assert [item["key"] for item in app.all("memories", limit=1, namespace=["default", "x"])] == ["task/1 ?#é", ""]
    assert "I keep bees." in str(app.request("GET", "export"))
    app.forget(memory["id"])
    assert len(app.all("memories")) == 1


def test_errors_carry_the_servers_cause_and_are_not_retried(app, ada, call):
    with pytest.raises(MemobaseError, match="403: This token may not write to the namespace 'home'"):
        app.remember("x", namespace="home")
    edit(ada, call, content="The call is at 4pm.")
    with pytest.raises(MemobaseError) as stale:
        app.edit(call, content="The call is at 5pm.")

    assert (stale.value.status, stale.value.problem["current"]["content"]) == (409, "The call is at 4pm.")
    assert app.relay.requests == ["POST memories", f"PATCH memories/{call['id']}"]


def test_a_write_whose_answers_are_lost_is_retried_and_made_once(app, ada):
    app.relay.answers_to_lose = 2

    assert [app.remember("Once.")] == ada.all("memories")
    assert app.relay.requests == ["POST memories"] * 3


def test_retries_end_with_an_error_that_says_nobody_answered(open_app, ada):
    app = open_app(ada, retries=1)
    app.relay.answers_to_lose = 100

    with pytest.raises(MemobaseError, match="No answer from the server") as raised:
        app.remember("x")
    assert raised.value.status == 0


def test_a_refusal_to_wait_longer_than_the_timeout_is_raised_at_once(open_app, ada, hasty):
    app = open_app(hasty.user(ada.id, ada.as_client("app").key), timeout=0.9)

    with pytest.raises(MemobaseError, match=r"429: .* requests a minute"):
        for _ in range(3):
            app.all("memories")
    assert len(app.relay.requests) <= 3


def test_a_repeated_recall_is_answered_from_the_cache(app, call):
    first = app.recall(QUERY)
    app.warm()

    assert app.recall(QUERY)["context"] == first["context"]
    assert app.asks_server(max_tokens=50)


def test_a_pushed_change_drops_the_recalls_that_cover_its_namespace_and_no_others(app, ada, call):
    for namespaces in (["default"], ["work"], []):
        app.warm(namespaces=namespaces)
    edit(ada, call, content="The call is at 4pm.")

    eventually(lambda: "4pm" in app.recall(QUERY, namespaces=["default"])["context"])
    assert "4pm" in app.recall(QUERY, namespaces=[])["context"]
    assert not app.asks_server(namespaces=["work"])


def test_its_own_write_drops_the_cache_before_any_frame_comes(app, call):
    app.warm()
    app.relay.passes_frames.clear()
    app.remember("The call is in room 4.")

    assert "room 4" in app.recall(QUERY)["context"]


def test_an_answer_that_raced_a_change_is_not_cached(app, ada, call):
    app.warm("Something else.")
    app.relay.passes_answers.clear()
    racing = app.start("recall", QUERY)
    assert app.relay.holds_an_answer.wait(30)
    app.subscribe(after=1)
    edit(ada, call, content="The call is at 4pm.")
    app.hears(1)
    app.relay.passes_answers.set()

    assert "3pm" in racing()["context"]
    assert "4pm" in app.recall(QUERY)["context"]


def test_no_entry_outlives_its_items(app, ada, call):
    app.warm("Something else.")
    app.relay.passes_frames.clear()
    ada.remember("The call is in room 4.", ttl=1.5)
    ends = time.monotonic() + 1.5
    ada.wait_until_embedded()
    app.warm()
    time.sleep(max(ends - time.monotonic(), 0))

    assert "room 4" not in app.recall(QUERY)["context"]


def test_the_cache_is_bypassed_while_disconnected_and_empty_afterwards(app, ada, call):
    app.warm()
    app.relay.takes_streams = False
    app.relay.cut_streams()
    eventually(app.asks_server)
    assert app.asks_server()

    edit(ada, call, content="The call is at 4pm.")
    app.relay.takes_streams = True
    app.warm()
    assert "4pm" in app.recall(QUERY)["context"]


def test_a_link_that_falls_silent_counts_as_disconnected(open_app, ada, call, hasty):
    app = open_app(hasty.user(ada.id))
    app.warm()
    app.relay.passes_frames.clear()
    edit(ada, call, content="The call is at 4pm.")

    eventually(lambda: "4pm" in app.recall(QUERY)["context"])
    eventually(lambda: app.relay.requests.count("GET stream") > 1)


def test_the_least_recently_used_entry_makes_room(open_app, ada):
    app = open_app(ada, cache_size=2)
    for query in ("first", "second", "first", "third"):
        app.warm(query)

    assert [app.asks_server(query) for query in ("first", "third", "second")] == [False, False, True]


def test_hot_entries_last_15_minutes_and_others_2_hours(app, ada):
    # Where it is now about noon, so that midnight does not end the entries first.
    scope = {"namespaces": ["default"], "timezone": f"Etc/GMT{time.gmtime().tm_hour - 12:+d}"}
    for query in ("cold", "hot", "hot", "hot", "witness"):
        app.warm(query, **scope)

    def skip(minutes):
        app.driver.skip_minutes(minutes)
        # To the client the link has been silent all that time, until it hears something.
        ada.remember("Elsewhere.", namespace="work")
        app.warm(f"witness after {minutes}", **scope)

    skip(16)
    assert (app.asks_server("hot", **scope), app.asks_server("cold", **scope)) == (True, False)
    skip(105)
    assert app.asks_server("cold", **scope)


def test_quick_edits_to_one_memory_are_sent_as_one(app, ada, call):
    other = ada.remember("Another.")
    started = time.monotonic()
    edits = [app.start("edit", call, content="At 4"), app.start("edit", call, content="At 4pm.", importance=0.9)]
    apart = app.start("edit", other, content="Its own request.")

    assert [(saved["content"], saved["importance"], saved["version"]) for saved in (edits[0](), edits[1]())] == [
        ("At 4pm.", 0.9, 2)
    ] * 2
    assert time.monotonic() - started >= 0.2
    assert apart()["version"] == 2
    assert len(app.relay.requests) == 2


def test_an_edit_made_while_the_last_is_on_its_way_does_not_conflict_with_it(app, call):
    app.relay.passes_answers.clear()
    first = app.start("edit", call, content="At 4pm.")
    assert app.relay.holds_an_answer.wait(30)
    second = app.start("edit", call, content="At 5pm.")
    app.relay.passes_answers.set()

    assert (first()["version"], second()["version"], second()["content"]) == (2, 3, "At 5pm.")


def test_a_recall_sees_an_edit_that_is_still_waiting(app, call):
    app.warm()
    app.start("edit", call, content="The call is at 4pm.")

    assert "4pm" in app.recall(QUERY)["context"]


def test_closing_sends_the_waiting_edits_and_reports_one_that_fails(app, ada, call):
    other = ada.remember("Another.")
    app.start("edit", call, content="The call is at 4pm.")
    app.start("edit", other | {"version": 7}, content="Stale.")

    with pytest.raises(MemobaseError, match="409"):
        app.close()
    assert ada.contents() == ["Another.", "The call is at 4pm."]
    with pytest.raises(RuntimeError, match="closed"):
        app.remember("Too late.")


def test_a_subscription_resumes_from_its_cursor(app, ada):
    ada.remember("Before.")
    app.subscribe(namespaces=["default"])
    ada.remember("One.")
    app.hears(1)

    app.relay.takes_streams = False
    app.relay.cut_streams()
    ada.remember("Two.")
    ada.remember("Not asked for.", namespace="work")
    app.relay.takes_streams = True
    ada.remember("Three.")

    assert [change["content"] for change in app.hears(3)] == ["One.", "Two.", "Three."]


def test_a_subscription_behind_the_log_is_told_to_resync(app, ada):
    ada.say("one", "two", "three")
    prune(ada, 2)
    app.subscribe(after=1)

    assert [(change["action"], change["seq"]) for change in app.hears(1)] == [("resync", 3)]


def test_a_revoked_token_ends_the_subscription_and_the_cache(app, ada, call):
    app.warm()
    app.subscribe()
    ada.call("DELETE", f"tokens/{ada.all('tokens')[0]['id']}")

    assert eventually(lambda: app.driver.heard()[1]) == [401]
    with pytest.raises(MemobaseError, match="unknown or revoked"):
        eventually(lambda: not app.recall(QUERY))
