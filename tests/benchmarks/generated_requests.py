"""Requests that schemathesis generates from our OpenAPI document, valid and not, in search of failures."""

import shlex
import subprocess
import sys
import uuid
from pathlib import Path

from tests.harness import KEY, Server, scratch_folder
from tests.model_server import ModelServer

SMALL = {"schemathesis": "--phases fuzzing --max-examples 1"}
OPTIONS = "--checks not_a_server_error --seed 1 --suppress-health-check all"
# Generated ids would name nothing, and most routes would end at "not found".
SETTINGS = """
request-timeout = 70
[parameters]
"path.user" = "{user}"
"path.user_id" = "{user}"
"query.wait" = 0
[[operations]]
include-method = "DELETE"
parameters = {{ "path.user" = "{other}", "path.user_id" = "{other}" }}
"""


def add_arguments(parser):
    usual = "--phases coverage,fuzzing --max-examples 20"
    parser.add_argument("--schemathesis", default=usual, help="options for `schemathesis run` (default: %(default)s)")


def run(options):
    with ModelServer() as model, scratch_folder() as folder, Server(folder, llm_base_url=model.url) as server:
        ada = server.user(str(uuid.uuid4()))
        ada.say("I keep bees.", session="garden")
        ada.remember("Lisbon", topic="contact_info", sub_topic="city")
        ada.flush()
        (folder / "schemathesis.toml").write_text(SETTINGS.format(user=ada.id, other=uuid.uuid4()))
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += [*OPTIONS.split(), "--header", f"Authorization: Bearer {KEY}", *shlex.split(options.schemathesis)]
        failed = subprocess.run(command, cwd=folder, check=False).returncode
        # v1 answers a failure with HTTP 200 and an errno, so only the log shows one.
        tracebacks = server.log.split("Traceback")[1:]
    for ending in {"\n".join(traceback.split("\n20")[0].splitlines()[-12:]) for traceback in tracebacks}:
        print(ending, end="\n\n")
    print(f"Tracebacks in the server's log: {len(tracebacks)}")
    raise SystemExit(bool(failed or tracebacks))
