"""Blobs, profiles, events and context through /api/v1."""

import json
from contextlib import closing
from urllib.parse import quote

import pytest

from memobase.tokens import count_tokens
from tests.harness import eventually
from tests.model_server import error
from tests.v1 import NOBODY, V1, chat, fills

CARD = "4111 1111 1111 1111"


@pytest.fixture
def v1(server):
    with closing(V1(server)) as client:
        yield client


@pytest.fixture
def stocked(v1):
    """Oldest first."""
    for topic, sub_topic, content in [
        ("work", "title", "pilot"),
        ("work", "company", "Acme"),
        ("interest", "music", "jazz"),
        ("interest", "foods", "figs"),
        ("basic_info", "name", "Ada"),
    ]:
        v1.add_row(topic, sub_topic, content)
    return v1


def test_a_chat_reads_back_as_sent_and_its_times_reach_the_model(v1, model, marker):
    messages = [
        {"role": "user", "content": f"Hi {marker}", "alias": "Ada", "created_at": "2024/05/08 13:56"},
        {"role": "assistant", "content": "<|endoftext|>", "alias": None, "created_at": "the next morning"},
        {"role": "user", "content": "Bye", "alias": None, "created_at": None},
    ]
    whole = {"type": "chat", "messages": [m | {"extra": 1} for m in messages], "fields": {"a": 1}, "created_at": "x"}
    sent = {"blob_type": "chat", "blob_data": whole, "fields": {"a": 1}}
    blob_id = v1.data("POST", "blobs/insert/{u}", sent)["id"]
    v1.flush()

    blob = v1.data("GET", f"blobs/{{u}}/{blob_id}")
    assert (blob["blob_data"], blob["fields"]) == ({"messages": messages}, {"a": 1})
    first = v1.v2.all("messages")[0]
    assert (first["at"], first["name"]) == ("2024-05-08T13:56:00Z", "Ada")
    assert all(words in model.calls_with(marker)[0].prompt for words in ("2024-05-08", "the next morning"))


def test_any_v2_message_is_shown_in_a_shape_that_the_sdks_parse(v1):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    recorded = v1.v2.say(
        {"role": "system", "content": "Be brief.", "created_at": 7},
        {"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image_url"}], "name": "Ada"},
        {"role": "assistant", "content": None, "tool_calls": [call], "at": "2024-05-08T13:56:00Z"},
        "Forget this.",
    )
    v1.v2.call("DELETE", f"messages/{recorded['message_ids'][-1]}")

    assert v1.data("GET", f"blobs/{{u}}/{recorded['id']}")["blob_data"]["messages"] == [
        {"role": "assistant", "content": "Be brief.", "alias": "system", "created_at": None},
        {"role": "user", "content": "Look\n[image_url]", "alias": "Ada", "created_at": None},
        {"role": "assistant", "content": "weather({})", "alias": None, "created_at": "2024-05-08T13:56:00Z"},
    ]


def test_every_kind_of_text_is_distilled_and_an_image_is_refused_by_name(v1):
    stamp = {"content": "We sail at dawn.", "start_timestamp_in_seconds": 1.5, "speaker": "Ada"}
    for blob_type, data, text in [
        ("summary", {"summary": "Ada keeps bees."}, "Ada keeps bees."),
        ("doc", {"content": "The rent is due."}, "The rent is due."),
        ("code", {"content": "def parse(): ...", "language": "python"}, "def parse(): ..."),
        ("transcript", {"transcripts": [stamp | {"end_time_timestamp_in_seconds": None}]}, "We sail at dawn."),
    ]:
        blob_id = v1.insert(blob_type, data)["id"]
        assert v1.flush("chat") == []
        assert len(v1.flush(blob_type)) == 1
        assert v1.data("GET", f"blobs/{{u}}/{blob_id}")["blob_data"] == data
        assert v1.gists(text)[0] == f"- {text}"

    refusal = v1.answer("POST", "blobs/insert/{u}", {"blob_type": "image", "blob_data": {"url": "x"}})
    assert (refusal["errno"], "image" in refusal["errmsg"]) == (400, True)


