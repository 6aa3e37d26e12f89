"""Starting, supervising and stopping."""

import json
import re
import socket
from contextlib import ExitStack

import httpx2
import pytest

from memobase.database import embedded, installation
from tests.harness import Server, eventually, is_running, run

NO_MODEL = {"enable_event_embedding": False}
GENERATED_LOGINS = {"ACCESS_TOKEN": None, "admin_password": None}


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("serve"), **GENERATED_LOGINS) as serve:
        yield serve


@pytest.fixture
def ada(serve):
    return serve.user("ada", serve.shown("API key"))


def refusal(folder, *arguments, **settings):
    """All that a command says as it fails."""
    done = Server(folder, **settings).command(*arguments, check=False)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


def status_of_a_write(user):
    return user.post("messages", json={"messages": [{"role": "user", "content": "Hello."}]}).status_code


def logs_in(serve, password):
    with httpx2.Client(timeout=60) as browser:
        return sign_in(browser, serve, password).is_redirect


def sign_in(browser, serve, password):
    browser.get(f"{serve.url}/admin/login/?next=/admin/")
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    return browser.post(f"{serve.url}/admin/login/", data=form)


def test_the_curl_line_and_the_login_that_it_prints_work(serve, ada):
    line = re.search(r"curl .*?'\n", serve.log, re.DOTALL)[0]

    answer = run("sh", "-c", line)

    assert ada.search("peanuts")[0]["id"] == json.loads(answer.stdout)["message_ids"][0]
    assert logs_in(serve, serve.shown("Password"))


def test_workers_yield_the_processor_to_the_web(serve):
    workers = eventually(lambda: serve.processes("cli worker"))
    assert min(worker.nice() for worker in workers) > serve.processes("cli.web")[0].nice()


def test_a_data_folder_in_use_is_refused(serve, ada):
    assert "is in use by another `memobase serve`" in refusal(serve.folder, "serve", "--port", 0)
    assert status_of_a_write(ada) == 201


def test_a_port_in_use_is_refused(serve, tmp_path):
    assert f"Port {serve.port} is in use" in refusal(tmp_path, "serve", "--port", serve.port)


@pytest.mark.parametrize("victim", ["cli.web", "cli worker", "bin/postgres", "database.keeper"])
def test_a_killed_process_is_replaced_and_leaves_no_orphan(serve, ada, victim):
    process = eventually(lambda: serve.processes(victim))[0]
    family = [process, *process.children(recursive=True)]

    process.kill()

    eventually(lambda: not any(map(is_running, family)))
    eventually(lambda: status_of_a_write(ada) == 201)
    eventually(lambda: (answer := ada.get("status")).is_success and answer.json()["unembedded"] == 0)


def test_after_kill_9_nothing_is_left_and_it_starts_again_with_its_data(tmp_path):
    with Server(tmp_path, **GENERATED_LOGINS, **NO_MODEL) as first:
        key = first.shown("API key")
        first.user("ada", key).say("I live in Lisbon.")
        eventually(lambda: len(first.processes("cli worker")) > 1)
        family = first.processes()
        first.process.kill()
        eventually(lambda: not any(map(is_running, family)))

    with Server(tmp_path, "--only", "web", **GENERATED_LOGINS, **NO_MODEL) as second:
        assert key not in second.log
        second.user("ada", key).say("I work in Porto.")
        second.kill()

    with Server(tmp_path, "--only", "web", **GENERATED_LOGINS, **NO_MODEL) as third:
        assert len(third.user("ada", key).search("Lisbon Porto")) == 2


def test_sigterm_finishes_the_request_in_flight_and_then_stops_everything(tmp_path):
    body = json.dumps({"messages": [{"role": "user", "content": "Last words."}]}).encode()
    with Server(tmp_path, ACCESS_TOKEN="chosen", **NO_MODEL) as serve:
        address = ("127.0.0.1", serve.port)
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
        assert "Traceback" not in serve.log


def _is_refused(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_a_changed_access_token_and_password_replace_the_old_ones(tmp_path):
    def start(secret):
        return Server(tmp_path, "--only", "web", ACCESS_TOKEN=secret, admin_password=secret, **NO_MODEL)

    with start("old-secret") as serve:
        assert "old-secret" not in serve.log
    with start("new-secret") as serve:
        assert [status_of_a_write(serve.user("ada", key)) for key in ("old-secret", "new-secret")] == [401, 201]
        assert [logs_in(serve, password) for password in ("old-secret", "new-secret")] == [False, True]


def test_hosts_that_start_together_migrate_once_and_share_their_logins(tmp_path):
    with embedded.running(tmp_path / "database") as url, ExitStack() as stack, httpx2.Client(timeout=60) as browser:
        settings = {"DATABASE_URL": url, **GENERATED_LOGINS, **NO_MODEL}
        hosts = [stack.push(Server(tmp_path / name, "--only", "web", **settings).launch()) for name in "ab"]
        assert sum(host.wait_until_ready().log.count("database migrations") for host in hosts) == 1
        (first,) = [host for host in hosts if host.shown("API key").startswith("sk-")]
        sign_in(browser, hosts[0], first.shown("Password"))

        assert browser.get(f"{hosts[1].url}/admin/").status_code == 200


def test_a_database_of_the_original_memobase_is_left_untouched(tmp_path):
    with embedded.running(tmp_path / "database") as url, installation.connect(url) as connection:
        for table in ("general_blobs", "buffer_zones", "user_profiles"):
            connection.execute(f"CREATE TABLE {table} (id uuid)")
        before = installation.value(connection, "SELECT count(*) FROM pg_class")

        assert "memobase import-memobase" in refusal(tmp_path, "serve", "--port", 0, DATABASE_URL=url)
        assert installation.value(connection, "SELECT count(*) FROM pg_class") == before


def test_a_database_where_pgvector_is_missing_or_forbidden_is_refused(tmp_path):
    with embedded.running(tmp_path / "database") as url, installation.connect(url) as connection:
        connection.execute("CREATE ROLE plain LOGIN")
        plain = url.replace("//memobase@", "//plain@")
        assert "CREATE EXTENSION vector" in refusal(tmp_path, "key", "list", DATABASE_URL=plain)

        connection.execute("ALTER DATABASE memobase SET extension_control_path = '/nowhere'")
        assert "has no pgvector" in refusal(tmp_path, "serve", "--port", 0, DATABASE_URL=url)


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
    [line] = refusal(tmp_path, "serve", "--port", 0, **settings).splitlines()

    assert words in line
    assert "hunter2" not in line


def test_a_mistyped_command_gets_a_hint_and_creates_nothing(tmp_path):
    assert "Did you mean `serve`?" in refusal(tmp_path, "serv")
    assert not (tmp_path / "data").exists()
