"""Staff accounts, for superusers. Roles are given on each project's page."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from memobase.console.models import Account
from memobase.console.site import site
from memobase.console.staff import staff_of


@admin.register(Account, site=site)
class AccountAdmin(UserAdmin, ModelAdmin):
    form, add_form, change_password_form = UserChangeForm, UserCreationForm, AdminPasswordChangeForm
    list_display = ("username", "roles", "is_active", "last_login")
    list_filter = ()
    fieldsets = ((None, {"fields": ("username", "password", "email", "is_active", "is_superuser", "roles")}),)
    add_fieldsets = ((None, {"fields": ("username", "password1", "password2")}),)
    readonly_fields = ("roles",)
    actions = None
    sortable_by = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("memberships")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return staff_of(request).is_superuser

    has_module_permission = has_add_permission = has_change_permission = has_view_permission

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """An account is switched off instead, so that nobody else takes its name in the audit log."""
        return False

    def roles(self, account: Any) -> str:
        named = ", ".join(map(str, account.memberships.all()))
        return "Superuser" if account.is_superuser else named or "None yet: give one on a project's Staff tab"

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = True
        super().save_model(request, obj, form, change)

    def log_addition(self, request: HttpRequest, obj: User, message: Any) -> Any:
        staff_of(request).audit("created an account", detail=obj.username)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        fields = [name.lower() for step in message for name in step.get("changed", {}).get("fields", ())]
        staff_of(request).audit("changed an account", detail=f"{obj.username}: {', '.join(fields)}")
