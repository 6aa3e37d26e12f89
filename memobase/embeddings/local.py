import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache

from memobase.embeddings.base import EmbeddingError, Vector, unit
from memobase.embeddings.transformer import Transformer
from memobase.errors import SetupError

# English vocabularies hold up to 500 stray characters of a foreign script; multilingual ones hold thousands of pieces.
_PIECES_TO_READ_A_SCRIPT = 1000
# A character of these scripts says about as much as three letters.
_DENSE_SCRIPTS = frozenset({"CJK", "HANGUL", "HIRAGANA", "KATAKANA"})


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
            return unit(self.transformer.run(prefix + text)) if self._reads(text) else None
        except SetupError as error:
            raise EmbeddingError(str(error)) from error

    def _reads(self, text: str) -> bool:
        """A model gives nearly the same vector to all texts in a script that it does not know."""
        balance = 0
        for character, count in Counter(unicodedata.normalize("NFKC", text)).items():
            if character.isalpha():
                script = _script(character)
                weight = count * (3 if script in _DENSE_SCRIPTS else 1)
                balance += weight if script in self._scripts else -weight
        return balance > 0

    @cached_property
    def _scripts(self) -> frozenset[str]:
        pieces = Counter(_script(piece[-1]) for piece in self.transformer.tokenizer.get_vocab() if piece[-1:].isalpha())
        return frozenset(script for script, count in pieces.items() if count >= _PIECES_TO_READ_A_SCRIPT)


@lru_cache(maxsize=4096)
def _script(letter: str) -> str:
    return unicodedata.name(letter, "").replace("-", " ").partition(" ")[0]
