"""Embedding endpoints: OpenAI and its imitators, Jina and Ollama."""

import re
import time
from collections.abc import Sequence
from typing import Any

import httpx2

from memobase import providers
from memobase.embeddings.base import EmbeddingError, ServerFault, Vector, unit
from memobase.masking import mask

DEFAULT_URLS = {
    "openai": "https://api.openai.com/v1",
    "jina": "https://api.jina.ai/v1",
    "ollama": "http://127.0.0.1:11434",
    "lmstudio": "http://127.0.0.1:1234/v1",
}
_QUERY_TIMEOUT = 3.0
_BATCH_TIMEOUT = 120.0
# After an outage is noticed, searches go by words for this long instead of each waiting for the timeout.
_QUERY_PAUSE = 5.0
# How endpoints say that a request holds too many texts or tokens, or a text that they will not take.
_REFUSALS = frozenset({400, 403, 413, 422})
_FAULTS = frozenset({500, 502, 503})
_LONGEST_PAUSE = 300.0
_FIXED_WIDTH = re.compile(r"support.{0,30}(dimensions|matryoshka)|dimensions.{0,30}(not |un)support", re.I)


class _Refused(EmbeddingError):
    pass


def _complaint_in(response: httpx2.Response) -> str:
    try:
        return providers.complaint_in(response.json())
    except ValueError:
        return response.text


class RemoteEmbedder:
    def __init__(
        self, *, provider: str, model: str, base_url: str | None, api_key: str | None, dimensions: int | None
    ) -> None:
        self.name = f"{provider}:{model}:{dimensions or ''}"
        self._provider = provider
        self._body: dict[str, Any] = {"model": model} | ({"dimensions": dimensions} if dimensions else {})
        self._client = httpx2.Client(
            base_url=base_url or DEFAULT_URLS[provider],
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            **providers.route_options(),
        )
        self._batch_size = 64
        self._paused_until = 0.0
        self._asked_to_wait_until = 0.0

    def embed_query(self, text: str) -> Vector | None:
        if time.monotonic() < self._paused_until:
            raise EmbeddingError("The embedding endpoint failed a moment ago.")
        try:
            return self._request([text], task="retrieval.query", timeout=_QUERY_TIMEOUT)[0]
        except _Refused:
            raise
        except EmbeddingError:
            self._paused_until = time.monotonic() + _QUERY_PAUSE
            raise

    def embed_passages(self, texts: Sequence[str]) -> list[Vector | None]:
        size = self._batch_size
        return [vector for at in range(0, len(texts), size) for vector in self._embed_batch(texts[at : at + size])]

    def _embed_batch(self, texts: Sequence[str]) -> list[Vector | None]:
        try:
            return self._request(texts)
        except _Refused:
            if len(texts) == 1:
                # If a harmless word is refused too, the settings are at fault and not this text.
                self._request(["test"])
                return [None]
        half = (len(texts) + 1) // 2
        vectors = self._embed_batch(texts[:half]) + self._embed_batch(texts[half:])
        if all(vector is not None for vector in vectors):
            self._batch_size = min(self._batch_size, half)
        return vectors

    def _request(
        self, texts: Sequence[str], *, task: str = "retrieval.passage", timeout: float = _BATCH_TIMEOUT
    ) -> list[Vector | None]:
        if time.monotonic() < self._asked_to_wait_until:
            raise EmbeddingError("The embedding endpoint asked for a pause.")
        path = "api/embed" if self._provider == "ollama" else "embeddings"
        # Ollama cuts an overlong text by default, and Jina when asked to.
        extras = {"task": task, "truncate": True} if self._provider == "jina" else {}
        # Queries, and memories that were written directly, have not been masked yet.
        body = {**self._body, **extras, "input": [mask(text) for text in texts]}
        try:
            response = self._client.post(path, json=body, timeout=timeout)
        except httpx2.HTTPError as error:
            raise EmbeddingError(f"The embedding endpoint did not answer ({type(error).__name__}).") from None
        if response.is_success:
            return self._vectors(response, len(texts))
        status, complaint = response.status_code, _complaint_in(response)
        if "dimensions" in body and status in _REFUSALS and _FIXED_WIDTH.search(complaint):
            # Memobase's settings name the width even of a model that has only one.
            self._body = {"model": body["model"]}
            return self._request(texts, task=task, timeout=timeout)
        # The complaint is left out, since providers quote the input or the key in it.
        cause = f"The embedding endpoint answered {status} {response.reason_phrase}."
        # llama.cpp answers 500 to a text that is too long.
        if status in _REFUSALS or providers.is_too_large(status, complaint):
            raise _Refused(cause)
        if pause := providers.retry_after(response.headers):
            self._asked_to_wait_until = time.monotonic() + min(pause, _LONGEST_PAUSE)
        raise ServerFault(cause) if status in _FAULTS else EmbeddingError(cause)

    def _vectors(self, response: httpx2.Response, expected: int) -> list[Vector | None]:
        try:
            reply = response.json()
            if self._provider == "ollama":
                rows = reply["embeddings"]
            else:
                rows = [item["embedding"] for item in sorted(reply["data"], key=lambda item: item.get("index") or 0)]
            vectors = [unit(row) for row in rows]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise EmbeddingError("The embedding endpoint's answer holds no vectors.") from None
        if len(vectors) != expected or any(vector is not None and vector.ndim != 1 for vector in vectors):
            raise EmbeddingError("The embedding endpoint did not give one vector for each text.")
        return vectors
