"""Whatever the model or its endpoint sends back."""

import json
import time
from email.utils import formatdate

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memobase.console.models import Role
from memobase.llm import BadReply
from memobase.llm.completions import json_object_in, read_completion
from memobase.llm.failures import Rejected
from profiles.distill.reply import read_operation
from tests.console import PASSWORD, hire
from tests.harness import eventually
from tests.model_server import HANG_UP, Raw, completion, echo, error, op, reply
from tests.talk import flush, say

BEES = json.dumps(reply(op("add", 1, "Ada keeps bees.")))


def facts(user):
    return user.contents(kind="note")


@pytest.mark.parametrize(
    "wrapped",
    [
        f"```json\n{BEES}\n```",
        f"Here is what I found: {BEES} Anything else?",
        f'<think>A draft: {{"memories": [], "summary": "no"}}</think>\n{BEES}',
        f'A draft: {{"memories": [], "summary": "no"}}</think>\n{BEES}',
        f"\ufeff{BEES}",
        f'[THINK]A draft: {{"memories": [], "summary": "no"}}[/THINK]{BEES}',
        completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": BEES}]),
        completion(BEES, reasoning_content='{"memories": [], "summary": "no"}'),
        completion(None, reasoning=BEES),
    ],
)
def test_wrapped_json_is_read_as_if_it_were_bare(ada, model, marker, wrapped):
    model.on(marker, lambda call: wrapped)
    ada.say(f"Ada here, I keep bees, {marker}.")
    ada.flush()

    assert facts(ada) == ["Ada keeps bees."]


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I cannot help with that.",
        '{"facts": ["bees"]}',
        '{"memories": "bees", "summary": "bees"}',
        BEES[:-20],
        completion(None, refusal="No."),
        completion(BEES, "content_filter"),
        completion(None, reasoning_content=f"Perhaps {BEES}, but I am not sure."),
        Raw(200, {"error": "The model crashed."}),
        Raw(200, {"choices": [{"message": None}]}),
        Raw(200, {"choices": []}),
        Raw(200, "<html>Sign in</html>", {"Content-Type": "text/html"}),
    ],
)
def test_an_unusable_reply_is_a_failed_attempt_that_is_retried(ada, model, marker, answer):
    model.on(marker, lambda call: answer)
    ada.say(f"I keep {marker} bees.")
    ada.flush(wait=False)

    eventually(lambda: ada.status()["layers"]["memory"]["last_error"])
    assert ada.status()["buffer"]["done"] == 0
    model.on(marker, echo)
    ada.flush()
    assert facts(ada) == [f"I keep {marker} bees."]


def test_a_reply_that_is_cut_off_is_never_half_applied(ada, model, marker):
    def cut_off_when_long(call):
        return completion(BEES, "length") if len(call.lines) > 1 else echo(call)

    model.on(marker, cut_off_when_long)
    said = [f"I {verb} with {marker}." for verb in ("row", "swim", "run")]
    ada.say(*said)
    ada.flush()

    assert sorted(facts(ada)) == sorted(said)
    assert len(ada.all("events")) == 1


def test_a_bad_operation_is_refused_and_counted_and_the_rest_stands(ada, model, marker):
    operations = [
        op("add", 1, "Ada keeps bees."),
        op("add", 2, "Ada keeps wasps."),
        op("add", 0, "Ada keeps ants."),
        op("add", [], "Ada keeps moths."),
        op("replace", 1, "Ada keeps flies.", known=9),
        op("add", 1, "Ada keeps bees since March.", about="2024-02-31"),
        op("invent", 1, "Ada keeps bees well."),
        op("add", 1, " "),
        "nonsense",
    ]
    model.on(marker, lambda call: reply(*operations))
    ada.say(f"Ada here, I keep bees, {marker}.")
    ada.flush()

    assert facts(ada) == ["Ada keeps bees."]
    assert ada.all("events")[0]["refused"] == len(operations) - 1


