"""The first project, key and console login. There is no default secret: each is the operator's, or generated."""

import secrets

from django.contrib.auth.models import User
from django.db import transaction

from memobase.conf import config
from memobase.credentials import hash_secret, issue_project_key, revoke
from memobase.errors import SetupError
from memobase.models import Credential, Project
from memobase.models.tenancy import ROOT_PROJECT

ADMIN = "admin"
ACCESS_TOKEN_KEY = "ACCESS_TOKEN"  # noqa: S105 (the key's name)


def root_project() -> Project:
    return Project.objects.get_or_create(pk=ROOT_PROJECT)[0]


@transaction.atomic
def ensure_logins() -> dict[str, str | None]:
    """Returns the key and the password if they were generated now."""
    # Hosts that start together take turns on this row, so only one of them generates anything.
    project = Project.objects.select_for_update(no_key=True).get(pk=root_project().pk)
    return {"key": _ensure_key(project), "password": _ensure_admin()}


def _ensure_key(project: Project) -> str | None:
    if config.access_token:
        _adopt_access_token(project, config.access_token.strip())
    elif not project.credentials.filter(user=None).exists():
        return issue_project_key(project, name="first key")[1]
    return None


def _adopt_access_token(project: Project, secret: str) -> None:
    key = Credential.objects.filter(secret_hash=hash_secret(secret)).first()
    if key is None:
        key, _ = issue_project_key(project, name=ACCESS_TOKEN_KEY, secret=secret)
    elif key.project_id != project.pk or key.user_id:
        raise SetupError(f"ACCESS_TOKEN is already another project's key or a client's token, not {project}'s key.")
    else:
        key.name, key.revoked_at = ACCESS_TOKEN_KEY, None
        key.save(update_fields=["name", "revoked_at"])
    for replaced in project.credentials.filter(user=None, name=ACCESS_TOKEN_KEY, revoked_at=None).exclude(pk=key.pk):
        revoke(replaced)


def _ensure_admin() -> str | None:
    if not config.admin_password and User.objects.filter(is_superuser=True).exists():
        return None
    password = config.admin_password or secrets.token_hex(12)
    admin, created = User.objects.get_or_create(username=ADMIN, defaults={"is_staff": True, "is_superuser": True})
    if not config.admin_password and not created:
        return None
    # Setting the same password again would sign everybody out.
    if created or not admin.check_password(password):
        admin.set_password(password)
        admin.save(update_fields=["password"])
    return None if config.admin_password else password
