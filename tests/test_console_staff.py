"""Roles, projects, raw text, the audit log and signing in."""

import uuid

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import reverse

from memobase.console import sample
from memobase.console.models import AuditEntry, Role, SignInAttempt
from memobase.console.site import site
from memobase.console.urls import PAGES
from memobase.credentials import issue_project_key, revoke
from memobase.models import Project
from profiles.editing import create_memory
from profiles.schemas import NewMemory
from sync.webhooks import add_webhook
from tests.console import CARD, PASSWORD, client_of, member, superuser
from tests.talk import say

OPERATORS = "entry_requeue entry_discard user_flush user_export memory_add memory_edit memory_archive memory_delete"
OPERATORS += " playground_send project_test_model"
ADMINISTRATORS = "audit user_forget token_issue key_issue credential_revoke project_settings project_staff member_set"
ADMINISTRATORS += " member_remove project_webhooks webhook_add webhook_pause webhook_resume webhook_remove"
RAW = "entry_raw user_export token_issue key_issue webhook_add"


@pytest.fixture
def urls(cast):
    """Every page of the console, for the sample user and their project."""
    user = sample.load_sample(cast.project)
    ids = {
        "user_pk": user.pk,
        "project_id": cast.project.pk,
        "entry_id": user.buffer.get(status="failed").pk,
        "message_id": user.messages.first().pk,
        "memory_id": user.memories.first().pk,
        "credential_id": user.tokens.first().pk,
        "webhook_id": add_webhook(cast.project, cast.model.url).pk,
        "member_id": member(cast.project).account.memberships.get().pk,
    }
    return {
        name: reverse(f"admin:{name}", kwargs={key: value for key, value in ids.items() if f":{key}>" in route})
        for name, (route, _) in PAGES.items()
    }


def tables():
    return {model: f"/admin/{model._meta.app_label}/{model._meta.model_name}/" for model in site._registry}


def refused(client, urls):
    return {name for name, url in urls.items() if client.post(url).status_code == 403} - {"project_create"}


def test_a_viewer_is_refused_every_write(cast, urls):
    assert refused(member(cast.project, raw=True), urls) == {*OPERATORS.split(), *ADMINISTRATORS.split()}
    assert list(AuditEntry.objects.values_list("action", flat=True)) == ["read raw text"]


def test_an_operator_is_refused_what_administrators_do(cast, urls):
    harmless = {name: url for name, url in urls.items() if name not in ("entry_discard", "memory_delete")}

    assert refused(member(cast.project, Role.OPERATOR, raw=True), harmless) == set(ADMINISTRATORS.split())


def test_an_administrator_has_no_way_round_the_raw_text_permission(cast, urls):
    client = member(cast.project, Role.ADMINISTRATOR)

    assert refused(client, {name: urls[name] for name in RAW.split()}) == set(RAW.split())
    answer = client.post(urls["member_set"], {"username": client.account.username, "role": 3, "sees_raw_text": "on"})
    assert "Only someone who sees raw text" in answer.text
    assert client.post(urls["project_settings"], {"plan": cast.project.plan}).status_code == 302
    assert Project.objects.get(pk=cast.project.pk).masked_kinds == cast.project.masked_kinds


def test_staff_of_another_project_find_nothing(urls):
    other = Project.objects.create(id="other")
    other.users.create(external_id="bo")
    outsider = member(other, Role.ADMINISTRATOR, raw=True)

    for name, url in urls.items():
        if "<" in PAGES[name][0]:
            assert outsider.post(url).status_code == 404, name
    for model, url in tables().items():
        listed = outsider.get(url)
        if listed.status_code != 403:
            rows = listed.context["cl"].result_list
            assert len(rows) == (model.__name__ in ("Project", "EndUser", "Membership")), url
    assert set(outsider.get("/admin/").context["counts"].values()) == {0}
    assert outsider.get("/admin/audit/").context["entries"] == []
    assert "sample-ines" not in outsider.get("/admin/search/?s=ines").text
    completed = outsider.get("/admin/autocomplete/?app_label=blobs&model_name=message&field_name=user")
    assert [row["text"] for row in completed.json()["results"]] == ["bo"]


def test_strangers_are_sent_to_sign_in(urls):
    for url in [*urls.values(), *tables().values()]:
        assert Client().get(url).url.startswith("/admin/login/"), url


def test_every_table_opens_shows_no_secret_and_takes_no_write(cast, urls):
    root, hook = superuser(), cast.project.webhooks.get()

    for model, url in tables().items():
        assert root.get(url).status_code == 200, url
        if (row := model.objects.first()) and not isinstance(row, User):
            shown = root.get(root.get(url).context["cl"].url_for_result(row))
            assert shown.status_code == 200, url
            assert hook.secret not in shown.text and CARD not in shown.text
            assert root.post(f"{url}{row.pk}/delete/", {"post": "yes"}).status_code == 403
    assert root.get("/admin/sync/webhook/?secret__startswith=whsec").status_code == 400
    assert root.get(f"/admin/blobs/message/{uuid.uuid4()}/change/").status_code == 404


