"""The scenes job: sort new memories into scenes, then write, in one call, the narratives that have fallen behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef, Q
from django.utils.timezone import now

from memobase import jobs, llm
from memobase.changes import Write, writing
from memobase.conf import config
from memobase.jobs import Lease
from profiles import store
from profiles.layers import grouping, material, scheduling
from profiles.layers.pace import SCENES
from profiles.models import Kind, Memory, Source, State
from profiles.models.memories import SHORT_TERM, MemoryQuerySet

TASK = (
    "Each SCENE is one project, trip or theme in a user's life. For each, write a short title, a colon, and one "
    "narrative of under 60 words that merges what it said so far with its facts. Later facts win. Invent nothing."
)
SCENE_TOKENS = 160
# Memories read in one turn, the memories outside any scene that they are compared with, and the members that
# stand for a scene. With the two budgets below, these keep a turn's work the same for a user of any size.
PAGE, LOOSE, SAMPLE = 64, 200, 12
FACT_TOKENS, CALL_TOKENS = 320, 1600
SCENES_IN_A_CALL = 8
# A narrative is rewritten for this many new members, and a full namespace retires a scene for a group of this size.
ENOUGH_TO_REWRITE, ENOUGH_TO_RETIRE = 3, 5


@dataclass
class Draft:
    scene: Memory
    # The members that it gains in this turn.
    joining: list[Memory] = field(default_factory=list)
    # What the model is shown.
    facts: list[Memory] = field(default_factory=list)
    # Whether its words are gone or no longer true, so that its members alone are shown.
    afresh: bool = False
    # Whether it cannot stay as it is. If it cannot be written either, it is retired.
    is_urgent: bool = False


def update_scenes(lease: Lease) -> float | None:
    if not config.has_llm:
        return None
    try:
        return _turn(lease)
    finally:
        # Also after a failure: a persona can be written from memories alone.
        jobs.schedule(scheduling.PERSONA, lease.user_id, lease.namespace)


def _turn(lease: Lease) -> float | None:
    memories = material.memories_of(lease)
    scenes = list(memories.filter(kind=Kind.SCENE).exclude(state=State.ARCHIVED).order_by("updated_at"))
    if hidden := [scene for scene in scenes if scene.state == State.HIDDEN]:
        drafts = [Draft(scene, afresh=True, is_urgent=True) for scene in hidden]
        _write(lease, drafts[:SCENES_IN_A_CALL], [])
        return 0
    if (wait := SCENES.due_in(memories)) != 0:
        return wait
    page = list(SCENES.unread(memories).order_by("updated_at", "pk")[:PAGE])
    _write(lease, _sorted_into(scenes, page, memories), page)
    return SCENES.due_in(memories)


def _eligible(memories: MemoryQuerySet) -> MemoryQuerySet:
    return memories.for_model().filter(Q(expires_at=None) | Q(expires_at__gt=now() + SHORT_TERM))


def _members(memories: MemoryQuerySet, scene: Memory, **link: bool) -> MemoryQuerySet:
    return _eligible(memories).filter(pk__in=Source.objects.filter(memory=scene.pk, **link).values("parent"))


def _sorted_into(scenes: list[Memory], page: list[Memory], memories: MemoryQuerySet) -> list[Draft]:
    links = Source.objects.filter(memory__in=scenes)
    outside = _eligible(memories).exclude(Exists(links.filter(parent=OuterRef("pk"))))
    page_ids = [memory.pk for memory in page]
    new = list(outside.filter(pk__in=page_ids).order_by("updated_at"))
    loose = list(outside.filter(scene_read__isnull=False).exclude(pk__in=page_ids).order_by("-created_at")[:LOOSE])
    samples = [list(_members(memories, scene).order_by("-updated_at")[:SAMPLE]) for scene in scenes]
    gains = grouping.gather(samples, new, loose) if new else [[] for _ in scenes]

    untrue = SCENES.corrections(memories).filter(pk__in=page_ids)
    corrected = set(links.filter(parent__in=untrue, worded=True).values_list("memory", flat=True))
    drafts = [
        Draft(scene, joining, afresh=scene.pk in corrected, is_urgent=scene.pk in corrected)
        for scene, joining in zip(scenes, gains, strict=False)
    ]
    for number, group in enumerate(sorted(gains[len(scenes) :], key=len, reverse=True)):
        if len(scenes) + number < config.max_scenes or len(group) >= ENOUGH_TO_RETIRE:
            drafts.append(Draft(Memory(kind=Kind.SCENE, namespace=group[0].namespace), group, afresh=True))
    return drafts


def _facts_for(lease: Lease, draft: Draft) -> list[Memory]:
    """Those that its narrative lacks, the weightiest first."""
    memories = material.memories_of(lease)
    members = _members(memories, draft.scene)
    if not draft.afresh:
        untold = _members(memories, draft.scene, worded=False)
        members = members.filter(Q(pk__in=untold) | Q(updated_at__gt=draft.scene.said_at))
    candidates = [*draft.joining, *members.order_by("-importance", "-said_at")[: FACT_TOKENS // 8]]
    return material.within(lease.user, sorted(candidates, key=lambda memory: -memory.importance), FACT_TOKENS)


def _behind(lease: Lease, drafts: list[Draft]) -> list[Draft]:
    """The drafts to put to the model. One that is passed over keeps its untold members for a later turn."""
    rewritable = set(material.rewritable(material.memories_of(lease).filter(kind=Kind.SCENE)))
    drafts = [draft for draft in drafts if draft.scene.user_id is None or draft.scene in rewritable]
    for draft in drafts:
        draft.facts = _facts_for(lease, draft)
    chosen = [draft for draft in drafts if draft.is_urgent]
    budget = CALL_TOKENS
    for draft in sorted(drafts, key=lambda draft: -len(draft.facts)):
        cost = material.size_of(_section(lease, 0, draft))
        is_behind = draft.afresh or len(draft.facts) >= ENOUGH_TO_REWRITE
        if is_behind and not draft.is_urgent and cost <= budget and len(chosen) < SCENES_IN_A_CALL:
            chosen.append(draft)
            budget -= cost
    return chosen


def _section(lease: Lease, number: int, draft: Draft) -> list[str]:
    so_far = [] if draft.afresh else [f"So far: {material.line(lease.user, draft.scene)}"]
    return [f"SCENE {number}", *so_far, *material.listed(lease.user, draft.facts)]


def _narratives(lease: Lease, drafts: Sequence[Draft]) -> list[str]:
    if not drafts:
        return []
    if len(drafts) <= SCENES_IN_A_CALL:
        keys = [f"scene_{number}" for number in range(1, len(drafts) + 1)]
        lines = [line for number, draft in enumerate(drafts, 1) for line in _section(lease, number, draft)]
        try:
            data = material.ask(lease.user, TASK, lines, **dict.fromkeys(keys, material.TEXT))
            return [material.text_in(lease.user, data, key, SCENE_TOKENS) for key in keys]
        except llm.CutOff:
            if len(drafts) == 1:
                raise
    middle = len(drafts) // 2
    return _narratives(lease, drafts[:middle]) + _narratives(lease, drafts[middle:])


def _write(lease: Lease, drafts: list[Draft], page: list[Memory]) -> None:
    behind = _behind(lease, drafts)
    told = [draft for draft in behind if draft.facts]
    narratives: dict[Memory, str] = {}
    with material.passing_over_at_last(lease):
        narratives = dict(zip((draft.scene for draft in told), _narratives(lease, told), strict=True))
    with writing(lease.user) as write:
        lease.confirm()
        seen = [draft.scene for draft in behind if draft.scene.user_id] + [fact for d in told for fact in d.facts]
        if not material.are_unchanged(lease, seen):
            return
        for draft in behind:
            if narrative := narratives.get(draft.scene):
                reason = "corrected" if draft.afresh else "updated"
                material.save(write, draft.scene, narrative, draft.facts, reason=reason)
            elif draft.is_urgent:
                material.retire(write, draft.scene)
        _join(lease, drafts)
        _keep_within_bounds(write, lease)
        SCENES.mark_read((memory.pk, memory.version) for memory in page)


def _join(lease: Lease, drafts: list[Draft]) -> None:
    involved = [memory.pk for draft in drafts if draft.joining for memory in (draft.scene, *draft.joining)]
    still_there = set(material.memories_of(lease).filter(pk__in=involved, audience=[]).values_list("pk", flat=True))
    for draft in drafts:
        if draft.scene.pk in still_there:
            store.cite(draft.scene, parents=still_there & {memory.pk for memory in draft.joining}, worded=False)


def _keep_within_bounds(write: Write, lease: Lease) -> None:
    current = material.memories_of(lease).filter(kind=Kind.SCENE, state=State.CURRENT)
    for scene in material.rewritable(current).order_by("updated_at")[: max(current.count() - config.max_scenes, 0)]:
        material.retire(write, scene)
