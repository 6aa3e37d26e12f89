"""Asking and telling as a client would, with the workings shown."""

import re
import time
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils.timezone import now
from django.views.decorators.http import require_POST

from blobs.messages import ChatMessage
from buffer import flushing
from buffer.recording import record
from memobase.access import Access, Namespace
from memobase.console.forms import MessageForm, QueryForm
from memobase.console.left_out import left_out
from memobase.console.models import Role
from memobase.console.pages.buffers import journey_of
from memobase.console.pages.responses import attempt, part, submitted, user_page
from memobase.console.staff import Rights, staff_of
from memobase.errors import Forbidden, Invalid
from memobase.models import Credential, EndUser
from memobase.schemas import Input
from profiles.recall.context import build_context
from profiles.recall.ranking import WEIGHTS
from profiles.recall.schemas import ContextRequest, Result, SearchRequest
from profiles.recall.search import search

RESULTS = 20
SESSION = "playground"


class Destination(Input):
    namespace: Namespace


def playground(request: HttpRequest, user_pk: int) -> HttpResponse:
    """Queries are posted, which keeps them out of proxies' logs and the browser's history."""
    staff = staff_of(request)
    user, form = staff.user(user_pk), QueryForm(submitted(request))
    rights = staff.rights(user.project)
    tokens = user.tokens.filter(Q(expires_at=None) | Q(expires_at__gt=now()), revoked_at=None).order_by("name")
    form.fields["client"].queryset = tokens  # type: ignore[attr-defined]
    if request.method != "POST":
        return user_page(request, user, "playground", form=form, message_form=MessageForm(auto_id="send_%s"))
    answer = attempt(form, lambda typed: part(request, "recall", **_recall(rights, user, typed)))
    return answer or part(request, "errors", form=form)


def _access_of(user: EndUser, token: Credential | None) -> Access:
    if token is None:
        return Access(user.project)
    return Access(user.project, token.pk, user.pk, token.name, tuple(token.namespaces), tuple(token.groups))


def _recall(rights: Rights, user: EndUser, typed: dict[str, Any]) -> dict[str, Any]:
    if not rights.sees_raw_text and re.search(r"\d{3}", typed["query"]):
        # What a number matches would give a masked phone number away, a few digits at a time.
        raise Invalid("A query with three or more digits in a row needs the permission to see raw text.")
    access, asked = _access_of(user, typed["client"]), {"query": typed["query"], "namespaces": typed["namespaces"]}
    searched, wanted = (
        SearchRequest(**asked, limit=RESULTS, explain=True),
        ContextRequest(**asked, max_tokens=typed["max_tokens"]),
    )
    try:
        caller = access.for_recall(searched.namespaces)
    except Forbidden as refusal:
        # It is the client who is refused here, not the member of staff.
        raise Invalid(refusal.detail) from None
    started = time.perf_counter()
    results = search(access, user, searched, is_recall=False).results
    milliseconds = (time.perf_counter() - started) * 1000
    context = build_context(access, user, wanted, is_recall=False)
    widest = max((sum(max(share, 0) for share in (result.explain or {}).values()) for result in results), default=0)
    return {
        "person": user,
        "rights": rights,
        "results": [(result, _shares(result, widest)) for result in results],
        "milliseconds": milliseconds,
        "context": context,
        "budget": wanted.max_tokens,
        "in_context": {item.id for item in context.items},
        "left_out": left_out(caller, user, searched.query, with_private=rights.sees_raw_text),
    }


def _shares(result: Result, widest: float) -> list[dict[str, Any]]:
    hues = {name: round(265 + 137.5 * number) % 360 for number, name in enumerate(WEIGHTS)}
    return [
        {
            "name": name.replace("_", " "),
            "value": share,
            "hue": hues[name],
            "percent": 100 * max(share, 0) / (widest or 1),
        }
        for name, share in sorted((result.explain or {}).items(), key=lambda item: -item[1])
    ]


@require_POST
def send(request: HttpRequest, user_pk: int) -> HttpResponse:
    staff = staff_of(request)
    user, form = staff.user(user_pk, Role.OPERATOR), MessageForm(request.POST)

    def say(typed: dict[str, Any]) -> HttpResponse:
        access, namespace = Access(user.project), Destination(namespace=typed["namespace"]).namespace
        data = {"messages": [ChatMessage(role="user", content=typed["content"]).as_stored()]}
        recorded = record(access, user, data, namespace=namespace, session=SESSION, client=staff.author)
        staff.audit("sent a message", user.project_id, recorded.blob)
        if typed["flush"]:
            flushing.flush(access.narrowed([namespace]), user)
        return part(request, "journey", **journey_of(request, user.buffer.get(blob=recorded.blob)))

    return attempt(form, say) or part(request, "errors", form=form)
