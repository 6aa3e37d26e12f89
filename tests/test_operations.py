"""Keys, backups, metrics, probes, logs, and the rules for hosts and origins."""

import itertools
import json
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from memobase.database import embedded, installation
from tests.harness import eventually
from tests.model_server import ModelServer
from tests.serving import Serve, is_embedded, memobase, say, search

PUBLIC = {"Host": "memory.example.com", "X-Forwarded-Proto": "https"}
SETTINGS = {
    "LOG_FORMAT": "json",
    "MEMOBASE_LOG_REQUESTS": "true",
    "MEMOBASE_PUBLIC_URL": "https://memory.example.com",
    "USE_CORS": "true",
    "API_HOSTS": "https://app.example.com, https://other.example.com",
}


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("operations") / "data", "--web-processes", 2, **SETTINGS) as serve:
        yield serve


def test_a_new_project_is_walled_off_and_its_key_can_be_revoked(serve):
    shop = serve.client(memobase(serve.data_dir, "project", "create", "shop").stdout.strip())
    say(shop, "I bought a kayak.", "buyer").raise_for_status()
    assert search(serve.client(), "kayak", "buyer") == []
    assert shop.get("/metrics").status_code == 403

    key_id = memobase(serve.data_dir, "key", "list", "--project", "shop").stdout.splitlines()[1].split()[0]
    memobase(serve.data_dir, "key", "revoke", key_id).check_returncode()

    assert say(shop, "Hello?").status_code == 401


def test_a_backup_taken_under_load_restores_to_the_same_search_results(serve, tmp_path):
    client, file, done = serve.client(), tmp_path / "memobase.backup", threading.Event()
    for text in ("I live in Lisbon.", "My sister moved to Porto.", "I am allergic to peanuts."):
        say(client, text, "settled").raise_for_status()
    eventually(lambda: is_embedded(client, "settled"))

    def write():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            say(client, f"Note {number}.", "busy").raise_for_status()

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        result = memobase(serve.data_dir, "backup", file)
        done.set()
        writer.result()
    assert result.returncode == 0, result.stderr
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    memobase(tmp_path / "copy", "restore", file).check_returncode()
    with Serve(tmp_path / "copy", "--only", "web") as copy:
        restored = copy.client(serve.shown("API key"))
        assert search(restored, "which city?", "settled") == search(client, "which city?", "settled") != []
        with installation.connect(embedded.url(copy.data_dir)) as connection:
            blobs, entries = (
                installation.value(connection, f"SELECT count(*) FROM {table}")
                for table in ("blobs_generalblob", "buffer_bufferzone")
            )
        assert blobs == entries > 3
    assert "never overwrites" in memobase(tmp_path / "copy", "restore", file).stderr

    file.write_bytes(file.read_bytes()[:-300])
    assert memobase(tmp_path / "cut", "restore", file).returncode == 1
    with embedded.running(tmp_path / "cut") as url, installation.connect(url) as connection:
        assert not installation.has_table(connection, "memobase_project")


def test_backup_and_restore_refuse_the_wrong_folder_or_file(tmp_path):
    (tmp_path / "notes.txt").write_text("not a backup")

    assert "holds no Memobase data" in memobase(tmp_path / "typo", "backup", tmp_path / "file").stderr
    assert "was not made by" in memobase(tmp_path / "typo", "restore", tmp_path / "notes.txt").stderr
    assert not (tmp_path / "typo").exists()


def test_metrics_need_a_key_and_add_up_across_processes(serve):
    def counted():
        families = text_string_to_metric_families(serve.client().get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == "memobase_request_seconds_count" and sample.labels["route"] == "/healthz"
        )

    before = counted()
    for process in serve.processes("cli.web"):
        process.suspend()  # The other one has to answer.
        try:
            answers = [httpx.get(f"{serve.url}/healthz", timeout=60).status_code for _ in range(3)]
        finally:
            process.resume()
        assert answers == [200] * 3

    eventually(lambda: counted() == before + 6, 10)
    assert httpx.get(f"{serve.url}/metrics").status_code == 401