@pytest.fixture(scope="module")
def watched(server):
    """The only user of a project, whose dashboard thus shows no other test's trouble."""
    with server.user(key=server.new_project()) as user:
        user.remember("Exists.")
        yield user


@pytest.fixture(scope="module")
def console(server, watched):
    with httpx2.Client(base_url=f"{server.url}/admin/", follow_redirects=True) as client:
        form = {"username": hire(watched, Role.VIEWER), "password": PASSWORD, "next": "/admin/"}
        client.get("login/")
        client.post("login/", data=form | {"csrfmiddlewaretoken": client.cookies["csrftoken"]})
        yield client


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (error(401, "Incorrect API key"), 401, "Incorrect API key"),
        (Raw(404, {"detail": "No model named gpt-9"}), 404, "No model named gpt-9"),
        (Raw(429, {"error": {"message": "No credit", "code": "insufficient_quota"}}), 429, "No credit; insufficient"),
        (Raw(200, {"error": {"message": "No credit", "code": 402}}), 402, "No credit"),
    ],
)
def test_status_and_console_name_the_cause_and_work_resumes_once_it_is_mended(
    watched, console, model, marker, answer, status, message
):
    ada = watched
    model.on(marker, lambda call: answer if marker in call.section("MESSAGES") else echo(call))
    ada.say(f"I keep {marker} bees.")

    waited = ada.post("flush", json={"wait": True})
    assert waited.status_code == 202
    assert message in waited.json()["error"]
    assert f"{status}: {message}" in ada.status()["layers"]["memory"]["last_error"]
    assert f"{status}: {message}" in console.get("").text

    model.on(marker, echo)
    eventually(lambda: ada.skip_backoff() or f"I keep {marker} bees." in facts(ada))
    eventually(lambda: ada.status()["layers"]["memory"]["last_error"] is None)


def test_the_request_has_a_strict_schema_and_a_prefix_that_does_not_change(cast):
    for words in ("I row.", "I swim."):
        say(cast, words)
        flush(cast)

    first, second = (call.body for call in cast.model.calls)
    assert first["response_format"]["json_schema"]["strict"] is True
    assert (first["messages"][0], first["response_format"]) == (second["messages"][0], second["response_format"])


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 4096 tokens."),
        error(400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
        error(500, "Context size has been exceeded."),
        error(400, "The prompt is longer than the maximum model length of 4096."),
        error(429, "Request too large for this model"),
        Raw(400, {"error": {"message": "Shorten it.", "code": "context_length_exceeded"}}),
        Raw(400, {"message": "Current length is 9000 while limit is 8192"}),
        Raw(400, [{"error": {"message": "It exceeds the maximum number of tokens allowed"}}]),
        Raw(422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 4096"}),
        Raw(200, {"error": {"message": "prompt is too long", "code": 400}}),
        Raw(413, "<html>No.</html>"),
        completion(BEES, "model_context_window_exceeded"),
    ],
)
def test_a_blob_that_overflows_is_read_in_parts_however_the_endpoint_says_so(ada, model, marker, refusal):
    model.on(marker, lambda call: refusal if len(call.lines) > 1 else echo(call))
    said = [f"I {verb} with {marker}." for verb in ("row", "swim")]
    ada.say(*said)
    ada.flush()

    assert sorted(facts(ada)) == said
    assert [len(call.lines) for call in model.calls_with(marker)] == [2, 1, 1]


@pytest.mark.parametrize(
    "header",
    [
        lambda: {"retry_after": "120"},
        lambda: {"retry_after_ms": "120000", "retry_after": "1"},
        lambda: {"retry_after": formatdate(time.time() + 120, usegmt=True)},
    ],
    ids=["seconds", "milliseconds", "date"],
)
def test_every_form_of_retry_after_puts_the_work_off(server, ada, model, marker, header):
    model.on(marker, lambda call: error(503, marker[::-1], **header()))
    ada.say(f"I keep {marker} bees.")
    ada.flush()

    [(wait,)] = server.sql("SELECT ready_at - due_at FROM memobase_job WHERE error ~ %s", [marker[::-1]])
    assert 100 < wait.total_seconds() <= 120
    ada.call("DELETE", ada.url)


