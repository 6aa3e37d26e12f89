"""How long to wait for an answer. A hang and a slow model look alike, so the wait starts short and learns."""

import time
from collections import deque

from memobase.conf import config

# A prompt of this size gets twice the first wait.
LARGE_PROMPT_TOKENS = 8000
ANSWERS_REMEMBERED = 50
# Times the slowest of those answers.
MARGIN = 3
# Longer than any backoff, so that the retry gets the longer wait.
TIMEOUT_REMEMBERED_SECONDS = 600


class Patience:
    def __init__(self) -> None:
        self._durations: deque[float] = deque([0], maxlen=ANSWERS_REMEMBERED)
        self._too_short, self._timed_out_at = 0.0, 0.0

    def seconds_for(self, tokens: int) -> float:
        first = config.llm_first_timeout * (1 + tokens / LARGE_PROMPT_TOKENS)
        return min(max(first, MARGIN * max(self._durations.copy()), 2 * self._lately_too_short()), config.llm_timeout)

    def note_answer(self, seconds: float) -> None:
        self._durations.append(seconds)

    def note_timeout(self, seconds: float) -> None:
        self._too_short, self._timed_out_at = max(seconds, self._lately_too_short()), time.monotonic()

    def _lately_too_short(self) -> float:
        return self._too_short if time.monotonic() - self._timed_out_at < TIMEOUT_REMEMBERED_SECONDS else 0
