"""Keep a heartbeat, and clear up after workers that have lost theirs.

DBOS does not notice a dead worker, and it keeps finished workflows for ever.
"""

import logging
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from dbos import DBOS

from gpserve.errors import UnavailableError
from gpserve.jobs.queue import Queue
from gpserve.settings import Settings
from gpserve.storage import analyses, jobs, workers
from gpserve.storage.database import Database
from gpserve.storage.jobs import Job
from gpserve.storage.workers import Identity

log = logging.getLogger(__name__)

_UNDER_WAY = ["ENQUEUED", "PENDING"]
_FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_BEATS_PER_LEASE = 5


def new_identity() -> Identity:
    namespace = 0  # containers can share a host name and still number their processes apart
    with suppress(OSError):
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    machine = f"{socket.gethostname()}/{psutil.boot_time():.0f}/{namespace}"
    return Identity(uuid.uuid4().hex, machine, os.getpid())


@dataclass
class Sweeper:
    database: Database
    queue: Queue
    settings: Settings
    identity: Identity
    _last_beat: float | None = None
    _distrust_leases_until: float = 0.0

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.beat()
                self._take_over_from_the_dead()
                self._clear_finished_workflows()
                self._deliver_the_stranded()
                self._drop_old_analyses()
            except UnavailableError:
                pass  # already logged, and the next round tries again
            except Exception as error:
                log.warning("Could not sweep the queues: %s", error)
            stopping.wait(self.settings.worker_lease / _BEATS_PER_LEASE)

    def beat(self) -> None:
        lease = self.settings.worker_lease
        with self.database.write() as connection:
            workers.beat(connection, self.identity, lease)
        if self._last_beat is not None and time.monotonic() - self._last_beat > lease / 2:
            # Whatever kept us from the database kept the others too. Give them time to beat.
            self._distrust_leases_until = time.monotonic() + lease
        self._last_beat = time.monotonic()

    def resign(self) -> None:
        """Let others take this worker's jobs without waiting for its lease to end."""
        with suppress(UnavailableError), self.database.write() as connection:
            workers.remove(connection, [self.identity.id])

    def _take_over_from_the_dead(self) -> None:
        # A worker beats before it takes a job, so in this order a new one cannot look dead.
        pending = self.queue.client.list_workflows(
            status="PENDING", load_input=False, load_output=False
        )
        with self.database.read() as connection:
            leases = workers.leases(connection)
        dead = [worker.id for worker, leased in leases.items() if self._is_dead(worker, leased)]
        if dead:
            with self.database.write() as connection:
                workers.remove(connection, dead)
        alive = {worker.id for worker in leases}.difference(dead)
        if gone := {str(workflow.executor_id) for workflow in pending} - alive:
            count = len(DBOS.recover_workflows(list(gone)))
            log.info("Queued the jobs of a worker that is gone", extra={"jobs": count})

    def _is_dead(self, worker: Identity, leased: bool) -> bool:
        if worker == self.identity:
            return False
        if worker.machine == self.identity.machine and not _is_another_process(worker.pid):
            return True
        return not leased and time.monotonic() > self._distrust_leases_until

    def _clear_finished_workflows(self) -> None:
        finished = self.queue.client.list_workflows(
            status=_FINISHED, load_input=False, load_output=False, limit=500
        )
        if finished:
            self.queue.client.delete_workflows([workflow.workflow_id for workflow in finished])

    def _deliver_the_stranded(self) -> None:
        """Queue each job that has not ended and has no delivery, whatever became of that."""
        # A job and its delivery are committed together, so in this order a new one has both.
        with self.database.read() as connection:
            stranded = jobs.active(connection)
        if not stranded:
            return
        for workflow in self.queue.client.list_workflows(status=_UNDER_WAY, load_output=False):
            assert workflow.input is not None
            stranded.pop(Job(*workflow.input["args"]), None)
        for job, (queue, attempts) in stranded.items():
            with self.database.write() as connection:
                if jobs.is_active(connection, job):
                    # The id is derived, so that sweepers who race deliver it once between them.
                    name = f"{job.table_name}/{job.id}"
                    self.queue.enqueue(connection, queue, job, f"{name}/{attempts}")
                    log.info("Queued a job that had no delivery", extra={"job": name})

    def _drop_old_analyses(self) -> None:
        bounds = self.settings.kept_analyses, self.settings.kept_analysis_bytes
        with self.database.read() as connection:
            surplus = analyses.surplus(connection, *bounds)
        if surplus:
            with self.database.write() as connection:
                analyses.delete(connection, surplus)


def _is_another_process(pid: int) -> bool:
    try:
        return pid != os.getpid() and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
