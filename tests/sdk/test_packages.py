"""Both SDKs as their users get them: built, installed outside the checkout, and following the manual."""

import json
import re
import sys

import pytest

from tests.harness import ROOT, clean_environment, program, run
from tests.sdk.drivers import JS_SDK

PRINTED = [
    "create Ada is allergic to peanuts.",
    "\n2\n",
    "409 The memory is at version 2, not 1. Ada is allergic to peanuts and sesame.",
    "task/7",
]


def examples(page, language, server):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    assert blocks
    return "\n".join(blocks).replace("127.0.0.1:8019", f"127.0.0.1:{server.port}")


@pytest.fixture
def ada(server_without_model):
    """The manual's user, in a project of her own."""
    return server_without_model.user("ada", server_without_model.new_project())


def test_the_python_wheel_installs_alone_and_runs_its_typed_examples(ada, folder):
    pip, python = [sys.executable, "-m", "pip", "--disable-pip-version-check"], folder / "venv/bin/python"
    run(*pip, "wheel", "--no-deps", ROOT / "sync/sdk/python", cwd=folder)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    run(*pip, "--python", python, "install", "--no-compile", "-c", ROOT / "constraints.txt", *folder.glob("*.whl"))
    (folder / "example.py").write_text(examples("python-sdk.md", "python", ada.server))

    environment = clean_environment() | {"TOKEN": ada.as_client("app").key}
    done = run(python, "-I", "-X", "dev", "example.py", cwd=folder, env=environment)

    assert [text for text in [*PRINTED, "message I have moved to Porto."] if text not in done.stdout] == [], done.stderr
    assert re.fullmatch(r"An edit to memory \S+ was not saved: 409: .*\n", done.stderr)
    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "example.py", cwd=folder)


def test_the_npm_package_compiles_and_runs_its_typed_examples(ada, js_project):
    token = f"const token = {json.dumps(ada.as_client('app').key)};\n"
    (js_project / "example.ts").write_text(token + examples("typescript-sdk.md", "ts", ada.server))

    run(JS_SDK / "node_modules/.bin/tsc", "--strict", "--module", "nodenext", "example.ts", cwd=js_project)
    printed = run("node", "example.js", cwd=js_project).stdout

    assert [text for text in PRINTED if text not in printed] == []


def test_the_lock_file_names_no_registry():
    assert "://" not in (JS_SDK / "package-lock.json").read_text()


@pytest.mark.parametrize("page", ["api.md", "tokens-and-walls.md", "memories.md", "blackboard.md", "sync.md"])
def test_the_manuals_shell_examples_run(ada, folder, page):
    script = examples(page, "sh", ada.server)
    for name in set(re.findall(r"\b(?:curl|jq)\b", script)):
        program(name)

    done = run("bash", "-euo", "pipefail", "-c", script, cwd=folder, env=clean_environment() | {"KEY": ada.key})

    assert done.stdout


def test_the_manuals_websocket_example_runs_in_a_browser(ada, browser):
    ada.remember("Ada is vegetarian.")
    page = browser.new_page()
    page.goto(f"{ada.server.url}/healthz")

    with page.expect_console_message(lambda message: "{seq: 1, action: create" in message.text):
        page.evaluate(f"token => {{ {examples('sync.md', 'js', ada.server)} }}", ada.as_client("page").key)
