"""Copy a SQLite database while it is in use."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from gpserve.errors import StartupError
from gpserve.storage.database import parse_url


def back_up(database: str, target: Path) -> None:
    """Write the database, as it was at one moment, to a new file that stands alone."""
    url = parse_url(database)
    if url.drivername != "sqlite":
        raise StartupError("gpserve backs up only SQLite. For PostgreSQL, use pg_dump.")
    source = Path(str(url.database))
    if not source.is_file():
        raise StartupError(f"There is no database at {source}. Name it with --database.")
    if target.exists():
        raise StartupError(f"{target} already exists. Choose another name.")
    try:
        # The copy gets its name only when it is whole.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".gpserve-") as folder:
            copy = Path(folder, target.name)
            with closing(sqlite3.connect(source, timeout=30)) as connection:
                connection.execute("VACUUM INTO ?", (str(copy),))
            with copy.open("rb+") as file:
                os.fsync(file.fileno())  # VACUUM INTO leaves that to the caller
            copy.rename(target)
    except (sqlite3.Error, OSError) as error:
        raise StartupError(f"Could not copy {source} to {target}: {error}.") from error
