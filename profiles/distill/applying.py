"""Writing what a flush found: memories, profile, session summaries and the event, inside the caller's write."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from blobs.models import Message
from memobase import sql
from memobase.changes import Write
from memobase.masking import mask
from memobase.models import Action, Layer
from profiles import store
from profiles.distill.ended import ended_wordings, open_facts
from profiles.distill.findings import LIFETIME, Distillation, Finding
from profiles.distill.sessions import summarise_session
from profiles.distill.slots import joined, left_standing, parts_of, slot_of
from profiles.models import EventBlob, Kind, Memory, State, UserEvent
from profiles.models.memories import MemoryQuerySet

REPEAT_WEIGHT = 0.05
ATTRIBUTES = ("type", "about", "expires_at", "expiry_is_firm")
_WORDED_ALIKE = "SELECT id FROM profiles_memory WHERE user_id = %s AND content = %s"


def apply(
    write: Write, namespace: str, blob_ids: Sequence[UUID], messages: Sequence[Message], distillation: Distillation
) -> UserEvent:
    event = UserEvent(
        user=write.user,
        namespace=namespace,
        summary="\n".join(distillation.summaries),
        tags=distillation.tags,
        distilled=distillation.distilled,
        reply="\n".join(distillation.replies),
        refused=distillation.refused,
    )
    earliest = min((finding.draft.said_at for finding in distillation.findings), default=event.created_at)
    applier = _Applier(write, event, dict(distillation.shown), earliest)
    for finding in distillation.findings:
        applier.apply(finding)
    for session, summary in distillation.sessions.items():
        summarise_session(write, summary, [message for message in messages if message.session == session])
    sql.insert([event, *(EventBlob(blob_id=blob_id, event=event) for blob_id in blob_ids)])
    write.log(Action.CREATE, Layer.EVENT, event.pk, namespace)
    return event


@dataclass
class _Applier:
    write: Write
    event: UserEvent
    # The version of each memory that the findings are good for.
    versions: dict[UUID, int]
    # When the oldest of the findings was said.
    earliest: datetime
    # Where a draft or a merged row ended up.
    became: dict[UUID, UUID] = field(default_factory=dict)
    said_before: dict[UUID, datetime] = field(default_factory=dict)

    @property
    def open_to_model(self) -> MemoryQuerySet:
        return Memory.objects.filter(user=self.write.user, namespace=self.event.namespace).for_model()

    @cached_property
    def slots(self) -> dict[tuple[str, str], list[UUID]]:
        slots = defaultdict(list)
        for row in self.open_to_model.filter(kind=Kind.PROFILE).only("topic", "sub_topic").order_by("created_at"):
            slots[slot_of(row)].append(row.pk)
        return slots

    @cached_property
    def ended(self) -> dict[str, tuple[UUID, datetime]]:
        """For each wording that is no longer true, the memory that had it last, and until when."""
        wordings = sorted(ended_wordings(self.write.user, self.event.namespace, self.earliest), key=lambda row: row[2])
        return {part: (pk, until) for content, pk, until in wordings for part in parts_of([content])}

    def apply(self, finding: Finding) -> None:
        if finding.target_id is None:
            self.became[finding.draft.pk] = self._add(finding).pk
            return
        target_id = self.became.get(finding.target_id, finding.target_id)
        target = self.open_to_model.filter(pk=target_id).first()
        if target is None:
            self._apply_to_ended(target_id, finding)
            return
        as_shown = mask(target.content, self.write.user.project.masked_kinds)
        is_same = finding.draft.content in (target.content, as_shown if finding.verb == "update" else None)
        is_edited = self.versions.get(target.pk, target.version) != target.version
        self.said_before.setdefault(target.pk, target.said_at)
        if finding.verb == "confirm" or (finding.verb != "retract" and is_same):
            self._confirm(target, finding)
        # One call's rewrites come oldest first, so only the words of an earlier call or flush can be newer.
        elif finding.draft.said_at < target.said_at or is_edited:
            self._keep_as_history(target, finding)
        elif finding.verb == "update" and as_shown != target.content:
            # The model's text has a label where the memory has a number, so it cannot stand in for it.
            self._add(finding)
        elif finding.verb == "retract":
            self._retract(target, finding)
        else:
            self._rewrite(target, finding)

    def _retract(self, memory: Memory, finding: Finding) -> None:
        """The model can only name a whole slot, and "I am over jazz" must not take techno with it."""
        draft, said = finding.draft, " ".join(message.text for message in finding.sources)
        if rest := left_standing(memory, said):
            draft.content, draft.entities = rest, [entity for entity in memory.entities if entity in rest]
            self._rewrite(memory, replace(finding, verb="replace"))
            return
        ended = draft.said_at
        self._revise(memory, finding, "retracted", state=State.ARCHIVED, valid_to=ended, said_at=ended)
        self._note(memory, "delete", "")

    def _apply_to_ended(self, target_id: UUID, finding: Finding) -> None:
        """What was said before a memory's end is its history. What is said after it is a new memory."""
        draft = finding.draft
        target = open_facts(self.write.user, self.event.namespace).filter(pk=target_id, state=State.ARCHIVED).first()
        if target is None or finding.verb == "retract":
            self.event.refused += 1
        elif draft.said_at > target.said_at:
            draft.content = draft.content or mask(target.content, self.write.user.project.masked_kinds)
            self._add(finding)
        elif finding.verb == "confirm" or draft.content == target.content:
            store.cite(target, messages=[message.pk for message in finding.sources], worded=False)
        else:
            self._keep_as_history(target, finding)

    def _ended_holder(self, draft: Memory) -> Memory | None:
        """The memory in which these very words stopped being true, after they were said."""
        ends = [self.ended.get(part) for part in parts_of([draft.content])]
        holders = [end[0] for end in ends if end and draft.said_at < end[1]]
        if len(holders) < len(ends):
            return None
        return Memory.objects.filter(pk=self.became.get(holders[0], holders[0]), about=draft.about).first()

    def _add(self, finding: Finding) -> Memory:
        draft = finding.draft
        rows = self._rows_of_slot(draft)
        twin = next((row for row in rows if draft.content.strip(".。") in row.content.strip(".。").split("; ")), None)
        if twin := twin or (None if draft.topic else self._same_note(draft)):
            self._confirm(twin, finding)
            return twin
        if holder := self._ended_holder(draft):
            store.cite(holder, messages=[message.pk for message in finding.sources], worded=False)
            return holder
        if rows and not any(self._is_late(finding, row) for row in rows):
            self._fill_slot(rows[0], finding, "updated", [*(row.content for row in rows), draft.content], rows[1:])
            return rows[0]
        if rows:
            # Older words stand beside a newer slot, dated, and leave it as it is.
            draft.kind, draft.topic, draft.sub_topic = Kind.NOTE, "", ""
        if draft.topic:
            self.slots[slot_of(draft)].append(draft.pk)
        self.said_before[draft.pk] = datetime.min.replace(tzinfo=UTC)
        draft.event_id = self.event.pk
        store.add(self.write, draft, author=store.MODEL)
        store.cite(draft, messages=[message.pk for message in finding.sources])
        self._note(draft, "add", draft.content)
        return draft

    def _is_late(self, finding: Finding, memory: Memory) -> bool:
        """Judged against the memory as this flush found it: additions of one batch do not outrank each other."""
        return finding.draft.said_at < self.said_before.setdefault(memory.pk, memory.said_at)

    def _same_note(self, draft: Memory) -> Memory | None:
        ids = [pk for (pk,) in sql.run(_WORDED_ALIKE, [self.write.user.pk, draft.content])]
        return self.open_to_model.filter(pk__in=ids, about=draft.about).first() if ids else None

    def _rows_of_slot(self, memory: Memory) -> list[Memory]:
        ids = self.slots[slot_of(memory)] if memory.topic else []
        return list(self.open_to_model.filter(pk__in=ids).order_by("created_at")) if ids else []

    def _confirm(self, memory: Memory, finding: Finding) -> None:
        self.said_before.setdefault(memory.pk, memory.said_at)
        said_at = max(memory.said_at, finding.draft.said_at)
        fields: dict[str, Any] = {"said_at": said_at, "importance": min(memory.importance + REPEAT_WEIGHT, 1)}
        if memory.expires_at and not memory.expiry_is_firm:
            fields["expires_at"] = max(memory.expires_at, said_at + LIFETIME)
        if finding.draft.said_at < memory.valid_from and not memory.history.exclude(valid_to=None).exists():
            # An old chat shows that it was true earlier than we knew.
            fields["valid_from"] = finding.draft.said_at
            memory.history.update(valid_from=finding.draft.said_at)
        store.reweigh(self.write, memory, **fields)
        store.cite(memory, messages=[message.pk for message in finding.sources], worded=False)
        if memory.topic and len(self.slots[slot_of(memory)]) > 1:
            rows = self._rows_of_slot(memory)
            if others := [row for row in rows if row.pk != memory.pk]:
                self._fill_slot(memory, finding, "updated", [row.content for row in rows], others)

    def _keep_as_history(self, memory: Memory, finding: Finding) -> None:
        """What was said before the memory's latest words, or an edit, never overrides them."""
        draft = finding.draft
        if finding.verb == "retract":
            return
        was_true = finding.verb == "replace"
        store.keep_as_history(
            self.write, memory, draft.content, author=store.MODEL, said_at=draft.said_at, was_true=was_true
        )
        store.cite(memory, messages=[message.pk for message in finding.sources])

    def _rewrite(self, memory: Memory, finding: Finding) -> None:
        draft, reason = finding.draft, f"{finding.verb}d"
        slot_holder = memory if memory.topic else draft
        if not slot_holder.topic:
            attributes = {name: getattr(draft, name) for name in ATTRIBUTES}
            if memory.expiry_is_firm and not draft.expiry_is_firm and finding.verb == "update":
                del attributes["expires_at"], attributes["expiry_is_firm"]
            self._revise(memory, finding, reason, **attributes, **self._wording(memory, finding, draft.content))
            return
        others = [row for row in self._rows_of_slot(slot_holder) if row.pk != memory.pk]
        # The words that are rewritten must not live on in a duplicate row.
        outdated = parts_of([memory.content])
        kept = [part for key, part in parts_of([row.content for row in others]).items() if key not in outdated]
        self._fill_slot(memory, finding, reason, [*kept, draft.content], others)

    def _fill_slot(
        self, row: Memory, finding: Finding, reason: str, contents: Sequence[str], merged: Sequence[Memory]
    ) -> None:
        """Leave the slot with this one row."""
        topic, sub_topic = slot_of(row if row.topic else finding.draft)
        hits = row.meta.get("update_hits")
        slot = {"kind": Kind.PROFILE, "topic": topic, "sub_topic": sub_topic}
        meta = row.meta | {"update_hits": hits + 1 if isinstance(hits, int) else 1}
        expiry = {} if row.expiry_is_firm else {"expires_at": None}
        self.slots[topic, sub_topic] = [row.pk]
        self._revise(row, finding, reason, **slot, meta=meta, **expiry, **self._wording(row, finding, joined(contents)))
        self._note(row, "update", finding.draft.content or row.content)
        for other in merged:
            self.became[other.pk] = row.pk
            self._note(other, "delete", "")
        if merged:
            store.absorb(self.write, row, merged)
            # The model wrote its other findings without seeing these words in this row.
            self.versions[row.pk] = 0

    def _wording(self, memory: Memory, finding: Finding, content: str) -> dict[str, Any]:
        draft, replaces = finding.draft, finding.verb == "replace"
        return {
            "content": content,
            "said_at": max(draft.said_at, memory.said_at),
            "event_id": self.event.pk,
            "importance": max(memory.importance, draft.importance),
            "entities": list(dict.fromkeys([*([] if replaces else memory.entities), *draft.entities]))[-100:],
            "supersedes_at": max(draft.said_at, memory.valid_from) if replaces else None,
        }

    def _revise(self, memory: Memory, finding: Finding, reason: str, **fields: Any) -> None:
        was_seen = self.versions.get(memory.pk) == memory.version
        store.revise(self.write, memory, author=store.MODEL, reason=reason, **fields)
        store.cite(memory, messages=[message.pk for message in finding.sources], worded=finding.verb != "retract")
        if finding.verb in ("retract", "replace") and self.earliest < finding.draft.said_at:
            vars(self).pop("ended", None)
        if was_seen:
            self.versions[memory.pk] = memory.version

    def _note(self, memory: Memory, action: str, content: str) -> None:
        if memory.kind == Kind.PROFILE:
            slot = {"topic": memory.topic, "sub_topic": memory.sub_topic}
            self.event.profile_delta.append({"id": str(memory.pk), "action": action, **slot, "content": content})
