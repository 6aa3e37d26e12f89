"""Project keys and client tokens."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Max
from django.http import HttpRequest, HttpResponse
from django.utils.timezone import now

from memobase.api.tokens import NewToken
from memobase.cli.bootstrap import ACCESS_TOKEN_KEY
from memobase.console.forms import KeyForm, TokenForm
from memobase.console.models import Role
from memobase.console.pages.audit import ISSUED, REVOKED, kind_of
from memobase.console.pages.responses import dialog, done, paged, project_page, shown_once, submitted, user_page
from memobase.console.staff import staff_of
from memobase.credentials import issue_client_token, issue_project_key, revoke
from memobase.errors import Invalid
from memobase.models import Credential

USABLE_FIRST = (F("revoked_at").desc(nulls_first=True), "-created_at")
RECENT_BLOBS, TOKENS_SHOWN = 1000, 10


def keys(request: HttpRequest, project_id: str) -> HttpResponse:
    project = staff_of(request).project(project_id)
    tokens = project.credentials.filter(user__isnull=False, revoked_at=None).select_related("user")
    rows = project.credentials.filter(user=None).order_by(*USABLE_FIRST)
    return project_page(
        request, project, "keys", keys=paged(request, rows), tokens=tokens.order_by("-created_at")[:TOKENS_SHOWN]
    )


def clients(request: HttpRequest, user_pk: int) -> HttpResponse:
    user = staff_of(request).user(user_pk)
    recent = user.blobs.filter(pk__in=user.blobs.order_by("-created_at").values("pk")[:RECENT_BLOBS])
    writers = recent.values("client").annotate(count=Count("pk"), latest=Max("created_at")).order_by("-latest")
    tokens = paged(request, user.tokens.order_by(*USABLE_FIRST))
    return user_page(request, user, "clients", tokens=tokens, writers=writers[:TOKENS_SHOWN])


def issue_key(request: HttpRequest, project_id: str) -> HttpResponse:
    staff = staff_of(request)
    project = staff.project(project_id, Role.ADMINISTRATOR, raw=True)

    def issue(typed: dict[str, Any]) -> HttpResponse:
        if typed["name"] == ACCESS_TOKEN_KEY:
            raise Invalid(f"The name {ACCESS_TOKEN_KEY} is kept for the key that the variable sets.")
        key, secret = issue_project_key(project, name=typed["name"])
        staff.audit(ISSUED, project.pk, key, kind_of(key))
        return shown_once(request, "The new key", secret)

    return dialog(request, "New project key", issue, KeyForm(submitted(request)), button="Create")


def issue_token(request: HttpRequest, user_pk: int) -> HttpResponse:
    staff = staff_of(request)
    user = staff.user(user_pk, Role.ADMINISTRATOR, raw=True)

    def issue(typed: dict[str, Any]) -> HttpResponse:
        days = typed.pop("days")
        wanted = NewToken(**typed, expires_at=now() + timedelta(days=days) if days else None)
        token, secret = issue_client_token(user, **dict(wanted))
        staff.audit(ISSUED, user.project_id, token, kind_of(token))
        return shown_once(request, "The new token", secret)

    return dialog(request, "New client token", issue, TokenForm(submitted(request)), button="Create")


def revoke_one(request: HttpRequest, credential_id: UUID) -> HttpResponse:
    staff = staff_of(request)
    credential = staff.find(Credential.objects.select_related("project"), "project", credential_id)
    staff.rights(credential.project).require(Role.ADMINISTRATOR)

    def stop(_: Any) -> HttpResponse:
        revoke(credential)
        staff.audit(REVOKED, credential.project_id, credential, kind_of(credential))
        return done("Revoked.")

    warning = "It stops working at once, and its open sockets are closed."
    if credential.name == ACCESS_TOKEN_KEY and not credential.user_id:
        warning += " Change or unset ACCESS_TOKEN too, or the next start brings it back."
    return dialog(request, f"Revoke {credential}?", stop, button="Revoke", warning=warning)
