from django.http import HttpRequest, HttpResponse

from memobase.console.pages.responses import page


def tables(request: HttpRequest) -> HttpResponse:
    return page(request, "tables", "All tables")
