"""Creating a project, and its settings."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from memobase import usage
from memobase.conf import config
from memobase.console.forms import NewProjectForm, ProjectForm
from memobase.console.models import Role
from memobase.console.pages.responses import attempt, page, part, project_page, submitted
from memobase.console.staff import staff_of
from memobase.errors import Forbidden
from memobase.monitoring import diagnosis
from memobase.projects import create_project

MASKING = ("masked_kinds", "mask_before_storage")


def create(request: HttpRequest) -> HttpResponse:
    staff, form = staff_of(request), NewProjectForm(submitted(request))
    if not staff.is_superuser:
        raise Forbidden("Only a superuser can create a project.")

    def make(typed: dict[str, Any]) -> HttpResponse:
        project = create_project(typed["id"])
        staff.audit("created a project", project.pk, project)
        return redirect("admin:project", project.pk)

    return attempt(form, make) or page(request, "project/new", "New project", form=form)


def settings(request: HttpRequest, project_id: str) -> HttpResponse:
    staff = staff_of(request)
    project = staff.project(project_id, Role.ADMINISTRATOR if request.method == "POST" else Role.VIEWER)
    rights, spent = staff.rights(project), usage.tokens_this_month(project)
    # A form writes what was typed into its instance, valid or not, so it gets its own.
    form = ProjectForm(submitted(request), instance=staff.project(project_id))
    for name, field in form.fields.items():
        field.disabled = not (rights.hands_out_access if name in MASKING else rights.administers)
    if form.is_valid():
        if form.changed_data:
            form.instance.save(update_fields=form.changed_data)
            staff.audit("changed settings", project.pk, project, ", ".join(form.changed_data))
        messages.success(request, "Saved.")
        return redirect(request.path)
    model = config.best_llm_model if config.has_llm else None
    return project_page(request, project, "settings", form=form, spent=spent, model=model)


@require_POST
def test_model(request: HttpRequest, project_id: str) -> HttpResponse:
    staff = staff_of(request)
    project = staff.project(project_id, Role.OPERATOR)
    staff.audit("tested the model", project.pk, project)
    return part(request, "findings", findings=[*diagnosis.model(project), *diagnosis.embedder()])
