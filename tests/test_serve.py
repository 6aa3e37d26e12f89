"""Starting, supervising and stopping."""

import json
import re
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from memobase.database import embedded, installation
from tests.harness import eventually
from tests.serving import Serve, is_embedded, is_running, memobase, say, search

NO_MODEL = {"MEMOBASE_ENABLE_EVENT_EMBEDDING": "false"}


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("serve") / "data") as serve:
        yield serve


def refusal(result):
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


def logs_in(serve, password):
    with httpx.Client(base_url=serve.url, timeout=60) as browser:
        browser.get("/admin/login/?next=/admin/")
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        return browser.post("/admin/login/", data=form).is_redirect


def test_the_curl_line_and_the_login_that_it_prints_work(serve):
    line = re.search(r"curl .*?'\n", serve.output, re.DOTALL)[0]

    answer = subprocess.run(line, shell=True, capture_output=True, check=True)

    assert search(serve.client(), "peanuts")[0][0] == json.loads(answer.stdout)["message_ids"][0]
    assert logs_in(serve, serve.shown("Password"))


def test_workers_yield_the_processor_to_the_web(serve):
    workers = eventually(lambda: serve.processes("cli worker"))
    assert min(worker.nice() for worker in workers) > serve.processes("cli.web")[0].nice()


def test_a_data_folder_in_use_is_refused(serve):
    assert "is in use by another `memobase serve`" in refusal(memobase(serve.data_dir, "serve", "--port", 0))
    assert say(serve.client(), "Still here.").status_code == 201


def test_a_port_in_use_is_refused(serve, tmp_path):
    port = urlsplit(serve.url).port
    assert f"Port {port} is in use" in refusal(memobase(tmp_path / "data", "serve", "--port", port))


@pytest.mark.parametrize("victim", ["cli.web", "cli worker", "bin/postgres", "database.keeper"])
def test_a_killed_process_is_replaced_and_leaves_no_orphan(serve, victim):
    process = eventually(lambda: serve.processes(victim))[0]
    family = [process, *process.children(recursive=True)]

    process.kill()

    eventually(lambda: not any(map(is_running, family)))
    client = serve.client()
    eventually(lambda: say(client, f"Written after {victim} died.").status_code == 201)
    eventually(lambda: is_embedded(client))


