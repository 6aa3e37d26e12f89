"""Endpoints that are picky, small, slow or down for everybody, so they get a server of their own."""

import threading
import time
from itertools import count

import pytest

from memobase.tokens import count_tokens
from tests.harness import Server, eventually, scratch_folder
from tests.model_server import HANG_UP, ModelServer, Raw, completion, echo, embedded, error

BATCH_TOKENS = 3000


@pytest.fixture(scope="module")
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def embedder():
    with ModelServer() as scripted:
        scripted.default = embedded
        yield scripted


@pytest.fixture(scope="module")
def stranger():
    """Named by variables that were meant for other programs."""
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def server(model, embedder, stranger):
    """One worker with one thread for flushes. What it learns of the endpoints stays, so no test may rely on a blank."""
    settings = {
        "llm_base_url": model.url,
        "llm_concurrency": 1,
        "llm_first_timeout": 1,
        "max_chat_blob_buffer_process_token_size": BATCH_TOKENS,
        "max_chat_blob_buffer_token_size": 10**6,
        "layers_delay": 3600,
        "embedding_base_url": embedder.url,
        "embedding_api_key": "sk-embedding",
        "embedding_dim": 4,
        "ALL_PROXY": stranger.url.removesuffix("/v1"),
        "OPENAI_BASE_URL": stranger.url,
        "OPENAI_ORG_ID": "stray",
        "OPENAI_PROJECT_ID": "stray",
        "OPENAI_CUSTOM_HEADERS": "Authorization: Bearer stray",
    }
    with scratch_folder() as path, Server(path, "--workers", "1", **settings) as running:
        yield running


@pytest.fixture(autouse=True)
def sound_endpoints(model, embedder):
    model.default, embedder.default = echo, embedded
    model.calls.clear()


def distil(user):
    """Leave it to the worker: a flush that waits would run in the web process, which learns for itself."""
    user.flush(wait=False)
    eventually(lambda: user.skip_backoff() or not user.status()["buffer"]["processing"], timeout=90)


def last_error(user, layer="memory"):
    return user.status()["layers"][layer]["last_error"]


def best(user, query):
    found = user.search(query, layers=["message"])[0]
    return found["content"], found["similarity"]


def test_a_hang_is_given_up_soon_and_a_slow_model_is_then_waited_for(ada, model):
    released = threading.Event()

    def blank_lines():
        while not released.wait(0.1):
            yield b"\n"

    hangs = [lambda: released.wait(60) and HANG_UP, lambda: Raw(200, blank_lines())]
    model.default = lambda call: hangs.pop(0)() if hangs else time.sleep(1.3) or echo(call)
    ada.say("I row.")
    ada.flush(wait=False)

    assert "did not answer in" in eventually(lambda: last_error(ada))
    distil(ada)
    released.set()
    ada.say("I swim.")
    distil(ada)
    assert sorted(ada.contents()) == ["I row.", "I swim."]
    assert len(model.calls) == 4


