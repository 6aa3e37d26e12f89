"""Child processes that are restarted when they die and never outlive their parent."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

logger = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 8.0
# Its input closes when the supervisor ends, however that happens, and it takes its process group along.
GUARD = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


class ProcessGroup:
    """A Python module's process, with everything that it starts."""

    def __init__(self, module: list[str], **options: Any) -> None:
        self.guard = subprocess.Popen(GUARD, stdin=subprocess.PIPE, process_group=0)
        self.process = subprocess.Popen(
            # -P: a `memobase` folder in the working directory must not stand in for the installed package.
            [sys.executable, "-P", "-m", *module],
            stdin=subprocess.DEVNULL,
            process_group=self.guard.pid,
            **options,
        )

    def is_alive(self) -> bool:
        return self.process.poll() is None and self.guard.poll() is None

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # Linux and macOS, when the group is already empty.
            os.killpg(self.guard.pid, signal.SIGKILL)
        self.process.wait()
        self.guard.communicate()


@dataclass
class Child:
    name: str
    module: list[str]
    grace_seconds: float
    niceness: int = 0
    shared_files: list[int] = field(default_factory=list)
    group: ProcessGroup | None = None
    start_at: float = 0.0
    pause: float = 0.0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.group and not self.group.is_alive():
            self.group.kill()
            crashing = now - self.start_at < 2 * LONGEST_PAUSE_SECONDS
            self.pause = min(2 * self.pause + 0.25, LONGEST_PAUSE_SECONDS) if crashing else 0.0
            logger.warning("The %s ended with status %s; restarting it", self.name, self.group.process.returncode)
            self.group, self.start_at = None, now + self.pause
        if self.group is None and now >= self.start_at:
            self.group, self.start_at = ProcessGroup(self.module, pass_fds=self.shared_files), now
            os.setpriority(os.PRIO_PGRP, self.group.guard.pid, os.nice(0) + self.niceness)


def stop(children: list[Child]) -> None:
    """Ask the children to finish what they are doing, and kill what is left when their time is up."""
    running = [(child.group, time.monotonic() + child.grace_seconds) for child in children if child.group]
    for group, _ in running:
        group.process.terminate()
    for group, deadline in running:
        with suppress(subprocess.TimeoutExpired):
            group.process.wait(max(deadline - time.monotonic(), 0))
        group.kill()
