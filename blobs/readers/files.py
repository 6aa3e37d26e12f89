"""Open a file, a zip archive or a folder, and choose a reader for each file in it."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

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
_OPENS_JSON = re.compile(r'[\s\[]*\{\s*"')


class _File(NamedTuple):
    name: str
    open: Callable[[], Any]
    saved_at: datetime | None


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
        return _read_each((_on_disk(name, files[name]) for name in _wanted(files)), zone)
    if path.exists() and not path.is_file():
        raise UnreadableFile("a pipe or device cannot be read twice; save it as a file first")
    if path.suffix.lower() == ".zip":
        return _read_archive(path, zone)
    return _read_file(_on_disk(path.name, path), zone)


def _on_disk(name: str, path: Path) -> _File:
    return _File(name, partial(path.open, "rb"), datetime.fromtimestamp(path.stat().st_mtime, UTC))


def _in_archive(archive: zipfile.ZipFile, member: zipfile.ZipInfo, zone: tzinfo) -> _File:
    saved_at = None
    with suppress(ValueError):
        if member.date_time[0] > 1980:  # Programs that record no time write the format's first year.
            saved_at = datetime(*member.date_time, tzinfo=zone)
    return _File(member.filename, partial(archive.open, member), saved_at)


def _read_archive(path: Path, zone: tzinfo) -> Iterator[FileMessage]:
    try:
        with zipfile.ZipFile(path) as archive:
            if len(archive.infolist()) > MAX_ARCHIVE_FILES:
                raise UnreadableFile(f"an archive may hold {MAX_ARCHIVE_FILES:,} files at most")
            members = [archive.getinfo(name) for name in _wanted(archive.namelist())]
            _check_members(members, path.stat().st_size)
            yield from _read_each((_in_archive(archive, member, zone) for member in members), zone)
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


def _read_each(files: Iterable[_File], zone: tzinfo) -> Iterator[FileMessage]:
    for file in files:
        try:
            yield from _read_file(file, zone)
        except UnreadableFile as error:
            raise error.within(file.name) from None


def _read_file(file: _File, zone: tzinfo) -> Iterator[FileMessage]:
    suffix = PurePosixPath(file.name).suffix.lower()
    with file.open() as raw:
        head = raw.peek(64)[:64]
        if suffix not in (*_CHATS, *_NOTES, ""):
            raise UnreadableFile(f"only .zip, {', '.join(_CHATS + _NOTES)} files and folders can be imported")
        stream = io.TextIOWrapper(raw, json.detect_encoding(head))
        try:
            is_json = suffix in _CHATS or _OPENS_JSON.match(head.decode(stream.encoding, "ignore"))
            for message in read_chats(stream, zone) if is_json else read_notes(stream, file.name, zone):
                message.saved_at = file.saved_at
                yield message
        except UnicodeDecodeError as error:
            offset = raw.tell() - len(error.object) + error.start
            raise UnreadableFile(
                f"byte {offset + 1:,} is not valid {error.encoding.upper()}; save the file as UTF-8"
            ) from None
