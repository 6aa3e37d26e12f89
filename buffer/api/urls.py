from django.urls import path

from buffer.api import forgetting, messages

v2 = [
    path("messages", messages.MessagesView.as_view()),
    path("messages/<uuid:message_id>", forgetting.MessageView.as_view()),
    path("sessions/<path:session>", forgetting.SessionView.as_view()),
    path("namespaces/<path:namespace>", forgetting.NamespaceView.as_view()),
    path("flush", messages.FlushView.as_view()),
    path("status", messages.StatusView.as_view()),
]
