"""Every route under /api/v1, in one list because their order matters: a word must be tried before an id."""

from django.urls import path, re_path

from buffer.api.v1 import blobs, recall, users
from memobase.api.v1 import project
from memobase.api.v1.views import UnknownRouteView
from profiles.api.v1 import events, profile, project_users

urlpatterns = [
    path("users/context/<str:user_id>", recall.ContextView.as_view()),
    path("users/profile/<str:user_id>", profile.ProfilesView.as_view()),
    path("blobs/insert/<str:user_id>", blobs.InsertView.as_view()),
    path("blobs/<str:user_id>/<str:blob_id>", blobs.BlobView.as_view()),
    path("users/blobs/<str:user_id>/<str:blob_type>", blobs.BlobListView.as_view()),
    path("users/buffer/<str:user_id>/<str:blob_type>", blobs.BufferFlushView.as_view()),
    path("users/buffer/capacity/<str:user_id>/<str:blob_type>", blobs.BufferCapacityView.as_view()),
    path("users/profile/import/<str:user_id>", blobs.ProfileImportView.as_view()),
    path("users/profile/<str:user_id>/<str:profile_id>", profile.ProfileView.as_view()),
    path("users/event/<str:user_id>", events.EventsView.as_view()),
    path("users/event/search/<str:user_id>", recall.EventSearchView.as_view()),
    path("users/event/<str:user_id>/<str:event_id>", events.EventView.as_view()),
    path("users/event_gist/search/<str:user_id>", recall.GistSearchView.as_view()),
    path("users/event_tags/search/<str:user_id>", events.TagSearchView.as_view()),
    path("users/roleplay/proactive/<str:user_id>", profile.RoleplayView.as_view()),
    path("users", users.UsersView.as_view()),
    path("users/<str:user_id>", users.UserView.as_view()),
    path("project/profile_config", project.ProfileConfigView.as_view()),
    path("project/billing", project.BillingView.as_view()),
    path("project/usage", project.UsageView.as_view()),
    path("project/users", project_users.ProjectUsersView.as_view()),
    path("admin/status_check", project.StatusCheckView.as_view()),
    path("healthcheck", project.HealthcheckView.as_view()),
    re_path("", UnknownRouteView.as_view()),
]
