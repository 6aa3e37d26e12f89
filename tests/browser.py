"""Real Chromium, through Playwright."""

from contextlib import contextmanager, suppress

import psutil
from playwright.sync_api import sync_playwright

from tests.harness import program


@contextmanager
def chromium():
    """Meanwhile Playwright holds this thread's event loop, which the ORM and asyncio.run refuse."""
    path = program("chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path)
        [driver] = [child for child in psutil.Process().children() if "run-driver" in _command_of(child)]
        yield launched
        # Asking Chromium to close sometimes never returns, so it and its driver are ended instead.
        for process in [*driver.children(recursive=True), driver]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _command_of(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []
