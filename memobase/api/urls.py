from django.urls import path

from memobase.api import tokens

v2 = [
    path("tokens", tokens.TokensView.as_view()),
    path("tokens/<uuid:token_id>", tokens.TokenView.as_view()),
]
