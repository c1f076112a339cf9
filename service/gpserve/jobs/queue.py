"""The sending end of the queues. Every node has one, with or without workers."""

import uuid
from typing import Literal

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from gpserve.errors import QueueFullError
from gpserve.settings import Settings
from gpserve.storage import jobs
from gpserve.storage.database import Database
from gpserve.storage.jobs import Job
from gpserve.storage.migrate import migrating_alone, schema_of

APPLICATION = "gpserve"
# A constant, because DBOS gives a job only to workers of the version that enqueued it.
APPLICATION_VERSION = "1"
WORKFLOW = "run_job"

# A figure should wait neither for an hour's fit nor for a study, which is many refits.
QueueName = Literal["fits", "analyses", "studies"]


def slots(settings: Settings) -> dict[QueueName, int]:
    """How many jobs of each queue one worker runs at once."""
    return {
        "fits": settings.fit_slots,
        "analyses": settings.analysis_slots,
        "studies": settings.study_slots,
    }


class Queue:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.schema = _migrate_dbos(database)
        self._settings = settings
        self.client = DBOSClient(
            system_database_engine=database.engine,
            dbos_system_schema=self.schema,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def admit(self, connection: sa.Connection, table_name: str) -> None:
        """Refuse one more job if too many of its kind are waiting."""
        waiting = jobs.count_active(connection, table_name)["queued"]
        if waiting >= self._settings.max_queued_jobs:
            raise QueueFullError(
                f"{waiting} {table_name} are waiting for a worker, which is the limit. Try again "
                "later, add workers, or raise GPSERVE_MAX_QUEUED_JOBS on the service."
            )

    def enqueue(
        self, connection: sa.Connection, queue: str, job: Job, delivery_id: str | None = None
    ) -> None:
        """Have `job` delivered if, and only if, the caller's transaction commits."""
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "workflow_id": delivery_id or str(uuid.uuid4()),
            "queue_name": queue,
            "app_version": APPLICATION_VERSION,
        }
        self.client.enqueue_in_transaction(connection, options, job.table_name, job.id)


def _migrate_dbos(database: Database) -> str:
    """Bring DBOS's tables up to date, and return their schema.

    Services in different schemas of one database must not take each other's deliveries. So each
    keeps those tables beside its own, as on SQLite, but for the one in the schema that all share.
    """
    url = database.url.render_as_string(hide_password=False)
    if database.is_sqlite:
        DBOS.migrate(url)
        return "dbos"
    with database.read() as connection:
        own = schema_of(connection)
    schema = "dbos" if own == "public" else own
    with migrating_alone(database):  # DBOS's own lock is a session's, which a pooler does not keep
        DBOS.migrate(url, schema=schema)
    return schema
