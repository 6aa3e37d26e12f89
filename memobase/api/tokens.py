"""Routes that issue, list and revoke a user's client tokens."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.timezone import is_naive, now
from pydantic import Field, StringConstraints
from rest_framework.request import Request

from memobase.access import DEFAULT, Grant
from memobase.api.views import UserView, endpoint
from memobase.credentials import issue_client_token, revoke
from memobase.errors import Invalid, NotFound
from memobase.models import Credential
from memobase.schemas import Input, Moment, Output, Page, PageQuery

ClientName = Annotated[str, StringConstraints(max_length=256, pattern=r"\S")]


class NewToken(Input):
    client: ClientName
    namespaces: list[Grant] = Field([DEFAULT], min_length=1, max_length=1000, description="Names, or `project:*`.")
    groups: list[ClientName] = Field([], max_length=100)
    read_only: bool = False
    expires_at: Moment | None = None


class TokenOut(Output):
    id: UUID
    client: str = Field(validation_alias="name")
    namespaces: list[str]
    groups: list[str]
    read_only: bool
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None = Field(description="To the minute.")


class IssuedToken(TokenOut):
    token: str = Field("", description="Shown once. A repeat of the request answers with the id alone.")


class ProjectKeyView(UserView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.access.require_project_key()


def _unrevoked(view: UserView) -> QuerySet[Credential]:
    return Credential.objects.filter(user=view.user.pk, revoked_at=None)


class TokensView(ProjectKeyView):
    @endpoint(201, writes=True)
    def post(self, body: NewToken) -> IssuedToken:
        """Issue a token for one client of this user."""
        if body.expires_at and is_naive(body.expires_at):
            body.expires_at = body.expires_at.replace(tzinfo=self.user.zone)
        if body.expires_at and body.expires_at <= now():
            raise Invalid("expires_at: this time has passed.")
        credential, secret = issue_client_token(self.user, **dict(body))
        return IssuedToken.model_validate(credential).model_copy(update={"token": secret})

    @endpoint()
    def get(self, query: PageQuery) -> Page[TokenOut]:
        """Those that are not revoked, newest first."""
        return self.page(_unrevoked(self), query, "-created_at", TokenOut.model_validate)


class TokenView(ProjectKeyView):
    @endpoint(204, writes=True)
    def delete(self, token_id: UUID) -> None:
        """Revoke a token, and close its open sockets."""
        token = _unrevoked(self).filter(pk=token_id).first()
        if token is None:
            raise NotFound("There is no such token.")
        revoke(token)