def test_raw_text_needs_its_permission_everywhere(cast):
    said = say(cast, f"My card is {CARD}.")
    memory = create_memory(cast.access, cast.user, NewMemory(content=f"Pays with {CARD}."))
    user, entry = f"/admin/users/{cast.user.pk}/", f"/admin/buffers/{said.buffer_entry.pk}/"
    its = f"{user}memories/{memory.pk}/"
    pages = [user, entry, its, f"{its}edit/", f"{its}delete/", f"{user}memories/", f"{user}sessions/"]
    pages += [f"/admin/profiles/memory/{memory.pk}/change/"]
    pages += [f"/admin/profiles/memoryversion/{memory.history.get().pk}/change/", "/admin/buffer/bufferzone/"]
    masked, trusted = member(cast.project, Role.OPERATOR), member(cast.project, raw=True)

    for url in pages:
        text = masked.get(url).text
        assert "[card]" in text and CARD not in text, url
    assert not masked.get(f"{user}memories/?q=4111").context["memories"]
    assert "My card" not in masked.get(f"/admin/blobs/generalblob/{said.blob.pk}/change/").text
    assert "needs the permission" in masked.post(f"{user}playground/", {"query": "4111", "max_tokens": 100}).text
    assert CARD in trusted.post(f"{entry}raw/").text
    assert CARD in trusted.get(its).text

    typed = {"version": 1, "content": "Pays with [card].", "type": "fact", "namespace": "default", "private": "on"}
    masked.post(f"{its}edit/", typed | {"importance": 0.9})
    memory.refresh_from_db()
    assert (memory.content, memory.importance) == (f"Pays with {CARD}.", 0.9)


def test_a_password_that_only_its_key_names_needs_that_permission_too(cast):
    memory = create_memory(cast.access, cast.user, NewMemory(key="password", content="Zq8wobble77"))
    listing = f"/admin/users/{cast.user.pk}/memories/"
    pages = [listing, *(f"{listing}{memory.pk}/{action}" for action in ("", "edit/", "delete/"))]
    pages += [f"/admin/profiles/memory/{memory.pk}/change/"]
    pages += [f"/admin/profiles/memoryversion/{memory.history.get().pk}/change/"]
    masked = member(cast.project, Role.OPERATOR)

    for url in pages:
        text = masked.get(url).text
        assert "[credential]" in text and "Zq8wobble77" not in text, url


def test_the_audit_log_names_actions_and_key_changes_but_no_text(cast):
    root = superuser()
    typed = {"content": "Ada keeps bees.", "type": "fact", "importance": 0.5, "namespace": "default"}
    root.post(f"/admin/users/{cast.user.pk}/memories/add/", typed)
    secret = root.post("/admin/projects/test/keys/issue/", {"name": "web"}).context["secret"]
    revoke(issue_project_key(cast.project)[0])

    log = root.get("/admin/audit/")

    assert [(entry.actor, entry.action) for entry in log.context["entries"]] == [
        ("", "revoked a credential"),
        ("", "issued a credential"),
        ("root", "issued a credential"),
        ("root", "added a memory"),
    ]
    assert "bees" not in log.text and secret not in log.text + root.get("/admin/projects/test/").text


def test_a_superuser_makes_an_account_and_a_role_gives_it_a_project(cast):
    root = superuser()
    root.post("/admin/console/account/add/", {"username": "bo", "password1": PASSWORD, "password2": PASSWORD})
    bo = client_of(User.objects.get(username="bo"))
    assert "You have no project yet" in bo.get("/admin/").text

    root.post("/admin/projects/test/staff/set/", {"username": "bo", "role": Role.ADMINISTRATOR})
    assert bo.get("/admin/projects/test/").status_code == 200
    assert bo.get("/admin/console/account/").status_code == bo.get("/admin/new-project/").status_code == 403

    root.post(f"/admin/projects/test/staff/{bo.account.memberships.get().pk}/remove/")
    assert bo.get("/admin/projects/test/").status_code == 404


def test_guessing_is_throttled_without_locking_the_owner_out(db, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    User.objects.create_user("bo", password=PASSWORD, is_staff=True)

    def sign_in(password, address="127.0.0.2"):
        return Client(REMOTE_ADDR=address).post("/admin/login/", {"username": "bo", "password": password})

    for _ in range(5):
        assert "correct username and password" in sign_in("wrong").text
    assert "Too many failed sign-ins" in sign_in(PASSWORD).text
    assert sign_in(PASSWORD, "127.0.0.3").status_code == 302
    SignInAttempt.objects.update(at="2020-01-01T00:00Z")
    assert sign_in(PASSWORD).status_code == 302
