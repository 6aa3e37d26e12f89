"""A real PostgreSQL with pgvector inside the data folder, shared by every process that uses that folder."""

import fcntl
import hashlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from psycopg import pq

from memobase.database import cluster, programs
from memobase.errors import SetupError
from memobase.processes import open_private, try_lock

LONGEST_SOCKET_PATH = 103  # Bytes, on macOS; Linux allows four more.
POLL_SECONDS = 0.02


def url(data_dir: Path) -> str:
    """The libpq URL of a data folder's database. Nothing is started."""
    host = quote(os.fsencode(_socket_folder(data_dir.resolve())), safe="")
    return f"postgresql://{cluster.NAME}@{host}:5432/{cluster.NAME}"


@contextmanager
def running(data_dir: Path) -> Iterator[str]:
    """Keep the database up for the block, and yield its URL. The last user to leave stops it."""
    data_dir = data_dir.resolve()
    with _join_users(data_dir) as users:
        try:
            ensure_started(data_dir)
            yield url(data_dir)
        finally:
            _leave(users, data_dir)


def ensure_started(data_dir: Path) -> None:
    """Return once the database takes connections, starting it if need be. Call it inside `running`."""
    data_dir = data_dir.resolve()
    _link_socket_folder(data_dir)
    keeper = None
    while pq.PGconn.ping(url(data_dir).encode()) != pq.Ping.OK:
        if keeper is None:
            keeper = _start_keeper(data_dir)
        elif keeper.returncode is not None:
            log = data_dir / "postgres.log"
            last_lines = log.read_text(errors="replace").splitlines()[-4:]
            raise SetupError("\n  ".join([f"The embedded PostgreSQL did not start. The end of {log}:", *last_lines]))
        time.sleep(POLL_SECONDS)


def _join_users(data_dir: Path) -> BinaryIO:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / "locks").mkdir(mode=0o700, exist_ok=True)
        users = open_private(data_dir / "locks/users.lock")
    except OSError as error:
        raise SetupError(
            f"The data folder {data_dir} cannot be used: {error.strerror}. Choose another with --data-dir."
        ) from error
    fcntl.flock(users, fcntl.LOCK_SH)
    return users


def _leave(users: BinaryIO, data_dir: Path) -> None:
    """Let the keeper stop the server if we were its last user, and wait until it has."""
    while (data_dir / "locks").exists():
        fcntl.flock(users, fcntl.LOCK_UN)
        time.sleep(POLL_SECONDS)
        if not try_lock(users):
            # Either others remain and this returns at once, or the keeper has the lock until the server is down.
            fcntl.flock(users, fcntl.LOCK_SH)
            break
        with open_private(data_dir / "locks/keeper.lock") as keeper_lock:
            if try_lock(keeper_lock):
                break
    fcntl.flock(users, fcntl.LOCK_UN)


def _start_keeper(data_dir: Path) -> subprocess.Popen[bytes] | None:
    """Start the keeper, unless there is one or another process is about to start it."""
    with open_private(data_dir / "locks/keeper.lock") as keeper_lock:
        if not try_lock(keeper_lock):
            return None
        program_folder = _provision(data_dir / "postgres")
        with open_private(data_dir / "postgres.log") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-m", "memobase.database.keeper", data_dir, program_folder],
                cwd=Path(__file__).parents[2],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[keeper_lock.fileno()],
                start_new_session=True,  # Ctrl-C must not stop the database under its other users.
            )
    threading.Thread(target=keeper.wait, daemon=True).start()
    return keeper


def _provision(folder: Path) -> Path:
    """Make sure of the programs and of a cluster that they can open; return the programs' folder."""
    version_file = folder / "PG_VERSION"
    try:
        if version_file.exists() and (found := version_file.read_text().strip()) != str(programs.MAJOR_VERSION):
            raise SetupError(
                f"{folder} was made by PostgreSQL {found}, and this release runs {programs.MAJOR_VERSION}. Run "
                "`memobase backup` with the release that made it, then `memobase restore` into a new data folder."
            )
        program_folder = programs.folder()
        if not version_file.exists():
            cluster.create(folder, program_folder)
    except subprocess.CalledProcessError as error:
        raise SetupError(f"The database in {folder} could not be created: {error.stderr.strip()}") from error
    except OSError as error:
        raise SetupError(f"The database in {folder} could not be set up: {error}") from error
    return program_folder


def _socket_folder(data_dir: Path) -> Path:
    """The cluster's folder, or a short link to it where libpq cannot take its real name."""
    folder = data_dir / "postgres"
    name = os.fsencode(folder / cluster.SOCKET)
    if len(name) <= LONGEST_SOCKET_PATH and b"," not in name:
        return folder
    return Path(f"/tmp/memobase-{os.geteuid()}") / hashlib.sha256(name).hexdigest()[:16]  # noqa: S108 (checked below)


def _link_socket_folder(data_dir: Path) -> None:
    link, folder = _socket_folder(data_dir), data_dir / "postgres"
    if link == folder:
        return
    link.parent.mkdir(mode=0o700, exist_ok=True)
    if link.parent.lstat().st_uid != os.geteuid():
        raise SetupError(f"{link.parent} belongs to another user. Remove it, or choose a shorter --data-dir.")
    try:
        link.symlink_to(folder)
    except FileExistsError:
        os.utime(link, follow_symlinks=False)  # Keeps it from those who clean /tmp by age.
