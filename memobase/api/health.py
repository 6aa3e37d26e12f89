from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from memobase import sql
from memobase.api.views import JSONView


class HealthView(JSONView):
    @extend_schema(responses=dict, auth=[])
    def get(self, request: Request) -> Response:
        """Whether the server can reach its database. Needs no key."""
        sql.run("SELECT 1")
        return Response({"data": None, "errno": 0, "errmsg": ""})
