"""The few kinds of answer that pages give. console.js opens a dialog for a form, and refreshes the page once done."""

import json
from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.forms import BaseForm, Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from pydantic import ValidationError

from memobase.console.counting import BoundedPaginator
from memobase.console.site import site
from memobase.console.staff import staff_of
from memobase.errors import Conflict, Invalid, QuotaSpent, field_errors
from memobase.models import EndUser, Project

PER_PAGE = 40


def page(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    return render(request, f"console/{template}.html", {**site.each_context(request), "title": title, **context})


def part(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    return render(request, f"console/parts/{template}.html", context)


def user_page(request: HttpRequest, user: EndUser, tab: str, **context: Any) -> HttpResponse:
    rights = staff_of(request).rights(user.project)
    return page(request, f"user/{tab}", user.external_id, person=user, rights=rights, tab=tab, **context)


def project_page(request: HttpRequest, project: Project, tab: str, **context: Any) -> HttpResponse:
    rights = staff_of(request).rights(project)
    return page(request, f"project/{tab}", project.pk, project=project, rights=rights, tab=tab, **context)


def paged(request: HttpRequest, rows: QuerySet[Any]) -> Any:
    return BoundedPaginator(rows, PER_PAGE).get_page(request.GET.get("page"))


def _announcing(response: HttpResponse, event: str, message: str) -> HttpResponse:
    response["HX-Trigger"] = json.dumps({event: {"message": message, "target": "body"}})
    return response


def done(message: str) -> HttpResponse:
    return _announcing(HttpResponse(status=204), "done", message)


def go_to(url: str) -> HttpResponse:
    return HttpResponse(status=204, headers={"HX-Redirect": url})


def shown_once(request: HttpRequest, title: str, secret: str, **context: Any) -> HttpResponse:
    """The secret is in this answer alone: not in a redirect, a cookie or the session."""
    return _announcing(part(request, "secret", title=title, secret=secret, **context), "refresh", "")


def submitted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def attempt(form: BaseForm, act: Callable[[dict[str, Any]], HttpResponse]) -> HttpResponse | None:
    """Act on a valid form. If a service refuses what was typed, the form says why."""
    if not form.is_valid():
        return None
    try:
        return act(form.cleaned_data)
    except ValidationError as error:
        for item in field_errors(error):
            name = item["field"].partition(".")[0]
            form.add_error(name if name in form.fields else None, item["message"])
    except (Invalid, Conflict, QuotaSpent) as problem:
        form.add_error(None, problem.detail)
    return None


def dialog(
    request: HttpRequest,
    title: str,
    act: Callable[[dict[str, Any]], HttpResponse],
    form: BaseForm | None = None,
    *,
    button: str = "Save",
    **context: Any,
) -> HttpResponse:
    """With no form, it only asks for confirmation."""
    form = form or Form(submitted(request))
    return attempt(form, act) or part(request, "dialog", title=title, form=form, button=button, **context)