def test_logs_carry_the_request_id_and_neither_logs_nor_metrics_what_was_said(serve):
    client = serve.client()
    say(client, "My codeword is marmalade.", "zebedee").raise_for_status()
    answer = client.get("/api/v2/users/zebedee/messages?limit=marmalade", headers={"X-Request-Id": "trace-12345"})

    line = eventually(lambda: [line for line in serve.output.splitlines() if "trace-12345" in line])[0]
    assert answer.headers["X-Request-Id"] == json.loads(line)["request_id"]
    assert json.loads(line)["status"] == 422
    seen = serve.output.partition("curl")[2].split("\n", 3)[3] + client.get("/metrics").text
    assert [secret for secret in ("marmalade", "zebedee", serve.shown("API key")) if secret in seen] == []


def test_a_long_url_is_served_and_an_endless_one_refused(serve):
    # Not with httpx, which itself stops at 64 kB.
    def status(length):
        connection = HTTPConnection(serve.url.removeprefix("http://"), timeout=60)
        try:
            connection.request("GET", f"/api/v1/healthcheck?chats={'x' * length}")
            return connection.getresponse().status
        except ConnectionError:
            return 400
        finally:
            connection.close()

    assert [status(300_000), status(3_000_000)] == [200, 400]


def test_only_its_own_names_are_served_but_probes_may_use_any(serve):
    def status(path, host):
        return serve.client().get(path, headers={"Host": host}).status_code

    assert [status("/api/v2/users/ada/status", host) for host in ("memory.example.com", "rebound.example")] == [
        200,
        400,
    ]
    assert [status(path, "10.1.2.3:8019") for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 200]


def test_behind_tls_the_console_takes_its_own_origin_only(serve):
    page = httpx.get(f"{serve.url}/admin/login/?next=/admin/", headers=PUBLIC, timeout=60)
    token = page.cookies["csrftoken"]

    def log_in(origin):
        form = {"username": "admin", "password": serve.shown("Password"), "csrfmiddlewaretoken": token}
        headers = PUBLIC | {"Origin": origin, "Cookie": f"csrftoken={token}"}
        return httpx.post(f"{serve.url}/admin/login/", data=form, headers=headers, timeout=60).status_code

    assert "Secure" in page.headers["Set-Cookie"]
    assert [log_in("https://memory.example.com"), log_in("https://app.example.com")] == [302, 403]
    assert httpx.get(f"{serve.url}/admin/").headers["Location"] == "https://memory.example.com/admin/"


def test_cors_admits_the_named_origins_and_never_their_cookies(serve):
    def preflight(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return httpx.options(f"{serve.url}/api/v2/users/ada/search", headers=headers).headers

    assert preflight("https://app.example.com")["Access-Control-Allow-Origin"] == "https://app.example.com"
    assert "Access-Control-Allow-Credentials" not in preflight("https://app.example.com")
    assert "Access-Control-Allow-Origin" not in preflight("https://stranger.example")


def test_the_deployment_check_is_clean_behind_tls(tmp_path):
    result = memobase(
        tmp_path / "data", "check", "--deploy", "--tag", "security", "--fail-level", "WARNING", **SETTINGS
    )
    assert result.returncode == 0, result.stderr


def test_no_other_user_can_read_the_data_folder(serve):
    paths = [serve.data_dir, *serve.data_dir.iterdir()]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_doctor_is_content_with_a_healthy_service_and_names_a_model_that_is_away(serve):
    eventually(lambda: "memobase_workers 1" in serve.client().get("/metrics").text)
    healthy = memobase(serve.data_dir, "doctor")
    assert healthy.returncode == 0, healthy.stdout
    assert "384 dimensions" in healthy.stdout

    with ModelServer() as model:
        stopped = model.url
    ill = memobase(serve.data_dir, "doctor", MEMOBASE_LLM_BASE_URL=stopped)
    assert ill.returncode == 1
    assert "cannot be reached" in ill.stdout


def test_a_websocket_takes_a_token_from_any_origin_but_no_foreign_host_name(serve):
    def open_stream(host):
        return connect(
            f"ws://{host}/api/v2/users/ada/stream",
            sock=socket.create_connection(("127.0.0.1", urlsplit(serve.url).port)),
            origin="https://stranger.example",
            additional_headers={"Authorization": f"Bearer {serve.shown('API key')}"},
        )

    with open_stream("memory.example.com") as stream:
        assert "Sec-WebSocket-Extensions" not in stream.response.headers
    with pytest.raises(InvalidStatus, match="403"):
        open_stream("rebound.example")