def test_an_error_that_quotes_the_prompt_is_neither_shown_nor_logged(server, ada, model, marker):
    model.on(marker, lambda call: error(502, f"Upstream choked on: {call.prompt}"))
    ada.say(f"I keep {marker} bees.")

    cause = ada.flush()["error"]
    assert "502" in cause
    assert marker not in cause + server.log
    ada.call("DELETE", ada.url)


def test_an_option_that_an_error_names_by_chance_is_not_given_up(server, model, marker):
    model.on(marker, lambda call: error(400, "Flagged: my temperature schema"))
    flagged, other = server.user(), server.user()
    flagged.say(f"Here is my temperature schema, {marker}.")
    flagged.flush(wait=False)
    eventually(lambda: flagged.status()["layers"]["memory"]["last_error"])
    other.say(f"I keep {marker[::-1]} bees.")
    other.flush(wait=False)

    [call] = eventually(lambda: model.calls_with(marker[::-1]))
    assert call.schema and "temperature" in call.body
    flagged.call("DELETE", flagged.url)


def test_a_blob_that_alone_gets_no_answer_is_parked_and_later_ones_go_on(server, model, marker):
    answers = [error(500), error(502), error(503), error(504), HANG_UP, error(400, "Your words are too long.")]
    key = server.new_project()
    users = [server.user(key=key) for _ in answers]
    for number, (user, answer) in enumerate(zip(users, answers, strict=True)):
        model.on(f"{marker}{number}", lambda call, answer=answer: answer)
        for words in (f"I am {marker}{number}.", "I keep bees."):
            user.say(words)
        user.flush(wait=False)

    def count_done():
        return sum(user.skip_backoff() or user.status()["buffer"]["done"] for user in users)

    eventually(lambda: count_done() == len(users), timeout=90)
    assert [(user.status()["buffer"]["failed"], facts(user)) for user in users] == [(1, ["I keep bees."])] * len(users)


def test_a_blob_that_is_too_much_for_an_impatient_gateway_is_read_in_smaller_calls(ada, model, marker):
    model.on(marker, lambda call: error(504) if len(call.prompt) > 6000 else echo(call))
    said = [f"Lap {lap} with {marker} went " + "round and " * 30 + "round." for lap in range(30)]
    ada.say(*said)

    eventually(lambda: ada.skip_backoff() or ada.status()["buffer"]["done"])
    assert sorted(facts(ada)) == sorted(said)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    before=st.text().filter(lambda text: "think>" not in text and "{" not in text), after=st.text(), cut=st.integers(1)
)
def test_prose_around_a_reply_changes_nothing_and_a_truncated_one_is_never_read(before, after, cut):
    assert json_object_in(before + BEES + after, "memories") == json.loads(BEES)
    with pytest.raises(BadReply):
        json_object_in(before + BEES[: -(cut % len(BEES) or 1)], "memories")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(name=st.sampled_from(["from", "op", "known", "text", "slot", "about", "until", "entities"]), value=json_values)
def test_any_value_in_any_field_is_either_refused_or_well_formed(name, value):
    operation = read_operation(op("add", 1, "Ada keeps bees.") | {name: value})

    assert operation is None or (operation.cited and all(type(number) is int for number in operation.cited))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    name=st.sampled_from(["choices", "usage", "prompt_tokens", "message", "finish_reason", "content", "refusal"]),
    value=json_values,
)
def test_any_value_in_any_field_of_a_completion_is_either_rejected_or_well_formed(name, value):
    body = completion(BEES, refusal=None).body | {"usage": {"prompt_tokens": 9}}
    holders = [body, body["usage"], body["choices"][0], body["choices"][0]["message"]]
    next(holder for holder in holders if name in holder)[name] = value
    try:
        read = read_completion(body)
    except Rejected:
        return
    assert isinstance(read.text, str) and "\0" not in read.text
    assert 0 <= read.input_tokens < 2**31
