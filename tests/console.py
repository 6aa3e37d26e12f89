"""Staff, for tests of the console: in a browser against the real server, or through Django's client."""

import secrets
from contextlib import contextmanager

from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User
from django.test import Client
from playwright.sync_api import expect

from memobase.console.models import Role

PASSWORD = secrets.token_hex(12)
MARKUP = "<img src=x onerror=console.error('ran')>{{7*7}}"
CARD = "4111 1111 1111 1111"

# A worker's first call to the model is slow on a busy machine.
expect.set_options(timeout=90_000)


def member(project, role=Role.VIEWER, *, raw=False):
    """Django's client, signed in with this role."""
    account = User.objects.create(username=f"staff-{secrets.token_hex(4)}", is_staff=True)
    account.memberships.create(project=project, role=role, sees_raw_text=raw)
    return client_of(account)


def superuser():
    return client_of(User.objects.create(username="root", is_staff=True, is_superuser=True))


def client_of(account):
    client = Client()
    client.force_login(account)
    client.account = account
    return client


def user_pk(user):
    return user.server.sql("SELECT id FROM memobase_enduser WHERE external_id = %s", [user.id])[0][0]


def hire(user, role, *, raw=False):
    """The name of a new account on the real server, with a role in this user's project."""
    name = f"staff-{secrets.token_hex(4)}"
    user.server.sql(
        """WITH account AS (
               INSERT INTO auth_user (username, password, is_staff, is_active, is_superuser, first_name, last_name,
                                      email, date_joined)
               VALUES (%s, %s, true, true, false, '', '', '', now()) RETURNING id)
           INSERT INTO console_membership (account_id, project_id, role, sees_raw_text)
           SELECT account.id, project_id, %s, %s FROM account, memobase_enduser WHERE external_id = %s""",
        [name, PBKDF2PasswordHasher().encode(PASSWORD, "salt", iterations=1), int(role), raw, user.id],
    )
    return name


@contextmanager
def signed_in(browser, server, name, password=PASSWORD):
    """A page that may log no error, and fetch from no other host."""
    page = browser.new_page(base_url=server.url)
    page.problems = problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(f"{page.url}: {message.text}"))
    page.on("pageerror", lambda error: problems.append(f"{page.url}: {error}"))
    page.on("request", lambda request: request.url.startswith((server.url, "data:")) or problems.append(request.url))
    page.goto("/admin/login/")
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url("/admin/")
    yield page
    assert not problems, problems


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()
