"""`memobase serve`: provision, then supervise the database, web and worker processes. Django is never loaded here."""

import argparse
import errno
import json
import logging
import logging.config
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from memobase.cli import environment, supervisor
from memobase.cli.banner import banner
from memobase.cli.supervisor import Child, ProcessGroup
from memobase.conf import config, ignored_settings
from memobase.database import embedded
from memobase.errors import SetupError
from memobase.logs import logging_config
from memobase.processes import open_private, try_lock

logger = logging.getLogger(__name__)

ROLES = ("web", "worker")
WEB_GRACE_SECONDS = 20
WORKER_GRACE_SECONDS = 5  # What a worker does not finish, another takes over.
WORKER_NICENESS = 10  # Searches go before distilling and embedding.
TICK_SECONDS = 0.5


def serve(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    roles = [options.only] if options.only else ROLES
    logging.config.dictConfig(logging_config())
    for name in ignored_settings():
        logger.warning("The setting %s is ignored", name)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        url = stack.enter_context(environment.database())
        if not config.database_url:
            for role in roles:
                _claim_data_folder(role, stack)
        listener = stack.enter_context(_listen(options.host, options.port)) if "web" in roles else None
        environment.export_secret_key(url)
        os.environ["MEMOBASE_BIND_HOST"] = options.host
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="memobase-"))
        generated = _set_up(with_logins=listener is not None)

        workers, web = [], []
        if "worker" in roles:
            command = ["memobase.cli", "worker", "--workers", str(options.workers)]
            workers = [Child("worker", command, WORKER_GRACE_SECONDS, niceness=WORKER_NICENESS)]
        # The web stops first, since a request in flight may be waiting for a worker.
        stack.callback(supervisor.stop, workers)
        if listener:
            command = ["memobase.cli.web", str(listener.fileno())]
            web = [
                Child("web server", command, WEB_GRACE_SECONDS + 2, shared_files=[listener.fileno()])
                for _ in range(options.web_processes)
            ]
            stack.callback(supervisor.stop, web)
            stack.callback(listener.close)
            print(banner(_start_web(web, listener), **generated), flush=True)
        else:
            print("Memobase is running as a worker.", flush=True)
        _supervise(web + workers)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="memobase serve", description="Run the database, web server and workers.")
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=_between(0, 65535), default=8019, help="0 picks a free one (default: 8019)")
    parser.add_argument("--data-dir", metavar="FOLDER", help=f"of the embedded database (default: {config.data_dir})")
    parser.add_argument("--workers", type=_between(1, 64), default=1, metavar="N", help="worker processes (default: 1)")
    parser.add_argument("--web-processes", type=_between(1, 64), default=1, metavar="N", help="(default: 1)")
    parser.add_argument("--only", choices=ROLES, help="run one role")
    return parser


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return int(text)

    return number


def _claim_data_folder(role: str, stack: ExitStack) -> None:
    if not try_lock(stack.enter_context(open_private(config.data_dir / f"locks/{role}.lock"))):
        raise SetupError(
            f"The data folder {config.data_dir} is in use by another `memobase serve`. Stop that one, or choose "
            "another folder with --data-dir."
        )


def _listen(host: str, port: int) -> socket.socket:
    """The socket stays with the supervisor, so clients queue instead of being refused while the web restarts."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is in use. Stop what listens there, or choose another with --port."
            ) from error
        raise SetupError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.") from error


def _set_up(*, with_logins: bool) -> dict[str, str]:
    """Migrate and download in a process of its own, whose memory is then given back. Returns generated secrets."""
    group = ProcessGroup(["memobase.cli", "setup", *(["--logins"] if with_logins else [])], stdout=subprocess.PIPE)
    try:
        output, _ = group.process.communicate()
    finally:
        group.kill()
    if group.process.returncode < 0:
        raise SetupError(f"Setting up was ended by signal {-group.process.returncode}. Is there enough memory?")
    if group.process.returncode:
        sys.exit(1)  # It has said why.
    return json.loads(output.splitlines()[-1])


def _start_web(web: list[Child], listener: socket.socket) -> str:
    """Start the web processes, and return their URL once one of them answers."""
    for child in web:
        child.keep_running()
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # noqa: S104
    with socket.create_connection((host, port)) as probe:
        probe.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        while not select.select([probe], [], [], TICK_SECONDS)[0]:
            if not any(child.group and child.group.is_alive() for child in web):
                raise SetupError("The web server did not start; its error is above.")
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _supervise(children: list[Child]) -> None:
    while True:
        if not config.database_url:
            try:
                embedded.ensure_started(config.data_dir)
            except (SetupError, OSError) as error:  # A full disk, say: it may be mended without us.
                logger.error("%s", error)
                time.sleep(supervisor.LONGEST_PAUSE_SECONDS)
        for child in children:
            child.keep_running()
        time.sleep(TICK_SECONDS)
