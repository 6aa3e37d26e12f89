from django.http import HttpRequest, HttpResponse

from memobase.console.health import health_of
from memobase.console.models import Role
from memobase.console.pages.responses import page
from memobase.console.plots import plots_of, quotas_of
from memobase.console.staff import staff_of
from memobase.models import EndUser


def dashboard(request: HttpRequest) -> HttpResponse:
    staff = staff_of(request)
    if not staff.has_anywhere(Role.VIEWER):
        return page(request, "no_projects", "Dashboard")
    health = health_of(staff)
    if not staff.scoped(EndUser.objects.filter(deleted_at=None)).exists():
        return page(request, "first_steps", "Dashboard", **health)
    return page(request, "dashboard", "Dashboard", plots=plots_of(staff), quotas=quotas_of(staff), **health)