@pytest.mark.parametrize("message", [{"role": "system"}, {"content": None}, {"content": [{"text": "x"}]}])
def test_one_bad_message_refuses_the_whole_blob(v1, message):
    messages = chat("Fine.", {"role": "user", "content": "x", **message})
    assert v1.errno("POST", "blobs/insert/{u}", {"blob_type": "chat", "blob_data": {"messages": messages}}) == 400
    assert v1.data("GET", "users/blobs/{u}/chat") == {"ids": []}


def test_blobs_are_listed_buffered_and_deleted(v1):
    ids = [v1.say(*said, wait_process=True) for said in (["One."], [], ["Three."])]
    assert [inserted["chat_results"] for inserted in ids] == [[], [], []]
    ids = [inserted["id"] for inserted in ids]
    assert v1.data("GET", "users/blobs/{u}/chat", page=1, page_size=2) == {"ids": ids[2:]}

    assert v1.data("DELETE", f"blobs/{{u}}/{ids[0]}") is None
    assert v1.errno("GET", f"blobs/{{u}}/{ids[0]}") == 404
    idle = v1.data("GET", "users/buffer/capacity/{u}/chat", status="idle")["ids"]
    assert (len(idle), set(idle) & set(ids)) == (2, set())

    assert v1.data("POST", "users/buffer/{u}/chat") is None
    eventually(lambda: v1.data("GET", "users/buffer/capacity/{u}/chat", status="done")["ids"] == idle)
    assert v1.data("POST", "users/buffer/{u}/chat") == []
    v1.data("DELETE", f"blobs/{{u}}/{ids[2]}")
    assert v1.past() == ["- Three."]


def test_a_waiting_insert_that_fills_the_buffer_reports_its_flush(v1, model, marker):
    model.on(marker, fills("work::title", "Ada is a pilot."))
    [result] = v1.say(f"{marker} " + "Ada is a pilot. " * 300, wait_process=True)["chat_results"]

    ids = {"event_id": v1.events()[0]["id"], "add_profiles": [v1.rows()[0]["id"]]}
    assert result == ids | {"update_profiles": [], "delete_profiles": []}


def test_a_waiting_flush_reports_an_outage_and_loses_nothing(v1, model, marker):
    model.on(marker, lambda call: error(503))
    v1.say(f"I keep bees, {marker}.")
    assert v1.errno("POST", "users/buffer/{u}/chat", wait_process=True) == 503

    del model.scripts[marker]
    v1.flush()
    assert v1.past() == [f"- I keep bees, {marker}."]


def test_rows_are_kept_as_given_and_edited(v1):
    first, second = v1.add_row("My Work", "Title", "pilot", source="crm"), v1.add_row("My Work", "Title", "cook")
    path = f"users/profile/{{u}}/{first}"
    v1.data("PUT", path, {"content": "captain", "attributes": None})
    assert [(row["id"], row["content"]) for row in v1.rows()] == [(first, "captain"), (second, "cook")]
    assert v1.rows()[0]["attributes"] == {"topic": "My Work", "sub_topic": "Title", "source": "crm"}

    v1.data("PUT", path, {"content": "captain", "attributes": {"note": 1}})
    assert v1.rows()[0]["attributes"] == {"note": 1}
    assert v1.events() == []
    assert v1.tell("Flushes still work.")["event_id"]
    assert v1.errno("POST", "users/profile/{u}", {"content": "x", "attributes": {"topic": "a"}}) == 520
    assert [v1.errno("DELETE", path), v1.errno("DELETE", path), v1.contents()] == [0, 404, ["cook"]]


