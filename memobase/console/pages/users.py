"""What is known of one person."""

from collections import defaultdict
from typing import Any

from django.contrib import messages
from django.db.models import Count, Max, Min, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from blobs.models import Message
from buffer.forgetting import count_user_data, forget_user
from buffer.status import status_of
from memobase.access import Access
from memobase.console import buffer_actions
from memobase.console.models import Role
from memobase.console.pages.responses import dialog, done, go_to, paged, user_page
from memobase.console.staff import staff_of
from profiles import reading
from profiles.models import EventBlob, Kind, Memory
from sync.transfer.exporting import export_lines

# The Memories tab pages through all of them.
SHOWN = {Kind.PERSONA: 5, Kind.SCENE: 12, Kind.PROFILE: 100, Kind.NOTE: 6}
SESSIONS_SHOWN, SESSIONS_FROM_MESSAGES = 100, 20_000


def overview(request: HttpRequest, user_pk: int) -> HttpResponse:
    user = staff_of(request).user(user_pk)
    access = Access(user.project)
    current = reading.memories(access, user).current().order_by("-updated_at")
    shown = {kind.value: list(current.filter(kind=kind)[:limit]) for kind, limit in SHOWN.items()}
    topics: dict[str, list[Memory]] = defaultdict(list)
    for row in sorted(shown[Kind.PROFILE], key=lambda row: (row.topic, row.sub_topic)):
        topics[row.topic].append(row)
    has_more = {kind.value: len(shown[kind]) == limit for kind, limit in SHOWN.items()}
    status = status_of(access, user)
    return user_page(request, user, "overview", shown=shown, has_more=has_more, topics=dict(topics), status=status)


def timeline(request: HttpRequest, user_pk: int) -> HttpResponse:
    user = staff_of(request).user(user_pk)
    first_entry = EventBlob.objects.filter(event=OuterRef("pk")).order_by("blob__created_at")
    events = reading.events(Access(user.project), user).defer("reply").order_by("-created_at")
    events = events.annotate(entry_id=Subquery(first_entry.values("blob__buffer_entry")[:1]))
    return user_page(request, user, "timeline", events=paged(request, events))


def sessions(request: HttpRequest, user_pk: int) -> HttpResponse:
    user = staff_of(request).user(user_pk)
    said = Message.objects.filter(user=user)
    # A session is named by one of its messages, so that its own name, which is a client's text, stays out of URLs.
    seq = request.GET.get("at", "")
    opened = said.filter(seq=seq).first() if seq.isdecimal() and len(seq) < 19 else said.order_by("-seq").first()
    start = said.order_by("-seq").values_list("seq", flat=True)[SESSIONS_FROM_MESSAGES : SESSIONS_FROM_MESSAGES + 1]
    recent = said.filter(seq__gt=next(iter(start), 0)).values("namespace", "session")
    found = recent.annotate(count=Count("seq"), began=Min("at"), latest=Max("seq")).order_by("-latest")
    chat = said.filter(namespace=opened.namespace, session=opened.session) if opened else said.none()
    newest_first = paged(request, chat.order_by("-seq"))
    context = {"sessions": found[:SESSIONS_SHOWN], "opened": opened, "chat": newest_first}
    return user_page(request, user, "sessions", **context, lines=list(newest_first)[::-1])


@require_POST
def flush_now(request: HttpRequest, user_pk: int) -> HttpResponse:
    staff = staff_of(request)
    queued = buffer_actions.flush(staff, staff.user(user_pk, Role.OPERATOR).buffer.all())
    return done(f"Queued for distilling: {queued}." if queued else "Nothing was waiting.")


@require_POST
def export(request: HttpRequest, user_pk: int) -> StreamingHttpResponse:
    staff = staff_of(request)
    user = staff.user(user_pk, Role.OPERATOR, raw=True)
    staff.audit("exported a user", user.project_id, user)
    disposition = content_disposition_header(True, f"memobase-user-{user.pk}.jsonl") or ""
    lines = export_lines(Access(user.project), user)
    return StreamingHttpResponse(lines, "application/jsonl", headers={"Content-Disposition": disposition})


def forget(request: HttpRequest, user_pk: int) -> HttpResponse:
    staff = staff_of(request)
    user = staff.user(user_pk, Role.ADMINISTRATOR)

    def forget_them(_: Any) -> HttpResponse:
        forget_user(Access(user.project), user)
        staff.audit("forgot a user", user.project_id, user)
        messages.success(request, "The user is forgotten.")
        return go_to(reverse("admin:memobase_enduser_changelist"))

    warning = "All of this is deleted for good, and their client tokens stop working."
    return dialog(
        request, f"Forget {user}?", forget_them, button="Forget", warning=warning, counts=count_user_data(user)
    )
