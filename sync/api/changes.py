"""Routes that serve the change log, with long polling."""

from typing import Any

from pydantic import Field
from rest_framework.request import Request

from memobase.access import Access
from memobase.api.views import JSONView, UserView, endpoint
from memobase.changes import topic_of
from memobase.credentials import authenticate, bearer_secret
from memobase.schemas import Page
from sync import feed
from sync.feed import FeedFilter, Seq
from sync.frames import Frame
from sync.polling import MAX_WAIT_SECONDS, Wait, WaitSeconds, hold, query_with

HELD_BACK_SECONDS = 0.2


class PollQuery(FeedFilter):
    limit: int = Field(feed.BATCH, ge=1, le=feed.BATCH)
    wait: WaitSeconds = 0


class ChangesQuery(PollQuery):
    after: Seq | None = Field(None, description="The last `seq` seen. By default, the start of the log.")


class Changes(Page[Frame]):
    after: int = Field(description="What to send next time.")
    latest: int = Field(description="The user's latest `seq`.")


class ProjectChangesQuery(PollQuery):
    cursor: str | None = Field(None, description="From the last answer, or `now`. By default, the start of the log.")


class ProjectChanges(Page[Frame]):
    cursor: str = Field(description="What to send next time.")


def _url_with(request: Request, **position: Any) -> str:
    return f"{request.scheme}://{request.get_host()}{request.path}?{query_with(request, **position)}"


class ChangesView(UserView):
    @endpoint()
    def get(self, query: ChangesQuery) -> Changes:
        """A user's changes in order. 410 means that `after` has left the log."""
        access, user = self.access.narrowed(query.namespaces), self.user
        after = user.pruned_seq if query.after is None else query.after
        batch = feed.changes_after(access, user, after, limit=query.limit, layers=query.wanted_layers)
        if not batch.frames and not batch.has_more:
            hold(self.request, Wait(access, topic_of(user), query.wait), after=batch.after)
        more = _url_with(self.request, after=batch.after) if batch.has_more else None
        return Changes(results=batch.frames, next=more, after=batch.after, latest=max(user.seq, batch.after))


class ProjectChangesView(JSONView):
    access: Access

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.access, _ = authenticate(bearer_secret(request.META.get("HTTP_AUTHORIZATION", "")))
        self.access.require_project_key()

    @endpoint()
    def get(self, query: ProjectChangesQuery) -> ProjectChanges:
        """The changes of all the project's users. 410 means that `cursor` has left the log."""
        access = self.access.narrowed(query.namespaces)
        cursor = feed.cursor_now() if query.cursor == "now" else query.cursor
        if cursor:
            feed.require_in_log(cursor)
        batch = feed.project_changes_after(access, cursor, limit=query.limit, layers=query.wanted_layers)
        if not batch.frames and not batch.has_more:
            again = HELD_BACK_SECONDS if batch.is_held_back else MAX_WAIT_SECONDS
            hold(self.request, Wait(access, access.project.pk, query.wait, again), cursor=batch.cursor)
        more = _url_with(self.request, cursor=batch.cursor) if batch.has_more else None
        return ProjectChanges(results=list(batch.frames.values()), next=more, cursor=batch.cursor)
