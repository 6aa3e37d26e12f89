from memobase.api.views import UserView, endpoint
from profiles.recall.context import build_context
from profiles.recall.feedback import give_feedback
from profiles.recall.schemas import Context, ContextRequest, FeedbackRequest, SearchRequest, SearchResponse
from profiles.recall.search import search


class SearchView(UserView):
    @endpoint()
    def post(self, body: SearchRequest) -> SearchResponse:
        """Find messages, memories, scenes and persona by words, meaning, speaker and time."""
        return search(self.access, self.user, body)


class ContextView(UserView):
    @endpoint()
    def post(self, body: ContextRequest) -> Context:
        """What an assistant should know for its next reply, within a budget of tokens."""
        return build_context(self.access, self.user, body)


class FeedbackView(UserView):
    @endpoint(204, writes=True)
    def post(self, body: FeedbackRequest) -> None:
        """Say which results of a search were used and which were wrong."""
        give_feedback(self.access, self.user, body)
