"""Finding and creating end users."""

import hashlib
import re
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils.timezone import now

from memobase.changes import writing
from memobase.errors import Conflict, Invalid, NoSuchUser
from memobase.models import EndUser, Project
from memobase.text import storable

MAX_ID_LENGTH = 256
UNNAMED = "deleted:"
_UUID = re.compile(r"[0-9a-f]{8}(-?)[0-9a-f]{4}\1[45][0-9a-f]{3}\1[89ab][0-9a-f]{3}\1[0-9a-f]{12}", re.IGNORECASE)


def canonical_id(external_id: str) -> str:
    """Every spelling of a UUID that v1 accepts names one user, in v2 too. Other ids are taken as they are."""
    if not 0 < len(external_id) <= MAX_ID_LENGTH:
        raise Invalid(f"user: an id has 1 to {MAX_ID_LENGTH} characters.")
    return str(UUID(external_id)) if _UUID.fullmatch(external_id) else storable(external_id)


def unnamed_id(project_id: str, external_id: str) -> str:
    """What upkeep leaves of a deleted user's id: enough to know the id again, so that its `seq` goes on."""
    return UNNAMED + hashlib.sha256(f"{project_id} {external_id}".encode()).hexdigest()


def _row_for(project: Project, external_id: str, **defaults: Any) -> tuple[EndUser, bool]:
    """Get or create. Moving `deleted_at` keeps upkeep from erasing the id of a user who is coming back."""
    names = [external_id, unnamed_id(project.pk, external_id)]
    project.users.filter(external_id__in=names, deleted_at__isnull=False).update(
        external_id=external_id, deleted_at=now()
    )
    return project.users.get_or_create(external_id=external_id, defaults=defaults)


def nobody(project: Project, external_id: str) -> EndUser:
    """Stands in for a user who has not written yet: every read of their data is empty."""
    return EndUser(pk=0, project=project, external_id=external_id)


def find_user(project: Project, external_id: str) -> EndUser:
    """The user, whose `exists` is false if they are unknown or deleted."""
    external_id = canonical_id(external_id)
    return project.users.filter(external_id=external_id).first() or nobody(project, external_id)


def existing(user: EndUser) -> EndUser:
    if not user.exists:
        raise NoSuchUser
    return user


def create_user(project: Project, external_id: str, data: dict[str, Any] | None) -> EndUser:
    """The id of a deleted user is free again."""
    user, is_new = _row_for(project, canonical_id(external_id), data=data)
    fresh = {"data": data, "deleted_at": None, "created_at": now(), "updated_at": now()}
    if not is_new and not EndUser.objects.filter(pk=user.pk, deleted_at__isnull=False).update(**fresh):
        raise Conflict("A user with this id exists.")
    return user


def replace_data(user: EndUser, data: dict[str, Any]) -> None:
    EndUser.objects.filter(pk=existing(user).pk, deleted_at=None).update(data=data, updated_at=now())


@transaction.atomic
def set_timezone(user: EndUser, timezone: str | None) -> None:
    """None goes back to the project's. What is already stored keeps its dates."""
    with writing(ensure_user(user)) as write:
        EndUser.objects.filter(pk=write.user.pk).update(timezone=timezone or "")


def ensure_user(user: EndUser) -> EndUser:
    """The same user, created or brought back if need be."""
    if user.exists:
        return user
    stored, _ = _row_for(user.project, user.external_id)
    if stored.deleted_at:
        EndUser.objects.filter(pk=stored.pk, deleted_at__isnull=False).update(deleted_at=None, created_at=now())
        stored.deleted_at = None
    stored.project = user.project
    return stored
