"""What the model found in a batch, resolved against its prompt and ready to be applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from uuid import UUID

from django.utils.timezone import now

from blobs.models import Message
from memobase.masking import mask
from memobase.models import EndUser
from memobase.profile_config import slot_name
from memobase.text import one_line
from profiles.distill.ended import time_said
from profiles.distill.grounding import Evidence
from profiles.distill.reply import Operation, Verb
from profiles.distill.weighing import importance_of
from profiles.models import Kind, Memory
from profiles.rules import Rules

# The life of a memory that the model does not expect to last. Upkeep extends those that matter.
LIFETIME = timedelta(days=180)


@dataclass(frozen=True)
class Finding:
    verb: Verb
    # The new words and their attributes, unsaved.
    draft: Memory
    sources: list[Message]
    # The memory that it changes. It may be the draft of an earlier finding.
    target_id: UUID | None


@dataclass
class Distillation:
    distilled: bool = True
    findings: list[Finding] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    tags: list[dict[str, str]] | None = None
    sessions: dict[str, str] = field(default_factory=dict)
    refused: int = 0
    replies: list[str] = field(default_factory=list)
    # Each stored memory that the model saw, with its version then.
    shown: dict[UUID, int] = field(default_factory=dict)
    # Messages of earlier batches that it saw.
    borrowed: set[UUID] = field(default_factory=set)


def resolve(operation: Operation, user: EndUser, rules: Rules, evidence: Evidence) -> Finding | None:
    """None if the operation names what was not in the prompt, or does not rest on the user's own words."""
    lines, known = evidence.lines, evidence.known
    if not all(1 <= number <= len(lines) for number in operation.cited):
        return None
    # What the assistant suggests or recalls, and context that comes back to us, is not the user's fact.
    if not any(lines[number - 1].message.role == "user" for number in operation.cited):
        return None
    target = None
    if operation.op != "add":
        if operation.known is None or not 1 <= operation.known <= len(known):
            return None
        target = known[operation.known - 1]
    if operation.op in ("add", "update", "replace") and not operation.text:
        return None
    cited = [lines[number - 1] for number in evidence.sources_of(operation, target)]
    if not cited:
        return None

    sources = [line.message for line in cited]
    draft = _draft(operation, user, sources)
    draft.importance = importance_of(operation, cited)
    if rules.strict and draft.topic and not rules.has_slot(draft.topic, draft.sub_topic):
        draft.kind, draft.topic, draft.sub_topic = Kind.NOTE, "", ""
    return Finding(operation.op, draft, sources, target.pk if target else None)


def _draft(operation: Operation, user: EndUser, sources: Sequence[Message]) -> Memory:
    last = max(sources, key=lambda message: message.at)
    said_at = time_said(last)
    kinds = user.project.masked_kinds
    draft = Memory(
        namespace=last.namespace,
        client=last.blob.client,
        content=mask(one_line(operation.text or ""), kinds),
        type=operation.type,
        entities=[mask(one_line(entity), kinds) for entity in dict.fromkeys(operation.entities) if entity.strip()],
        about=operation.about,
        said_at=said_at,
        valid_from=said_at,
    )
    topic, _, sub_topic = (slot_name(part) for part in (operation.slot or "").partition("::"))
    if operation.until:
        draft.expires_at = datetime.combine(operation.until + timedelta(days=1), time(), user.zone)
        draft.expiry_is_firm = True
    elif topic and sub_topic:
        draft.kind, draft.topic, draft.sub_topic = Kind.PROFILE, topic[:256], sub_topic[:256]
    elif not operation.lasting:
        happens = datetime.combine(operation.about, time(), user.zone) if operation.about else said_at
        draft.expires_at = max(happens, now()) + LIFETIME
    return draft
