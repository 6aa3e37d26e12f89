from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_LATEST
from rest_framework.request import Request

from memobase.api.views import JSONView
from memobase.credentials import authenticate, bearer_secret
from memobase.errors import Forbidden
from memobase.models.tenancy import ROOT_PROJECT
from memobase.monitoring import metrics


class MetricsView(JSONView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> HttpResponse:
        access, _ = authenticate(bearer_secret(request.META.get("HTTP_AUTHORIZATION", "")))
        if access.project.pk != ROOT_PROJECT or not access.is_project_key:
            raise Forbidden(f"Metrics cover every project, so they need a key of {ROOT_PROJECT}.")
        return HttpResponse(metrics.exposition(), CONTENT_TYPE_LATEST)
