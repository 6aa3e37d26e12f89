"""Search, as a client sees it."""

import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from profiles.recall.ranking import WEIGHTS
from tests.harness import eventually
from tests.model_server import op, reply

CHATTER = [
    "The quarterly report for Acme is due soon and I still have to check all the figures with Maria.",
    "We watched a long film about the Roman empire and then argued about it over dinner.",
    "My bicycle needs a new chain.",
    "The connection to the server failed with an error.",
    "今天天气很好，我想去公园散步",
    "我喜欢养花，生活很愉快",
    "東京で新しい仕事を始めました",
    "저는 서울에 살고 있어요",
    "ฉันชอบกินข้าวผัด",
    "We shipped v2.3.0 and ERR_CONN_41 went away.",
]
FINDABLE = {
    "花生": "我对花生过敏",
    "台湾": "我下次想去臺灣旅行",
    "猫": "我家有一只猫",
    "ラーメン": "私はラーメンが大好きです",
    "땅콩": "저는 땅콩을 못 먹어요",
    "ถั่วลิสง": "ฉันแพ้ถั่วลิสง",
    "zoe cafe": "Zoë's café",
    "ERR_CONN_42": "It logs ERR_CONN_42",
    "v2.3.1": "Pinned v2.3.1",
    "gpu900": "型号ＧＰＵ９００",
    "москва": "Мой город Москва",
    "zanzibar": "maybe zanzibar?",
    "🦄": "🦄",
    "to be or not to be": "To be or not to be",
    "What pet do I have?": "we adopted a beagle",
}


def contents(results):
    return [result["content"] for result in results]


def said(text, at, **fields):
    return {"role": "user", "content": text, "at": at.isoformat(), **fields}


def days_ago(days):
    return datetime.now(UTC) - timedelta(days)


@pytest.fixture(scope="module")
def polyglot(server):
    with server.user() as user:
        user.say(*(text for pair in zip(FINDABLE.values(), CHATTER * 2, strict=False) for text in pair))
        user.wait_until_embedded()
        yield user


@pytest.mark.parametrize("query", FINDABLE)
def test_what_was_said_is_found_first_among_its_neighbours(polyglot, query):
    assert polyglot.search(query)[0]["content"] == FINDABLE[query]


def test_a_script_that_the_embedder_cannot_read_is_matched_by_words_alone(polyglot):
    assert polyglot.search("花生")[0]["similarity"] is None
    assert polyglot.search("鲸鱼") == []


@pytest.mark.parametrize("query", ['C++ & "Q&A" (v2) -x OR *:\\', "the of", "🙃", "\x00", "a" * 10_000, "in May 0001"])
def test_an_odd_query_is_just_text(polyglot, query):
    assert polyglot.post("search", json={"query": query}).status_code == 200
    assert polyglot.post("context", json={"query": query}).status_code == 200


@pytest.mark.parametrize("query", ["", "  ", "?!..."])
def test_a_query_without_words_finds_nothing(polyglot, query):
    assert polyglot.search(query) == []


@pytest.mark.parametrize("field", [{"query": "a" * 10_001}, {"timezone": "Mars"}, {"layers": ["x"]}, {"limit": 0}])
def test_a_bad_field_is_named(polyglot, field):
    response = polyglot.post("search", json={"query": "a", **field})
    assert response.status_code == 422
    assert next(iter(field)) in response.text


def test_the_shares_of_the_signals_add_up_to_the_score(polyglot):
    for rerank in (False, True):
        results = polyglot.search("what is wrong with my bike?", explain=True, rerank=rerank)
        assert results[0]["content"] == "My bicycle needs a new chain."
        assert ("reranker" in results[0]["explain"]) == rerank
        assert all(sum(r["explain"].values()) == pytest.approx(r["score"], abs=0.01) for r in results)


def test_an_unknown_user_has_nothing(ada):
    assert (ada.search("anything"), ada.context("anything"), ada.context()) == ([], "", "")


def test_every_part_of_a_very_long_message_is_found(server):
    ada = server.user(key=server.new_project())
    filler = "Nothing of note happened on the long and dusty road. " * 600
    [message_id] = ada.say(f"{filler}The password hint is quokka. {filler}It ends with a narwhal.")["message_ids"]

    for word in ("quokka", "narwhal"):
        best = ada.search(word, layers=["message"])[0]
        assert (best["id"], word in best["content"], len(best["content"]) < 1000) == (message_id, True, True)


