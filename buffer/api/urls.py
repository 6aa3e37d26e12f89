from django.urls import path

from buffer.api import messages

v2 = [
    path("messages", messages.MessagesView.as_view()),
    path("flush", messages.FlushView.as_view()),
    path("status", messages.StatusView.as_view()),
]
