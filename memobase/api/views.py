"""What every v2 view shares: authentication, parsing by type hints, idempotency, paging and errors."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, get_origin, get_type_hints
from urllib.parse import unquote, urlencode

from django.core.exceptions import ValidationError
from django.db import DataError
from django.db.models import QuerySet
from django.http import HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json
from rest_framework.pagination import CursorPagination
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from memobase import idempotency
from memobase.access import Access
from memobase.api.problems import CONTENT_TYPE, ProblemDocument, as_problem, problem_response
from memobase.credentials import authenticate, bearer_secret
from memobase.errors import Invalid
from memobase.idempotency import Outcome
from memobase.models import EndUser
from memobase.schemas import Page, PageQuery
from memobase.text import load_json, storable


class JSONRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, *args: Any, **kwargs: Any) -> bytes:
        return b"" if data is None else to_json(data)


class JSONView(APIView):
    renderer_classes = (JSONRenderer,)
    metadata_class = None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple[BaseRenderer, str]:
        return JSONRenderer(), JSONRenderer.media_type

    def handle_exception(self, exc: Exception) -> HttpResponse:  # type: ignore[override]
        return problem_response(as_problem(exc))


class UserView(JSONView):
    """A route under /api/v2/users/{user}. Handlers pass `self.access` to the services, which apply it."""

    access: Access
    user: EndUser

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        secret = bearer_secret(request.META.get("HTTP_AUTHORIZATION", ""))
        self.access, self.user = authenticate(secret, unquote(kwargs["user"]))

    def repeat(self, ids: Any) -> Any:
        """The body for a repeated write, from the ids that the first one answered with."""
        return ids

    def page(self, rows: QuerySet[Any], query: PageQuery, ordering: str, show: Callable[[Any], Any]) -> Page[Any]:
        paginator = CursorPagination()
        paginator.ordering, paginator.page_size = (ordering, "pk"), query.limit
        try:
            found: Iterable[Any] = paginator.paginate_queryset(rows, self.request) or []
        except (ValueError, ValidationError, DataError):
            if not query.cursor:
                raise
            raise Invalid("cursor: this is not a cursor that this list gave out.") from None
        # Django would encode the path, and with it the user id, a second time.
        origin = f"{self.request.scheme}://{self.request.get_host()}"
        paginator.base_url = f"{origin}{self.request.path}?{urlencode(list(self.request.GET.lists()), doseq=True)}"
        return Page(results=[show(row) for row in found], next=paginator.get_next_link())


def _json_response(body: Any, status: int) -> HttpResponse:
    """DRF's `Response` is a template that waits to be rendered, which a search would feel."""
    return HttpResponse(JSONRenderer().render(body), JSONRenderer.media_type, status, charset="utf-8")


@cache
def _list_fields(model: type[BaseModel]) -> set[str]:
    return {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}


def parse_query(model: type[BaseModel], query: QueryDict) -> Any:
    """List parameters repeat their key."""
    lists = _list_fields(model)
    return model.model_validate(
        {name: list(map(storable, values)) if name in lists else storable(values[-1]) for name, values in query.lists()}
    )


class _InlineEnums(GenerateJsonSchema):
    """A parameter's schema stands alone in the document, so it cannot refer to definitions."""

    def generate_inner(self, schema: Any) -> Any:
        return self.enum_schema(schema) if schema.get("type") == "enum" else super().generate_inner(schema)


def query_parameters(model: type[BaseModel] | None) -> list[OpenApiParameter]:
    schema = model.model_json_schema(schema_generator=_InlineEnums) if model else {"properties": {}}
    return [
        OpenApiParameter(name, shape, required=name in schema.get("required", ()), explode=True)
        for name, shape in schema["properties"].items()
    ]


def endpoint(status: int = 200, *, returns: Any = None, writes: bool = False) -> Callable[[Any], Any]:
    """Make a handler of a method whose `body` and `query` arguments are typed with pydantic models.

    It returns the answer's body or a response. With `writes`, it runs once per idempotency key.
    """

    def decorate(method: Any) -> Any:
        hints = get_type_hints(method)
        body_model, query_model = hints.get("body"), hints.get("query")
        path_names = inspect.signature(method).parameters.keys() - {"self", "body", "query"}

        @wraps(method)
        def handle(view: UserView, request: Request, **path: Any) -> HttpResponseBase:
            arguments = {name: path[name] for name in path_names}
            key, sent = request.META.get("HTTP_IDEMPOTENCY_KEY"), {}
            if query_model:
                arguments["query"] = parse_query(query_model, request.GET)
            if body_model:
                sent = load_json(request.body or b"{}")
                if not isinstance(sent, dict):
                    raise Invalid("The body must be a JSON object.")
                key = sent.pop("request_id", None) or key
                arguments["body"] = body_model.model_validate(sent)

            def call() -> Outcome:
                return Outcome(status, method(view, **arguments))

            if writes:
                view.access.require_writer()
            if writes and key:
                route = request.path.split("/", 5)[5:]
                identity = [request.method, route, request.META["QUERY_STRING"], sent]
                outcome = idempotency.once(view.access, view.user, key, identity, call)
            else:
                outcome = call()
            body = view.repeat(outcome.body) if outcome.is_repeat and outcome.body else outcome.body
            return body if isinstance(body, HttpResponseBase) else _json_response(body, outcome.status)

        answer = returns or hints["return"]
        key_header = [OpenApiParameter("Idempotency-Key", str, OpenApiParameter.HEADER)] if writes else []
        return extend_schema(
            request=body_model,
            parameters=[*query_parameters(query_model), *key_header],
            responses={status: None if answer is type(None) else answer, ("4XX", CONTENT_TYPE): ProblemDocument},
        )(handle)

    return decorate
