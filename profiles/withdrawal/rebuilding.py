"""The rebuild job: words hidden memories, session summaries and blanked events again, from what is left."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.timezone import now

from blobs.models import Message
from memobase import jobs
from memobase.access import GLOBAL
from memobase.changes import Write, writing
from memobase.conf import config
from memobase.jobs import Lease
from memobase.llm import BadReply
from memobase.models import Action, Layer
from profiles import store
from profiles.distill.asking import distil
from profiles.distill.findings import Distillation
from profiles.distill.staleness import is_outdated
from profiles.models import Kind, Memory, MemoryVersion, State, UserEvent
from profiles.withdrawal import hiding

NO_MODEL_WAIT_SECONDS = 600
# After this many runs in which the model failed on an item, the item is settled without the model.
MAX_FAILURES = 8
# Of the messages that only confirmed a memory, this many of the latest are read.
MAX_REPEATS = 10


def rebuild(lease: Lease) -> float | None:
    run, failure = _Run(lease), None
    for kind, pk in run.pending():
        try:
            run.rebuild_event(pk) if kind is UserEvent else run.rebuild_memory(pk)
        except BadReply as error:
            # One item must not hold up the others.
            failure = error
        if jobs.others_are_waiting(lease.kind) and config.has_llm and not failure:
            return 0
    if failure:
        raise failure
    if not run.pending():
        return None
    return 0 if config.has_llm else NO_MODEL_WAIT_SECONDS


@dataclass
class _Run:
    lease: Lease
    # The latest answer. A session's summary and its event often rest on the same messages.
    answers: dict[tuple[UUID, ...], Distillation] = field(default_factory=dict)

    @property
    def memories(self) -> QuerySet[Memory]:
        hidden = Memory.objects.filter(user=self.lease.user, namespace=self.lease.namespace, state=State.HIDDEN)
        return hidden.exclude(kind__in=hiding.UPPER_KINDS)

    @property
    def events(self) -> QuerySet[UserEvent]:
        return UserEvent.objects.filter(user=self.lease.user, namespace=self.lease.namespace, awaits_rebuild=True)

    def pending(self) -> list[tuple[type, UUID]]:
        rows: list[QuerySet[Any]] = [self.memories, self.events]
        return [(each.model, pk) for each in rows for pk in each.order_by("created_at").values_list("pk", flat=True)]

    def _readable(self, **which: Any) -> QuerySet[Message]:
        said = Message.objects.filter(user=self.lease.user, namespace=self.lease.namespace, muted=False, **which)
        return said.exclude(text="").select_related("blob").defer("blob__data", "blob__meta").order_by("seq")

    def _ask(self, messages: Sequence[Message]) -> Distillation:
        key = tuple(message.pk for message in messages)
        if key not in self.answers:
            try:
                self.answers = {key: distil(self.lease.user, self.lease.namespace, messages) if key else Distillation()}
            except BadReply:
                if self.lease.failures < MAX_FAILURES:
                    raise
                return Distillation()
        return self.answers[key]

    def _still_holds(self, write: Write, messages: Sequence[Message], answer: Distillation) -> bool:
        """False if more was forgotten while the model was thinking."""
        self.lease.confirm()
        is_whole = self._readable(pk__in=[message.pk for message in messages]).count() == len(messages)
        if is_whole and not is_outdated(write, self.lease.namespace, answer):
            return True
        self.answers = {}
        return False

    def rebuild_event(self, pk: UUID) -> None:
        # A summary that a person has written since stands.
        messages = list(self._readable(blob__event_link__event=pk, blob__event_link__event__summary=""))
        answer = self._ask(messages)
        with writing(self.lease.user) as write:
            event = self.events.filter(pk=pk).first()
            if not event or not self._still_holds(write, messages, answer):
                return
            if event.distilled and not answer.distilled:
                return
            gists = event.memories.for_model().order_by("created_at").values_list("content", flat=True)
            lines = answer.summaries or [f"- {gist.removeprefix('- ')}" for gist in gists]
            event.summary, event.tags = event.summary or "\n".join(lines), event.tags or answer.tags
            event.awaits_rebuild, event.updated_at = False, now()
            event.save(force_update=True)
            write.log(Action.UPDATE, Layer.EVENT, event.pk, event.namespace)

    def rebuild_memory(self, pk: UUID) -> None:
        kept, cited = _last_kept(pk), self._readable(yields__memory=pk)
        is_lapsed_summary = self.memories.filter(pk=pk, kind=Kind.SUMMARY, expires_at__lte=now()).exists()
        news = cited.filter(blob__event_link__event__created_at__gt=kept.created_at) if kept else cited
        repeats = self._readable(yields__memory=pk, yields__worded=False).reverse().values("pk")[MAX_REPEATS:]
        messages = list(cited.exclude(pk__in=repeats)) if news.exists() and not is_lapsed_summary else []
        answer = self._ask(messages)
        with writing(self.lease.user) as write:
            memory = self.memories.filter(pk=pk).first()
            if not memory or not answer.distilled or not self._still_holds(write, messages, answer):
                return
            if kept != _last_kept(pk):
                return
            if memory.kind == Kind.SUMMARY:
                content = answer.sessions.get(memory.key) or " ".join(answer.summaries)
                _restore(write, memory, {"content": content}, messages, store.MODEL)
            else:
                _reword(write, memory, kept, messages, answer)


def _last_kept(memory_id: UUID) -> MemoryVersion | None:
    return MemoryVersion.objects.filter(memory=memory_id, version__isnull=False).order_by("version").last()


def _reword(
    write: Write, memory: Memory, kept: MemoryVersion | None, messages: Sequence[Message], answer: Distillation
) -> None:
    others = Memory.objects.filter(user=write.user, namespace__in=[memory.namespace, GLOBAL]).for_model()
    # What the messages say besides, other memories hold already.
    new = [f for f in answer.findings if f.verb == "add" and not others.filter(content=f.draft.content).exists()]
    in_slot = [f for f in new if (f.draft.topic, f.draft.sub_topic) == (memory.topic, memory.sub_topic)]
    findings = in_slot or new
    if not findings:
        _restore(write, memory, {"content": kept.content if kept else ""}, [], kept.author if kept else "")
        return

    drafts = [finding.draft for finding in findings]
    contents = [draft.content for draft in drafts]
    has_unread_sources = memory.sources.filter(worded=True).exclude(message__in=messages).exists()
    if kept and (has_unread_sources or memory.history.exclude(author=store.MODEL).exists()):
        contents.insert(0, kept.content)
    last = drafts[-1]
    fields = {
        "content": "; ".join(dict.fromkeys(contents)),
        "entities": list(dict.fromkeys(chain.from_iterable(draft.entities for draft in drafts)))[-100:],
        "type": last.type,
        "about": last.about,
        "said_at": last.said_at,
    }
    if not memory.topic and last.topic:
        fields |= {"kind": Kind.PROFILE, "topic": last.topic, "sub_topic": last.sub_topic}
    _restore(write, memory, fields, [message for finding in findings for message in finding.sources], store.MODEL)


def _restore(write: Write, memory: Memory, fields: dict[str, Any], worded: Sequence[Message], author: str) -> None:
    if not fields["content"]:
        hiding.detach(write, [memory.pk])
        store.remove(write, [memory])
        return
    slot = {name: fields.get(name, getattr(memory, name)) for name in ("topic", "sub_topic")}
    rivals = Memory.objects.filter(user=write.user, namespace=memory.namespace, **slot).for_model()
    if slot["topic"] and rivals.exists():
        # A flush has filled the slot meanwhile, with newer words.
        fields |= {"kind": Kind.NOTE, "topic": "", "sub_topic": ""}
    if kept := _last_kept(memory.pk):
        # What superseded it has been forgotten.
        memory.history.filter(pk=kept.pk).update(valid_to=None)
        fields["valid_from"] = min(kept.valid_from, memory.valid_from)
        if kept.namespace != memory.namespace:
            # These words were never meant for this namespace, and the memory was taken out of theirs.
            fields |= {"private": True, "client": ""}
    state = State.ARCHIVED if memory.valid_to else State.CURRENT
    store.revise(write, memory, author=author, reason="rebuilt", state=state, **fields)
    store.cite(memory, messages=[message.pk for message in worded])
    hiding.index_history(write, memory)