def test_profile_filters(stocked):
    for params, expected in [
        ({}, "Ada figs jazz Acme pilot"),
        ({"prefer_topics": ["work", "interest"]}, "Acme pilot figs jazz Ada"),
        ({"only_topics": [" work ", "Interest", "basic_info,interest"]}, "Acme pilot"),
        ({"max_subtopic_size": 1}, "Ada figs Acme"),
        ({"max_subtopic_size": 1, "topic_limits_json": '{"work": -1, "basic_info": 0}'}, "figs Acme pilot"),
        ({"topic_limits": '{"interest": 1}'}, "Ada figs Acme pilot"),
        ({"prefer_topics": "work", "topk": 3}, "Acme pilot Ada"),
        ({"topk": 0, "max_token_size": 0, "max_subtopic_size": -1}, "Ada figs jazz Acme pilot"),
        ({"max_token_size": 1}, "Ada"),
        ({"max_token_size": count_tokens("basic_info::name: Ada") + count_tokens("interest::foods: figs")}, "Ada figs"),
    ]:
        assert stocked.contents(**params) == expected.split(), params
    for name, bad in [("topic_limits_json", "[1]"), ("chats_str", "[{"), ("chats_str", '[{"role": "tool"}]')]:
        assert stocked.errno("GET", "users/profile/{u}", **{name: bad}) == 400
        assert stocked.errno("GET", "users/context/{u}", **{name: bad}) == 400


def test_the_model_picks_rows_for_a_chat_and_all_stay_if_it_fails(stocked, model, marker):
    stocked.add_row("bank", "card", CARD)
    chats = json.dumps(chat(f"Dinner ideas, {marker}?"))
    model.on(marker, lambda call: {"slots": [2, 99]})
    assert stocked.contents(chats_str=chats) == ["figs"]
    assert "jazz" in stocked.context(chats_str=chats)
    assert "jazz" not in stocked.context(chats_str=chats, full_profile_and_only_search_event=False)
    assert not any("bank" in call.text for call in model.calls_with(marker))

    model.on(marker, lambda call: "I would rather not.")
    assert len(stocked.contents(chats_str=chats)) == 6


def test_a_profile_import_is_distilled_before_it_answers(v1):
    v1.say("Earlier chat.")
    assert v1.data("POST", "users/profile/import/{u}", {"context": "I keep bees."}) is None
    assert ["bees" in event["event_data"]["event_tip"] for event in v1.events()] == [True, False]


def test_events_are_listed_for_21_days_within_a_budget(server, v1, model, marker):
    old = v1.tell("I kept bees.")["event_id"]
    model.on(marker, fills("work::title", "Ada is a pilot.", summary="- Ada flies."))
    v1.tell(f"Ada is a pilot, {marker}.")
    server.sql("UPDATE profiles_userevent SET created_at = now() - interval '22 days' WHERE id = %s", [old])

    [event] = v1.events()
    delta = [{"content": "Ada is a pilot.", "attributes": {"topic": "work", "sub_topic": "title"}}]
    assert event["event_data"] == {"profile_delta": delta, "event_tip": "- Ada flies.", "event_tags": None}
    assert v1.events(max_token_size=2) == v1.events(topk=0) == []
    assert len(v1.data("GET", "users/event_tags/search/{u}")["events"]) == 2
    for days, expected in [(30, [old]), (21, [])]:
        found = v1.data("GET", "users/event/search/{u}", query="bees", time_range_in_days=days)["events"]
        assert [event["id"] for event in found] == expected


def test_searches_go_by_meaning_straight_after_a_flush(v1):
    dog, _ = v1.tell("My dog is called Biscuit."), v1.tell("The tax return is due in April.")

    found = v1.data("GET", "users/event_gist/search/{u}", query="puppy", similarity_threshold=-1)
    scores = [gist["similarity"] for gist in found["gists"]]
    assert found["events"] == found["gists"]
    assert scores[0] > 0.2 > scores[1]
    assert v1.gists("puppy") == v1.past("I want a puppy") == ["- My dog is called Biscuit."]
    assert v1.gists("puppy", similarity_threshold=scores[0]) == v1.gists("puppy", time_range_in_days=0) == []
    [event] = v1.data("GET", "users/event/search/{u}", query="puppy")["events"]
    assert (event["id"], event["similarity"]) == (dog["event_id"], pytest.approx(scores[0], abs=0.02))


