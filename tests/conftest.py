"""Fixtures. A test talks to a real `gpserve serve`, on SQLite and again on PostgreSQL."""

import os
import shutil
from contextlib import closing

import pytest

from harness import Postgres, Process

DATABASES = ["sqlite", "postgres"]
LONGEST_FIRST = ("tests/service/test_kinds.py", "tests/service/api/test_openapi.py", "tests/system")


def pytest_collection_modifyitems(items):
    """Workers take whole files in this order, so that none begins a long one as the others end."""
    items.sort(
        key=lambda item: (not item.nodeid.startswith(LONGEST_FIRST), "engine/" in item.nodeid)
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _fail_skips_under_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_skips_under_ci((yield))


def _fail_skips_under_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = (
            "failed",
            f"Under CI a skip is a failure: {report.longrepr}",
        )
    return report


@pytest.fixture(scope="session")
def chromium():
    """The path of the browser."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    return pytest.skip("Chromium is not installed")


@pytest.fixture(scope="session")
def pgbouncer():
    """The path of the connection pooler."""
    path = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    return path or pytest.skip("PgBouncer is not installed")


@pytest.fixture(scope="session")
def postgres():
    if Postgres.find() is None:
        pytest.skip("PostgreSQL is not installed")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    """A service with the demo's `beam`, shared by all tests. Leave `beam` as it is."""
    database = f"sqlite:///{tmp_path_factory.mktemp('shared')}/gpserve.db"
    with closing(Process("serve", database, demo=True)) as process:
        yield process.ready()


@pytest.fixture(scope="session")
def postgres_server(postgres):
    with closing(Process("serve", postgres.new_database(), demo=True)) as process:
        yield process.ready()


@pytest.fixture(params=DATABASES)
def server(request):
    """The shared service on each database in turn."""
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture
def api(server):
    """An httpx client of `server`."""
    return server.api


@pytest.fixture
def sqlite_api(sqlite_server):
    """For a slow test in which the database plays no part."""
    return sqlite_server.api


@pytest.fixture
def sqlite_database(tmp_path):
    return f"sqlite:///{tmp_path}/gpserve.db"


@pytest.fixture
def postgres_database(postgres):
    return postgres.new_database()


@pytest.fixture(params=DATABASES)
def database(request):
    """The URL of an empty database of each kind in turn."""
    return request.getfixturevalue(f"{request.param}_database")


@pytest.fixture
def start():
    """Start nodes of the test's own: `start("serve", database, token="...").ready()`."""
    started = []

    def start_process(verb, database, **settings):
        started.append(Process(verb, database, **settings))
        return started[-1]

    yield start_process
    for process in started:
        process.close()
        print(process.output[-10_000:])  # shown if the test failed
