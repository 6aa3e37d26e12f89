from collections.abc import Callable
from typing import Any

from django.urls import URLPattern, path

from memobase.console import admin  # noqa: F401 (registers the tables)
from memobase.console.pages import (
    audit,
    buffers,
    credentials,
    dashboard,
    members,
    memories,
    playground,
    projects,
    tables,
    users,
    webhooks,
)
from memobase.console.site import site

_USER, _PROJECT = "users/<int:user_pk>/", "projects/<slug:project_id>/"
_MEMORY, _ENTRY = f"{_USER}memories/<uuid:memory_id>/", "buffers/<uuid:entry_id>/"

PAGES: dict[str, tuple[str, Callable[..., Any]]] = {
    "index": ("", dashboard.dashboard),
    "audit": ("audit/", audit.audit_log),
    "tables": ("tables/", tables.tables),
    "entry": (_ENTRY, buffers.entry_page),
    "entry_progress": (f"{_ENTRY}progress/", buffers.progress),
    "entry_raw": (f"{_ENTRY}raw/", buffers.reveal),
    "entry_requeue": (f"{_ENTRY}requeue/", buffers.requeue_one),
    "entry_discard": (f"{_ENTRY}discard/", buffers.discard_one),
    "message": ("messages/<uuid:message_id>/", buffers.find_message),
    "user": (_USER, users.overview),
    "user_timeline": (f"{_USER}timeline/", users.timeline),
    "user_sessions": (f"{_USER}sessions/", users.sessions),
    "user_flush": (f"{_USER}flush/", users.flush_now),
    "user_export": (f"{_USER}export/", users.export),
    "user_forget": (f"{_USER}forget/", users.forget),
    "user_clients": (f"{_USER}clients/", credentials.clients),
    "token_issue": (f"{_USER}clients/issue/", credentials.issue_token),
    "user_memories": (f"{_USER}memories/", memories.listing),
    "memory_add": (f"{_USER}memories/add/", memories.add),
    "memory": (_MEMORY, memories.trace),
    "memory_edit": (f"{_MEMORY}edit/", memories.edit),
    "memory_archive": (f"{_MEMORY}archive/", memories.archive),
    "memory_delete": (f"{_MEMORY}delete/", memories.delete),
    "user_playground": (f"{_USER}playground/", playground.playground),
    "playground_send": (f"{_USER}playground/send/", playground.send),
    "project_create": ("new-project/", projects.create),
    "project": (_PROJECT, credentials.keys),
    "key_issue": (f"{_PROJECT}keys/issue/", credentials.issue_key),
    "credential_revoke": ("credentials/<uuid:credential_id>/revoke/", credentials.revoke_one),
    "project_settings": (f"{_PROJECT}settings/", projects.settings),
    "project_test_model": (f"{_PROJECT}test-model/", projects.test_model),
    "project_webhooks": (f"{_PROJECT}webhooks/", webhooks.listing),
    "webhook_add": (f"{_PROJECT}webhooks/add/", webhooks.add),
    "webhook_pause": ("webhooks/<uuid:webhook_id>/pause/", webhooks.pause),
    "webhook_resume": ("webhooks/<uuid:webhook_id>/resume/", webhooks.resume),
    "webhook_remove": ("webhooks/<uuid:webhook_id>/remove/", webhooks.remove),
    "project_staff": (f"{_PROJECT}staff/", members.listing),
    "member_set": (f"{_PROJECT}staff/set/", members.set_role),
    "member_remove": (f"{_PROJECT}staff/<int:member_id>/remove/", members.remove),
}


def _patterns() -> list[URLPattern]:
    ours = [path(route, site.admin_view(view), name=name) for name, (route, view) in PAGES.items()]
    return [*ours, *site.get_urls()]


urls = (_patterns(), "admin", site.name)
