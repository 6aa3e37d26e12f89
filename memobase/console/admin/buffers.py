from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.timezone import now
from unfold.contrib.filters.admin import RadioFilter

from blobs.models import Message
from buffer.models import BufferZone, Status
from memobase.console import buffer_actions
from memobase.console.admin.scoped import ProjectFilter, ScopedAdmin, UserFilter
from memobase.console.counting import count
from memobase.console.models import Role
from memobase.console.pages.responses import page
from memobase.console.site import site
from memobase.console.staff import staff_of
from memobase.console.templatetags.console import ago, badge
from memobase.text import storable

AGES = {"minute": timedelta(minutes=1), "hour": timedelta(hours=1), "day": timedelta(1), "week": timedelta(7)}


class Confirmation(forms.Form):
    asked_at = forms.DateTimeField()


class StateFilter(RadioFilter):
    title, parameter_name = "state", "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Status.choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(status=storable(self.value())) if self.value() else queryset


class AgeFilter(RadioFilter):
    title, parameter_name = "age", "age"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(f"{side}-{name}", f"{side.capitalize()} one {name}") for side in ("under", "over") for name in AGES]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not self.value():
            return queryset
        side, _, name = self.value().partition("-")
        if name not in AGES:
            return queryset.none()
        return queryset.filter(**{"created_at__gt" if side == "under" else "created_at__lte": now() - AGES[name]})


@admin.register(BufferZone, site=site)
class BufferAdmin(ScopedAdmin):
    project_path, page_name = "user__project", "entry"
    list_display = ("begins", "state", "owner", "token_size", "attempts", "age")
    list_filter = (StateFilter, ProjectFilter, UserFilter, AgeFilter)
    list_before_template = "console/parts/buffer_states.html"
    ordering = ("-created_at",)
    actions = ("requeue", "flush", "discard")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        first = Message.objects.filter(blob=OuterRef("blob")).order_by("position").values_list(Left("text", 140))
        rows = super().get_queryset(request).defer("reply").prefetch_related("user")
        return rows.annotate(first_words=Subquery(first[:1]))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(
            request, {"states": Status.choices, "operates": self.has_operate_permission(request)}
        )

    def has_operate_permission(self, request: HttpRequest) -> bool:
        return staff_of(request).has_anywhere(Role.OPERATOR)

    @admin.display(description="Conversation")
    def begins(self, entry: Any) -> str:
        words = entry.first_words or f"A {entry.blob_type} with no text"
        return format_html('<span class="excerpt">{}</span><span class="excerpt cause">{}</span>', words, entry.error)

    def state(self, entry: BufferZone) -> str:
        return badge(entry.status)

    @admin.display(description="User")
    def owner(self, entry: BufferZone) -> str:
        place = f"{entry.user.project_id} · {entry.namespace}"
        return format_html('<span><span class="clip">{}</span><small class="clip">{}</small></span>', entry.user, place)

    def age(self, entry: BufferZone) -> str:
        return ago(entry.created_at)

    @admin.action(description="Requeue failed", permissions=["operate"])
    def requeue(self, request: HttpRequest, entries: QuerySet[BufferZone]) -> None:
        messages.success(request, f"Requeued: {buffer_actions.requeue(staff_of(request), entries):,}.")

    @admin.action(description="Flush now", permissions=["operate"])
    def flush(self, request: HttpRequest, entries: QuerySet[BufferZone]) -> None:
        messages.success(request, f"Queued for distilling: {buffer_actions.flush(staff_of(request), entries):,}.")

    @admin.action(description="Discard", permissions=["operate"])
    def discard(self, request: HttpRequest, entries: QuerySet[BufferZone]) -> HttpResponse | None:
        confirmation = Confirmation(request.POST)
        if not confirmation.is_valid():
            chosen = request.POST.getlist("_selected_action")
            return page(request, "discard", "Discard blobs", count=count(entries), chosen=chosen, asked_at=now())
        # What arrived while the question was on screen was not part of the answer.
        seen = entries.filter(created_at__lte=confirmation.cleaned_data["asked_at"])
        messages.success(request, f"Discarded: {buffer_actions.discard(staff_of(request), seen):,}.")
        return None