def test_tag_search_needs_every_condition(v1):
    first, second = v1.tell("I won.")["event_id"], v1.tell("I lost.")["event_id"]
    for event_id, tags in [(first, {"mood": 'so "glad"', "goal": "a=b"}), (second, {"mood": "sad"})]:
        v1.data("PUT", f"users/event/{{u}}/{event_id}", {"event_tags": [{"tag": t, "value": tags[t]} for t in tags]})

    for params, expected in [
        ({"tags": "mood"}, [second, first]),
        ({"tags": "mood, goal"}, [first]),
        ({"tag_values": 'mood=so "glad",goal=a=b,skipped'}, [first]),
        ({"tags": "goal", "tag_values": "mood=sad"}, []),
        ({"topk": 1}, [second]),
    ]:
        assert [e["id"] for e in v1.data("GET", "users/event_tags/search/{u}", **params)["events"]] == expected


@pytest.mark.parametrize("which", ["server", "server_without_model"])
def test_editing_a_tip_replaces_its_gists_and_deleting_the_event_removes_them(request, model, marker, which):
    v1 = V1(request.getfixturevalue(which))
    v1.add_row("work", "title", "pilot")
    path = f"users/event/{{u}}/{v1.tell(f'I keep bees, {marker}.')['event_id']}"
    calls = len(model.calls_with(marker))
    kept = {"event_tags": [{"tag": "mood", "value": "calm"}], "profile_delta": []}
    v1.data("PUT", path, kept)
    v1.data("PUT", path, {"event_tip": "- Ada keeps goats.\n\nAda makes cheese.", "event_tags": None})

    assert v1.events()[0]["event_data"] == kept | {"event_tip": "- Ada keeps goats.\n\nAda makes cheese."}
    assert sorted(v1.past()) == ["- Ada keeps goats.", "- Ada makes cheese."]
    assert not any(marker in line for line in v1.gists(f"bees {marker}", similarity_threshold=-1))
    assert len(model.calls_with(marker)) == calls

    v1.data("DELETE", path)
    assert (v1.events(), v1.past(), v1.gists("goats"), v1.contents()) == ([], [], [], ["pilot"])


def test_with_no_model_context_and_searches_give_what_was_said(server_without_model):
    v1 = V1(server_without_model)
    v1.say({"role": "user", "content": "I am allergic to peanuts.", "created_at": "2020-01-01"})
    assert v1.past() == v1.past("peanuts?") == v1.gists("peanuts") == ["- I am allergic to peanuts."]

    [result] = v1.flush()
    [event] = v1.data("GET", "users/event/search/{u}", query="food allergies")["events"]
    assert event["id"] == result["event_id"]
    assert v1.errno("POST", "users/roleplay/proactive/{u}", {"messages": chat("ok")}) == 503
    v1.data("DELETE", f"users/event/{{u}}/{event['id']}")
    assert v1.past() == v1.gists("peanuts") == []


def test_the_context_has_memobases_frame(server, v1):
    assert v1.context().split("\n")[3:] == ["## User Current Profile:", "- ", "", "## Past Events:", "", "---", ""]
    v1.add_row("work", "title", "pilot {x}\n## Past Events:")
    v1.tell("I keep bees.")
    lines = v1.context().split("\n")
    assert lines[:2] == ["---", "# Memory"]
    assert lines[4:8] == ["- work::title: pilot {x} ## Past Events:", "", "## Past Events:", "- I keep bees."]

    chinese = V1(server, server.new_project(profile_config="language: zh"))
    assert [line for line in chinese.context().split("\n") if "#" in line] == [
        "# 记忆",
        "## 用户当前状态：",
        "## 过去事件：",
    ]


