"""How many tokens of messages go into one call: the setting, or less while the model is known not to hold that."""

import time

from memobase import llm
from memobase.conf import config

SMALLEST = 256
# A model that rambles is cut off at any size, so that says less than an overflow does.
SMALLEST_AFTER_CUT_OFF = 1024
# The operator may widen the context, and one odd batch must not shrink everybody's for good.
REMEMBERED_SECONDS = 3600

# For each model, the size that this process has come down to, and until when.
_reduced: dict[str, tuple[int, float]] = {}


def current() -> int:
    size, until = _reduced.get(config.best_llm_model, (0, 0))
    return size if time.monotonic() < until else config.max_chat_blob_buffer_process_token_size


def after_attempts(attempts: int) -> int:
    """A blob that keeps failing may just be too much at once, as for a slow model behind an impatient gateway."""
    return max(config.max_chat_blob_buffer_process_token_size >> 2 * attempts, SMALLEST)


def note_too_large(size: int, error: llm.CutOff) -> None:
    smallest = SMALLEST if isinstance(error, llm.Overflow) else SMALLEST_AFTER_CUT_OFF
    if smallest <= size // 2 < current():
        _reduced[config.best_llm_model] = size // 2, time.monotonic() + REMEMBERED_SECONDS
