"""Bring a database up to this version's tables."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from gpserve.errors import StartupError
from gpserve.storage.database import VERSION_TABLE, Database

_TRY_LOCK = f"SELECT pg_try_advisory_xact_lock({int.from_bytes(b'gpserve')})"


def migrate(database: Database) -> None:
    """Apply what is missing, in one transaction. Of nodes that start together, one does it."""
    if database.is_sqlite:
        _use_write_ahead_log(database)
    config = Config()
    scripts = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with migrating_alone(database) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        if (found := context.get_current_revision()) not in {None, *known}:
            raise StartupError(
                f"The database was written by a newer version of gpserve: its schema is {found}, "
                f"and this version knows up to {max(known)}. Upgrade gpserve. Nothing was changed."
            )
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


@contextmanager
def migrating_alone(database: Database) -> Iterator[sa.Connection]:
    """A transaction of a kind that only one node has at a time."""
    while True:
        with database.write() as connection:
            if database.is_sqlite or connection.exec_driver_sql(_TRY_LOCK).scalar():
                yield connection
                return
        time.sleep(0.1)  # waiting within a statement would block DBOS's CREATE INDEX CONCURRENTLY


def schema_of(connection: sa.Connection) -> str:
    """The PostgreSQL schema in which the search path finds the tables."""
    statement = (
        "SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        f"WHERE pg_class.oid = '{VERSION_TABLE}'::regclass"
    )
    return str(connection.exec_driver_sql(statement).scalar_one())


def _use_write_ahead_log(database: Database) -> None:
    """Let readers work beside a writer. The mode is kept in the file."""
    deadline = time.monotonic() + 30
    while True:
        try:
            with database.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except sa.exc.OperationalError as error:
            # Two processes that switch at once do not wait for each other: one is turned away.
            busy = getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if not busy or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
