"""The receiving end of the queues. DBOS is a singleton, so a process has at most one."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dbos import DBOS, DBOSPortableJSONSerializer
from dbos import error as dbos_errors

from gpserve.errors import UnavailableError
from gpserve.jobs import child
from gpserve.jobs.crew import Capacity
from gpserve.jobs.queue import APPLICATION, APPLICATION_VERSION, WORKFLOW, Queue, slots
from gpserve.jobs.recovery import Sweeper, new_identity
from gpserve.jobs.runner import Runner
from gpserve.settings import Settings
from gpserve.storage import jobs
from gpserve.storage.database import Database, create_engine
from gpserve.storage.jobs import Job

log = logging.getLogger(__name__)

# Only work from other nodes waits for a poll; this node's own wakes the queue.
_POLL_SECONDS = 0.3
# Requests come in bursts, so for a while after each job the worker looks for more, often.
_ALERT_SECONDS, _GLANCE_SECONDS = 3.0, 0.02
_STOP_PATIENCE_SECONDS = 10


def wake(queue: str) -> None:
    """Have this process look at a queue now, if it has a worker."""
    with suppress(dbos_errors.DBOSException):
        DBOS.wake_queue(queue)


def _look_out(database: Database, job_ended: threading.Event, stopping: threading.Event) -> None:
    """Wake the queues that hold jobs. DBOS does not when it frees a slot, just after a job ends."""
    until, seen = 0.0, set[tuple[Job, str]]()
    while time.monotonic() < until or job_ended.wait():
        if job_ended.is_set():
            job_ended.clear()
            until, seen = time.monotonic() + _ALERT_SECONDS, set()
        if stopping.wait(_GLANCE_SECONDS):
            return
        try:
            with database.read() as connection:
                active = {(job, queue) for job, (queue, _) in jobs.active(connection).items()}
        except UnavailableError:
            until = 0.0
            continue
        for queue in {queue for _, queue in active - seen}:
            wake(queue)
        seen = active


@contextmanager
def working(
    database: Database, queue: Queue, settings: Settings, on_end: Callable[[Job], None]
) -> Iterator[None]:
    """Run jobs for the length of the block. Those unfinished at its end go back to the queue."""
    stopping, job_ended = threading.Event(), threading.Event()
    capacity = Capacity(settings.fit_threads, settings.job_memory_bytes)
    runner = Runner(database, queue, settings, capacity, stopping)
    busy: set[threading.Thread] = set()

    @DBOS.step()  # only a step may queue a job, as a series does when it ends its turn
    def run(job: Job) -> None:
        busy.add(threading.current_thread())
        try:
            runner.run(job)
        finally:
            busy.discard(threading.current_thread())
        on_end(job)

    def run_job(table_name: str, job_id: int) -> None:
        run(Job(table_name, job_id))
        job_ended.set()

    # The runner counts attempts and may run twice, so DBOS need not limit it.
    DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)(run_job)

    threading.Thread(target=child.starter.warm_up, name="warm-up", daemon=True).start()
    sweeper = Sweeper(database, queue, settings, new_identity())
    sweeper.beat()
    for name, count in slots(settings).items():
        queue.client.register_queue(
            name, worker_concurrency=count, polling_interval_sec=_POLL_SECONDS
        )
    engine = create_engine(database.url)  # a pool of its own, which requests cannot exhaust
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            "executor_id": sweeper.identity.id,
            "system_database_url": database.url.render_as_string(),
            "system_database_engine": engine,
            "dbos_system_schema": queue.schema,
            "serializer": DBOSPortableJSONSerializer(),
            "use_listen_notify": False,
            "run_migrations": False,
            "notification_listener_polling_interval_sec": 0.25,  # its thread holds up a stop
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    sweeping = threading.Thread(target=sweeper.run, args=[stopping], name="sweeper", daemon=True)
    sweeping.start()
    looking = threading.Thread(target=_look_out, args=[database, job_ended, stopping], daemon=True)
    looking.start()
    log.info("Worker started", extra={"worker": sweeper.identity.id})
    try:
        yield
    finally:
        stopping.set()
        job_ended.set()
        for thread in (sweeping, looking):
            thread.join(_STOP_PATIENCE_SECONDS)
        DBOS.destroy(destroy_registry=True)
        for thread in list(busy):
            thread.join(_STOP_PATIENCE_SECONDS)
        sweeper.resign()
        engine.dispose()
        log.info("Worker stopped")
