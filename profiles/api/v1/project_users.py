"""The route that lists a project's users, with how much is known of each."""

from datetime import datetime
from typing import Any, Literal

from django.db.models import BooleanField, F, Func, OuterRef, QuerySet, Subquery, Value
from pydantic import BaseModel, Field

from memobase.api.v1.views import V1View, route
from memobase.api.v1.wire import Limit
from memobase.schemas import Output
from profiles.models import Kind, Memory, UserEvent


class UsersQuery(BaseModel):
    search: str = Field("", description="Part of the id, as a pattern of SQL's LIKE.")
    order_by: Literal["updated_at", "profile_count", "event_count"] = "updated_at"
    order_desc: bool = True
    limit: Limit = 10
    offset: Limit = 0


class ProjectUser(Output):
    id: str = Field(validation_alias="external_id")
    project_id: str
    additional_fields: dict[str, Any] | None = Field(validation_alias="data")
    created_at: datetime
    updated_at: datetime
    profile_count: int
    event_count: int


class ProjectUsers(BaseModel):
    users: list[ProjectUser]
    count: int


class ProjectUsersView(V1View):
    @route
    def get(self, query: UsersQuery) -> ProjectUsers:
        """`count` is the total before paging."""
        pattern = Value(f"%{query.search}%")
        like = Func(
            "external_id", pattern, template="%(expressions)s", arg_joiner=" LIKE ", output_field=BooleanField()
        )
        users = self.access.project.users.filter(like, deleted_at=None)
        page = users.annotate(
            profile_count=self._count(Memory.objects.current().filter(kind=Kind.PROFILE)),
            event_count=self._count(UserEvent.objects.all()),
        ).order_by(f"{'-' * query.order_desc}{query.order_by}", "pk")[query.offset : query.offset + query.limit]
        return ProjectUsers(users=[ProjectUser.model_validate(user) for user in page], count=users.count())

    def _count(self, rows: QuerySet[Any]) -> Subquery:
        own = self.access.visible(rows.filter(user=OuterRef("pk")))
        return Subquery(own.values(count=Func(F("user"), function="count")))
