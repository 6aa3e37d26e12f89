"""Routes that create, read, update and delete a user."""

from datetime import datetime
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from buffer.forgetting import forget_user
from memobase.api.v1.views import V1View, route
from memobase.api.v1.wire import Id, Identified
from memobase.users import create_user, existing, replace_data


class NewUser(BaseModel):
    data: dict[str, Any] | None = None
    id: Id | None = None


class UserData(BaseModel):
    data: dict[str, Any] | None
    id: None = None
    created_at: datetime
    updated_at: datetime


class UsersView(V1View):
    @route
    def post(self, body: NewUser) -> Identified:
        return Identified(id=create_user(self.access.project, str(body.id or uuid4()), body.data).external_id)


class UserView(V1View):
    @route
    def get(self) -> UserData:
        user = existing(self.user)
        return UserData(data=user.data, created_at=user.created_at, updated_at=user.updated_at)

    @route
    def put(self, body: dict[str, Any]) -> Identified:
        """The whole body becomes the user's data."""
        replace_data(self.user, body)
        return Identified(id=self.user.external_id)

    @route
    def delete(self) -> None:
        """Delete all that the user owns, in every namespace."""
        forget_user(self.access, existing(self.user))
