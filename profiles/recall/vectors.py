"""Vectors in eight bits a dimension, which a full scan reads at the speed of memory."""

import numpy as np
import simsimd
from pydantic_core import to_json

from memobase.embeddings import Vector
from profiles.recall.postings import Array


def as_literal(vector: Vector) -> str:
    return to_json(vector.astype(np.float64).round(5).tolist()).decode()


def halfvec_width(halfvec: bytes) -> int:
    """pgvector sends the width, two unused bytes, then big-endian half floats."""
    return int.from_bytes(halfvec[:2])


def from_halfvecs(halfvecs: list[bytes]) -> Array:
    return np.frombuffer(b"".join(halfvecs), ">f2").reshape(len(halfvecs), -1)[:, 2:].astype(np.float32)


def quantise(vectors: Array) -> tuple[Array, Array]:
    """Each row as integers, and the factor that gives those integers unit length."""
    integers = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True)))
    return integers.astype(np.int8), np.vecdot(integers, integers) ** -0.5


def cosines(query: Vector, integers: Array, factors: Array) -> Array:
    query_integers, query_factor = quantise(query[None])
    products = np.asarray(simsimd.cdist(query_integers, integers, "dot", out_dtype="float32"))[0]
    products *= factors
    products *= query_factor[0]
    return products
