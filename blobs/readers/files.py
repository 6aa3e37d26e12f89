"""Open a file, a zip archive or a folder, and choose a reader for each file in it."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, tzinfo
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from blobs.readers.chats import read_chats
from blobs.readers.notes import read_notes
from blobs.readers.shapes import FileMessage, UnreadableFile

MAX_ARCHIVE_FILES = 200_000
MAX_EXPANDED_BYTES = 20 * 10**9
# Chat exports shrink 5 to 20 times; an archive made to exhaust its reader shrinks about 1,000 times.
MAX_EXPANSION = 200
_ANY_EXPANSION_BYTES = 10**7
_CHATS = (".json", ".jsonl", ".ndjson")
_NOTES = (".txt", ".text", ".md", ".markdown")
_EXPORT = re.compile(r"conversations(?:[-_]\d+)?\.jsonl?", re.IGNORECASE)
_OPENS_JSON = re.compile(rb'[\s\[]*\{\s*"')


def read_messages(path: Path, zone: tzinfo = UTC) -> Iterator[FileMessage]:
    """Yield the messages in order. Times that name no offset are taken to be in `zone`."""
    try:
        messages = _read_path(path, zone)
        if not (first := next(messages, None)):
            raise UnreadableFile("it holds no messages")
        yield first
        yield from messages
    except UnreadableFile as error:
        raise error.within(str(path)) from None
    except OSError as error:
        raise UnreadableFile(f"{error.filename or path}: {error.strerror or error}") from None


def _read_path(path: Path, zone: tzinfo) -> Iterator[FileMessage]:
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
        return _read_each({name: partial(files[name].open, "rb") for name in _wanted(files)}, zone)
    if path.exists() and not path.is_file():
        raise UnreadableFile("a pipe or device cannot be read twice; save it as a file first")
    if path.suffix.lower() == ".zip":
        return _read_archive(path, zone)
    return _read_file(path.name, partial(path.open, "rb"), zone)


def _read_archive(path: Path, zone: tzinfo) -> Iterator[FileMessage]:
    try:
        with zipfile.ZipFile(path) as archive:
            if len(archive.infolist()) > MAX_ARCHIVE_FILES:
                raise UnreadableFile(f"an archive may hold {MAX_ARCHIVE_FILES:,} files at most")
            members = [archive.getinfo(name) for name in _wanted(archive.namelist())]
            _check_members(members, path.stat().st_size)
            yield from _read_each({member.filename: partial(archive.open, member) for member in members}, zone)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError):
        raise UnreadableFile("the zip archive is damaged or incomplete; download it again") from None


def _check_members(members: list[zipfile.ZipInfo], archive_bytes: int) -> None:
    for member in members:
        # zipfile stops at a member's declared size, but bounds its memory only for these two methods.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableFile(f"{member.filename} is encrypted or unusually compressed; unpack the archive first")
    allowed = min(MAX_EXPANDED_BYTES, max(_ANY_EXPANSION_BYTES, MAX_EXPANSION * archive_bytes))
    if (expanded := sum(member.file_size for member in members)) > allowed:
        raise UnreadableFile(
            f"it would expand to {expanded:,} bytes, and the limit for its size is {allowed:,}; "
            "if you trust it, unpack it first"
        )


def _wanted(names: Iterable[str]) -> list[str]:
    """Choose an export's conversations, and not the account details and uploads beside them; else all that we read."""
    paths = {name: PurePosixPath(name.replace("\\", "/")) for name in sorted(names) if not name.endswith("/")}
    visible = {
        name: path for name, path in paths.items() if not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    }
    wanted = [name for name, path in visible.items() if _EXPORT.fullmatch(path.name)]
    wanted = wanted or [name for name, path in visible.items() if path.suffix.lower() in _CHATS + _NOTES]
    if not wanted:
        raise UnreadableFile(f"it holds no {', '.join(_CHATS + _NOTES)} file (archives inside it are not opened)")
    return wanted


def _read_each(openers: dict[str, Callable[[], Any]], zone: tzinfo) -> Iterator[FileMessage]:
    for name, open_file in openers.items():
        try:
            yield from _read_file(name, open_file, zone)
        except UnreadableFile as error:
            raise error.within(name) from None


def _read_file(name: str, open_file: Callable[[], Any], zone: tzinfo) -> Iterator[FileMessage]:
    suffix = PurePosixPath(name).suffix.lower()
    with open_file() as raw:
        head = raw.peek(64)[:64]
        if suffix not in (*_CHATS, *_NOTES, ""):
            raise UnreadableFile(f"only .zip, {', '.join(_CHATS + _NOTES)} files and folders can be imported")
        stream = io.TextIOWrapper(raw, json.detect_encoding(head))
        try:
            if suffix in _CHATS or _OPENS_JSON.match(head):
                yield from read_chats(stream, zone)
            else:
                yield from read_notes(stream, name, zone)
        except UnicodeDecodeError as error:
            offset = raw.tell() - len(error.object) + error.start
            raise UnreadableFile(
                f"byte {offset + 1:,} is not valid {error.encoding.upper()}; save the file as UTF-8"
            ) from None
