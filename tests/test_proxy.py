"""A chat app changes its base URL and key, and has memory."""

import threading

import openai
import pytest

from tests.harness import Server, eventually
from tests.model_server import completion, error, stream


def app_of(user):
    return openai.OpenAI(base_url=f"{user.server.url}/v1", api_key=user.key, max_retries=0)


def chat(user, /, *messages, **options):
    shaped = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    return app_of(user).chat.completions.create(model="any", messages=shaped, **options)


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture
def phone(ada):
    return ada.as_client("phone")


def test_context_is_added_and_everything_else_passes_through_unchanged(phone, model, marker):
    phone.remember("Ada is allergic to peanuts.")
    parts = [{"type": "text", "text": f"Am I allergic, {marker}?"}, {"type": "image_url", "image_url": {"url": "x:y"}}]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts, "own": 1}]
    tools = [{"type": "function", "function": {"name": "look", "parameters": {}}}]

    answer = chat(phone, *messages, tools=tools, extra_body={"top_k": 3})

    [call] = model.calls_with(marker)
    instructions, added, question = call.body["messages"]
    assert [instructions, question] == messages
    assert "Ada is allergic to peanuts." in added["content"]
    assert (call.body["tools"], call.body["top_k"]) == (tools, 3)
    assert phone.key not in str(call.headers)
    assert phone.contents("messages") == [parts, answer.choices[0].message.content]


@pytest.mark.parametrize(
    "own",
    [[], [{"role": "system", "content": ""}], [{"role": "developer", "content": [{"type": "text", "text": "Hi"}]}]],
)
def test_a_template_that_takes_one_system_message_gets_one(phone, model, marker, own):
    refusal = error(500, "System message must be at the beginning.")
    model.on(marker, lambda call: refusal if len(call.body["messages"]) > 2 else "Buzz.")
    phone.remember("Ada keeps bees.")
    chat(phone, *own, f"Bees, {marker}?")

    assert phone.contents("messages") == [f"Bees, {marker}?", "Buzz."]
    instructions, _ = model.calls_with(marker)[-1].body["messages"]
    assert instructions["role"] == (own[0]["role"] if own else "system")
    assert "Ada keeps bees." in str(instructions["content"])


def test_each_turn_is_recorded_once_though_the_history_is_resent(phone, model, marker):
    model.on(marker, lambda call: f"Reply {len(call.body['messages']) > 2}")
    first = f"I keep bees, {marker}."
    chat(phone, first)
    for _ in range(2):
        chat(phone, first, assistant("Reply False"), "Yes.")

    assert phone.contents("messages") == [first, "Reply False", "Yes.", "Reply True"]
    assert len({message["session"] for message in phone.all("messages")}) == 1


def test_a_stream_arrives_as_it_is_made_and_is_recorded_with_its_tool_calls(phone, model, marker):
    first_was_seen = threading.Event()

    def deltas():
        yield "Let me "
        assert first_was_seen.wait(30)
        yield "look."
        yield {"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": {"name": "weather"}}]}
        for piece in ('{"city": ', '"Faro"}'):
            yield {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}

    model.on(marker, lambda call: stream(deltas()))
    for _ in chat(phone, f"Will it rain, {marker}?", stream=True):
        first_was_seen.set()

    recorded = phone.all("messages")[1]
    assert recorded["content"] == "Let me look."
    assert recorded["tool_calls"][0]["function"] == {"name": "weather", "arguments": '{"city": "Faro"}'}


def test_when_the_app_leaves_mid_stream_what_was_said_is_kept(phone, model, marker):
    finished = threading.Event()
    model.on(marker, lambda call: stream(part for part in ("Once ", "upon") if part == "Once " or finished.wait(30)))
    with chat(phone, f"A story, {marker}.", stream=True) as chunks:
        next(chunks)

    eventually(lambda: phone.contents("messages") == [f"A story, {marker}.", "Once "])
    finished.set()


def test_an_upstream_error_passes_through_and_nothing_is_recorded(phone, model, marker):
    model.on(marker, lambda call: error(429, "Slow down.", retry_after="7"))

    with pytest.raises(openai.RateLimitError, match="Slow down") as refused:
        chat(phone, f"Hello {marker}")
    assert refused.value.response.headers["retry-after"] == "7"
    assert phone.all("messages") == []


