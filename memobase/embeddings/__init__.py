"""The configured embedder and reranker."""

import os
from functools import cache

from memobase.conf import config
from memobase.embeddings.base import Embedder, EmbeddingError, ServerFault, Vector, unit
from memobase.embeddings.local import LocalEmbedder
from memobase.embeddings.remote import RemoteEmbedder
from memobase.embeddings.transformer import Transformer
from memobase.errors import SetupError

__all__ = ["Embedder", "EmbeddingError", "ServerFault", "Vector", "get_embedder", "get_reranker", "prepare", "unit"]

# ONNX Runtime reports to Microsoft unless this is set before it loads, which is on a local model's first use.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

DEFAULT_MODELS = {
    "local": "sentence-transformers/all-MiniLM-L6-v2",
    "openai": "text-embedding-3-small",
    "jina": "jina-embeddings-v3",
}


def prepare() -> None:
    """Download the local models that the settings need, or raise SetupError. Makes no request once they are cached."""
    embedder = get_embedder()
    if isinstance(embedder, LocalEmbedder):
        embedder.transformer.prepare()
    if config.rerank:
        get_reranker().prepare()


def get_embedder() -> Embedder | None:
    """None when embeddings are switched off."""
    if not config.enable_event_embedding:
        return None
    key, url, model = config.embedding_api_key, config.embedding_base_url, config.embedding_model
    # Memobase's default provider was OpenAI, so its files may set these keys without naming one.
    implies_openai = key or url or (model or "").startswith("text-embedding-")
    provider = config.embedding_provider or ("openai" if implies_openai else "local")
    if provider == "openai" and not key and url in (None, config.llm_base_url):
        key, url = config.llm_api_key, config.llm_base_url
    model = model or DEFAULT_MODELS.get(provider)
    if not model:
        raise SetupError(f"The embedding provider {provider} needs embedding_model to be set.")
    return _embedder(provider, model, url, key, config.embedding_dim)


def get_reranker() -> Transformer:
    return _transformer(config.rerank_model)


@cache
def _embedder(provider: str, model: str, url: str | None, key: str | None, dimensions: int | None) -> Embedder:
    if provider == "local":
        return LocalEmbedder(model)
    return RemoteEmbedder(provider=provider, model=model, base_url=url, api_key=key, dimensions=dimensions)


_transformer = cache(Transformer)
