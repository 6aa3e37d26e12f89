"""The operator's language model."""

from memobase.llm.asking import CHECKS_BEFORE_BLAME, Answer, ask, check, strict_object
from memobase.llm.dialect import Question
from memobase.llm.endpoint import client_options
from memobase.llm.failures import BadReply, CutOff, ModelUnavailable, Overflow, TooSlow, Unanswered, WrongShape

__all__ = [
    "CHECKS_BEFORE_BLAME",
    "Answer",
    "BadReply",
    "CutOff",
    "ModelUnavailable",
    "Overflow",
    "Question",
    "TooSlow",
    "Unanswered",
    "WrongShape",
    "ask",
    "check",
    "client_options",
    "strict_object",
]
