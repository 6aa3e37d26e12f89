"""Listing and editing events in Memobase's terms: a tip, tags and a profile delta."""

import re
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.timezone import now
from pydantic import BaseModel, Field

from blobs.models import Message
from memobase.access import Access
from memobase.changes import Write, writing
from memobase.errors import Invalid
from memobase.masking import mask
from memobase.models import Action, EndUser, Layer
from memobase.tokens import count_tokens
from profiles import forgetting, reading, store
from profiles.models import Memory, UserEvent
from profiles.schemas import MAX_CONTENT_LENGTH
from profiles.v1.filters import within
from profiles.v1.rows import AUTHOR, SLOT_KEYS, split_attributes

LISTED_FOR = timedelta(days=21)
MAX_TIP_LINES = 1000
_BULLET = re.compile(r"^\s*(-\s+|-$)?")


class ProfileDelta(BaseModel):
    content: str
    attributes: dict[str, Any] | None


class EventTag(BaseModel):
    tag: str
    value: str


class EventData(BaseModel):
    profile_delta: list[ProfileDelta] | None = None
    event_tip: str | None = Field(None, max_length=MAX_CONTENT_LENGTH)
    event_tags: list[EventTag] | None = None


class Event(BaseModel):
    id: UUID
    event_data: EventData
    created_at: datetime
    updated_at: datetime
    similarity: float | None = None


def show(event: UserEvent, similarity: float | None = None) -> Event:
    delta = [
        ProfileDelta(
            content=change["content"],
            attributes={key: change[key] for key in SLOT_KEYS if change.get(key)} | change.get("attributes", {}),
        )
        for change in event.profile_delta
        if change.get("action") != "delete"
    ]
    tags = event.tags and [EventTag(**tag) for tag in event.tags]
    data = EventData.model_construct(profile_delta=delta, event_tip=event.summary or None, event_tags=tags)
    return Event(
        id=event.pk, event_data=data, created_at=event.created_at, updated_at=event.updated_at, similarity=similarity
    )


def newest_first(access: Access, user: EndUser) -> QuerySet[UserEvent]:
    return reading.events(access, user).defer("reply").order_by("-created_at")


def _tokens(data: EventData) -> int:
    if data.event_tip is None:
        lines = [
            f"- {'::'.join(str((change.attributes or {}).get(key)) for key in SLOT_KEYS)}: {change.content}"
            for change in data.profile_delta or ()
        ]
    else:
        lines = [*(f"- {tag.tag}: {tag.value}" for tag in data.event_tags or ()), data.event_tip]
    return count_tokens("\n".join(lines))


def recent_events(access: Access, user: EndUser, count: int, budget: int | None) -> list[Event]:
    events = [show(event) for event in newest_first(access, user).filter(created_at__gt=now() - LISTED_FOR)[:count]]
    return events if budget is None else within(events, (_tokens(event.event_data) for event in events), budget)


def tagged_events(access: Access, user: EndUser, tags: str, tag_values: str, count: int) -> list[Event]:
    """Those that have all of `a,b` and all of `a=x,b=y`."""
    pairs = (pair.split("=", 1) for pair in tag_values.split(",") if "=" in pair)
    wanted = [{"tag": tag.strip()} for tag in tags.split(",") if tag.strip()]
    wanted += [{"tag": tag.strip(), "value": value.strip()} for tag, value in pairs]
    events = newest_first(access, user)
    return [show(event) for event in (events.filter(tags__contains=wanted) if wanted else events)[:count]]


def edit_event(access: Access, user: EndUser, event_id: UUID, edit: EventData) -> None:
    """Replace each part that is not null."""
    with writing(user) as write:
        event = reading.event(access, user, event_id)
        if edit.event_tip not in (None, event.summary):
            _replace_tip(write, access, event, edit.event_tip or "")
        if edit.event_tags is not None:
            event.tags = [tag.model_dump() for tag in edit.event_tags]
        if edit.profile_delta is not None:
            event.profile_delta = [_stored_change(change) for change in edit.profile_delta]
        event.updated_at = now()
        event.save()
        write.log(Action.UPDATE, Layer.EVENT, event.pk, event.namespace)


def _stored_change(change: ProfileDelta) -> dict[str, Any]:
    names, others = split_attributes(change.attributes or {})
    slot = dict.fromkeys(SLOT_KEYS, "") | names
    return {"id": None, "action": "add", **slot, "content": change.content, "attributes": others}


def _replace_tip(write: Write, access: Access, event: UserEvent, tip: str) -> None:
    """The memories that only this event supported give way to one for each line."""
    # Every client of the namespace reads a tip, and an event cannot be private.
    tip = mask(tip, [kind for kind in access.project.masked_kinds if kind != "phone"])
    lines = [line for line in dict.fromkeys(_BULLET.sub("", line).strip() for line in tip.splitlines()) if line]
    if len(lines) > MAX_TIP_LINES:
        raise Invalid(f"event_tip: at most {MAX_TIP_LINES:,} lines.")
    forgetting.erase(write, forgetting.supported_only_by(access, event))
    event.refresh_from_db(fields=["profile_delta"])
    # No later job may replace a person's words with what the messages said.
    event.summary, event.distilled, event.awaits_rebuild, event.reply = tip, True, False, ""
    messages = Message.objects.filter(blob__event_link__event=event)
    messages.update(muted=True)
    said = list(messages.filter(role="user").values_list("pk", flat=True))
    for line in lines:
        gist = Memory(namespace=event.namespace, content=line, event=event, created_at=event.created_at)
        store.cite(store.add(write, gist, author=AUTHOR), messages=said, worded=False)