def test_an_answer_is_found_by_its_question(ada):
    ada.say(*CHATTER[:4], {"role": "assistant", "content": "Which instrument do you play?"}, "The oboe.", *CHATTER[4:])
    assert "The oboe." in contents(ada.search("instrument played", limit=2))


def test_the_speaker_whom_the_query_names_comes_first(ada):
    lines = {"Zoë Park": "I cook risotto.", "Bob": "I cook curry.", "小明": "I cook noodles."}
    ada.say(*({"role": "user", "name": name, "content": text} for name, text in lines.items()))

    for query, name in {"What does Zoe cook?": "Zoë Park", "what does bob cook": "Bob", "小明 cook": "小明"}.items():
        assert ada.search(query)[0]["content"] == lines[name]


def test_a_question_reaches_a_memory_through_a_shared_entity(ada):
    ada.remember("Marta is my sister.", entities=["Marta"])
    ada.remember("Marta moved to Oslo.", entities=["Marta"])
    for text in CHATTER:
        ada.remember(text)

    assert contents(ada.search("sister", limit=2)) == ["Marta is my sister.", "Marta moved to Oslo."]


def test_importance_and_decisions_order_equals_and_bury_nothing(ada):
    vital = ada.remember("The build uses Bazel.", importance=0.9)
    decided = ada.remember("The build uses Bazel.", type="decision")
    plain = ada.remember("The build uses Bazel.")
    ada.remember("The spare key is under the flowerpot.", importance=0)
    ada.wait_until_embedded()

    assert [r["id"] for r in ada.search("build", limit=3)] == [vital["id"], decided["id"], plain["id"]]
    assert "flowerpot" in ada.search("where is the spare key?")[0]["content"]


def test_of_two_like_messages_the_recent_one_comes_first(ada):
    ada.say(said("I parked on level 2.", days_ago(1)), said("I parked on level 5.", days_ago(400)))
    assert ada.search("parked")[0]["content"] == "I parked on level 2."


def test_yesterday_is_the_users_yesterday(ada):
    zone = ZoneInfo("Etc/GMT+8")
    late = (datetime.now(zone) - timedelta(1)).replace(hour=23, minute=30)
    ada.say(
        said("I ate pizza.", late - timedelta(1)),
        said("I ate ramen.", late),
        said("I ate soup.", late + timedelta(minutes=31)),
    )

    for query in ("What did I eat yesterday?", "yesterday", "我昨天吃了什么"):
        assert ada.search(query, timezone=zone.key)[0]["content"] == "I ate ramen."


def test_an_old_chat_that_says_yesterday_is_dated_from_when_it_was_said(ada):
    ada.say(
        said("Yesterday I went climbing.", datetime(2023, 6, 1, 12, tzinfo=UTC)),
        said("I went swimming.", days_ago(1)),
        said("I went sailing.", datetime(2023, 3, 1, tzinfo=UTC)),
    )

    assert ada.search("Where did I go yesterday?")[0]["content"] == "I went swimming."
    assert ada.search("Where did I go in May 2023?")[0]["content"] == "Yesterday I went climbing."


def test_tomorrow_means_the_day_and_not_the_morning(ada):
    ada.remember("Runs every morning.", importance=0.9)
    ada.remember("Board review with the investors.", about=days_ago(-1).date().isoformat())
    ada.wait_until_embedded()

    for query in ("Are the slides for tomorrow's meeting ready?", "明天有什么安排"):
        assert ada.search(query)[0]["content"] == "Board review with the investors."


def test_tonight_does_not_bury_an_old_answer_under_what_was_said_today(ada):
    ada.say(said("I love to cook Thai curry for dinner.", days_ago(60)), *CHATTER[:4])
    ada.wait_until_embedded()
    assert "curry" in ada.search("What should I cook tonight?")[0]["content"]


def test_filters_cost_no_recall(ada):
    ada.say(said("A note on tea, among other things.", days_ago(30)), *["tea tea tea"] * 300)
    ada.remember("Prefers green tea.", type="preference")

    assert len(ada.search("tea", until=days_ago(29).isoformat(), since=days_ago(31).isoformat())) == 1
    assert contents(ada.search("tea", types=["preference"])) == ["Prefers green tea."]
    assert contents(ada.search("tea", layers=["memory"])) == ["Prefers green tea."]
    assert len(ada.search("tea", limit=1000)) == 302


