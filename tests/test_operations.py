"""Keys, backups, metrics, probes, logs, and the rules for hosts and origins."""

import itertools
import json
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from memobase.database import embedded, installation
from tests.harness import ADMIN_PASSWORD, KEY, Server, eventually
from tests.model_server import ModelServer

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
    with Server(tmp_path_factory.mktemp("operations"), "--web-processes", 2, **SETTINGS) as serve:
        yield serve


def get(serve, path, **headers):
    return serve.user().get(serve.url + path, headers=headers)


def test_a_new_project_is_walled_off_and_its_key_can_be_revoked(serve):
    buyer = serve.user("buyer", serve.command("project", "create", "shop").stdout.strip())
    buyer.say("I bought a kayak.")
    assert serve.user("buyer").search("kayak") == []
    assert buyer.get(f"{serve.url}/metrics").status_code == 403

    key_id = serve.command("key", "list", "--project", "shop").stdout.splitlines()[1].split()[0]
    serve.command("key", "revoke", key_id)

    assert buyer.get("status").status_code == 401


def test_a_backup_taken_under_load_restores_to_the_same_search_results(serve, tmp_path):
    settled, busy, file, done = serve.user(), serve.user(), tmp_path / "memobase.backup", threading.Event()
    for text in ("I live in Lisbon.", "My sister moved to Porto.", "I am allergic to peanuts."):
        settled.say(text)
    settled.wait_until_embedded()

    def write():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            busy.say(f"Note {number}.")

    def found(server):
        return [(result["id"], result["content"]) for result in server.user(settled.id).search("which city?")]

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            serve.command("backup", file)
        finally:
            done.set()
        writer.result()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    copy = Server(tmp_path, "--only", "web")
    copy.command("restore", file)
    with copy:
        assert found(copy) == found(serve) != []
        blobs, entries = (copy.sql(f"SELECT 1 FROM {table}") for table in ("blobs_generalblob", "buffer_bufferzone"))
        assert len(blobs) == len(entries) > 3
        assert "never overwrites" in copy.command("restore", file, check=False).stderr

    file.write_bytes(file.read_bytes()[:-300])
    with embedded.running(tmp_path / "cut") as url, installation.connect(url) as connection:
        assert copy.command("restore", file, "--data-dir", tmp_path / "cut", check=False).returncode == 1
        assert not installation.has_table(connection, "memobase_project")


def test_backup_and_restore_refuse_the_wrong_folder_or_file(serve, tmp_path):
    (tmp_path / "notes.txt").write_text("not a backup")

    def refusal(*arguments):
        return serve.command(*arguments, "--data-dir", tmp_path / "typo", check=False).stderr

    assert "holds no Memobase data" in refusal("backup", tmp_path / "file")
    assert "was not made by" in refusal("restore", tmp_path / "notes.txt")
    assert not (tmp_path / "typo").exists()


def test_metrics_need_a_key_and_add_up_across_processes(serve):
    def counted():
        families = text_string_to_metric_families(get(serve, "/metrics").text)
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
            answers = [httpx2.get(f"{serve.url}/healthz", timeout=60).status_code for _ in range(3)]
        finally:
            process.resume()
        assert answers == [200] * 3

    eventually(lambda: counted() == before + 6, 10)
    assert httpx2.get(f"{serve.url}/metrics").status_code == 401


def test_logs_carry_the_request_id_and_neither_logs_nor_metrics_what_was_said(serve):
    zebedee = serve.user("zebedee")
    zebedee.say("My codeword is marmalade.")
    answer = zebedee.get("messages?limit=marmalade", headers={"X-Request-Id": "trace-12345"})

    line = eventually(lambda: [line for line in serve.log.splitlines() if "trace-12345" in line])[0]
    assert answer.headers["X-Request-Id"] == json.loads(line)["request_id"]
    assert json.loads(line)["status"] == 422
    seen = serve.log.partition("curl")[2].split("\n", 3)[3] + get(serve, "/metrics").text
    assert [secret for secret in ("marmalade", "zebedee", KEY) if secret in seen] == []


