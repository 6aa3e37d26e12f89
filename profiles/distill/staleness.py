"""Whether a batch has to be read again, because of what happened while the model was thinking."""

from memobase.changes import Write
from profiles.distill.findings import Distillation
from profiles.models import State

# Reasons for a version that says the same in other words. What the model made of the old words must not be lost to it.
CONDENSED, REORGANISED = "condensed", "reorganised"


def is_outdated(write: Write, namespace: str, distillation: Distillation) -> bool:
    """Whether the model saw words that have since been deleted or walled off, and may have copied them, or tidied."""
    shown, borrowed = distillation.shown, distillation.borrowed
    still_open = write.user.memories.filter(pk__in=shown, namespace=namespace, audience=[]).exclude(state=State.HIDDEN)
    versions = list(still_open.values_list("pk", "history__version", "history__reason"))
    # A row that was inserted with no history must not have its batch read, and paid for, again and again.
    standing = {*still_open.values_list("pk", "version"), *((pk, version) for pk, version, _ in versions)}
    return (
        # One that was hidden and rebuilt meanwhile has lost the version that the model saw.
        not set(shown.items()) <= standing
        or any(reason in (CONDENSED, REORGANISED) and (version or 0) > shown[pk] for pk, version, reason in versions)
        or write.user.messages.filter(pk__in=borrowed, muted=False).count() != len(borrowed)
    )
