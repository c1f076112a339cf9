from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from gpserve.errors import InvalidError, StartupError
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.surrogates import Definition
from gpserve.storage import fits, jobs, surrogates
from gpserve.storage.database import Database
from gpserve.storage.migrate import VERSION_TABLE, migrate
from gpserve.storage.tables import metadata


@pytest.fixture
def migrated(database):
    with closing(Database(database)) as opened:
        migrate(opened)
        yield opened


def test_the_migrations_give_exactly_the_tables_that_the_code_declares(migrated):
    with migrated.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})

        assert compare_metadata(context, metadata) == []


def test_a_database_from_a_newer_version_is_refused(migrated):
    with migrated.write() as connection:
        connection.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))

    with pytest.raises(StartupError, match=r"newer version.*9999.*Upgrade"):
        migrate(migrated)


@pytest.mark.parametrize("url", ["gpserve.db", "sqlite://", "sqlite:///:memory:", "mysql://h/db"])
def test_a_database_that_cannot_keep_the_data_is_refused(url):
    with pytest.raises(StartupError, match=r"sqlite:///gpserve\.db"):
        Database(url)


def test_only_the_latest_claim_can_end_a_job_and_only_once(migrated):
    definition = {"name": "s", "inputs": [{"name": "x"}], "outputs": [{"name": "y"}]}
    with migrated.write() as connection:
        surrogates.insert(connection, Definition.model_validate(definition))
        job = fits.insert(connection, surrogates.get(connection, "s"), FitRequest(), 0).job
        presumed_dead, successor = jobs.claim(connection, job), jobs.claim(connection, job)

        assert not jobs.succeed(connection, presumed_dead)
        assert jobs.succeed(connection, successor)
        ended = fits.describe(connection, job.id)
        jobs.fail(connection, successor, InvalidError("late"))
        jobs.release(connection, successor)
        jobs.cancel(connection, job)
        assert jobs.claim(connection, job) is None
        assert fits.describe(connection, job.id) == ended
