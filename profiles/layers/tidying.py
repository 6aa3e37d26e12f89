"""The tidy job: condense slots that have grown too long, and merge those of a topic that has too many.

The model only proposes. What its shorter text leaves out becomes a memory of its own, and merging joins the old words.
"""

import re
from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from django.db.models import Max
from django.utils.timezone import now
from pydantic import BaseModel, StrictInt, ValidationError

from memobase import llm
from memobase.changes import Write, writing
from memobase.conf import config
from memobase.jobs import Lease
from memobase.profile_config import slot_name
from memobase.tokens import count_tokens
from profiles import store
from profiles.distill.staleness import CONDENSED, REORGANISED
from profiles.distill.wording import claim_words
from profiles.layers import material
from profiles.models import Kind, Memory, MemoryVersion, Source
from profiles.prompting import masked_line
from profiles.rules import rules_of

CONDENSE = "Rewrite each SLOT of a user's profile in under {words} words. Keep its names, numbers and key words."
REORGANISE = (
    "These numbered rows are one TOPIC of a user's profile. Sort all of them into at most {room} groups of related "
    "rows, and give each group a short name."
)
SLOTS_IN_A_CALL, ROWS_IN_A_CALL = 8, 60
# After a call, slots that overflow wait this long to share the next one, unless one reaches twice its limit.
PAUSE = timedelta(hours=1)
_BETWEEN_FACTS = re.compile(r"; |(?<=[。；])|(?<=\w{4}[.!?]) (?=[A-Z])")


class Group(BaseModel):
    name: str
    rows: list[StrictInt]


class Groups(BaseModel):
    groups: list[Group]


def tidy_profile(lease: Lease) -> float | None:
    if not config.has_llm:
        return None
    with material.passing_over_at_last(lease):
        return _turn(lease)
    return None


def _turn(lease: Lease) -> float | None:
    slots = material.memories_of(lease).for_model().filter(kind=Kind.PROFILE).order_by("created_at")
    ours = list(slots.filter(material.in_models_words()))
    if crowded := _crowded_topic(lease, ours, Counter(map(slot_name, slots.values_list("topic", flat=True)))):
        _reorganise(lease, *crowded)
        return 0
    limit = config.max_pre_profile_token_size
    sizes = {row: size for row in ours if (size := count_tokens(row.content)) > limit}
    if not sizes:
        return None
    last = MemoryVersion.objects.filter(memory__in=ours, reason=CONDENSED).aggregate(at=Max("created_at"))["at"]
    if last and max(sizes.values()) <= 2 * limit and (wait := (last + PAUSE - now()).total_seconds()) > 0:
        return wait
    _condense(lease, sorted(sizes, key=lambda row: -sizes[row])[:SLOTS_IN_A_CALL])
    return 0


