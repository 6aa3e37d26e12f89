"""The Python client of a Memobase server."""

from .blocking import Memobase
from .client import AsyncMemobase
from .connection import MemobaseError
from .shapes import Change, Context, Item, Memory, Recorded, Results

__all__ = ["AsyncMemobase", "Change", "Context", "Item", "Memobase", "MemobaseError", "Memory", "Recorded", "Results"]
