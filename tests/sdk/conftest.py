import pytest

from tests.harness import scratch_folder
from tests.sdk.drivers import install_js_sdk


@pytest.fixture(scope="package")
def js_project():
    """A project outside the checkout, with the built npm package installed."""
    with scratch_folder() as project:
        install_js_sdk(project)
        yield project


@pytest.fixture
def ada(server_without_model):
    with server_without_model.user() as user:
        yield user
