from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from memobase.console.admin.scoped import ProjectFilter, ScopedAdmin
from memobase.console.sample import is_sample
from memobase.console.site import site
from memobase.console.staff import staff_of
from memobase.console.templatetags.console import ago, badge
from memobase.models import EndUser, Project
from memobase.usage import with_tokens


@admin.register(EndUser, site=site)
class UserAdmin(ScopedAdmin):
    page_name = "user"
    list_display = ("name", "owner", "changes", "last_change", "first_seen")
    list_filter = (ProjectFilter,)
    search_fields = ("external_id",)
    search_help_text = "Search by user id"
    ordering = ("-updated_at",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).filter(deleted_at=None)

    @admin.display(description="User")
    def name(self, user: EndUser) -> str:
        return format_html('<span class="clip">{}</span> {}', user, badge("sample") if is_sample(user) else "")

    @admin.display(description="Project")
    def owner(self, user: EndUser) -> str:
        return user.project_id

    def changes(self, user: EndUser) -> str:
        return f"{user.seq:,}"

    def last_change(self, user: EndUser) -> str:
        return ago(user.updated_at)

    def first_seen(self, user: EndUser) -> str:
        return ago(user.created_at)


@admin.register(Project, site=site)
class ProjectAdmin(ScopedAdmin):
    project_path, page_name = "pk", "project"
    list_display = ("id", "state", "tokens_this_month", "quota", "created")
    search_fields = ("id",)
    ordering = ("id",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return with_tokens(super().get_queryset(request))

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return staff_of(request).is_superuser

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return redirect("admin:project_create")

    def state(self, project: Project) -> str:
        return badge("suspended" if project.suspended else "active")

    def tokens_this_month(self, project: Any) -> str:
        return f"{project.spent:,}"

    def quota(self, project: Project) -> str:
        return "Unlimited" if project.token_quota is None else f"{project.token_quota:,}"

    def created(self, project: Project) -> str:
        return ago(project.created_at)
