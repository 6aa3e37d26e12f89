"""The running summary of a session, which is short-term memory."""

from collections.abc import Sequence
from typing import Any

from django.utils.timezone import now

from blobs.models import Message
from memobase.changes import Write
from profiles import store
from profiles.models import Kind, Memory
from profiles.models.memories import SHORT_TERM


def summarise_session(write: Write, content: str, messages: Sequence[Message]) -> None:
    last = messages[-1]
    identity = {"namespace": last.namespace, "kind": Kind.SUMMARY, "key": last.session}
    fields: dict[str, Any] = {"content": content, "said_at": now(), "expires_at": now() + SHORT_TERM}
    earlier = Memory.objects.filter(user=write.user, **identity)
    if not content or earlier.exclude(audience=[]).exists():
        return
    if summary := earlier.current().first():
        store.revise(write, summary, author=store.MODEL, reason="updated", **fields)
    else:
        store.remove(write, list(earlier))
        summary = store.add(write, Memory(**identity, **fields, expiry_is_firm=True), author=store.MODEL)
    store.cite(summary, messages=[message.pk for message in messages])
