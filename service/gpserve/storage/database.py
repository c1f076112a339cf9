"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from gpserve.errors import InvalidError, StartupError, UnavailableError

log = logging.getLogger(__name__)

VERSION_TABLE = "gpserve_version"

_PATIENCE_SECONDS = 30
_OLDEST_SQLITE = (3, 35)  # the first with RETURNING
_HOST = r"(?:\[[^]]+\]|[^@/?:,]+)(?::\d+)?"
_SEVERAL_HOSTS = re.compile(rf"(postgres[\w+]*://(?:[^@]*@)?+)({_HOST}(?:,{_HOST})+)([/?].*)?")
_POSTGRES_DISK_FULL = "53100"
# A server that has vanished gives an error in half a minute, rather than in TCP's two hours.
_POSTGRES_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 15, "tcp_user_timeout": 30_000}


class now(FunctionElement[float]):
    """Seconds since 1970 on the database's clock, the only one that all nodes share."""

    type = sa.Double()
    inherit_cache = True


@compiles(now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def parse_url(text: str) -> sa.URL:
    """The address of a database that gpserve can use."""
    try:
        url = _make_url(text)
    except (sa.exc.ArgumentError, psycopg.ProgrammingError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise StartupError(
        "The database must be a file, as in sqlite:///gpserve.db or sqlite:////srv/gpserve.db, "
        "or a server, as in postgresql://USER:PASSWORD@HOST/NAME."
    )


def _make_url(text: str) -> sa.URL:
    """Also reads libpq's HOST:PORT,HOST:PORT, which SQLAlchemy takes only in the query."""
    if not (parts := _SEVERAL_HOSTS.fullmatch(text)):
        return sa.make_url(text)
    url = sa.make_url(parts[1] + (parts[3] or ""))
    hosts = conninfo_to_dict(f"postgresql://{parts[2]}")
    query = {name: str(value) for name, value in hosts.items()}
    return url.set(query={**query, "target_session_attrs": "read-write", **url.query})  # no standby


def create_engine(url: sa.URL) -> sa.Engine:
    """A pool of connections that wait their turn and commit durably."""
    on_sqlite = url.drivername == "sqlite"
    engine = sa.create_engine(
        url,
        json_serializer=_to_json,
        json_deserializer=orjson.loads,
        hide_parameters=True,
        pool_size=8,
        max_overflow=8,
        pool_timeout=_PATIENCE_SECONDS,
        pool_pre_ping=not on_sqlite,
        connect_args={"timeout": _PATIENCE_SECONDS} if on_sqlite else _POSTGRES_TIMEOUTS,
    )
    if on_sqlite:
        _require_recent_sqlite()
        sa.event.listen(engine, "connect", _configure_sqlite)
    else:
        sa.event.listen(engine, "connect", _require_utf8, insert=True)  # before SQLAlchemy's query
        sa.event.listen(engine, "begin", _limit_idleness)
    return engine


def _to_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StartupError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and gpserve needs "
            f"{_OLDEST_SQLITE[0]}.{_OLDEST_SQLITE[1]} or later. Use a Python that brings its own, "
            "such as conda-forge's or uv's, or give --database a PostgreSQL URL."
        )


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"  # for the transactions that DBOS opens
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")


def _require_utf8(connection: psycopg.Connection[Any], _: object) -> None:
    """Refuse a database that cannot hold every name, unless it holds our tables already."""
    if (encoding := connection.info.parameter_status("server_encoding")) == "UTF8":
        return
    in_use = connection.execute(f"SELECT to_regclass('{VERSION_TABLE}')").fetchone() != (None,)
    connection.rollback()
    if not in_use:
        connection.close()
        raise StartupError(
            f"The database has the encoding {encoding}, and gpserve needs UTF8. Make one with: "
            "CREATE DATABASE gpserve ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0"
        )


# A pooler may give each transaction another session. So nothing is left in one: neither a setting
# nor a prepared statement.


def _limit_idleness(connection: sa.Connection) -> None:
    """A node that freezes in a transaction must not hold its locks against the others for ever."""
    # DBOS ends a job in autocommit, where this would only put a warning in the server's log.
    if not connection.connection.autocommit:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")


@sa.event.listens_for(PGDialect_psycopg, "do_connect")  # also the engine that DBOS migrates with
def _never_prepare(_dialect: object, _record: object, _args: object, options: Any) -> None:
    options["prepare_threshold"] = None


class Database:
    """Hands out transactions. A failure of the database itself becomes an `UnavailableError`."""

    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.engine = create_engine(self.url)
        self.is_sqlite = self.url.drivername == "sqlite"
        # SQLite's writers sleep and try again, which starves some. Ours queue here instead.
        self._writer = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A consistent view, which never waits for a writer."""
        with _reporting_failures(), self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends, or has left no trace."""
        with self._turn(), _reporting_failures(), self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self.is_sqlite:
            yield
            return
        if not self._writer.acquire(timeout=_PATIENCE_SECONDS):
            raise UnavailableError("The database is busy with other writes. Try again.")
        try:
            yield
        finally:
            self._writer.release()

    def ping(self) -> None:
        with self.read() as connection:
            connection.execute(sa.select(1))

    def __str__(self) -> str:
        """Its address, with no secret."""
        hosts = {key: value for key, value in self.url.query.items() if key in ("host", "port")}
        return unquote(self.url.set(query=hosts).render_as_string(hide_password=True))

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def _reporting_failures() -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError as error:
        raise UnavailableError("All connections to the database are busy. Try again.") from error
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise InvalidError(
            f"The database's encoding, {error.encoding}, has no {character!r}. Do without it, or "
            "move to a database in UTF8."
        ) from error
    except sa.exc.DBAPIError as error:
        if not (isinstance(error, sa.exc.OperationalError) or error.connection_invalidated):
            raise
        log.warning("The database failed: %s", error.orig)
        if _cannot_write(error.orig):
            raise UnavailableError(
                "The database could not write; its disk may be full. Free some space and try again."
            ) from error
        raise UnavailableError("The database is not available. Try again.") from error


def _cannot_write(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):
        return error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    return getattr(error, "sqlstate", None) == _POSTGRES_DISK_FULL
