"""A read-only table for every other model, drawn from its fields."""

from functools import reduce
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from blobs.models import GeneralBlob
from memobase.console.admin.scoped import ProjectFilter, ScopedAdmin, UserFilter
from memobase.console.models import AuditEntry, Membership, Role
from memobase.console.pages.responses import page
from memobase.console.site import site
from memobase.console.staff import staff_of
from memobase.masking import mask_json
from memobase.models import Project
from profiles.models import Memory, MemoryVersion, State
from sync.models import Webhook

APPS = ("memobase", "blobs", "profiles", "buffer", "sync", "console")
# A webhook's URL often holds its receiver's secret.
FOR_ADMINISTRATORS = (AuditEntry, Membership, Webhook)
NEVER_SHOWN = {"secret", "secret_hash", "key_hash", "request_hash", "name_hash", "claim", "terms", "vector"}
# Lists leave out free text, which has to be masked row by row.
_FREE_TEXT = (models.TextField, models.JSONField, models.BinaryField)
COLUMNS = 7


def path_to_project(model: type[models.Model]) -> str | None:
    """By the shortest way, and through links that cannot be empty where there is a choice."""
    if model is Project:
        return ""
    paths = []
    for field in model._meta.concrete_fields:
        target = field.related_model
        if isinstance(target, type) and target is not model and (rest := path_to_project(target)) is not None:
            paths.append((field.null, rest.count("__") + bool(rest), f"{field.name}__{rest}".removesuffix("__")))
    return min(paths)[2] if paths else None


def _column(field: Any) -> Any:
    """A link's id, which unlike the linked row costs no query."""
    return admin.display(description=field.verbose_name)(lambda row: getattr(row, field.attname))


class PlainAdmin(ScopedAdmin):
    def __init__(self, model: type[models.Model], admin_site: Any) -> None:
        super().__init__(model, admin_site)
        self.project_path = path = path_to_project(model)
        self.role = Role.ADMINISTRATOR if model in FOR_ADMINISTRATORS else Role.VIEWER
        self.shown = [field for field in model._meta.concrete_fields if field.name not in NEVER_SHOWN]
        names = {field.name for field in self.shown}
        brief = [f for f in self.shown if f.name == "namespace" or not isinstance(f, _FREE_TEXT)]
        self.listed = [field for field in brief if not hasattr(field, "base_field")][:COLUMNS]
        self.list_display = [_column(field) if field.is_relation else field.name for field in self.listed]
        has_user = path is not None and ("user" in names or "user__" in path)
        self.list_filter = [*([ProjectFilter] if path else []), *([UserFilter] if has_user else [])]
        # Any other order would need an index that only this page uses.
        by_user = any(index.fields == ["user", "created_at"] for index in model._meta.indexes)
        self.ordering = ["-user_id", "-created_at"] if by_user else ["-pk"]

    def get_queryset(self, request: HttpRequest) -> models.QuerySet[Any]:
        return super().get_queryset(request).only(*(field.name for field in self.listed))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        row = self.model._default_manager.get(pk=self.row(request, object_id).pk)
        staff, path = staff_of(request), (self.project_path or "").split("__")
        project = reduce(lambda at, name: getattr(at, name, None), path, row)
        values = {field.name: getattr(row, field.attname) for field in self.shown}
        if isinstance(row, GeneralBlob):
            # The words as said are shown in one place, which audits it.
            del values["data"]
            values = mask_json(values, project.masked_kinds)
        elif project:
            values = staff.rights(project).shown(values)
            if isinstance(row, Memory | MemoryVersion):
                values["content"] = staff.rights(project).words_of(getattr(row, "memory", row), row.content)
        if State.HIDDEN in (getattr(row, "state", None), getattr(getattr(row, "memory", None), "state", None)):
            values = {name: value for name, value in values.items() if name in {f.name for f in self.listed}}
        fields = [(f.verbose_name, values[f.name], _link(f, row)) for f in self.shown if f.name in values]
        return page(request, "row", str(self.opts.verbose_name).capitalize(), table=self.opts, fields=fields)


def _link(field: Any, row: models.Model) -> str | None:
    target, key = field.related_model, getattr(row, field.attname)
    if target is None or key is None or not site.is_registered(target):
        return None
    return reverse(f"admin:{target._meta.app_label}_{target._meta.model_name}_change", args=[quote(key)])


def register_the_rest() -> None:
    for label in APPS:
        for model in apps.get_app_config(label).get_models():
            if not site.is_registered(model):
                site.register(model, PlainAdmin)
