from django.urls import include, path, re_path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView

from buffer.api import urls as buffer_urls
from buffer.api.users import WholeUserView
from buffer.api.v1 import urls as v1_urls
from memobase.api import problems
from memobase.api import urls as core_urls
from memobase.api.health import HealthView
from memobase.console.urls import urls as console_urls
from memobase.monitoring.views import MetricsView
from profiles.api import urls as profile_urls
from sync.api import urls as sync_urls

v2_user_routes = [*profile_urls.v2, *buffer_urls.v2, *core_urls.v2, *sync_urls.v2]

urlpatterns = [
    path("api/v2/users/<str:user>/", include(v2_user_routes)),
    path("api/v2/", include(sync_urls.v2_project)),
    path("api/v2/users/<str:user>", WholeUserView.as_view()),
    path("api/v1/", include(v1_urls)),
    re_path("^api/", problems.unknown_route),
    path("readyz", HealthView.as_view()),
    path("metrics", MetricsView.as_view()),
    path("admin/", console_urls),
    path("openapi.json", SpectacularJSONAPIView.as_view(), name="schema"),
    path("docs", SpectacularSwaggerView.as_view(url_name="schema")),
    path("", RedirectView.as_view(url="/admin/")),
]
