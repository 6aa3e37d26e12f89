"""Listing, tracing and editing a user's memories."""

from functools import partial
from itertools import pairwise
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.timezone import now
from django.views.decorators.http import require_POST

from memobase.access import Access
from memobase.console.diffs import diff
from memobase.console.forms import MemoryEditForm, MemoryFilter, MemoryForm, VersionForm
from memobase.console.models import Role
from memobase.console.pages.responses import dialog, done, go_to, paged, part, submitted, user_page
from memobase.console.staff import Rights, staff_of
from memobase.errors import Conflict, Invalid
from profiles import reading
from profiles.editing import create_memory, edit_memory
from profiles.forgetting import forget_memory
from profiles.models import Memory, State
from profiles.schemas import MemoryEdit, NewMemory

VERSIONS_SHOWN, SOURCES_SHOWN = 20, 50


def listing(request: HttpRequest, user_pk: int) -> HttpResponse:
    staff = staff_of(request)
    user, form = staff.user(user_pk), MemoryFilter(request.GET)
    wanted = form.cleaned_data if form.is_valid() else {}
    every = reading.memories(Access(user.project), user).order_by("-created_at")
    rows = every.filter(Q(state=State.ARCHIVED) | Q(expires_at__lte=now())) if wanted.get("state") else every.current()
    if kind := wanted.get("kind"):
        rows = rows.filter(kind=kind)
    if words := wanted.get("q"):
        rows = rows.filter(Q(content__icontains=words) | Q(topic__icontains=words) | Q(sub_topic__icontains=words))
        if not staff.rights(user.project).sees_raw_text:
            # A masked value could otherwise be spelt out by trying filters. Memories with secrets are private.
            rows = rows.none() if any(map(str.isdigit, words)) else rows.filter(private=False)
    return user_page(request, user, "memories", form=form, memories=paged(request, rows))


def trace(request: HttpRequest, user_pk: int, memory_id: UUID) -> HttpResponse:
    staff = staff_of(request)
    user = staff.user(user_pk)
    memory, rights = reading.memory(Access(user.project), user, memory_id), staff.rights(user.project)
    versions = list(memory.history.order_by("-pk")[: VERSIONS_SHOWN + 1])
    # Words that lost, or were merged in, never stood as this memory, so later ones are not compared with them.
    numbered = [version for version in versions if version.version]
    earlier = {new.pk: old.content for new, old in pairwise(numbered)}
    words = partial(rights.words_of, memory)
    history = [
        (version, diff(words(earlier.get(version.pk, version.content)), words(version.content)))
        for version in versions[:VERSIONS_SHOWN]
    ]
    said = memory.sources.filter(parent=None).select_related("message").order_by("-message__seq")
    related = reading.memories(Access(user.project), user).order_by("created_at")
    return user_page(
        request,
        user,
        "trace",
        memory=memory,
        history=history,
        said=list(said[:SOURCES_SHOWN])[::-1],
        parents=related.filter(yields__memory=memory)[:SOURCES_SHOWN],
        children=related.filter(sources__parent=memory)[:SOURCES_SHOWN],
    )


def _filled(typed: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in typed.items() if value != ""}


def add(request: HttpRequest, user_pk: int) -> HttpResponse:
    staff = staff_of(request)
    user = staff.user(user_pk, Role.OPERATOR)

    def create(typed: dict[str, Any]) -> HttpResponse:
        memory = create_memory(Access(user.project), user, NewMemory(**_filled(typed)), author=staff.author)
        staff.audit("added a memory", user.project_id, memory)
        return done("Added.")

    return dialog(request, "Add a memory", create, MemoryForm(submitted(request)), button="Add")


def _edit_form(request: HttpRequest, rights: Rights, memory: Memory) -> MemoryEditForm:
    initial = {name: getattr(memory, name) for name in MemoryEditForm.base_fields}
    shown = rights.shown(initial) | {"content": rights.words_of(memory)}
    form = MemoryEditForm(submitted(request), initial=shown)
    for name, field in form.fields.items():
        if shown[name] != initial[name]:
            # Saving would put the mask in place of the value.
            field.disabled, field.help_text = True, "It holds a masked value, so changing it needs raw text."
    return form


def edit(request: HttpRequest, user_pk: int, memory_id: UUID) -> HttpResponse:
    staff = staff_of(request)
    user = staff.user(user_pk, Role.OPERATOR)
    access, rights = Access(user.project), staff.rights(user.project)
    form = _edit_form(request, rights, reading.memory(access, user, memory_id))

    def save(typed: dict[str, Any]) -> HttpResponse:
        changed = {name: typed[name] for name in form.changed_data if name != "version"}
        if not changed:
            return done("Nothing was changed.")
        if cleared := changed.keys() - _filled(changed).keys():
            raise Invalid(f"{form[cleared.pop()].label} can be renamed, but not removed.")
        try:
            memory = edit_memory(
                access, user, memory_id, MemoryEdit(version=typed["version"], **changed), author=staff.author
            )
        except Conflict:
            newer = reading.memory(access, user, memory_id)
            if newer.version == typed["version"]:
                raise
            return _both_versions(request, rights, newer, form)
        staff.audit("edited a memory", user.project_id, memory, ", ".join(changed))
        return done("Saved.")

    return dialog(request, "Edit the memory", save, form)


def _both_versions(request: HttpRequest, rights: Rights, newer: Memory, form: MemoryEditForm) -> HttpResponse:
    """The form keeps what was typed, and now stands on the newer version."""
    form.data = {**request.POST.dict(), "version": newer.version}
    theirs = rights.words_of(newer)
    conflict = {
        "newer": newer,
        "theirs": theirs,
        "yours": diff(theirs, form.cleaned_data["content"]),
        "others": [(form[n].label, form.initial[n]) for n in form.changed_data if n not in ("content", "version")],
    }
    return part(request, "dialog", title="Edit the memory", form=form, button="Save mine over it", conflict=conflict)


@require_POST
def archive(request: HttpRequest, user_pk: int, memory_id: UUID) -> HttpResponse:
    staff = staff_of(request)
    user, form = staff.user(user_pk, Role.OPERATOR), VersionForm(request.POST)
    if not form.is_valid():
        raise Invalid("version: name the version that you saw.")
    archived = "restore" not in request.POST
    change = MemoryEdit(version=form.cleaned_data["version"], archived=archived)
    memory = edit_memory(Access(user.project), user, memory_id, change, author=staff.author)
    staff.audit("archived a memory" if archived else "restored a memory", user.project_id, memory)
    return done("Archived." if archived else "Restored.")


def delete(request: HttpRequest, user_pk: int, memory_id: UUID) -> HttpResponse:
    staff = staff_of(request)
    user = staff.user(user_pk, Role.OPERATOR)
    memory = reading.memory(Access(user.project), user, memory_id)

    def forget(_: Any) -> HttpResponse:
        forget_memory(Access(user.project), user, memory_id)
        staff.audit("deleted a memory", user.project_id, memory)
        is_on_its_page = str(memory_id) in request.headers.get("HX-Current-URL", "")
        return go_to(reverse("admin:user_memories", args=[user.pk])) if is_on_its_page else done("Deleted.")

    warning = "It is deleted for good, with its history. Archiving can be undone."
    quote = staff.rights(user.project).words_of(memory)
    return dialog(request, "Delete this memory?", forget, button="Delete", warning=warning, quote=quote)
