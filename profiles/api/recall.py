from django.utils.timezone import now
from pydantic import Field

from memobase.api.views import UserView, endpoint
from memobase.schemas import Input
from profiles.recall.context import build_context
from profiles.recall.feedback import give_feedback
from profiles.recall.freshness import max_age
from profiles.recall.schemas import Context, ContextRequest, FeedbackRequest, SearchRequest, SearchResponse
from profiles.recall.search import search


class CachingQuery(Input):
    max_age: bool = Field(False, description="Also say for how long the answer may be cached.")


class SearchView(UserView):
    @endpoint()
    def post(self, body: SearchRequest, query: CachingQuery) -> SearchResponse:
        """Find messages, memories, scenes and persona by words, meaning, speaker and time."""
        asked_at, answer = now(), search(self.access, self.user, body)
        if query.max_age:
            answer.max_age = max_age(self.user, answer.results, asked_at=asked_at, timezone=body.timezone)
        return answer


class ContextView(UserView):
    @endpoint()
    def post(self, body: ContextRequest, query: CachingQuery) -> Context:
        """What an assistant should know for its next reply, within a budget of tokens."""
        asked_at, answer = now(), build_context(self.access, self.user, body)
        if query.max_age:
            answer.max_age = max_age(self.user, answer.items, asked_at=asked_at, timezone=body.timezone)
        return answer


class FeedbackView(UserView):
    @endpoint(204, writes=True)
    def post(self, body: FeedbackRequest) -> None:
        """Say which results of a search were used and which were wrong."""
        give_feedback(self.access, self.user, body)
