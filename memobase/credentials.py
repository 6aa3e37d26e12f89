"""Issuing, checking and revoking project keys and client tokens."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.utils.timezone import now

from memobase import sql
from memobase.access import DEFAULT, Access
from memobase.errors import Unauthorized
from memobase.models import Credential, EndUser, Project
from memobase.rate import admit
from memobase.users import canonical_id, ensure_user, nobody

REVOKED_CHANNEL = "memobase_revoked"
# `last_used_at` is this coarse so that reads stay reads.
LAST_USE_STEP = timedelta(minutes=1)

_look_up = sql.Lookup(f"""
    SELECT c.id, c.user_id, c.name, c.namespaces, c.groups, c.read_only, c.expires_at, c.last_used_at,
           {sql.columns(Project, "p")}, {sql.columns(EndUser, "u")}
    FROM memobase_credential c
    JOIN memobase_project p ON p.id = c.project_id
    LEFT JOIN memobase_enduser u ON u.project_id = c.project_id
        AND u.external_id = coalesce(%s, (SELECT external_id FROM memobase_enduser WHERE id = c.user_id))
    WHERE c.secret_hash = %s AND c.revoked_at IS NULL
""")  # noqa: S608


def hash_secret(secret: str) -> str:
    """Generated secrets are long and random, so a fast hash is safe and keeps each request cheap."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue_project_key(project: Project, *, name: str = "key", secret: str | None = None) -> tuple[Credential, str]:
    secret = secret or f"sk-{project.pk}-{secrets.token_hex(24)}"
    return project.credentials.create(name=name, secret_hash=hash_secret(secret)), secret


def issue_client_token(
    user: EndUser,
    *,
    client: str,
    namespaces: Sequence[str] = (DEFAULT,),
    groups: Sequence[str] = (),
    read_only: bool = False,
    expires_at: datetime | None = None,
) -> tuple[Credential, str]:
    secret = f"mbt_{secrets.token_hex(24)}"
    token = ensure_user(user).tokens.create(
        project_id=user.project_id,
        name=client,
        secret_hash=hash_secret(secret),
        namespaces=list(namespaces),
        groups=list(groups),
        read_only=read_only,
        expires_at=expires_at,
    )
    return token, secret


@transaction.atomic
def revoke(credential: Credential) -> None:
    Credential.objects.filter(pk=credential.pk, revoked_at=None).update(revoked_at=now())
    # Requests check the table each time. Open sockets have to be told.
    sql.run("SELECT pg_notify(%s, %s)", [REVOKED_CHANNEL, str(credential.pk)])


def bearer_secret(header: str) -> str:
    scheme, _, secret = header.strip().partition(" ")
    if scheme.lower() != "bearer" or not secret:
        raise Unauthorized("Send a key or token in the header `Authorization: Bearer ...`.")
    return secret.strip()


def authenticate(secret: str, external_id: str | None = None, *, is_recheck: bool = False) -> tuple[Access, EndUser]:
    """The caller, and the user whom they name or their token fixes, in one query.

    A socket's rechecks are not requests, so they do not count against the rate limit.
    """
    external_id = None if external_id is None else canonical_id(external_id)
    rows = _look_up(external_id, hash_secret(secret))
    if not rows:
        raise Unauthorized("This key or token is unknown or revoked.")
    credential_id, user_id, name, namespaces, groups, read_only, expires_at, last_used_at, *rest = rows[0]
    values = iter(rest)
    project, stored = sql.instance(Project, values), sql.instance(EndUser, values)
    moment = now()
    if expires_at and expires_at <= moment:
        raise Unauthorized("This token has expired.")
    if project.suspended:
        raise Unauthorized("This project is suspended.")

    client = "" if user_id is None else name
    access = Access(project, credential_id, user_id, client, tuple(namespaces), tuple(groups), read_only)
    if not is_recheck:
        admit(access)
    user = stored if stored.pk else nobody(project, external_id or "")
    user.project, user.is_read_for_request = project, True
    access.require_user(user)
    if last_used_at is None or moment - last_used_at > LAST_USE_STEP:
        _note_use(access, moment)
    return access, user


def _note_use(access: Access, moment: datetime) -> None:
    # A row that is being revoked or deleted is skipped, not waited for.
    sql.run(
        """UPDATE memobase_credential SET last_used_at = %s
           WHERE id = (SELECT id FROM memobase_credential WHERE id = %s FOR NO KEY UPDATE SKIP LOCKED)""",
        [moment, access.credential_id],
    )
