"""Two ways to test: over HTTP against a real server (`ada`), or by calling services with no worker running (`cast`)."""

import secrets
from types import SimpleNamespace

import dj_database_url
import pytest
from django.conf import settings
from django.utils.timezone import now

from memobase import jobs
from memobase.access import Access
from memobase.conf import config
from memobase.database import embedded
from memobase.models import Job, Project
from profiles.recall import hits
from tests.browser import chromium
from tests.harness import Server, scratch_folder
from tests.model_server import ModelServer


@pytest.fixture
def folder():
    with scratch_folder() as path:
        yield path


@pytest.fixture
def marker():
    """A word that nobody else's prompts hold."""
    return "zq" + "".join(secrets.choice("bcdfghjklmnpqrtvw") for _ in range(10))


@pytest.fixture(scope="session")
def model():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture(scope="session")
def server(model):
    """Shared by all tests, so each works with its own user or project. No scene or persona appears unasked."""
    with scratch_folder() as path, Server(path, llm_base_url=model.url, layers_delay=3600) as running:
        yield running


@pytest.fixture(scope="session")
def server_without_model():
    with scratch_folder() as path, Server(path) as running:
        yield running


@pytest.fixture
def ada(server):
    with server.user() as user:
        yield user


@pytest.fixture
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    with scratch_folder() as path, embedded.running(path / "data") as url:
        address = dj_database_url.parse(url)
        database = settings.DATABASES["default"]
        database["OPTIONS"] |= address.get("OPTIONS", {})
        database |= {name: address[name] for name in ("NAME", "USER", "PASSWORD", "HOST", "PORT")}
        yield


@pytest.fixture
def cast(db, monkeypatch):
    """A project, its key's access, a user and a model of this test's own, for calling services directly."""
    with ModelServer() as scripted:
        monkeypatch.setattr(config, "llm_base_url", scripted.url)
        monkeypatch.setattr(config, "best_llm_model", f"model-{secrets.token_hex(4)}")
        project = Project.objects.create(id="test")
        yield SimpleNamespace(
            project=project,
            access=Access(project),
            user=project.users.create(external_id="ada"),
            model=scripted,
            run_jobs=run_jobs,
        )
        # Or their timer would write them during another test.
        hits.write_pending()


def run_jobs(*kinds):
    """Run each scheduled job of these kinds once, now, whatever its delay or backoff. Returns what stopped any."""
    stops = []
    for kind in kinds:
        for job in Job.objects.filter(kind=kind, due_at__isnull=False):
            Job.objects.filter(pk=job.pk).update(due_at=now().replace(year=2000), held_until=None)
            stops.append(jobs.run(jobs.claim_next(kind)))
    return [stop for stop in stops if stop]
