"""What staff did, and every key or token that was issued or revoked, by whatever means."""

from datetime import datetime

from django import forms
from django.db.models import CharField, Exists, OuterRef, Value
from django.db.models.functions import Cast, Concat
from django.http import HttpRequest, HttpResponse
from django.utils.timezone import now

from memobase.console.models import AuditEntry, Role
from memobase.console.pages.responses import PER_PAGE, page
from memobase.console.staff import Staff, staff_of
from memobase.errors import Forbidden
from memobase.models import Credential

ISSUED, REVOKED = "issued a credential", "revoked a credential"


class Position(forms.Form):
    before = forms.DateTimeField(required=False)


def audit_log(request: HttpRequest) -> HttpResponse:
    staff = staff_of(request)
    if not staff.has_anywhere(Role.ADMINISTRATOR):
        raise Forbidden("The audit log needs the administrator role.")
    position = Position(request.GET)
    before = (position.is_valid() and position.cleaned_data["before"]) or now()
    by_staff = staff.scoped(AuditEntry.objects.filter(at__lt=before), role=Role.ADMINISTRATOR).order_by("-at")
    entries = [
        *by_staff[: PER_PAGE + 1],
        *_elsewhere(staff, ISSUED, "created_at", before),
        *_elsewhere(staff, REVOKED, "revoked_at", before),
    ]
    entries.sort(key=lambda entry: entry.at, reverse=True)
    older = entries[PER_PAGE - 1].at.isoformat() if len(entries) > PER_PAGE else None
    return page(request, "audit", "Audit log", entries=entries[:PER_PAGE], older=older)


def _elsewhere(staff: Staff, action: str, field: str, before: datetime) -> list[AuditEntry]:
    """The API and the commands know nothing of the console, so their part is read from the credentials themselves."""
    target = Concat(Value("credential "), Cast(OuterRef("pk"), CharField()))
    by_staff = AuditEntry.objects.filter(action=action, target=target)
    rows = staff.scoped(
        Credential.objects.filter(~Exists(by_staff), **{f"{field}__lt": before}), role=Role.ADMINISTRATOR
    )
    return [
        AuditEntry(
            at=getattr(row, field),
            project_id=row.project_id,
            action=action,
            target=f"credential {row.pk}",
            detail=kind_of(row),
        )
        for row in rows.order_by(f"-{field}")[: PER_PAGE + 1]
    ]


def kind_of(credential: Credential) -> str:
    return f"client token of user {credential.user_id}" if credential.user_id else "project key"
