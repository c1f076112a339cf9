"""The heartbeats of workers."""

from dataclasses import dataclass

import sqlalchemy as sa

from gpserve.storage.database import now, upsert
from gpserve.storage.tables import workers as table


@dataclass(frozen=True)
class Identity:
    id: str
    machine: str  # equal for processes that can see each other's pid
    pid: int


def beat(connection: sa.Connection, worker: Identity, lease: float) -> None:
    """Declare a worker alive for `lease` more seconds."""
    expiry = {"expires_at": now() + lease}
    connection.execute(
        upsert(connection, table)
        .values(id=worker.id, machine=worker.machine, pid=worker.pid, **expiry)
        .on_conflict_do_update(index_elements=[table.c.id], set_=expiry)
    )


def leases(connection: sa.Connection) -> dict[Identity, bool]:
    """Every known worker, and whether its lease still runs."""
    statement = sa.select(table.c.id, table.c.machine, table.c.pid, table.c.expires_at > now())
    return {Identity(*row[:3]): bool(row[3]) for row in connection.execute(statement)}


def remove(connection: sa.Connection, ids: list[str]) -> None:
    connection.execute(sa.delete(table).where(table.c.id.in_(ids)))