def _condense(lease: Lease, rows: list[Memory]) -> None:
    user, limit = lease.user, config.max_pre_profile_token_size
    keys = [f"slot_{number}" for number in range(1, len(rows) + 1)]
    lines = [
        f"SLOT {number} {masked_line(user, f'({row.sub_topic}) {row.content}')}" for number, row in enumerate(rows, 1)
    ]
    data = material.ask(user, CONDENSE.format(words=max(limit // 3, 3)), lines, **dict.fromkeys(keys, material.TEXT))
    texts = [material.text_in(user, data, key, limit) for key in keys]
    with writing(user) as write:
        lease.confirm()
        for row, text in zip(rows, texts, strict=True):
            if material.are_unchanged(lease, [row]):
                row.refresh_from_db()
                for fact in _left_out(row.content, text):
                    _keep_apart(write, row, fact)
                store.revise(write, row, author=store.MODEL, reason=CONDENSED, content=text)


def _left_out(content: str, shorter: str) -> list[str]:
    """The facts of which a word that sets them apart from the others, a number or a negation is missing."""
    facts = {fact: claim_words(fact) for part in _BETWEEN_FACTS.split(content) if (fact := part.strip())}
    counts, kept = Counter(word for words in facts.values() for word in words), claim_words(shorter)
    return [fact for fact, words in facts.items() if ({w for w in words if counts[w] == 1} or words) - kept]


def _keep_apart(write: Write, row: Memory, fact: str) -> None:
    inherited = ("namespace", "client", "type", "importance", "event_id", "said_at", "valid_from")
    note = Memory(content=fact, **{name: getattr(row, name) for name in inherited})
    note.entities = [name for name in row.entities if name in fact]
    # The layers have read these words in the slot.
    note.scene_read = note.persona_read = note.version
    store.add(write, note, author=store.MODEL)
    for worded in (True, False):
        cited = Source.objects.filter(memory=row, worded=worded).values_list("message", flat=True)
        store.cite(note, messages=filter(None, cited), worded=worded)


def _crowded_topic(lease: Lease, ours: list[Memory], sizes: Counter[str]) -> tuple[list[Memory], int] | None:
    """The rows that may be merged, and how many groups they may form. Programs filter by the configured slots."""
    rules, by_topic = rules_of(lease.user.project), defaultdict(list)
    for row in ours:
        if row.expires_at is None and not rules.has_slot(row.topic, row.sub_topic):
            by_topic[slot_name(row.topic)].append(row)
    for topic, rows in by_topic.items():
        # Well under the limit, so that the next new slot does not cost another call.
        room = max(config.max_profile_subtopics * 2 // 3 - (sizes[topic] - len(rows)), 1)
        if sizes[topic] > config.max_profile_subtopics and len(rows) > room:
            return rows[:ROWS_IN_A_CALL], min(room, ROWS_IN_A_CALL // 2)
    return None


def _reorganise(lease: Lease, rows: list[Memory], room: int) -> None:
    user = lease.user
    lines = [f"TOPIC {masked_line(user, rows[0].topic)}"]
    lines += [f"{number} {material.line(user, row)}" for number, row in enumerate(rows, 1)]
    shape = llm.strict_object(name=material.TEXT, rows={"type": "array", "items": {"type": "integer"}})
    data = material.ask(user, REORGANISE.format(room=room), lines, groups={"type": "array", "items": shape})
    groups = _groups_in(data, rows)
    with writing(user) as write:
        lease.confirm()
        if not material.are_unchanged(lease, rows):
            return
        for row in rows:
            row.refresh_from_db()
        groups.sort(key=lambda group: (-len(group[1]), -group[1][0].importance))
        for name, members in groups[:room]:
            _merge(write, lease, slot_name(masked_line(user, name))[:256], members)
        # Whatever the model failed to fit in leaves the profile, and stays a memory.
        for row in (row for _, members in groups[room:] for row in members):
            store.revise(write, row, author=store.MODEL, reason=REORGANISED, kind=Kind.NOTE, topic="", sub_topic="")


def _groups_in(data: dict[str, Any], rows: list[Memory]) -> list[tuple[str, list[Memory]]]:
    """Every row is in exactly one. A row that the model did not place is in a group by itself."""
    try:
        proposed = Groups.model_validate(data).groups
    except ValidationError:
        raise llm.WrongShape from None
    left = dict(enumerate(rows, 1))
    groups = [(group.name, [left.pop(number) for number in sorted(group.rows) if number in left]) for group in proposed]
    return [group for group in groups if group[1]] + [("", [row]) for row in left.values()]


def _merge(write: Write, lease: Lease, name: str, members: list[Memory]) -> None:
    survivor, *others = members
    if not others:
        return
    rivals = material.memories_of(lease).for_model().filter(topic=survivor.topic, sub_topic=name)
    is_free = name and not rivals.exclude(pk__in=[row.pk for row in members]).exists()
    store.revise(
        write,
        survivor,
        author=store.MODEL,
        reason=REORGANISED,
        sub_topic=name if is_free else survivor.sub_topic,
        # A slot's name is part of what it says.
        content="; ".join(f"{row.sub_topic.replace('_', ' ')}: {row.content.rstrip('.。')}" for row in members),
        importance=max(row.importance for row in members),
        said_at=max(row.said_at for row in members),
        entities=list(dict.fromkeys(entity for row in members for entity in row.entities))[-100:],
    )
    store.absorb(write, survivor, others)