def test_after_kill_9_nothing_is_left_and_it_starts_again_with_its_data(tmp_path):
    with Serve(tmp_path / "data", **NO_MODEL) as first:
        key = first.shown("API key")
        say(first.client(), "I live in Lisbon.").raise_for_status()
        eventually(lambda: len(first.processes("cli worker")) > 1)
        family = first.processes()
        first.process.kill()
        eventually(lambda: not any(map(is_running, family)))

    with Serve(tmp_path / "data", "--only", "web", **NO_MODEL) as second:
        assert key not in second.output
        say(second.client(key), "I work in Porto.").raise_for_status()
        for process in [second.process, *second.processes()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    with Serve(tmp_path / "data", "--only", "web", **NO_MODEL) as third:
        assert len(search(third.client(key), "Lisbon Porto")) == 2


def test_sigterm_finishes_the_request_in_flight_and_then_stops_everything(tmp_path):
    body = json.dumps({"messages": [{"role": "user", "content": "Last words."}]}).encode()
    with Serve(tmp_path / "data", ACCESS_TOKEN="chosen", **NO_MODEL) as serve:
        address = ("127.0.0.1", urlsplit(serve.url).port)
        with socket.create_connection(address) as client:
            client.sendall(
                b"POST /api/v2/users/ada/messages HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer chosen\r\n"
                b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
            )
            assert client.recv(1000).startswith(b"HTTP/1.1 100")
            family = serve.processes()

            serve.process.terminate()
            eventually(lambda: _is_refused(address))
            client.sendall(body)

            assert client.recv(1000).startswith(b"HTTP/1.1 201")
        assert serve.process.wait(60) == 0
        eventually(lambda: not any(map(is_running, family)), 2)
        assert "Traceback" not in serve.output


def _is_refused(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_a_changed_access_token_and_password_replace_the_old_ones(tmp_path):
    def start(secret):
        return Serve(
            tmp_path / "data", "--only", "web", ACCESS_TOKEN=secret, MEMOBASE_ADMIN_PASSWORD=secret, **NO_MODEL
        )

    with start("old-secret") as serve:
        assert "old-secret" not in serve.output
    with start("new-secret") as serve:
        assert [say(serve.client(key), "Hello.").status_code for key in ("old-secret", "new-secret")] == [401, 201]
        assert [logs_in(serve, password) for password in ("old-secret", "new-secret")] == [False, True]


def test_hosts_that_start_together_migrate_once_and_share_their_logins(tmp_path):
    with embedded.running(tmp_path / "database") as url:
        hosts = [Serve(tmp_path / name, "--only", "web", DATABASE_URL=url, **NO_MODEL) for name in "ab"]
        with hosts[0], hosts[1], httpx.Client(timeout=60) as browser:
            assert sum(host.output.count("database migrations") for host in hosts) == 1
            (first,) = [host for host in hosts if host.shown("API key").startswith("sk-")]
            browser.get(f"{hosts[0].url}/admin/login/?next=/admin/")
            form = {"username": "admin", "password": first.shown("Password")}
            browser.post(
                f"{hosts[0].url}/admin/login/", data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            )

            assert browser.get(f"{hosts[1].url}/admin/").status_code == 200


def test_a_database_of_the_original_memobase_is_left_untouched(tmp_path):
    with embedded.running(tmp_path / "database") as url, installation.connect(url) as connection:
        for table in ("general_blobs", "buffer_zones", "user_profiles"):
            connection.execute(f"CREATE TABLE {table} (id uuid)")
        before = installation.value(connection, "SELECT count(*) FROM pg_class")

        assert "memobase import-memobase" in refusal(
            memobase(tmp_path / "data", "serve", "--port", 0, DATABASE_URL=url)
        )
        assert installation.value(connection, "SELECT count(*) FROM pg_class") == before


def test_a_database_where_pgvector_is_missing_or_forbidden_is_refused(tmp_path):
    with embedded.running(tmp_path / "database") as url, installation.connect(url) as connection:
        connection.execute("CREATE ROLE plain LOGIN")
        plain = url.replace("//memobase@", "//plain@")
        assert "CREATE EXTENSION vector" in refusal(memobase(tmp_path / "data", "key", "list", DATABASE_URL=plain))

        connection.execute("ALTER DATABASE memobase SET extension_control_path = '/nowhere'")
        assert "has no pgvector" in refusal(memobase(tmp_path / "data", "serve", "--port", 0, DATABASE_URL=url))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"MEMOBASE_BUFFER_FLUSH_INTERVAL": "soon"}, "buffer_flush_interval"),
        ({"MEMOBASE_PUBLIC_URL": "https://example.com/memory"}, "no path"),
        ({"DATABASE_URL": "mysql://ada:hunter2@localhost/db"}, "postgresql://"),
        ({"DATABASE_URL": "postgresql://ada:hunter2@%2Fnowhere/db"}, "The database cannot be used"),
    ],
)
def test_a_bad_setting_gets_one_line_that_repeats_no_password(tmp_path, settings, words):
    result = memobase(tmp_path / "data", "serve", "--port", 0, **settings)

    assert words in refusal(result)
    assert len(result.stderr.splitlines()) == 1
    assert "hunter2" not in result.stderr


def test_a_mistyped_command_gets_a_hint_and_creates_nothing(tmp_path):
    assert "Did you mean `serve`?" in refusal(memobase(tmp_path / "data", "serv"))
    assert not (tmp_path / "data").exists()
