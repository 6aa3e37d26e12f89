from collections.abc import Sequence

from memobase.embeddings.base import EmbeddingError, Vector, unit
from memobase.embeddings.transformer import Transformer
from memobase.errors import SetupError


class LocalEmbedder:
    """A sentence-transformers model with mean pooling, run in this process."""

    def __init__(self, model: str) -> None:
        self.name = f"local:{model}"
        self.transformer = Transformer(model)
        self._query_prefix, self._passage_prefix = ("query: ", "passage: ") if "e5-" in model else ("", "")

    def embed_query(self, text: str) -> Vector | None:
        return self._embed(self._query_prefix, text)

    def embed_passages(self, texts: Sequence[str]) -> list[Vector | None]:
        return [self._embed(self._passage_prefix, text) for text in texts]

    def _embed(self, prefix: str, text: str) -> Vector | None:
        try:
            return unit(self.transformer.run(prefix + text)) if self.transformer.reads(text) else None
        except SetupError as error:
            raise EmbeddingError(str(error)) from error
