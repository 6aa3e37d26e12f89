"""Embedding providers, the jobs that use them, and the mirror that search reads."""

import os
import sys

import numpy as np
import pytest
from django.db import transaction

from buffer.recording import drop_text, record
from memobase import embeddings
from memobase.changes import writing
from memobase.conf import config
from memobase.errors import SetupError
from memobase.models import Job
from profiles.editing import create_memory
from profiles.models import IndexEntry
from profiles.recall.embedding import SUSPECT_AFTER_FAILURES
from profiles.recall.mirrors import current_mirror
from profiles.recall.related import related_memory_ids
from profiles.recall.schemas import SearchRequest
from profiles.recall.scope import Scope
from profiles.recall.search import find, search
from profiles.schemas import NewMemory
from tests.harness import eventually, run
from tests.model_server import ModelServer, Raw, embedded, error, vectors_for


@pytest.fixture
def endpoint(cast, monkeypatch):
    """The scripted server as the embedding provider."""
    monkeypatch.setattr(config, "embedding_base_url", cast.model.url)
    monkeypatch.setattr(config, "embedding_api_key", "sk-embedding")
    cast.model.default = embedded
    return cast.model


def say(cast, *texts):
    return record(cast.access, cast.user, {"messages": [{"role": "user", "content": text} for text in texts]})


def ask(cast, query):
    return search(cast.access, cast.user, SearchRequest(query=query, layers=["message"])).results


@pytest.mark.parametrize("provider", ["openai", "jina", "ollama", "lmstudio"])
def test_each_provider_finds_by_meaning(cast, endpoint, monkeypatch, provider):
    for name, value in {"provider": provider, "model": "tiny", "dim": 4}.items():
        monkeypatch.setattr(config, f"embedding_{name}", value)
    if provider == "ollama":
        endpoint.default = lambda call: Raw(200, {"embeddings": vectors_for(call)})
    say(cast, "My dog snores.", "Taxes are due.")
    assert cast.run_jobs("embed") == []

    best = ask(cast, "puppy")[0]

    assert (best.content, best.similarity) == ("My dog snores.", 1)
    batch, query = endpoint.calls
    assert batch.headers["Authorization"] == "Bearer sk-embedding"
    assert (batch.body["model"], batch.body["dimensions"]) == ("tiny", 4)
    assert query.body.get("task") == ("retrieval.query" if provider == "jina" else None)


def test_a_key_for_the_llm_alone_sends_no_text_out_for_embedding(cast):
    say(cast, "My dog snores.")
    cast.run_jobs("embed")

    assert ask(cast, "puppy")[0].similarity > 0.2
    assert cast.model.calls == []


def test_proxy_variables_count_once_the_operator_says_so(cast, endpoint, monkeypatch):
    monkeypatch.setattr(config, "use_proxy_variables", True)
    with ModelServer() as proxy:
        proxy.default = embedded
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        say(cast, "My dog snores.")
        cast.run_jobs("embed")

    assert (len(proxy.calls), len(endpoint.calls)) == (1, 0)


def test_the_local_model_keeps_no_device_id_and_queues_no_telemetry(tmp_path):
    graph = embeddings.get_embedder().transformer.prepare() / "model.onnx"
    load = "import sys, memobase.embeddings, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
    run(sys.executable, "-c", load, graph, env={"HOME": str(tmp_path), "PATH": os.defpath})

    assert list(tmp_path.iterdir()) == []


def test_search_goes_by_words_when_the_query_cannot_be_embedded(cast, endpoint):
    say(cast, "My dog snores.")
    cast.run_jobs("embed")
    endpoint.default = lambda call: error(503)

    assert [(result.content, result.similarity) for result in ask(cast, "dog")] == [("My dog snores.", None)]


@pytest.mark.parametrize(("failing", "waiting"), [("ivy", 0), ("", 3)], ids=["one text", "an outage"])
def test_a_text_that_alone_gets_502_is_passed_over_but_an_outage_costs_no_vector(cast, endpoint, failing, waiting):
    endpoint.default = lambda call: error(502) if failing in str(call.body["input"]) else embedded(call)
    say(cast, "My dog snores.", "poison ivy", "Taxes are due.")
    for _ in range(SUSPECT_AFTER_FAILURES + 1):
        cast.run_jobs("embed")
    assert IndexEntry.objects.filter(embedder="").count() == waiting

    endpoint.default = embedded
    cast.run_jobs("embed")

    assert IndexEntry.objects.filter(vector=None).count() == (1 if failing else 0)
    assert ask(cast, "puppy")[0].content == "My dog snores."


