"""The base of every list: limited to the reader's projects, read-only, and as quick at a million rows as at ten."""

from typing import Any

from django.contrib.admin import ShowFacets
from django.contrib.admin.utils import unquote
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from unfold.admin import ModelAdmin
from unfold.contrib.filters.admin import DropdownFilter, TextFilter
from unfold.views import ChangeList

from memobase.console.counting import BoundedPaginator
from memobase.console.models import Role
from memobase.console.staff import staff_of
from memobase.errors import NotFound
from memobase.models import Project
from memobase.text import storable
from memobase.users import canonical_id


class LinkedChangeList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        if not (self.has_active_filters or self.query):
            # Or the heading offers to show all of what is already all.
            self.full_result_count = self.result_count

    def url_for_result(self, result: Model) -> str:
        name = self.model_admin.page_name
        return reverse(f"admin:{name}", args=[result.pk]) if name else super().url_for_result(result)


class ScopedAdmin(ModelAdmin):
    # From a row to its project. Rows that have none are for superusers.
    project_path: str | None = "project"
    role = Role.VIEWER
    # The console's own page for a row, if it has one.
    page_name = ""

    actions: Any = None
    paginator = BoundedPaginator
    list_per_page = 50
    list_max_show_all = 0
    list_filter_submit = True
    show_full_result_count = False
    show_facets = ShowFacets.NEVER
    sortable_by: Any = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows, staff = super().get_queryset(request), staff_of(request)
        if self.project_path is None:
            return rows if staff.is_superuser else rows.none()
        return staff.scoped(rows, self.project_path, self.role)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        staff = staff_of(request)
        return staff.has_anywhere(self.role) if self.project_path else staff.is_superuser

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """A direct write would leave versions, the index and the feed behind."""
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Django allows a filter on any column, by which a secret could be spelt out."""
        return any(lookup == getattr(offered, "parameter_name", None) for offered in self.list_filter)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return LinkedChangeList

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return redirect(f"admin:{self.page_name}", self.row(request, object_id).pk)

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:audit")

    def row(self, request: HttpRequest, object_id: str) -> Any:
        found = self.get_object(request, storable(unquote(object_id)))
        if found is None:
            raise NotFound(f"There is no such {self.opts.verbose_name}.")
        return found


class ProjectFilter(DropdownFilter):
    title, parameter_name = "project", "project"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        self.path = model_admin.project_path
        return list(staff_of(request).scoped(Project.objects.order_by("pk"), "pk").values_list("pk", "pk"))

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(**{self.path: storable(self.value())}) if self.value() else queryset


class UserFilter(TextFilter):
    title, parameter_name = "user id", "user"

    def lookups(self, request: HttpRequest, model_admin: Any) -> tuple[()]:
        self.path = model_admin.project_path.removesuffix("project") or "user__"
        return ()

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(**{f"{self.path}external_id": canonical_id(self.value())}) if self.value() else queryset
