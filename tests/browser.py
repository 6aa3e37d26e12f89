"""The tests' one way to launch a browser."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.harness import program

# Chromium would otherwise call its maker's servers, and wait for them on a closed network.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    """Playwright holds this thread's event loop meanwhile, which the ORM and asyncio.run refuse."""
    path = program("chromium")
    # Close neither pages nor the browser: those calls have no time limit. When Playwright stops, it closes the browser
    # itself, and kills it after 30 s.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)