def test_a_starting_worker_looks_for_outdated_vectors(server):
    eventually(lambda: server.sql("SELECT 1 FROM memobase_job WHERE kind = 'reembed' AND finished_at IS NOT NULL"))


def test_with_embeddings_off_nothing_waits_and_words_still_work(cast, monkeypatch):
    monkeypatch.setattr(config, "enable_event_embedding", False)
    say(cast, "My dog snores.")
    cast.run_jobs("embed")

    assert not IndexEntry.objects.filter(embedder="").exists()
    assert ask(cast, "dog")[0].similarity is None


def test_a_backlog_is_embedded_newest_first_and_yields_between_batches(cast, endpoint):
    say(cast, *(f"Note {number}" for number in range(150)))
    cast.run_jobs("embed")

    entries = IndexEntry.objects.order_by("pk")
    assert (bool(entries.first().embedder), bool(entries.last().embedder)) == (False, True)
    assert Job.objects.get(kind="embed").due_at is not None


def test_a_threshold_keeps_only_closer_cosines(cast):
    say(cast, "My dog snores.", "Taxes are due.")
    cast.run_jobs("embed")
    dog, _ = ask(cast, "dog")

    def above(threshold):
        matches = find(cast.user, "dog", Scope(cast.access), zone=cast.user.zone, limit=10, min_similarity=threshold)
        return [match.item.id for match in matches]

    assert above(0.2) == [dog.id]
    assert above(dog.similarity + 0.01) == []


def test_a_model_that_cannot_be_loaded_is_one_clear_error(monkeypatch, tmp_path):
    monkeypatch.setattr(config, "embedding_model", str(tmp_path))
    with pytest.raises(SetupError, match=r"Could not load the model .*tokenizer\.json"):
        embeddings.prepare()


def test_the_converted_model_tells_a_paraphrase_from_another_topic():
    texts = ["My flight leaves at dawn.", "The plane departs early in the morning.", "Basil needs a lot of water."]
    made = np.array(embeddings.get_embedder().embed_passages(texts))
    paraphrase, other = made[1:] @ made[0]
    assert paraphrase > 0.55 > 0.15 > other


def test_dropped_text_leaves_the_mirror_at_once(cast):
    dropped = say(cast, "My dog snores.")
    say(cast, "Taxes are due.", "The dog barks.")
    assert len(ask(cast, "snores")) == 3
    with writing(cast.user) as write:
        drop_text(write, [dropped.blob.pk])

    assert ask(cast, "snores") == []


def test_a_mirror_that_is_ahead_of_a_restored_database_is_loaded_again(cast):
    with transaction.atomic():
        say(cast, "My dog snores.")
        say(cast, "My cat purrs.")
        assert len(ask(cast, "snores")) == 2
        transaction.set_rollback(True)
    say(cast, "My parrot talks.")

    assert [result.content for result in ask(cast, "parrot")] == ["My parrot talks."]


def test_the_least_recently_used_mirror_makes_room(cast, monkeypatch):
    say(cast, "My dog snores.")
    first = current_mirror(cast.user)
    assert current_mirror(cast.user) is first
    monkeypatch.setattr(config, "search_cache_megabytes", 0)
    cast.user, ada = cast.project.users.create(external_id="bob"), cast.user
    say(cast, "Taxes are due.")
    current_mirror(cast.user)

    assert current_mirror(ada) is not first


def test_a_move_brings_up_the_old_home_and_nothing_restricted(cast):
    def remember(content, **fields):
        return create_memory(cast.access, cast.user, NewMemory(content=content, **fields)).pk

    home = remember("Lives in Lisbon.")
    others = [remember(text) for text in ("Likes jazz.", "Has a dog.", "Is allergic to nuts.", "Writes Rust.")]
    for limit in ({"namespace": "global"}, {"private": True}, {"visible_to": ["phone"]}, {"key": "city"}):
        remember("Moved to Porto.", **limit)
    cast.run_jobs("embed")
    batch = say(cast, "I moved to Porto.", "?").messages

    assert related_memory_ids(cast.user, "default", batch, 1) == [home]
    assert set(related_memory_ids(cast.user, "default", batch, 20)) == {home, *others}


def test_an_endpoint_sees_no_secret_of_a_query_or_of_a_memory_written_directly(cast, endpoint):
    create_memory(cast.access, cast.user, NewMemory(content="The vet's phone is +44 20 7946 0958."))
    cast.run_jobs("embed")
    search(cast.access, cast.user, SearchRequest(query="vet paid with 4111 1111 1111 1111"))

    sent = [text for call in endpoint.calls for text in call.body["input"]]
    assert sent == ["The vet's phone is [phone].", "vet paid with [card]"]
