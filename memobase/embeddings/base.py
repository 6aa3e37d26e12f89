from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.float32]


class EmbeddingError(Exception):
    """The embedder gave no vectors. The message names the cause, and holds neither a key nor any text."""


class ServerFault(EmbeddingError):
    """Nearly always an outage, but one text can bring it on too."""


class Embedder(Protocol):
    """Vectors have unit length. None stands for a text that the model cannot read."""

    # Vectors are comparable only if their embedders have the same name.
    name: str

    def embed_query(self, text: str) -> Vector | None: ...

    def embed_passages(self, texts: Sequence[str]) -> list[Vector | None]: ...


def unit(values: ArrayLike) -> Vector | None:
    vector = np.asarray(values, np.float32)
    length = np.linalg.norm(vector)
    return vector / length if 0 < length < np.inf else None
