"""What can go wrong with a call to the model, sorted by what cures it."""

from memobase.jobs import Postponed


class ModelUnavailable(Postponed):
    """No request would succeed now. Waiting is the cure, and no blob is to blame."""


class Unanswered(ModelUnavailable):
    """A gateway's error or a broken connection. Nearly always an outage, but one request can bring it on too."""


class TooSlow(Unanswered):
    """The model hangs, or needs longer for a request of this size than we waited."""


class BadReply(Postponed):
    """The model works, but not on this request. `reply` may quote the user, so it is never logged."""

    def __init__(self, cause: str, reply: str = "") -> None:
        super().__init__(cause)
        self.reply = reply


class WrongShape(BadReply):
    def __init__(self, reply: str = "") -> None:
        super().__init__("The model's reply was not JSON of the shape asked for.", reply)


class CutOff(BadReply):
    """The answer did not fit. A smaller request may."""


class Overflow(CutOff):
    """The prompt did not fit the model's context."""


class Rejected(Exception):
    """An error that is this request's fault if others pass, and else the endpoint's. It may quote the user."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
