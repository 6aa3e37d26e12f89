"""Trying it from a terminal."""

import subprocess

from tests.harness import MEMOBASE


def test_what_is_remembered_is_recalled_and_watched(server_without_model):
    server = server_without_model
    user_id = server.user().id
    command = [*MEMOBASE, "watch", "--user", user_id]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=server.environment, cwd=server.folder, **pipes) as watch:
        try:
            assert watch.stderr.readline().startswith("Watching")
            server.command("remember", "I keep\x1b[2J", "bees.", "--user", user_id)
            assert watch.stdout.readline() == "1 create message [default] I keep [2J bees.\n"
        finally:
            watch.terminate()

    assert "I keep [2J bees." in server.command("recall", "bees", "--user", user_id).stdout


def test_a_bad_option_gets_one_clear_line(server_without_model):
    refused = server_without_model.command("remember", "Hello", "--namespace", "project:*", check=False)

    assert refused.returncode == 1
    assert refused.stderr.count("\n") == 1
    assert "namespaces may hold a *" in refused.stderr