def test_a_long_url_is_served_and_an_endless_one_refused(serve):
    # Not with httpx2, which itself stops at 64 kB.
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
        return get(serve, path, Host=host).status_code

    names = ("memory.example.com", "rebound.example")
    assert [status("/api/v2/users/ada/status", name) for name in names] == [200, 400]
    assert [status(path, "10.1.2.3:8019") for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 200]


def test_behind_tls_the_console_takes_its_own_origin_only(serve):
    page = httpx2.get(f"{serve.url}/admin/login/?next=/admin/", headers=PUBLIC, timeout=60)
    token = page.cookies["csrftoken"]

    def log_in(origin):
        form = {"username": "admin", "password": ADMIN_PASSWORD, "csrfmiddlewaretoken": token}
        headers = PUBLIC | {"Origin": origin, "Cookie": f"csrftoken={token}"}
        return httpx2.post(f"{serve.url}/admin/login/", data=form, headers=headers, timeout=60)

    def follow(origin):
        return connect(
            f"ws://memory.example.com/admin/users/{user_pk}/live",
            sock=socket.create_connection(("127.0.0.1", serve.port)),
            origin=origin,
            additional_headers={"Cookie": f"sessionid={signed_in.cookies['sessionid']}"},
        )

    serve.user().say("I row.")
    [(user_pk,)] = serve.sql("SELECT max(id) FROM memobase_enduser")
    signed_in = log_in("https://memory.example.com")

    assert "Secure" in page.headers["Set-Cookie"]
    assert (signed_in.headers["Location"], log_in("https://app.example.com").status_code) == ("/admin/", 403)
    with follow("https://memory.example.com") as stream:
        assert "ready" in stream.recv(10)
    with pytest.raises(InvalidStatus, match="403"):
        follow("http://memory.example.com")
    assert httpx2.get(f"{serve.url}/admin/").headers["Location"] == "https://memory.example.com/admin/"


def test_cors_admits_the_named_origins_and_never_their_cookies(serve):
    def preflight(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return httpx2.options(f"{serve.url}/api/v2/users/ada/search", headers=headers).headers

    assert preflight("https://app.example.com")["Access-Control-Allow-Origin"] == "https://app.example.com"
    assert "Access-Control-Allow-Credentials" not in preflight("https://app.example.com")
    assert "Access-Control-Allow-Origin" not in preflight("https://stranger.example")


def test_the_deployment_check_is_clean_behind_tls(serve):
    assert "no issues" in serve.command("check", "--deploy", "--tag", "security", "--fail-level", "WARNING").stdout


def test_no_other_user_can_read_the_data_folder(serve):
    paths = [serve.data_dir, *serve.data_dir.iterdir()]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_doctor_is_content_with_a_healthy_service_and_names_a_model_that_is_away(serve):
    eventually(lambda: "memobase_workers 1" in get(serve, "/metrics").text)
    assert "384 dimensions" in serve.command("doctor").stdout

    with ModelServer() as model:
        stopped = model.url
    ill = serve.command("doctor", settings={"llm_base_url": stopped}, check=False)
    assert ill.returncode == 1
    assert "cannot be reached" in ill.stdout


def test_a_websocket_takes_a_token_from_any_origin_but_no_foreign_host_name(serve):
    def open_stream(host):
        return connect(
            f"ws://{host}/api/v2/users/ada/stream",
            sock=socket.create_connection(("127.0.0.1", serve.port)),
            origin="https://stranger.example",
            additional_headers={"Authorization": f"Bearer {KEY}"},
        )

    with open_stream("memory.example.com") as stream:
        assert "Sec-WebSocket-Extensions" not in stream.response.headers
    with pytest.raises(InvalidStatus, match="403"):
        open_stream("rebound.example")