def test_a_project_key_names_the_user_and_a_client_token_cannot_name_another(server, ada, phone):
    with pytest.raises(openai.BadRequestError, match="user"):
        chat(ada, "Whose chat is this?")
    other = server.user()
    chat(ada, "I row.", user=ada.id)
    chat(phone, "I swim.", user=other.id)

    assert {"I row.", "I swim."} <= set(ada.contents("messages"))
    assert other.all("messages") == []


def test_walls_hold_and_a_read_only_token_records_nothing(ada, model, marker):
    ada.remember("The bee project is secret.", namespace="work")
    ada.remember("Ada keeps a bee hive.")
    reader = ada.as_client("kiosk", read_only=True)
    chat(reader, f"What about my bee, {marker}?")

    [call] = model.calls_with(marker)
    assert "hive" in call.text
    assert "secret" not in call.text
    assert ada.all("messages") == []
    with pytest.raises(openai.PermissionDeniedError):
        chat(reader, "And work?", extra_headers={"X-Memobase-Namespace": "work"})


def test_usage_counts_against_the_quota(server, model, marker):
    user = server.user(key=server.new_project(monthly_token_quota=100))
    answer = completion("Hello.")
    answer.body["usage"] = {"prompt_tokens": 90, "completion_tokens": 20, "total_tokens": 110}
    model.on(marker, lambda call: answer)
    chat(user, f"Hello {marker}", user=user.id)

    with pytest.raises(openai.APIStatusError, match="quota"):
        chat(user, f"Again {marker}", user=user.id)
    assert len(model.calls_with(marker)) == 1


def test_models_are_listed_for_a_valid_key_only(server, phone):
    assert [listed.id for listed in app_of(phone).models.list()] == ["scripted"]
    with pytest.raises(openai.AuthenticationError):
        app_of(server.user(key="wrong")).models.list()


def test_one_model_is_looked_up_in_the_list(phone):
    assert app_of(phone).models.retrieve("scripted").id == "scripted"
    with pytest.raises(openai.NotFoundError, match="no such model"):
        app_of(phone).models.retrieve("someone/else")


def test_the_chat_goes_through_when_recall_fails(folder, model, marker):
    with Server(folder, "--only", "web", llm_base_url=model.url) as server:
        ada = server.user()
        ada.remember("Ada keeps bees.")
        server.sql("ALTER TABLE profiles_indexentry RENAME TO mislaid")

        assert chat(ada, f"Bees? {marker}", user=ada.id).choices[0].message.content
        assert len(model.calls_with(marker)[0].body["messages"]) == 1


def test_a_message_that_got_no_answer_is_not_recorded_again_with_the_next(phone, model, marker):
    model.on(marker, lambda call: completion(None))
    first = f"I keep bees, {marker}."
    chat(phone, first)
    chat(phone, first, "Hello?", "Anyone?")

    assert phone.contents("messages") == [first, "Hello?", "Anyone?"]


def called(name):
    return {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}


SHELL = {"id": "c1", "type": "custom", "custom": {"name": "shell", "input": "ls"}}


@pytest.mark.parametrize(
    ("deltas", "content", "calls"),
    [
        (["<thi", "nk>Memory says she is in debt.</think>", "\n\nSure."], "Sure.", None),
        ([{"refusal": "I cannot "}, {"refusal": "help."}], "I cannot help.", None),
        ([{"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes."}]}], "Yes.", None),
        ([{"tool_calls": [called("a")]}, {"tool_calls": [called("b")]}], None, [called("a"), called("b")]),
        ([{"tool_calls": [SHELL]}], None, [SHELL]),
        ([{"function_call": called("a")["function"]}], None, [{"function": called("a")["function"]}]),
    ],
)
def test_replies_of_other_shapes_are_recorded_as_the_user_got_them(phone, model, marker, deltas, content, calls):
    model.on(marker, lambda call: stream(deltas))
    list(chat(phone, f"Hello {marker}", stream=True))

    _, recorded = phone.all("messages")
    assert (recorded.get("content"), recorded.get("tool_calls")) == (content, calls)
