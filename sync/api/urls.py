from django.urls import path

from sync import stream
from sync.api import blackboard, changes, transfer

v2 = [
    path("changes", changes.ChangesView.as_view()),
    path("export", transfer.ExportView.as_view()),
    path("import", transfer.ImportView.as_view()),
    path("blackboard", blackboard.BoardView.as_view()),
    path("blackboard/<path:key>", blackboard.EntryView.as_view()),
]
v2_project = [path("changes", changes.ProjectChangesView.as_view())]
sockets = [path("api/v2/users/<str:user>/stream", stream.TokenConsumer.as_asgi())]
