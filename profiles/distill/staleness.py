"""Whether a batch has to be read again, because of what happened while the model was thinking."""

from memobase.changes import Write
from profiles.distill.findings import Distillation
from profiles.models import State

# Reasons for a version that says the same in other words. What the model made of the old words must not be lost to it.
CONDENSED, REORGANISED = "condensed", "reorganised"


def is_outdated(write: Write, namespace: str, distillation: Distillation) -> bool:
    """Whether the model saw words that have since been deleted or walled off, and may have copied them, or tidied."""
    shown, borrowed = distillation.shown, distillation.borrowed
    if borrowed and write.user.messages.filter(pk__in=borrowed, muted=False).count() != len(borrowed):
        return True
    if not shown:
        return False
    still_open = write.user.memories.filter(pk__in=shown, namespace=namespace, audience=[]).exclude(state=State.HIDDEN)
    versions = list(still_open.values_list("pk", "version", "history__version", "history__reason"))
    # A row that was inserted with no history must not have its batch read, and paid for, again and again.
    standing = {(pk, version) for pk, latest, past, _ in versions for version in (latest, past)}
    return (
        # One that was hidden and rebuilt meanwhile has lost the version that the model saw.
        not set(shown.items()) <= standing
        or any(reason in (CONDENSED, REORGANISED) and (past or 0) > shown[pk] for pk, _, past, reason in versions)
    )
