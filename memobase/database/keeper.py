"""The small process that runs the embedded PostgreSQL for as long as anybody uses it.

Each user holds a shared lock on `users.lock`. The keeper waits for the exclusive one, which it gets when the last
user has left or been killed, and holds it while the server stops, so that a newcomer waits and then starts afresh.
"""

import fcntl
import signal
import subprocess
import sys
import threading
from pathlib import Path

from memobase.database import cluster
from memobase.processes import open_private, signal_when_parent_dies

FAST_SHUTDOWN = signal.SIGINT


def keep(data_dir: Path, programs: Path) -> int:
    folder = data_dir / "postgres"
    with open_private(data_dir / "locks/server.lock") as server_lock:
        # Every PostgreSQL process inherits this lock, so having it proves that none is left of an earlier server.
        fcntl.flock(server_lock, fcntl.LOCK_EX)
        _remove_stale_pid_files(folder)
        server = subprocess.Popen(
            cluster.server_command(programs),
            pass_fds=[server_lock.fileno()],
            preexec_fn=lambda: signal_when_parent_dies(FAST_SHUTDOWN),  # noqa: PLW1509 (no thread runs yet)
            **cluster.process_options(folder),
        )
    signal.signal(signal.SIGTERM, lambda *_: server.send_signal(FAST_SHUTDOWN))
    with open_private(data_dir / "locks/users.lock") as users:

        def stop_when_unused() -> None:
            fcntl.flock(users, fcntl.LOCK_EX)
            server.send_signal(FAST_SHUTDOWN)

        threading.Thread(target=stop_when_unused, daemon=True).start()
        return server.wait()


def _remove_stale_pid_files(folder: Path) -> None:
    """PostgreSQL will not start if a crashed server's pid has been reused, which is the rule in containers."""
    pid_file = folder / "postmaster.pid"
    # The fifth line names the socket's folder. A server that somebody started by hand has it elsewhere, and must stay.
    if pid_file.exists() and pid_file.read_text().splitlines()[4:5] in ([], [""], ["."]):
        pid_file.unlink()
    (folder / f"{cluster.SOCKET}.lock").unlink(missing_ok=True)


if __name__ == "__main__":
    sys.exit(keep(Path(sys.argv[1]), Path(sys.argv[2])))
