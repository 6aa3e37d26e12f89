"""PostgreSQL and pgvector from conda-forge, installed once for all of a user's data folders."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import platformdirs
from filelock import FileLock

from memobase.errors import SetupError

MAJOR_VERSION = 18
PACKAGES = [f"postgresql {MAJOR_VERSION}.*", "pgvector 0.8.*"]


def folder() -> Path:
    """The folder of `postgres`, `pg_dump` and the rest, which are downloaded if they are missing."""
    prefix = _cache() / f"postgresql-{MAJOR_VERSION}"
    finished = prefix / ".installed"
    if not finished.exists():
        umask = os.umask(0o022)  # Root runs these programs as another user.
        try:
            prefix.mkdir(parents=True, exist_ok=True)
            with FileLock(prefix.with_suffix(".lock")):
                if not finished.exists():
                    _install(prefix)
                    finished.touch()
        finally:
            os.umask(umask)
    return prefix / "bin"


def _cache() -> Path:
    if chosen := os.environ.get("MEMOBASE_PROGRAMS_DIR"):
        return Path(chosen).expanduser().resolve()
    # PostgreSQL refuses to run as root, and no other user can enter root's home.
    return platformdirs.site_cache_path("memobase") if os.geteuid() == 0 else platformdirs.user_cache_path("memobase")


def _install(prefix: Path) -> None:
    import rattler

    channel = os.environ.get("MEMOBASE_CONDA_CHANNEL", "conda-forge")

    async def download(downloads: Path) -> None:
        records = await rattler.solve(
            [channel],
            PACKAGES,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Downloading {len(records)} packages, {megabytes:.0f} MB ...", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())

    print(f"Installing PostgreSQL {MAJOR_VERSION} with pgvector in {prefix} (first start only) ...", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        try:
            asyncio.run(download(Path(downloads)))
        except Exception as error:  # Rattler's exceptions have no common base.
            cause = str(error).strip().splitlines()[0]
            raise SetupError(
                f"PostgreSQL could not be downloaded from {channel}: {cause}. Check the network and try again, "
                "name a mirror in MEMOBASE_CONDA_CHANNEL, or set DATABASE_URL to a PostgreSQL with pgvector."
            ) from error