def test_one_users_backlog_does_not_starve_anothers_flush(server, model):
    busy, quiet, both_are_queued = server.user(), server.user(), threading.Event()
    model.default = lambda call: both_are_queued.wait(30) and echo(call)
    for number in range(4):
        busy.say(f"Chapter {number}: " + "word " * (BATCH_TOKENS // 2))
    quiet.say("I keep bees.")
    busy.flush(wait=False)
    eventually(lambda: model.calls)
    quiet.flush(wait=False)
    # As if the backlog had been running for a minute. A flush that has only just come is left to wait.
    server.sql("UPDATE memobase_job SET due_at = due_at - interval '1 minute' WHERE kind = 'flush'")
    both_are_queued.set()
    distil(busy)

    order = ["quiet" if "bees" in call.prompt else "busy" for call in model.calls]
    assert order == ["busy", "quiet", "busy", "busy", "busy"]


def test_one_huge_message_is_searchable_and_read_whole_under_its_speaker(ada, model):
    text = " ".join(f"word{number}." for number in range(16_000))
    assert count_tokens(text) > 60_000
    [message_id] = ada.say({"role": "user", "name": "Ada", "content": text})["message_ids"]
    distil(ada)

    pieces = [piece for call in model.calls for _, _, piece in call.lines]
    assert " ".join(pieces) == text
    assert sum(call.prompt.count(" user (Ada): ") for call in model.calls) == len(pieces)
    assert max(map(count_tokens, pieces)) <= BATCH_TOKENS
    assert len(ada.all("events")) == 1
    for word in ("word0.", "word8000.", "word15999."):
        found = ada.search(word, layers=["message"])[0]
        assert (found["id"], word in found["content"]) == (message_id, True)


def test_a_429_pauses_all_calls_for_as_long_as_it_asks_and_work_resumes_by_itself(ada, model):
    answers = [error(429, retry_after="2")]
    model.default = lambda call: answers.pop() if answers else echo(call)
    ada.say("I row.")
    ada.flush(wait=False)
    assert "429" in eventually(lambda: last_error(ada))
    ada.skip_backoff()

    eventually(lambda: ada.contents() == ["I row."])
    refused, answered = model.calls
    assert answered.at - refused.at >= 2


@pytest.mark.parametrize(
    ("answers", "one_in"),
    [
        ([error(status) for status in (500, 502, 503, 504, 400, 401, 404, 429)] + [HANG_UP], None),
        ([error(503)], 2),
        ([error(500)], 2),
    ],
    ids=["down", "overloaded with 503", "overloaded with 500"],
)
def test_an_outage_uses_up_no_attempts_even_if_some_calls_get_through(server, ada, model, marker, answers, one_in):
    checks = count()

    def failing(call):
        gets_through = one_in and marker not in call.text and next(checks) % one_in == 0
        return echo(call) if gets_through else answers[len(model.calls) % len(answers)]

    model.default = failing
    blob = ada.say(f"I row, {marker}.")["id"]
    ada.flush(wait=False)
    longest_backoff = "SELECT 1 FROM memobase_job WHERE failures >= 9 AND ready_at - due_at = interval '30 s'"
    eventually(lambda: server.sql(longest_backoff) or ada.skip_backoff())

    model.default = echo
    distil(ada)
    assert server.sql("SELECT status, attempts FROM buffer_bufferzone WHERE blob_id = %s", [blob]) == [("done", 0)]


def test_a_prompt_that_ollama_cuts_in_silence_is_sent_again_in_parts_and_later_ones_start_smaller(ada, model):
    window = 2048

    def ollama(call):
        tokens = count_tokens(call.text)
        if tokens <= window:
            return echo(call)
        cut = completion('{"memories": [], "summary": "- Nothing."}').body
        return Raw(200, cut | {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": window}})

    model.default = ollama
    said = [" ".join(f"w{line}x{word}" for word in range(15)) for line in range(80)]
    first_calls = []
    for half in (said[:40], said[40:]):
        model.calls.clear()
        ada.say(*half)
        distil(ada)
        first_calls.append(len(model.calls[0].lines))

    assert sorted(ada.contents(limit=100)) == sorted(said)
    assert first_calls[1] <= first_calls[0] / 2


def test_options_that_the_endpoint_rejects_are_left_out_from_then_on(ada, model):
    def picky(call):
        mode = call.body.get("response_format", {}).get("type")
        if {"max_tokens", "max_completion_tokens"} & set(call.body):
            return error(400, "No limit is taken.")
        if "temperature" in call.body:
            return Raw(400, {"error": {"message": "Only the default is taken.", "param": "temperature"}})
        if mode == "json_schema":
            return error(400, "output_format.schema: 'maxItems' is not supported")
        if mode:
            return Raw(422, {"detail": [{"loc": ["body", "response_format"], "msg": "Extra", "input": call.body}]})
        if call.body["messages"][0]["role"] == "system":
            return Raw(400, {"error": "System role not supported"})
        return echo(call)

    model.default = picky
    for words in ("I row.", "I swim."):
        model.calls.clear()
        ada.say(words)
        distil(ada)

    assert sorted(ada.contents()) == ["I row.", "I swim."]
    [call] = model.calls
    assert "follows this schema" in call.text


@pytest.mark.parametrize(
    "refusal", [error(400), error(403), error(500, "input (600 tokens) is too large to process")], ids=range(3)
)
def test_one_text_that_the_embedder_refuses_does_not_hold_up_the_rest(ada, embedder, refusal):
    embedder.default = lambda call: refusal if "poison ivy" in call.body["input"] else embedded(call)
    ada.say("My dog snores.", "poison ivy")
    ada.wait_until_embedded()

    assert (best(ada, "puppy"), best(ada, "ivy")) == (("My dog snores.", 1), ("poison ivy", None))


def test_stray_variables_neither_divert_text_nor_add_headers(server, ada, model, stranger):
    chat = {"model": "m", "user": ada.id, "messages": [{"role": "user", "content": "My dog snores."}]}
    ada.call("POST", f"{server.url}/v1/chat/completions", chat)
    distil(ada)
    ada.wait_until_embedded()

    assert "My dog snores." in ada.contents()
    assert stranger.calls == []
    assert "stray" not in str([call.headers for call in model.calls])


def test_a_redirect_is_reported_and_not_followed(ada, model, stranger):
    model.default = lambda call: Raw(307, "", {"Location": f"{stranger.url}/chat/completions"})
    ada.say("My dog snores.")

    assert "Redirects are not followed" in ada.flush()["error"]
    assert stranger.calls == []
    model.default = echo
    distil(ada)


def test_an_embedder_that_takes_ten_texts_and_no_width_embeds_them_all(ada, embedder):
    def picky(call):
        if "dimensions" in call.body:
            return error(400, "This model does not support Matryoshka embeddings")
        return error(400) if len(call.body["input"]) > 10 else embedded(call)

    embedder.default = picky
    dogs = {f"Note {number} on my dog" for number in range(0, 40, 3)}
    ada.say(*(f"Note {number} on my {'rent' if number % 3 else 'dog'}" for number in range(40)))
    ada.wait_until_embedded()

    assert {found["content"] for found in ada.search("puppy", limit=40) if found["similarity"] == 1} == dogs


@pytest.mark.parametrize("change", ["width", "model"])
def test_after_a_change_of_embedder_old_vectors_are_ignored_and_then_replaced(server, ada, embedder, change):
    # Or the earlier tests' texts would all be embedded again first.
    server.sql("DELETE FROM profiles_indexentry")
    ada.say("My dog snores.")
    ada.wait_until_embedded()
    assert best(ada, "dog") == ("My dog snores.", 1)
    may_embed_again = threading.Event()

    def changed(call):
        if "My dog snores." in call.body["input"]:
            may_embed_again.wait(60)
        return embedded(call, width=5 if change == "width" else 4)

    embedder.default = changed
    if change == "model":
        server.stop()
        server.environment["MEMOBASE_EMBEDDING_MODEL"] = "another"
        server.start()

    assert best(ada, "my dog") == ("My dog snores.", None)
    may_embed_again.set()
    eventually(lambda: best(ada, "my dog") == ("My dog snores.", 1))


# Last, because searches go by words for a few seconds after an outage.
@pytest.mark.parametrize(
    "failure", [error(503), error(400), error(401, "sk-embedding"), Raw(200, "<html>"), error(429, retry_after="1")]
)
def test_while_the_embedder_fails_words_find_it_and_it_is_embedded_later(server, ada, embedder, failure):
    embedder.default = lambda call: failure
    ada.remember("Has a dog that snores.")

    cause = eventually(lambda: last_error(ada, "message"))
    assert "embedding endpoint" in cause
    assert "sk-embedding" not in cause + server.log
    assert [found["content"] for found in ada.search("snoring")] == ["Has a dog that snores."]

    embedder.default = embedded
    eventually(lambda: ada.skip_backoff() or not ada.status()["unembedded"])
    assert server.sql("SELECT vector::text FROM profiles_indexentry ORDER BY id DESC LIMIT 1") == [("[0,1,0,0]",)]
