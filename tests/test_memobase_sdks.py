"""Memobase's published SDKs, unmodified, against the running server. The checks are in tests/memobase_sdks/."""

import os
import shutil
import sys
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock

from tests.harness import ROOT, clean_environment, program, run
from tests.model_server import op, reply, stream

DRIVERS = Path(__file__).parent / "memobase_sdks"
CACHE = platformdirs.user_cache_path("memobase-tests")
PYTHON_SDK, NPM_SDK = "memobase==0.0.27", "@memobase/memobase@0.0.18"
# What they depend on is pinned too.
PYTHON_PINS, NPM_PINS = ("httpx==0.29.0", "--constraint", ROOT / "constraints.txt"), ("zod@3.25.76",)


def installed(folder, *commands):
    """Outside the repository, because the Python SDK has our package's name. It is kept between runs."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for command in commands:
                run(*command, cwd=CACHE)
            (folder / "installed").touch()
    return folder


@pytest.fixture(scope="session")
def sdk_python():
    folder = CACHE / f"{PYTHON_SDK}-{sys.implementation.cache_tag}".replace("==", "-")
    python = folder / "bin" / "python"
    install = [python, "-m", "pip", "install", PYTHON_SDK, *PYTHON_PINS]
    installed(folder, [sys.executable, "-m", "venv", folder], install)
    return python


@pytest.fixture(scope="session")
def node_modules():
    folder = CACHE / NPM_SDK.replace("/", "-")
    install = [program("npm"), "install", "--prefix", folder, "--no-audit", NPM_SDK, *NPM_PINS]
    return installed(folder, install) / "node_modules"


def answer(call):
    if call.body["model"] == "chat":
        words = ["It is ", "Biscuit."] if "pets::dog" in call.text else ["Nothing known."]
        return stream({"role": "assistant", "content": word} for word in words) if call.body.get("stream") else words[0]
    if call.is_flush:
        _, _, text = call.lines[0]
        found = op("add", 1, text, slot="pets::dog" if "dog" in text else None)
        return reply(found, summary=f"- {text}", tags=[{"tag": "mood", "value": "glad"}])
    return {"slots": [int(line.split()[0]) for line in call.section("SLOTS").splitlines() if "pets" in line]}


@pytest.fixture
def key(server, model):
    """That of a new project, whose user has a dog."""
    before = dict(model.scripts)
    model.on("My dog is called Biscuit.", answer)
    yield server.new_project()
    model.scripts = before


@pytest.mark.parametrize("mode", ["sync", "async", "openai"])
def test_every_method_of_the_python_sdk(sdk_python, server, model, key, mode):
    run(sdk_python, "-I", DRIVERS / "drive.py", mode, server.url, key, model.url, cwd=CACHE, env=clean_environment())


def test_every_method_of_the_typescript_sdk(node_modules, server, key):
    run("node", DRIVERS / "drive.cjs", server.url, key, env=os.environ | {"NODE_PATH": str(node_modules)})
