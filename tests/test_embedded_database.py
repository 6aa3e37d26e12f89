import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from memobase.database import embedded, installation
from memobase.errors import SetupError
from tests.harness import eventually


def ask(url, query):
    with installation.connect(url) as connection:
        return installation.value(connection, query)


def is_up(data_dir):
    return (data_dir / "postgres/postmaster.pid").exists()


def test_it_is_durable_private_and_reachable_from_a_long_path_in_a_closed_folder(tmp_path):
    tmp_path.chmod(0o700)
    data_dir = tmp_path / ("Zoë's data, " * 12)

    with embedded.running(data_dir) as url:
        assert url == embedded.url(data_dir)
        assert [ask(url, f"SHOW {name}") for name in ("fsync", "listen_addresses", "jit")] == ["on", "", "off"]
        assert ask(url, "SELECT lower('ÉΩ')") == "éω"

    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, data_dir, data_dir / "postgres")} == {0o700}


def test_it_stops_when_the_last_user_leaves_not_the_first(tmp_path):
    first, second = embedded.running(tmp_path), embedded.running(tmp_path)
    first.__enter__()
    url = second.__enter__()

    first.__exit__(None, None, None)
    assert ask(url, "SELECT 1") == 1

    second.__exit__(None, None, None)
    assert not is_up(tmp_path)


def test_users_who_come_and_go_together_all_get_the_same_database(tmp_path):
    def visit(number):
        time.sleep(number % 4 * 0.03)
        with embedded.running(tmp_path) as url, installation.connect(url) as connection:
            return installation.secret_key(connection)

    with ThreadPoolExecutor(4) as pool:
        keys = set(pool.map(visit, range(16)))

    assert len(keys) == 1


def test_it_stops_when_its_only_user_is_killed(tmp_path):
    code = (
        "import sys, pathlib; from memobase.database import embedded\n"
        "with embedded.running(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as user:
        user.stdout.readline()
        assert is_up(tmp_path)
        user.kill()

    eventually(lambda: not is_up(tmp_path))


def test_it_starts_after_a_crash_even_if_the_old_pid_now_belongs_to_another_process(tmp_path):
    pid_file = tmp_path / "postgres/postmaster.pid"
    with embedded.running(tmp_path) as url:
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 42 AS answer")
        pid, *rest = pid_file.read_text().splitlines()
        os.kill(int(pid), signal.SIGKILL)
    owner = pid_file.stat().st_uid

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=owner) as stranger:
        pid_file.write_text("\n".join([str(stranger.pid), *rest]))
        # A server that is killed while it stops has removed its socket already.
        for socket_file in pid_file.parent.glob(".s.PGSQL.*"):
            socket_file.unlink()
        with embedded.running(tmp_path) as url:
            assert ask(url, "SELECT answer FROM kept") == 42


def test_a_folder_of_another_major_version_is_refused(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres/PG_VERSION").write_text("16\n")

    with pytest.raises(SetupError, match="made by PostgreSQL 16"), embedded.running(tmp_path):
        pass


def test_a_server_that_cannot_start_says_why(tmp_path):
    with embedded.running(tmp_path):
        pass
    (tmp_path / "postgres/postgresql.auto.conf").write_text("shared_buffers = plenty\n")

    with pytest.raises(SetupError, match="shared_buffers"), embedded.running(tmp_path):
        pass


def test_a_failed_download_names_the_ways_out(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMOBASE_PROGRAMS_DIR", str(tmp_path / "programs"))
    monkeypatch.setenv("MEMOBASE_CONDA_CHANNEL", (tmp_path / "empty-mirror").as_uri())

    with pytest.raises(SetupError, match=r"could not be downloaded.*DATABASE_URL"), embedded.running(tmp_path / "data"):
        pass
