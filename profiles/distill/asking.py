"""Putting a batch to the model: one call, or more when it does not fit. Nothing is written here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from django.utils.timezone import now

from blobs.models import Message
from memobase import llm
from memobase.conf import config
from memobase.masking import mask
from memobase.models import EndUser, Project
from memobase.profile_config import slot_name
from memobase.text import one_line
from memobase.tokens import clip, count_tokens, halves
from profiles.distill import call_size, prompt, small_talk
from profiles.distill.ended import ended_since
from profiles.distill.findings import Distillation, resolve
from profiles.distill.grounding import Evidence
from profiles.distill.prompt import Line
from profiles.distill.reply import Reply, read_operation, read_reply
from profiles.models import Kind, Memory
from profiles.models.memories import SHORT_TERM
from profiles.prompting import fitting
from profiles.recall.related import related_memory_ids
from profiles.rules import Rules, rules_of

# A line's number and speaker.
LINE_OVERHEAD_TOKENS = 4
MIN_PIECE_TOKENS = 64
# Known memories get this much of a prompt, or a quarter of the batch if that is more, however many the user has.
KNOWN_TOKENS = 330
EXCERPTS, EXCERPT_TOKENS = 20, 60


def distil(user: EndUser, namespace: str, messages: Sequence[Message], *, failed_attempts: int = 0) -> Distillation:
    """Call it with no transaction open. With no model set, the result is excerpts, marked as not distilled."""
    messages = [message for message in messages if message.text.strip() and not message.muted]
    if not config.has_llm:
        return Distillation(distilled=False, summaries=excerpts(messages))
    if settled := small_talk.without_a_call(user, namespace, messages):
        return settled
    reading = _Reading(user, namespace, rules_of(user.project))
    batch, messages = messages, small_talk.with_open_questions(messages)
    reading.result.borrowed = {message.pk for message in set(messages) - set(batch)}
    limit = call_size.after_attempts(failed_attempts)
    for lines in _packed([Line(message, message.text, message.tokens) for message in messages], limit):
        reading.read(lines)
    return reading.result


def check_model(project: Project, times: int = 1) -> None:
    """Have the model distil the worked example. Raises ModelUnavailable if it cannot."""
    rules = rules_of(project)
    question = llm.Question(prompt.instructions(rules), "", prompt.schema(rules), prompt.example(rules))
    llm.check(project, like=question, times=times)


def excerpts(messages: Sequence[Message]) -> list[str]:
    said = [message for message in messages if message.role == "user"] or messages
    return [f"- {one_line(clip(message.text, EXCERPT_TOKENS))}" for message in said[:EXCERPTS]]


def _size(lines: Sequence[Line]) -> int:
    return sum(line.tokens + LINE_OVERHEAD_TOKENS for line in lines)


def _pieces(line: Line, limit: int) -> Iterator[Line]:
    if _size([line]) <= limit or len(line.text) < 2:
        yield line
        return
    for text in halves(line.text):
        yield from _pieces(Line(line.message, text, count_tokens(text)), limit)


def _packed(lines: Sequence[Line], limit: int) -> Iterator[list[Line]]:
    call: list[Line] = []
    size = 0
    for piece in (piece for line in lines for piece in _pieces(line, limit)):
        if call and size + _size([piece]) > limit:
            yield call
            call, size = [], 0
        call.append(piece)
        size += _size([piece])
    if call:
        yield call


@dataclass
class _Reading:
    user: EndUser
    namespace: str
    rules: Rules
    result: Distillation = field(default_factory=Distillation)

    def read(self, lines: list[Line]) -> None:
        # What fits is looked up for each call, since the one before may have overflowed.
        for call in _packed(lines, call_size.current()):
            if _size(call) > call_size.current():
                self.read(call)
            else:
                self._ask(call)

    def _ask(self, lines: list[Line]) -> None:
        known, sessions = self._known(lines), self._sessions(lines)
        try:
            answer = llm.ask(
                self.user.project,
                system=prompt.instructions(self.rules),
                example=prompt.example(self.rules),
                prompt=prompt.render(self.user, lines, known, sessions),
                schema=prompt.schema(self.rules),
            )
        except llm.CutOff as error:
            self._read_in_halves(lines, error)
            return
        self.result.replies.append(answer.text)
        self._take(read_reply(answer), lines, known, list(sessions))

    def _read_in_halves(self, lines: list[Line], error: llm.CutOff) -> None:
        size = _size(lines)
        if len(lines) == 1 and size <= MIN_PIECE_TOKENS:
            if isinstance(error, llm.Overflow):
                check_model(self.user.project)
            raise error
        call_size.note_too_large(size, error)
        if len(lines) == 1:
            lines = [Line(lines[0].message, text, count_tokens(text)) for text in halves(lines[0].text)]
        self.read(lines[: len(lines) // 2])
        self.read(lines[len(lines) // 2 :])

    def _known(self, lines: Sequence[Line]) -> list[Memory]:
        """The memories that these lines may change: related ones, then what earlier calls of this batch found."""
        budget = max(KNOWN_TOKENS, _size(lines) // 4)
        stored = Memory.objects.filter(user=self.user, namespace=self.namespace).for_model()
        messages = list({line.message.pk: line.message for line in lines}.values())
        related = related_memory_ids(self.user, self.namespace, messages, budget // 10)
        by_id = stored.in_bulk(related)
        drafts = [finding.draft for finding in reversed(self.result.findings) if finding.verb == "add"]
        recent_slots = stored.filter(kind=Kind.PROFILE).exclude(pk__in=related).order_by("-updated_at")[: budget // 10]

        known = self._within(drafts, budget // 2)
        ended = self._within(ended_since(self.user, self.namespace, messages), budget // 3)
        chosen = self._within([*ended, *(by_id[pk] for pk in related if pk in by_id), *recent_slots], budget)
        for memory in chosen:
            self.result.shown.setdefault(memory.pk, memory.version)
        return known + chosen

    def _within(self, memories: Sequence[Memory], budget: int) -> list[Memory]:
        return fitting(memories, budget, partial(prompt.known_line, self.user))

    def _sessions(self, lines: Sequence[Line]) -> dict[str, str]:
        """The summary so far of each session that is still going on."""
        since = now() - SHORT_TERM
        names = dict.fromkeys(
            line.message.session for line in lines if line.message.session and line.message.at > since
        )
        if not names:
            return {}
        so_far = {}
        rows = Memory.objects.filter(user=self.user, namespace=self.namespace, kind=Kind.SUMMARY, key__in=names)
        for summary in rows.current().filter(audience=[]):
            self.result.shown.setdefault(summary.pk, summary.version)
            so_far[summary.key] = mask(summary.content, self.user.project.masked_kinds)
        return {name: self.result.sessions.get(name) or so_far.get(name, "") for name in names}

    def _take(self, reply: Reply, lines: Sequence[Line], known: Sequence[Memory], sessions: Sequence[str]) -> None:
        result, kinds = self.result, self.user.project.masked_kinds
        operations = filter(None, map(read_operation, reply.memories))
        evidence = Evidence(lines, known, self.rules.language)
        findings = list(filter(None, (resolve(op, self.user, self.rules, evidence) for op in operations)))
        # A rewrite gives a memory's whole text, so it goes before any addition to the same slot.
        result.findings += sorted(findings, key=lambda finding: (finding.verb == "add", finding.draft.said_at))
        result.refused += len(reply.memories) - len(findings)
        if reply.summary.strip():
            result.summaries.append(mask(reply.summary.strip(), kinds))
        for name, summary in zip(sessions, reply.sessions or [], strict=False):
            result.sessions[name] = mask(clip(one_line(summary), 300), kinds)
        if allowed := {tag.name for tag in self.rules.tags}:
            tags = [{"tag": slot_name(tag.tag), "value": mask(tag.value or "", kinds)} for tag in reply.tags or []]
            result.tags = result.tags or []
            result.tags += [tag for tag in tags if tag["tag"] in allowed and tag["value"] and tag not in result.tags]
