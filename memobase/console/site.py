"""The admin site: its menu, its search box, and how a refusal is shown."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth import REDIRECT_FIELD_NAME
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from unfold.dataclasses import SearchResult
from unfold.sites import UnfoldAdminSite

from memobase.console.models import Role
from memobase.console.staff import staff_of
from memobase.errors import Forbidden, NotFound, Problem
from memobase.models import EndUser, Project
from memobase.text import storable

SEARCH_RESULTS = 10


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    if not site.has_permission(request):
        return []
    staff = staff_of(request)
    menu = [
        ("Dashboard", "monitoring", "index", "", True),
        ("Users", "group", "memobase_enduser_changelist", "/admin/users/", True),
        ("Buffers", "inbox", "buffer_bufferzone_changelist", "/admin/buffers/", True),
        ("Projects", "folder", "memobase_project_changelist", "/admin/projects/", True),
        ("Staff", "badge", "console_account_changelist", "", staff.is_superuser),
        ("Audit log", "history", "audit", "", staff.has_anywhere(Role.ADMINISTRATOR)),
        ("All tables", "table", "tables", "", True),
    ]
    items = [
        {"title": title, "icon": icon, "link": reverse(f"admin:{name}")}
        | ({"active": True} if pages and request.path.startswith(pages) else {})
        for title, icon, name, pages, is_shown in menu
        if is_shown
    ]
    return [{"items": items}]


class ConsoleSite(UnfoldAdminSite):
    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Callable[..., Any]:
        @wraps(view)
        def explained(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                return view(request, *args, **kwargs)
            except Http404:
                return self._refusal(request, NotFound("There is no such page."))
            except PermissionDenied:
                return self._refusal(request, Forbidden("Your role does not allow this."))
            except Problem as problem:
                return self._refusal(request, problem)

        return super().admin_view(explained, cacheable)

    def _refusal(self, request: HttpRequest, problem: Problem) -> HttpResponse:
        if "HX-Request" in request.headers:
            return HttpResponse(problem.detail, "text/plain; charset=utf-8", problem.status)
        title = {403: "Not allowed", 404: "Not found"}.get(problem.status, "Not done")
        context = {**self.each_context(request), "title": title, "problem": problem}
        return TemplateResponse(request, "console/refused.html", context, status=problem.status)

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if request.method == "GET" and REDIRECT_FIELD_NAME not in request.GET:
            # Unfold's form has no field for it, and Django's default is a page that we do not have.
            return redirect(f"{request.path}?{REDIRECT_FIELD_NAME}={reverse('admin:index')}")
        return super().login(request, extra_context)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:tables")

    def search(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Unfold's own caches its results, which would outlast a membership or a forgotten user."""
        started, staff, term = time.monotonic(), staff_of(request), storable(request.GET.get("s", "")).strip()
        if not term:
            return HttpResponse()
        projects = staff.scoped(Project.objects.filter(id__icontains=term), "pk")[:SEARCH_RESULTS]
        users = staff.scoped(EndUser.objects.filter(deleted_at=None, external_id__icontains=term))[:SEARCH_RESULTS]
        results = [
            *(SearchResult(row.pk, "Project", reverse("admin:project", args=[row.pk]), "folder") for row in projects),
            *(
                SearchResult(str(row), f"User in {row.project_id}", reverse("admin:user", args=[row.pk]), "person")
                for row in users
            ),
            *self._search_apps(self.get_app_list(request), term.lower()),
        ]
        pages = Paginator(results, len(results) or 1)
        context = {"page_obj": pages, "results": results, "page_counter": 0}
        context["execution_time"] = time.monotonic() - started
        return TemplateResponse(
            request, "unfold/helpers/command_results.html", context, headers={"HX-Trigger": "search"}
        )


site = ConsoleSite()
