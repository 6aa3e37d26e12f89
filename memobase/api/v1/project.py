"""Routes about the server and the caller's project."""

from datetime import date, datetime

from django.db import Error as DatabaseError
from django.http import HttpRequest
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel

from memobase import llm, profile_config, sql, usage
from memobase.api.v1.views import V1View, route
from memobase.api.v1.wire import Bare, Errno
from memobase.conf import config
from memobase.embeddings import EmbeddingError, get_embedder
from memobase.errors import Invalid, SetupError
from memobase.models.tenancy import ROOT_PROJECT

MAX_DAYS = 3660


class HealthcheckView(V1View):
    def identify(self, request: HttpRequest, user_id: str | None) -> None:
        """No key is needed."""

    @extend_schema(auth=[])
    @route
    def get(self) -> None:
        """Whether the server can reach its database. Needs no key."""
        try:
            sql.run("SELECT 1")
        except DatabaseError:
            raise Bare(500, "The database is unavailable.") from None


class StatusCheckView(V1View):
    def identify(self, request: HttpRequest, user_id: str | None) -> None:
        try:
            super().identify(request, user_id)
        except DatabaseError:
            raise Bare(500, "The database is unavailable.") from None

    @route
    def get(self) -> None:
        """Make one call to the embedder and one to the model, where they are set. For the root key only."""
        if self.access.project.pk != ROOT_PROJECT:
            raise Bare(405, "Only the root key may check the server's status.")
        try:
            if embedder := get_embedder():
                embedder.embed_query("status check")
            if config.has_llm:
                llm.check(self.access.project)
        except (EmbeddingError, SetupError, llm.ModelUnavailable) as error:
            raise Bare(500, str(error)) from None


class ConfigText(BaseModel):
    profile_config: str | None


class ProfileConfigView(V1View):
    @route
    def get(self) -> ConfigText:
        """The project's YAML, as it was saved."""
        return ConfigText(profile_config=self.access.project.profile_config)

    @route
    def post(self, body: ConfigText) -> None:
        """Replace it. A mistake is refused with its line."""
        project = self.access.project
        project.profile_config = body.profile_config or ""
        try:
            profile_config.parse(project.profile_config)
        except Invalid as error:
            raise Errno(500 if isinstance(error, profile_config.WrongShape) else 400, error.detail) from None
        project.save(update_fields=["profile_config"])


class Billing(BaseModel):
    token_left: int | None
    next_refill_at: datetime
    project_token_cost_month: int


class BillingView(V1View):
    @route
    def get(self) -> Billing:
        """`token_left` is null when there is no quota."""
        project = self.access.project
        return Billing(
            token_left=usage.tokens_left(project),
            next_refill_at=usage.next_refill(),
            project_token_cost_month=usage.tokens_this_month(project),
        )


class UsageQuery(BaseModel):
    last_days: int = 7


class DailyUsage(BaseModel):
    date: date
    total_insert: int
    total_success_insert: int
    total_input_token: int
    total_output_token: int


class UsageView(V1View):
    @route
    def get(self, query: UsageQuery) -> list[DailyUsage]:
        """One entry a day, today first."""
        if query.last_days > MAX_DAYS:
            raise Invalid(f"last_days: at most {MAX_DAYS}.")
        return [
            DailyUsage(
                date=day.day,
                total_insert=day.inserts + day.refused_inserts,
                total_success_insert=day.inserts,
                total_input_token=day.input_tokens,
                total_output_token=day.output_tokens,
            )
            for day in usage.by_day(self.access.project, query.last_days)
        ]
