"""One way to work the SDK in Python, Node and Chromium, so that each behaviour is written once for all three."""

import json
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import time_machine
from memobase_client import Memobase, MemobaseError

from tests.harness import ROOT, program, run

JS_SDK = ROOT / "sync/sdk/js"
JS_MODULES = "node_modules/memobase-client/dist"


def install_js_sdk(project):
    """Build the npm package, and install it into a new project."""
    if not (JS_SDK / "node_modules").exists():
        run(program("npm"), "ci", "--no-audit", "--no-fund", cwd=JS_SDK)
    run("npm", "pack", "--pack-destination", project, cwd=JS_SDK)
    (project / "package.json").write_text('{"type": "module"}')
    # A package's lock file does not bind those who install it.
    locked = json.loads((JS_SDK / "package-lock.json").read_text())["packages"]
    pins = [f"{name}@{locked[f'node_modules/{name}']['version']}" for name in locked[""]["dependencies"]]
    run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", *project.glob("*.tgz"), *pins, cwd=project)


class PythonDriver:
    def __init__(self):
        self._held = ExitStack()

    def open(self, url, token, user, **options):
        self.changes, self.refusals = [], []
        self.client = Memobase(url, token, user, **options)
        self._threads = self._held.enter_context(ThreadPoolExecutor())
        self._held.callback(self.client.close)

    def finish(self):
        self._held.close()

    def start(self, method, *arguments, **options):
        """Returns what waits for the result."""
        if method == "edit":
            return self.client.edit(*arguments, **options).result
        return self._threads.submit(getattr(self.client, method), *arguments, **options).result

    def subscribe(self, **options):
        def listen(changes):
            try:
                for change in changes:
                    self.changes.append(change)
            except MemobaseError as error:
                self.refusals.append(error.status)

        threading.Thread(target=listen, args=[self.client.subscribe(**options)], daemon=True).start()

    def heard(self):
        return [self.changes, self.refusals]

    def skip_minutes(self, minutes):
        self._held.enter_context(time_machine.travel(time.time() + minutes * 60))


class JsDriver:
    """`evaluate` runs an expression where the SDK is, and returns the JSON of what it resolves to."""

    def __init__(self, evaluate):
        self.evaluate = evaluate

    def open(self, url, token, user, cache_size=1000, retries=5, timeout=60):
        options = {"url": url, "token": token, "user": user, "cacheSize": cache_size, "retries": retries}
        options["timeoutMs"] = timeout * 1000
        self.evaluate(
            f"""void Object.assign(globalThis, {{
                client: new sdk.Memobase({json.dumps(options)}), calls: [], changes: [], refusals: [], now: Date.now
            }})"""
        )

    def finish(self):
        self.evaluate("(Date.now = now), client.close()")

    def start(self, method, *arguments, **options):
        call = f"client.{method}(...{json.dumps([*arguments, *([options] if options else [])])})"
        failed = "error => error instanceof sdk.MemobaseError ? {problem: error.problem} : {crash: error.message}"
        number = self.evaluate(f"calls.push({call}.then(value => ({{value}}), {failed})) - 1")

        def result():
            outcome = self.evaluate(f"calls[{number}]")
            if "crash" in outcome:
                raise RuntimeError(outcome["crash"])
            if "problem" in outcome:
                raise MemobaseError(outcome["problem"]["status"], outcome["problem"])
            return outcome.get("value")

        return result

    def subscribe(self, **options):
        listener, on_error = "change => changes.push(change)", "error => refusals.push(error.status)"
        sent = f"{{...{json.dumps(options)}, onError: {on_error}}}"
        self.evaluate(f"client.subscribe({listener}, {sent}).then(() => null)")

    def heard(self):
        return self.evaluate("[changes, refusals]")

    def skip_minutes(self, minutes):
        self.evaluate(f"void (before => (Date.now = () => before() + {minutes} * 60000))(Date.now)")


class Node:
    """Node, in a project that has the SDK installed."""

    def __init__(self, project):
        script = shutil.copy(Path(__file__).with_name("evaluate.js"), project)
        self.process = subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=20)
            assert self.process.returncode == 0
        finally:
            self.process.kill()

    def evaluate(self, expression):
        print(json.dumps(expression), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def load_sdk(page, url):
    page.goto(url)
    page.evaluate("import('/index.js').then(sdk => void (globalThis.sdk = sdk))")