def test_as_of_answers_with_what_was_true_then(ada, model, marker):
    model.on(marker, lambda call: reply(op("add", 1, "Lives in Lisbon.", slot="contact_info::city")))
    ada.say(said(f"I live in Lisbon, {marker}.", days_ago(100)))
    ada.flush()
    model.on(marker, lambda call: reply(op("replace", 1, "Lives in Porto.", known=call.known("Lisbon"))))
    ada.say(said(f"I moved to Porto, {marker}.", days_ago(10)))
    ada.flush()

    def home(**when):
        return contents(ada.search("where do I live?", layers=["memory"], **when))

    assert home() == home(as_of=days_ago(5).isoformat()) == ["Lives in Porto."]
    assert home(as_of=days_ago(50).isoformat()) == ["Lives in Lisbon."]
    assert home(as_of=days_ago(200).isoformat()) == []


def test_expired_archived_private_and_edited_words_stay_out(ada):
    ada.remember("Otter, private.", private=True)
    archived, edited = ada.remember("Otter, archived."), ada.remember("Otter, before.")
    assert len(ada.search("otter")) == 2
    ada.remember("Otter, expired.", ttl=0.01)
    ada.call("PATCH", f"memories/{archived['id']}", {"version": 1, "archived": True})
    ada.call("PATCH", f"memories/{edited['id']}", {"version": 1, "content": "Otter, after."})

    eventually(lambda: contents(ada.search("otter")) == ["Otter, after."])
    everything = contents(ada.search("otter", include_archived=True))
    assert sorted(everything) == ["Otter, after.", "Otter, archived.", "Otter, expired."]


def test_what_is_behind_a_wall_changes_no_score(ada):
    ada.say(said("The merger is off.", days_ago(2000)), said("Bob likes lunch.", days_ago(2000)), namespace="home")
    ada.wait_until_embedded()
    phone = ada.as_client("phone", namespaces=["home"])
    before = phone.search("Bob merger", explain=True)

    ada.say(*[{"role": "user", "name": "Bob", "content": "The merger is on."}] * 20, namespace="work")
    ada.remember("The merger is secret.", namespace="home", visible_to=["laptop"])
    ada.wait_until_embedded()

    assert phone.search("Bob merger", explain=True) == before
    assert phone.post("search", json={"query": "merger", "namespaces": ["work"]}).status_code == 403


def test_feedback_reorders_once_for_each_search_and_within_bounds(ada):
    ada.remember("Standup is in room A.")
    ada.remember("Standup is in room B.")
    ada.wait_until_embedded()
    first = ada.call("POST", "search", {"query": "standup"})
    top, second = (result["id"] for result in first["results"])

    def share():
        return {r["id"]: r["explain"].get("feedback", 0) for r in ada.search("standup", explain=True)}

    ada.call("POST", "feedback", {"id": first["id"], "used": [second], "wrong": [top]})
    once = share()
    ada.call("POST", "feedback", {"id": first["id"], "used": [second], "wrong": [top]})
    assert share() == once
    assert list(once) == [second, top]

    for _ in range(8):
        ada.call("POST", "feedback", {"id": ada.call("POST", "search", {"query": "standup"})["id"], "wrong": [top]})
    assert -WEIGHTS["feedback"] <= share()[top] < once[top] < 0


def test_feedback_needs_a_search_of_this_user_and_items_in_sight(ada, server):
    hidden = ada.remember("A work secret.", namespace="work")["id"]
    phone = ada.as_client("phone", namespaces=["home"])
    own, foreign = (user.call("POST", "search", {"query": "secret"})["id"] for user in (phone, server.user()))

    for search_id in (foreign, str(uuid.uuid4())):
        assert ada.post("feedback", json={"id": search_id, "used": [hidden]}).status_code == 404
    assert phone.post("feedback", json={"id": own, "wrong": [hidden]}).status_code == 404


def test_a_hit_is_noted_after_the_search(ada, server):
    memory = ada.remember("Keeps bees.")
    ada.search("bees")
    eventually(lambda: server.sql("SELECT last_used_at FROM profiles_memory WHERE id = %s", [memory["id"]])[0][0])


def test_a_date_as_until_includes_that_day_of_the_users(ada):
    ada.say(*({"role": "user", "content": f"Tea on day {day}.", "at": f"2024-05-0{day}T23:30-07:00"} for day in "789"))

    found = ada.search("tea", since="2024-05-08", until="2024-05-08", timezone="America/Los_Angeles")
    assert contents(found) == ["Tea on day 8."]
