"""What the change log tells each reader, over /changes."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.following import edit, prune, told
from tests.model_server import op, reply


def test_each_change_is_told_once_in_order_with_the_words_it_had(ada):
    said = ada.say("My card is 4111 1111 1111 1111.", session="s1", client="phone")
    memory = ada.remember("The call is at 3pm.", client="ide")
    edit(ada, memory, content="The call is at 4pm.")

    frames = ada.all("changes", limit=1)

    assert [(f["seq"], f["action"], f["layer"], f["id"], f["version"], f["content"]) for f in frames] == [
        (1, "create", "message", said["message_ids"][0], 1, "My card is [card]."),
        (2, "create", "memory", memory["id"], 1, "The call is at 3pm."),
        (3, "update", "memory", memory["id"], 2, "The call is at 4pm."),
    ]
    assert [frame.get("client") for frame in frames] == ["phone", "ide", None]
    assert ada.all("changes", after=2) == frames[2:]
    assert ada.call("GET", "changes", after=3) == {"results": [], "next": None, "after": 3, "latest": 3}


def test_what_a_worker_writes_is_told_and_its_event_only_on_request(ada, model, marker):
    model.on(marker, lambda call: reply(op("add", 1, "Ada keeps bees.")))
    ada.say(f"I keep bees, {marker}.")
    ada.flush()

    assert {frame["layer"] for frame in ada.all("changes")} == {"message", "memory"}
    assert "Ada keeps bees." in ada.contents("changes", layers="memory")
    assert [frame["id"] for frame in ada.all("changes", layers="event")] == [ada.all("events")[0]["id"]]


def test_a_client_is_told_only_of_its_share(ada):
    phone = ada.as_client("phone", namespaces=["home", "project:*"], groups=["mobile"])
    for namespace in ("home", "work", "global", "project:a"):
        ada.remember(namespace, namespace=namespace)
    ada.remember("for the IDE", namespace="home", visible_to=["ide"])
    ada.remember("for mobiles", namespace="home", visible_to=["mobile"])

    assert phone.contents("changes") == ["home", "global", "project:a", "for mobiles"]
    assert phone.contents("changes", namespaces=["project:a", "global"]) == ["global", "project:a"]
    assert phone.get("changes?namespaces=work").status_code == 403


@pytest.mark.parametrize("walls", [{"namespace": "work"}, {"visible_to": ["ide"]}, {"private": True}])
def test_a_client_that_loses_sight_of_a_memory_gets_a_delete_and_no_replay_of_it(ada, walls):
    phone = ada.as_client("phone")
    edit(ada, ada.remember("The launch is in May."), **walls)

    [frame] = phone.all("changes")
    assert (frame["action"], frame["namespace"], frame["content"]) == ("delete", "default", None)


def test_a_client_that_gains_sight_of_a_memory_gets_a_create_and_none_of_its_past(ada):
    phone = ada.as_client("phone")
    edit(ada, ada.remember("Secret draft.", namespace="work"), namespace="global", content="Public text.")

    assert told(phone.all("changes")) == [("create", "Public text.")]


def test_a_private_memory_is_told_by_id_alone_even_in_its_public_past(ada):
    ide = ada.as_client("ide")
    memory = edit(ide, ide.remember("The vault.", key="vault"), content="The card is 4111 1111 1111 1111.")

    for reader in (ada, ide):
        frames = reader.all("changes")
        assert [(f["id"], f["content"], f["private"], f.get("key")) for f in frames] == [
            (memory["id"], None, True, None)
        ] * 2


def test_archiving_is_a_delete_and_restoring_brings_the_memory_back(ada):
    archived = edit(ada, ada.remember("Old address."), archived=True)
    [frame] = ada.all("changes")
    assert (frame["action"], frame["archived"], frame["content"]) == ("delete", True, None)

    edit(ada, archived, archived=False)
    assert told(ada.all("changes", after=frame["seq"])) == [("update", "Old address.")]


def test_the_words_of_a_deleted_or_hidden_memory_are_never_replayed(ada):
    ada.call("PUT", "blackboard/note", {"content": "Deleted words."})
    ada.call("DELETE", "blackboard/note")
    hidden = ada.remember("Hidden words.")
    ada.server.sql("UPDATE profiles_memory SET state = 'hidden' WHERE id = %s", [hidden["id"]])

    assert told(ada.all("changes")) == [("delete", None)]


def test_long_texts_come_in_smaller_pages_and_none_is_lost(ada):
    for number in range(14):
        ada.remember(f"{number}" + " " * 99_000)

    assert len(ada.call("GET", "changes")["results"]) < 14
    assert [int(content) for content in ada.contents("changes")] == list(range(14))


def test_a_cursor_that_the_log_does_not_reach_is_told_to_resync(ada):
    ada.say("one", "two", "three")
    prune(ada, 2)

    for after in (1, 4):
        answer = ada.get("changes", params={"after": after})
        assert (answer.status_code, answer.json()["after"]) == (410, 3)
    assert ada.contents("changes", after=2) == ada.contents("changes") == ["three"]


@pytest.mark.parametrize("query", ["after=-1", "after=x", "wait=301", "wait=nan", "layers=x", "namespace=a", "limit=0"])
def test_a_bad_query_names_its_field(ada, query):
    refused = ada.get(f"changes?{query}")

    assert refused.status_code == 422
    assert refused.json()["detail"].startswith(query.partition("=")[0])


def test_long_polls_wait_for_their_own_change_and_hold_no_thread(ada):
    phone = ada.as_client("phone")
    with ThreadPoolExecutor(30) as pool:
        polls = [pool.submit(phone.contents, "changes", after=0, wait=60) for _ in range(30)]
        time.sleep(0.5)
        ada.remember("Not for the phone.", namespace="work")
        assert ada.search("phone", namespaces=["work"])
        assert not any(poll.done() for poll in polls)

        ada.remember("For the phone.")
        assert [poll.result(30) for poll in polls] == [["For the phone."]] * 30


def test_a_long_poll_ends_empty_when_nothing_happens_and_with_401_when_its_token_is_revoked(ada):
    phone = ada.as_client("phone")
    assert phone.all("changes", wait=0.1) == []

    with ThreadPoolExecutor() as pool:
        poll = pool.submit(phone.get, "changes?wait=60")
        time.sleep(0.2)
        ada.call("DELETE", f"tokens/{ada.all('tokens')[0]['id']}")
        assert poll.result(30).status_code == 401


class ProjectFeed:
    def __init__(self, server):
        self.key = server.new_project()
        self.client, self.url = server.user(key=self.key), f"{server.url}/api/v2/changes"
        self.cursor = self.client.call("GET", self.url, cursor="now")["cursor"]

    def read(self, **query):
        page = self.client.call("GET", self.url, cursor=self.cursor, **query)
        self.cursor = page["cursor"]
        return page["results"]

    def take(self, count):
        frames = []
        while len(frames) < count:
            batch = self.read(wait=30)
            assert batch
            frames += batch
        return frames


def test_a_project_key_follows_all_its_users_and_no_others(server, ada):
    feed = ProjectFeed(server)
    ada.remember("Another project's.")
    for name in ("ada/1", "bob"):
        server.user(name, feed.key).remember(f"Of {name}.", namespace="work")

    assert [(f["user"], f["content"]) for f in feed.take(2)] == [("ada/1", "Of ada/1."), ("bob", "Of bob.")]
    assert feed.read() == []
    assert feed.client.contents(feed.url, limit=1) == ["Of ada/1.", "Of bob."]
    assert feed.client.as_client("phone").get(feed.url).status_code == 403


def test_the_project_cursor_does_not_skip_a_write_that_commits_late(server):
    feed = ProjectFeed(server)
    slow, quick = server.user(key=feed.key), server.user(key=feed.key)
    slow.as_client("only to create the user")
    with psycopg.connect(server.database_url) as late:
        late.execute(
            """INSERT INTO memobase_change (project_id, user_id, seq, action, layer, version, namespace, audience,
                   previous_namespace, previous_audience, at)
               SELECT project_id, id, 1, 'delete', 'memory', 1, 'default', '{}', '', '{}', now()
               FROM memobase_enduser WHERE external_id = %s""",
            [slow.id],
        )
        quick.remember("Started later, committed sooner.")
        assert feed.read(wait=0.3) == []

    assert [frame["user"] for frame in feed.take(2)] == [slow.id, quick.id]


def test_the_project_feed_keeps_each_users_racing_writes_in_order(server):
    feed = ProjectFeed(server)

    def write(number):
        feed.client.remember(f"{number}", request_id=f"{number}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(80)))

    assert [frame["seq"] for frame in feed.take(80)] == list(range(1, 81))


def test_a_project_cursor_that_is_too_old_from_the_future_or_made_up_is_refused(server):
    feed = ProjectFeed(server)
    hour = feed.cursor.rpartition("-")[2]

    for cursor in ("5-5-5", f"{10**17}-0-{hour}"):
        answer = feed.client.get(feed.url, params={"cursor": cursor})
        assert answer.status_code == 410
        assert feed.client.get(feed.url, params={"cursor": answer.json()["cursor"]}).is_success
    assert feed.client.get(feed.url, params={"cursor": "latest"}).status_code == 422
