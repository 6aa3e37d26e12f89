"""What every v1 view shares: project keys, parsing by type hints, the envelope and the timing header."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, get_origin, get_type_hints

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import resolve
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import TypeAdapter, ValidationError, create_model
from rest_framework.views import APIView

from memobase.access import Access
from memobase.api.v1.queries import read_query
from memobase.api.v1.wire import Bare, Errno, Id, Mistake, Mistakes, envelope_of, failure, mistakes_in, success
from memobase.api.views import JSONView, query_parameters
from memobase.credentials import authenticate, bearer_secret
from memobase.errors import Forbidden, Problem, Unauthorized
from memobase.models import EndUser
from memobase.text import load_json

_ID: TypeAdapter[Any] = TypeAdapter(Id)
_JSON_TYPE = re.compile(r"\s*(application/([^;]*\+)?json\s*(;|$)|$)", re.IGNORECASE)
_WAITING = re.compile(
    r"/api/v1/(admin/|users/(profile/import|roleplay)/"
    r"|users/event/(?!search/)[^/?]+/"
    r"|(users/buffer|blobs/insert)/.*[?&]wait_process=[ty1o]"
    r"|users/profile/.*[?&]chats_str="
    r"|users/context/.*[?&]full_profile_and_only_search_event=[fn0o])",
    re.IGNORECASE,
)


def waits_on_model(scope: Any) -> bool:
    """In v1 that depends on the query, not on the route alone."""
    return bool(_WAITING.match(f"{scope['path']}?{scope['query_string'].decode('latin1')}"))


class V1View(JSONView):
    """`self.access` reads `default` and `global`. `self.user` is the one in the path, who may not exist."""

    access: Access
    user: EndUser

    @property
    def written_user(self) -> EndUser:
        """Unlike v2, a write does not create the user."""
        if not self.user.exists:
            raise Errno(500, "This user does not exist. Create them first.")
        return self.user

    def dispatch(self, request: HttpRequest, **path: str) -> HttpResponse:
        # DRF's own dispatch costs time on every read, for negotiation and parsers that v1 does not use.
        started = time.perf_counter()
        try:
            self.identify(request, path.get("user_id"))
            response = self.answer(request, path)
        except Exception as error:
            response = failure(error)
        response["X-Process-Time"] = f"{time.perf_counter() - started:.6f}"
        return response

    def identify(self, request: HttpRequest, user_id: str | None) -> None:
        header, external_id = request.META.get("HTTP_AUTHORIZATION", ""), None
        # A bad id is reported with the other mistakes, and only to a caller who has a key.
        with suppress(ValidationError):
            external_id = user_id and str(_ID.validate_python(user_id))
        try:
            access, self.user = authenticate(bearer_secret(header if header.startswith("Bearer ") else ""), external_id)
            access.require_project_key()
        except Forbidden:
            raise Unauthorized("/api/v1 takes project keys. Client tokens work on /api/v2.") from None
        self.access = access.for_recall()

    def answer(self, request: HttpRequest, path: dict[str, str]) -> HttpResponse:
        method = (request.method or "").lower()
        if method not in ("get", "post", "put", "delete") or not hasattr(self, method):
            raise Bare(405, "Method Not Allowed")
        return getattr(self, method)(request, **path)


class UnknownRouteView(V1View):
    schema = None

    def answer(self, request: HttpRequest, path: dict[str, str]) -> HttpResponse:
        trimmed = request.path.rstrip("/")
        view: type[APIView] | None = getattr(resolve(trimmed).func, "cls", None)
        if view in (None, UnknownRouteView):
            raise Bare(404, "Not Found")
        request.path = trimmed
        return HttpResponseRedirect(request.get_full_path(), preserve_request=True)


def _body_of(request: HttpRequest) -> Any:
    try:
        if request.body and not _JSON_TYPE.match(request.META.get("CONTENT_TYPE", "")):
            raise Problem("Send the body as application/json.")
        sent = load_json(request.body) if request.body else None
    except Problem as problem:
        raise Bare(422, [Mistake(type="json_invalid", loc=["body"], msg=problem.detail, input={})]) from None
    if sent is None:
        raise Bare(422, [Mistake(type="missing", loc=["body"], msg="Field required")])
    return sent


def route(method: Callable[..., Any]) -> Any:
    """Make a handler of a method whose path arguments, `query` and `body` are typed. It returns the envelope's data."""
    hints = get_type_hints(method, include_extras=True)
    answer, query_model, body_type = hints.pop("return"), hints.pop("query", None), hints.pop("body", None)
    path_fields: dict[str, Any] = {"user_id": (Id, None), **{name: (hint, ...) for name, hint in hints.items()}}
    path_model = create_model("Path", **path_fields)
    fields = query_model.model_fields if query_model else {}
    lists = {name for name, field in fields.items() if get_origin(field.annotation) is list}

    def query_of(request: HttpRequest) -> dict[str, Any]:
        sent = read_query(request.META["QUERY_STRING"])
        return {name: values if name in lists else values[-1] for name, values in sent.items()}

    parts = [("query", query_model, query_of), ("body", body_type, _body_of)]
    readers = [(part, TypeAdapter(shape), read) for part, shape, read in parts if shape]

    @wraps(method)
    def handle(view: V1View, request: HttpRequest, **path: str) -> HttpResponse:
        arguments, mistakes = {}, []
        try:
            in_path = path_model.model_validate(path)
            arguments = {name: getattr(in_path, name) for name in hints}
        except ValidationError as error:
            mistakes += mistakes_in("path", error)
        for part, adapter, read in readers:
            try:
                arguments[part] = adapter.validate_python(read(request))
            except ValidationError as error:
                mistakes += mistakes_in(part, error)
        if mistakes:
            raise Bare(422, mistakes)
        return success(method(view, **arguments))

    typed_path = [
        OpenApiParameter(name, path_model.model_json_schema()["properties"][name], OpenApiParameter.PATH)
        for name in hints
    ]
    return extend_schema(
        tags=["v1"],
        operation_id=f"v1_{method.__qualname__.replace('View.', '_')}",
        request={"application/json": {"type": "object"}} if get_origin(body_type) is dict else body_type,
        parameters=[*typed_path, *query_parameters(query_model)],
        responses={200: envelope_of(None if answer is type(None) else answer), 401: envelope_of(None), 422: Mistakes},
    )(handle)
