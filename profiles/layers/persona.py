"""The persona job: a portrait of the user, written from a namespace's scenes and weightiest memories."""

from django.db.models import Q

from memobase.changes import writing
from memobase.conf import config
from memobase.jobs import Lease
from memobase.models import Job
from profiles import store
from profiles.layers import material, scheduling
from profiles.layers.pace import PERSONA
from profiles.models import Kind, Memory, State
from profiles.models.memories import MemoryQuerySet

TASK = (
    "Write a portrait of the user for an assistant that is about to talk with them: who they are, what they are busy "
    "with, their tastes and their firm rules. At most 350 words, fewer if there are few FACTS. Invent nothing."
)
PERSONA_TOKENS = 600
# The prompt is this long at most, however many memories there are. What one kind leaves over goes to the next.
SHARES = {Kind.PROFILE: 450, Kind.SCENE: 550, Kind.NOTE: 300}
CANDIDATES = 100
MARKED_AT_ONCE = 50_000
WAIT_FOR_SCENES_SECONDS = 2


def update_persona(lease: Lease) -> float | None:
    if not config.has_llm:
        return None
    memories = material.memories_of(lease)
    # One that was archived because its sources had all ended makes way for the next.
    personas = memories.filter(kind=Kind.PERSONA).exclude(state=State.ARCHIVED)
    persona = personas.order_by("-created_at").first()
    is_hidden = personas.filter(state=State.HIDDEN).exists()
    if not is_hidden and (wait := PERSONA.due_in(memories)) != 0:
        return wait
    if _scenes_are_being_written(lease):
        return WAIT_FOR_SCENES_SECONDS

    news = dict(PERSONA.unread(memories).values_list("pk", "version")[:MARKED_AT_ONCE])
    facts = _facts(lease, memories)
    is_wrong = is_hidden or PERSONA.corrections(memories).exists()
    has_changed = is_wrong or any(fact.pk in news for fact in facts)
    rewrites = has_changed and (persona is None or material.rewritable(personas).filter(pk=persona.pk).exists())
    portrait = ""
    if rewrites and facts:
        with material.passing_over_at_last(lease):
            portrait = _portrait(lease, facts)

    with writing(lease.user) as write:
        lease.confirm()
        if not material.are_unchanged(lease, [*facts, persona] if persona else facts):
            return 0
        if portrait:
            blank = Memory(kind=Kind.PERSONA, namespace=lease.namespace, importance=0.8)
            material.save(write, persona or blank, portrait, facts, reason="updated")
        elif rewrites and persona and is_wrong:
            material.retire(write, persona)
        # Any that is still hidden is an earlier one, which had been archived.
        store.remove(write, list(personas.filter(state=State.HIDDEN)))
        PERSONA.mark_read([*news.items(), *((fact.pk, fact.version) for fact in facts)])
    return PERSONA.due_in(memories)


def _scenes_are_being_written(lease: Lease) -> bool:
    job = Job.objects.filter(kind=scheduling.SCENES, user=lease.user, namespace=lease.namespace, failures=0)
    awaits_rebuild = material.memories_of(lease).filter(kind=Kind.SCENE, state=State.HIDDEN).exists()
    return job.filter(**{"ready_at__isnull" if awaits_rebuild else "claim__isnull": False}).exists()


def _facts(lease: Lease, memories: MemoryQuerySet) -> list[Memory]:
    """Passing states are left out, because a persona outlasts them."""
    lasting = memories.current().filter(Q(expires_at=None) | Q(expiry_is_firm=False), audience=[])
    facts: list[Memory] = []
    budget = 0
    for kind, share in SHARES.items():
        chosen = material.within(
            lease.user, lasting.filter(kind=kind).order_by("-importance", "-said_at")[:CANDIDATES], budget + share
        )
        budget += share - material.size_of(material.listed(lease.user, chosen))
        facts += chosen
    return facts


def _portrait(lease: Lease, facts: list[Memory]) -> str:
    data = material.ask(lease.user, TASK, ["FACTS", *material.listed(lease.user, facts)], portrait=material.TEXT)
    return material.text_in(lease.user, data, "portrait", PERSONA_TOKENS)
