"""Who has which role in a project."""

from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse

from memobase.console.forms import MemberForm
from memobase.console.models import Membership, Role
from memobase.console.pages.responses import dialog, done, project_page, submitted
from memobase.console.staff import staff_of
from memobase.errors import Invalid


def listing(request: HttpRequest, project_id: str) -> HttpResponse:
    project = staff_of(request).project(project_id, Role.ADMINISTRATOR)
    members = project.memberships.select_related("account").order_by("-role", "account__username")
    return project_page(request, project, "staff", members=members)


def set_role(request: HttpRequest, project_id: str) -> HttpResponse:
    staff = staff_of(request)
    project = staff.project(project_id, Role.ADMINISTRATOR)
    form = MemberForm(submitted(request), initial=request.GET.dict())

    def save(typed: dict[str, Any]) -> HttpResponse:
        account = User.objects.filter(username=typed.pop("username"), is_staff=True).first()
        if account is None:
            raise Invalid("There is no staff account of that name.")
        has_it = project.memberships.filter(account=account, sees_raw_text=True).exists()
        if typed["sees_raw_text"] and not has_it and not staff.rights(project).sees_raw_text:
            raise Invalid("Only someone who sees raw text can let others see it.")
        member, _ = project.memberships.update_or_create(account=account, defaults=typed)
        detail = f"{account}: {member.get_role_display().lower()}{', raw text' if member.sees_raw_text else ''}"
        staff.audit("set a role", project.pk, member, detail)
        return done("Saved.")

    return dialog(request, f"A role in {project}", save, form)


def remove(request: HttpRequest, project_id: str, member_id: int) -> HttpResponse:
    staff = staff_of(request)
    project = staff.project(project_id, Role.ADMINISTRATOR)
    member = staff.find(Membership.objects.filter(project=project), "project", member_id)

    def end(_: Any) -> HttpResponse:
        staff.audit("removed a role", project.pk, member, str(member.account))
        member.delete()
        return done("Removed.")

    warning = "They lose sight of this project. Their account stays."
    return dialog(request, f"Remove {member.account}?", end, button="Remove", warning=warning)