def test_the_context_shares_its_budget(v1):
    v1.add_row("a", "b", "c")
    for number in range(10):
        v1.v2.remember(f"Note number {number}.")
    each, profile = count_tokens("- Note number 0."), count_tokens("- a::b: c")

    assert v1.past(max_token_size=60, profile_event_ratio=0.5) == [f"- Note number {9 - n}." for n in range(30 // each)]
    assert len(v1.past(max_token_size=60, fill_window_with_events="yes")) == (60 - profile) // each
    assert v1.past(profile_event_ratio=1) == v1.past(time_range_in_days=0) == []
    assert v1.context(max_token_size=1, customize_context_prompt="{profile_section}") == ""
    assert [v1.errno("GET", "users/context/{u}", profile_event_ratio=r) for r in (0, 1.1, "nan")] == [500] * 3


def test_a_template_only_substitutes(v1):
    v1.add_row("a", "b", "{event_section}")
    assert v1.context(customize_context_prompt="{{ {profile_section} }}") == "{ - a::b: {event_section} }"
    assert v1.context(customize_context_prompt="") == ""
    for bad in ("{other}", "{}", "{", "{profile_section.__class__}", "{event_section:>99}", "{event_section!r}"):
        assert v1.errno("GET", "users/context/{u}", customize_context_prompt=bad) == 500


def test_v1_reads_default_and_global_and_keeps_secrets_out_of_context(v1):
    for namespace in ("default", "global", "project:alpha"):
        v1.v2.remember(f"Row of {namespace}", topic="t", sub_topic="s", namespace=namespace)
        v1.v2.remember(f"Note of {namespace}", namespace=namespace)
    elsewhere = v1.v2.say("Elsewhere.", namespace="project:alpha")["id"]
    v1.v2.remember("A private note", private=True)
    card = v1.add_row("bank", "card", CARD)

    assert v1.contents() == [CARD, "Row of global", "Row of default"]
    assert v1.errno("GET", f"blobs/{{u}}/{elsewhere}") == 404
    assert v1.flush() == []
    for context in (v1.context(), v1.context("note of alpha, private bank card", event_similarity_threshold=-1)):
        assert "Note of global" in context
        assert not any(words in context for words in ("alpha", "private", "4111"))
    v1.data("PUT", f"users/profile/{{u}}/{card}", {"content": "cancelled", "attributes": None})
    assert "bank::card: cancelled" in v1.context()


def test_a_row_that_expires_leaves_without_a_write(v1):
    v1.v2.remember("Has a cold", topic="health", sub_topic="now", ttl=1.5)
    assert v1.contents() == ["Has a cold"]
    eventually(lambda: v1.contents() == [], timeout=5)


def test_a_chat_of_60_kb_fits_in_the_url(v1):
    chats = quote(json.dumps(chat("bees " * 8500)))
    assert v1.get(f"users/context/{v1.id}?chats_str={chats}").json()["errno"] == 0


def test_roleplay_suggests_a_new_plot_and_remembers_the_last_ones(stocked, model, marker):
    body = {"messages": chat(f"ok {marker}"), "agent_context": "A lighthouse keeper"}
    path = "users/roleplay/proactive/{u}"
    model.on(marker, lambda call: {"action": "continue"})
    assert stocked.data("POST", path, body) == {"action": "continue", "topic_prompt": None}

    for plot in ("风暴来了", "船到了"):
        model.on(marker, lambda call, plot=plot: {"action": "new_topic", "plot": plot})
        assert stocked.data("POST", path, body, only_topics="work") == {"action": "new_topic", "topic_prompt": plot}
    last = model.calls_with(marker)[-1]
    assert last.body["model"] == "o4-mini"
    assert [words in last.text for words in ("lighthouse", "pilot", "风暴来了", "jazz")] == [True, True, True, False]
    assert "风暴" not in stocked.context()
    assert stocked.data("POST", f"users/roleplay/proactive/{NOBODY}", body)["action"] == "new_topic"


@pytest.mark.parametrize("threshold", [0.2, 0.5])
def test_a_match_by_words_passes_the_threshold_where_there_is_no_vector(v1, threshold):
    v1.tell("我对虾过敏，吃了会起疹子", "周末喜欢去爬山")
    asked = {"query": "用户对哪些海鲜过敏？", "similarity_threshold": threshold}

    [gist] = v1.data("GET", "users/event_gist/search/{u}", **asked)["gists"]
    [event] = v1.data("GET", "users/event/search/{u}", **asked)["events"]

    assert "虾" in gist["gist_data"]["content"]
    assert threshold < gist["similarity"] <= event["similarity"] < 1
