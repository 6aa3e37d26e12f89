"""Locks and lifetimes that the kernel enforces, so that they hold after `kill -9` too."""

import ctypes
import fcntl
import os
import signal
import sys
from pathlib import Path
from typing import BinaryIO

PR_SET_PDEATHSIG = 1


def open_private(path: Path) -> BinaryIO:
    """Open a lock or log file for appending; only its owner can read a new one."""
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def try_lock(file: BinaryIO) -> bool:
    """Take a file's exclusive lock if it is free. It lasts until every process that shares `file` has closed it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def signal_when_parent_dies(number: signal.Signals) -> None:
    """Ask Linux to send this process a signal when its parent ends. Other systems have no such call."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(number))
