"""Open an archive, with no service."""

from os import PathLike
from pathlib import Path

from gpserve.formats.archive import read_archive
from gpserve.local.surrogate import LocalSurrogate
from gpserve.settings import Limits


def load(path: str | PathLike[str], *, fit: int | None = None) -> LocalSurrogate:
    """Open an archive at `fit`; by default at the pinned one, else the newest that went live."""
    limits, file = Limits(), Path(path).expanduser()
    limits.enforce("max_archive_bytes", file.stat().st_size, "bytes", "Export a single fit")
    archive = read_archive(file.read_bytes(), limits)
    return LocalSurrogate(archive, archive.served(fit), limits)
