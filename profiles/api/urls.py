from django.urls import path

from profiles.api import events, memories, provenance, recall
from profiles.models import Kind

v2 = [
    path("search", recall.SearchView.as_view()),
    path("context", recall.ContextView.as_view()),
    path("feedback", recall.FeedbackView.as_view()),
    path("memories", memories.MemoriesView.as_view()),
    path("memories/<uuid:memory_id>", memories.MemoryView.as_view()),
    path("memories/<uuid:memory_id>/history", memories.HistoryView.as_view()),
    path("memories/<uuid:memory_id>/sources", provenance.SourcesView.as_view()),
    path("memories/<uuid:memory_id>/derived", provenance.DerivedFromMemoryView.as_view()),
    path("messages/<uuid:message_id>/derived", provenance.DerivedFromMessageView.as_view()),
    path("scenes", memories.MemoryListView.as_view(kinds=(Kind.SCENE,))),
    path("persona", memories.MemoryListView.as_view(kinds=(Kind.PERSONA,))),
    path("events", events.EventsView.as_view()),
    path("events/<uuid:event_id>", events.EventView.as_view()),
]
