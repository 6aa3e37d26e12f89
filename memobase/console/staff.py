"""What one member of staff may see and do. Every page, count, search and socket asks this."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest

from memobase.console.models import AuditEntry, Membership, Role
from memobase.errors import Forbidden, NotFound
from memobase.masking import mask_json
from memobase.models import EndUser, Project

Rows = TypeVar("Rows", bound=QuerySet[Any])


@dataclass(frozen=True)
class Rights:
    """In one project."""

    project: Project
    role: int
    sees_raw_text: bool

    @property
    def operates(self) -> bool:
        return self.role >= Role.OPERATOR

    @property
    def administers(self) -> bool:
        return self.role >= Role.ADMINISTRATOR

    @property
    def hands_out_access(self) -> bool:
        """A key, a token or a webhook would otherwise be a way round the raw-text permission."""
        return self.administers and self.sees_raw_text

    def require(self, role: Role, *, raw: bool = False) -> None:
        if self.role < role:
            raise Forbidden(f"This needs the {role.label.lower()} role in {self.project}.")
        if raw and not self.sees_raw_text:
            raise Forbidden(f"This needs the permission to see raw text in {self.project}.")

    def shown(self, value: Any) -> Any:
        """Text or JSON as this person may read it. A memory that a client wrote is stored unmasked."""
        return value if self.sees_raw_text else mask_json(value, self.project.masked_kinds)

    def words_of(self, memory: Any, content: str | None = None) -> str:
        """A memory's content, or an earlier one. Its key or sub-topic may be what shows it to be a secret."""
        labelled = {memory.key or memory.sub_topic: memory.content if content is None else content}
        return next(iter(self.shown(labelled).values()))


class Staff:
    def __init__(self, account: Any) -> None:
        self.account = account
        self.is_superuser: bool = account.is_superuser

    @cached_property
    def _memberships(self) -> dict[str, Membership]:
        return {member.project_id: member for member in Membership.objects.filter(account=self.account.pk)}

    def project_ids(self, role: Role = Role.VIEWER) -> list[str]:
        return [project_id for project_id, member in self._memberships.items() if member.role >= role]

    def has_anywhere(self, role: Role) -> bool:
        return self.is_superuser or bool(self.project_ids(role))

    def scoped(self, rows: Rows, path: str = "project", role: Role = Role.VIEWER) -> Rows:
        """`path` leads from a row to its project."""
        return rows if self.is_superuser else rows.filter(**{f"{path}__in": self.project_ids(role)})

    def rights(self, project: Project) -> Rights:
        if self.is_superuser:
            return Rights(project, Role.ADMINISTRATOR, sees_raw_text=True)
        member = self._memberships[project.pk]
        return Rights(project, member.role, member.sees_raw_text)

    def find(self, rows: QuerySet[Any], path: str, pk: Any) -> Any:
        """Another project's row is as absent as one that never was."""
        found = self.scoped(rows, path).filter(pk=pk).first()
        if found is None:
            raise NotFound(f"There is no such {rows.model._meta.verbose_name}.")
        return found

    def project(self, project_id: str, role: Role = Role.VIEWER, *, raw: bool = False) -> Project:
        project = self.find(Project.objects.all(), "pk", project_id)
        self.rights(project).require(role, raw=raw)
        return project

    def user(self, user_pk: int, role: Role = Role.VIEWER, *, raw: bool = False) -> EndUser:
        user = self.find(EndUser.objects.filter(deleted_at=None).select_related("project"), "project", user_pk)
        self.rights(user.project).require(role, raw=raw)
        return user

    @property
    def author(self) -> str:
        """How a memory's history names this person."""
        return f"staff:{self.account.get_username()}"

    def audit(self, action: str, project_id: str | None = None, target: Model | None = None, detail: str = "") -> None:
        AuditEntry.objects.create(
            actor=self.account.get_username(),
            project_id=project_id,
            action=action,
            target=f"{target._meta.verbose_name} {target.pk}" if target else "",
            detail=detail,
        )


def staff_of(request: HttpRequest) -> Staff:
    """One for each request, so that memberships are read once."""
    return vars(request).setdefault("staff", Staff(request.user))
