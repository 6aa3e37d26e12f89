"""Whatever the model or its endpoint sends back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memobase.llm import BadReply
from memobase.llm.completions import json_object_in
from memobase.models import Job
from profiles.distill.reply import read_operation
from tests.harness import eventually
from tests.model_server import Raw, completion, echo, error, op, reply
from tests.talk import contents, flush, say, states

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


@pytest.mark.parametrize(
    ("status", "message"), [(401, "Incorrect API key provided"), (404, "The model `gpt-9` does not exist")]
)
def test_status_names_the_cause_and_work_resumes_once_it_is_mended(ada, model, marker, status, message):
    model.on(marker, lambda call: error(status, message))
    ada.say(f"I keep {marker} bees.")

    waited = ada.post("flush", json={"wait": True})
    assert waited.status_code == 202
    assert message in waited.json()["error"]
    assert f"{status}: {message}" in ada.status()["layers"]["memory"]["last_error"]

    model.on(marker, echo)
    eventually(lambda: ada.status()["buffer"]["done"] == 1)
    assert ada.status()["layers"]["memory"]["last_error"] is None


def test_the_request_has_a_strict_schema_and_a_prefix_that_does_not_change(cast):
    for words in ("I row.", "I swim."):
        say(cast, words)
        flush(cast)

    first, second = (call.body for call in cast.model.calls)
    assert first["response_format"]["json_schema"]["strict"] is True
    assert (first["messages"][0], first["response_format"]) == (second["messages"][0], second["response_format"])


def test_options_that_the_endpoint_rejects_are_left_out_from_then_on(cast):
    def picky(call):
        for option in ("temperature", "max_tokens", "response_format"):
            if option in call.body:
                return error(400, f"Unsupported parameter: '{option}' is not supported with this model.")
        return echo(call)

    say(cast, "I row.")
    flush(cast, picky)
    calls_to_learn = len(cast.model.calls)
    say(cast, "I swim.")
    flush(cast)

    assert contents(cast) == ["I row.", "I swim."]
    assert len(cast.model.calls) == calls_to_learn + 1
    assert '"entities"' in cast.model.calls[-1].text


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 4096 tokens."),
        error(400, "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it"),
        error(413, "Payload too large"),
    ],
)
def test_a_model_with_a_small_context_gets_smaller_batches(cast, refusal):
    said = [" ".join(f"w{line}x{word}" for word in range(30)) for line in range(40)]
    say(cast, *said)
    flush(cast, lambda call: refusal if len(call.lines) > 10 else echo(call))
    assert sorted(contents(cast)) == sorted(said)

    cast.model.calls.clear()
    say(cast, *(text.replace("w", "v") for text in said))
    flush(cast)
    assert max(len(call.lines) for call in cast.model.calls) <= 10


def test_retry_after_is_honoured_by_a_waiting_flush_too(cast):
    say(cast, "I row.")
    flush(cast, lambda call: error(429, retry_after="120"))
    flush(cast, echo)

    job = Job.objects.get(kind="flush")
    assert (job.ready_at - job.due_at).total_seconds() > 100
    assert (len(cast.model.calls), states(cast)) == (1, ["processing"])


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
