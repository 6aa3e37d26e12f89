"""A made-up user who fills every page of the console. It goes in through the services, with no model."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml
from django.db import transaction
from django.utils.timezone import now

from blobs.models import GeneralBlob
from buffer import flushing, recording
from buffer.flush_job import MAX_ATTEMPTS
from buffer.forgetting import forget_user
from buffer.models import BufferZone, Status
from memobase import usage
from memobase.access import DEFAULT, Access
from memobase.changes import Write, writing
from memobase.credentials import issue_client_token
from memobase.errors import Conflict
from memobase.models import EndUser, Project
from memobase.users import create_user, find_user
from profiles import store
from profiles.distill.applying import apply
from profiles.distill.findings import Distillation, Finding
from profiles.layers import material, pace
from profiles.models import Kind, Memory, State, UserEvent

USER_ID = "sample-ines"
MARK = "memobase_sample"


def is_sample(user: EndUser) -> bool:
    return isinstance(user.data, dict) and user.data.get(MARK) is True


def remove_sample(project: Project) -> bool:
    user = find_user(project, USER_ID)
    if user.exists and not is_sample(user):
        raise Conflict(f"{project} has a real user called {USER_ID}. Choose another project.")
    if existed := user.exists:
        forget_user(Access(project), user)
    return existed


@transaction.atomic
def load_sample(project: Project) -> EndUser:
    """Replaces an earlier sample."""
    story = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text("utf-8"))
    remove_sample(project)
    user = create_user(project, USER_ID, {MARK: True})
    named: dict[str, Memory] = {}
    with writing(user) as write:
        for chat in story["chats"]:
            _tell(write, chat, named)
        scenes = [_derive(write, Kind.SCENE, s["text"], [named[name] for name in s["from"]]) for s in story["scenes"]]
        _derive(write, Kind.PERSONA, story["persona"], [*scenes, named["brief"]])
        for layer in (pace.SCENES, pace.PERSONA):
            # Or a real model would be paid to write them again.
            layer.mark_read(user.memories.values_list("pk", "version"))
    # Their secrets are dropped, so they serve only to ask as a client in the playground.
    issue_client_token(user, client="chat-app")
    issue_client_token(user, client="travel-agent", namespaces=["travel"], read_only=True)
    chats = story["chats"]
    usage.count(project, inserts=len(chats), flushes=sum("summary" in chat for chat in chats))
    return user


def _tell(write: Write, chat: dict[str, Any], named: dict[str, Memory]) -> None:
    at = now() - timedelta(days=chat["days_ago"])
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(chat["messages"])]
    blob = GeneralBlob(
        namespace=DEFAULT, client=chat["client"], session=chat["session"], data={"messages": messages}, created_at=at
    )
    record = recording.prepare(write.user, blob)
    record.buffer_entry.created_at = record.buffer_entry.updated_at = at
    with flushing.arrival(write, DEFAULT):
        recording.store(write, [record])
    entry = BufferZone.objects.filter(blob=blob)
    if "error" in chat:
        entry.update(status=Status.FAILED, attempts=MAX_ATTEMPTS, error=chat["error"], reply=chat["reply"])
    elif "summary" in chat:
        _distil(write, chat, record, named)
        entry.update(status=Status.DONE)


def _distil(write: Write, chat: dict[str, Any], record: recording.Record, named: dict[str, Memory]) -> None:
    at, findings = record.blob.created_at, []
    for told in chat["memories"]:
        topic, _, sub_topic = told.get("slot", "").partition("::")
        draft = Memory(
            namespace=DEFAULT,
            kind=Kind.PROFILE if topic else Kind.NOTE,
            content=told["text"],
            topic=topic,
            sub_topic=sub_topic,
            **{name: told[name] for name in ("type", "importance") if name in told},
            **dict.fromkeys(("said_at", "valid_from", "created_at", "updated_at"), at),
        )
        sources, target = [record.messages[number - 1] for number in told["from"]], named.get(told.get("replaces"))
        findings.append(Finding("replace" if target else "add", draft, sources, target.pk if target else None))
        if not target:
            named[told["name"]] = draft
    distillation = Distillation(
        findings=findings,
        summaries=[chat["summary"]],
        tags=[{"tag": "mood", "value": chat["mood"]}] if "mood" in chat else None,
        replies=[json.dumps({"memories": chat["memories"], "summary": chat["summary"]})],
        shown=dict(write.user.memories.values_list("pk", "version")),
    )
    event = apply(write, DEFAULT, [record.blob.pk], record.messages, distillation)
    UserEvent.objects.filter(pk=event.pk).update(created_at=at)
    for told in chat["memories"]:
        if told.get("archived"):
            store.revise(write, named[told["name"]], author="demo", reason="edited", state=State.ARCHIVED)


def _derive(write: Write, kind: Kind, text: str, sources: list[Memory]) -> Memory:
    memory = Memory(kind=kind, namespace=DEFAULT)
    material.save(write, memory, text, sources, reason="created")
    return memory
