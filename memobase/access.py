"""The access rule. Every read and write of a user's data asks this module, whatever the interface."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar
from uuid import UUID

from django.db.models import BooleanField, Func, QuerySet, TextField, Value
from pydantic import AfterValidator, StringConstraints

from memobase.errors import Forbidden, Invalid

if TYPE_CHECKING:
    from memobase.models import EndUser, Project

GLOBAL = "global"
DEFAULT = "default"

Rows = TypeVar("Rows", bound=QuerySet[Any])


def _grant(name: str) -> str:
    if not name.isprintable() or name != name.strip():
        raise ValueError("a namespace has no control characters and no space at either end")
    return name


def _literal(name: str) -> str:
    if "*" in name:
        raise ValueError("only a token's namespaces may hold a *")
    return name


Grant = Annotated[str, StringConstraints(min_length=1, max_length=128), AfterValidator(_grant)]
Namespace = Annotated[Grant, AfterValidator(_literal)]


def audience_of(*, client: str, private: bool, visible_to: Iterable[str]) -> list[str]:
    """Who may see a memory, besides project keys. Empty means all who may read its namespace."""
    return [f"writer:{client}"] if private else [f"named:{name}" for name in visible_to]


def is_private(audience: Sequence[str]) -> bool:
    return bool(audience) and audience[0].startswith("writer:")


@dataclass(frozen=True)
class Access:
    """What one caller may reach. `Access(project)` is a project key's, and the one that staff and commands use."""

    project: "Project"
    credential_id: UUID | None = None
    user_id: int | None = None
    client: str = ""
    grants: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    read_only: bool = False
    # The namespaces that this request asked for, when it named any.
    only: tuple[str, ...] | None = None

    @property
    def is_project_key(self) -> bool:
        return self.user_id is None

    @cached_property
    def _granted(self) -> str:
        return "|".join(".*".join(map(re.escape, grant.split("*"))) for grant in (*self.grants, GLOBAL))

    def _is_granted(self) -> Func:
        """`_granted` in SQL. PostgreSQL runs out of memory on one regular expression of many grants."""
        patterns = [re.sub(r"[\\%_]", r"\\\g<0>", grant).replace("*", "%") for grant in (*self.grants, GLOBAL)]
        one = Func(Value(patterns), function="ANY", output_field=TextField())
        return Func("namespace", one, template="%(expressions)s", arg_joiner=" LIKE ", output_field=BooleanField())

    @cached_property
    def _names(self) -> list[str]:
        as_writer = audience_of(client=self.client, private=True, visible_to=())
        return as_writer + audience_of(client=self.client, private=False, visible_to=(self.client, *self.groups))

    def _has(self, namespace: str) -> bool:
        return self.is_project_key or re.fullmatch(self._granted, namespace) is not None

    def sees(self, namespace: str, audience: Sequence[str] = ()) -> bool:
        if self.only is not None and namespace not in self.only:
            return False
        return self._has(namespace) and (self.is_project_key or not audience or any(n in audience for n in self._names))

    def visible(self, rows: Rows) -> Rows:
        """`sees`, for rows that have a namespace and perhaps an audience."""
        if self.only is not None:
            rows = rows.filter(namespace__in=self.only)
        if self.is_project_key:
            return rows
        rows = rows.filter(self._is_granted())
        if hasattr(rows.model, "audience"):
            rows = rows.filter(audience=[]) | rows.filter(audience__overlap=self._names)
        return rows

    def narrowed(self, namespaces: Sequence[str] | None) -> Self:
        """Read only these namespaces. With none named, read all that the caller may."""
        if not namespaces:
            return self
        for namespace in namespaces:
            if not self._has(namespace):
                raise Forbidden(f"This token may not read the namespace {namespace!r}.")
        return replace(self, only=tuple(namespaces))

    def for_recall(self, namespaces: Sequence[str] | None = None) -> Self:
        """As `narrowed`, but a project key's search stays out of namespaces that it did not name."""
        is_unnamed = self.is_project_key and self.only is None and not namespaces
        return self.narrowed((DEFAULT, GLOBAL) if is_unnamed else namespaces)

    def may_write(self, namespace: str) -> bool:
        if self.read_only:
            return False
        return self.is_project_key or (GLOBAL in self.grants if namespace == GLOBAL else self._has(namespace))

    def home(self) -> str:
        """The namespace that is meant when one is needed and none is named."""
        namespace = DEFAULT if self.is_project_key else next((g for g in self.grants if "*" not in g), None)
        if namespace is None:
            raise Invalid("namespace: this token has only patterns, so name the namespace to use.")
        return namespace

    def writable(self, namespace: str | None = None) -> str:
        """The namespace that a write goes to, if the caller may write there."""
        self.require_writer()
        if namespace is None:
            namespace = self.home()
        if not self.may_write(namespace):
            raise Forbidden(f"This token may not write to the namespace {namespace!r}.")
        return namespace

    def writer(self, claimed: str | None = None) -> str:
        """The client that a write is put down to. A token cannot speak for another."""
        return (claimed or "") if self.is_project_key else self.client

    def require_writer(self) -> None:
        if self.read_only:
            raise Forbidden("This token is read-only.")

    def require_project_key(self) -> None:
        if not self.is_project_key:
            raise Forbidden("This needs a project key, not a client token.")

    def require_user(self, user: "EndUser") -> None:
        if user.project_id != self.project.pk or self.user_id not in (None, user.pk):
            raise Forbidden("This token belongs to another user.")
