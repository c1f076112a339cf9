"""Request, read, wait for, cancel and delete fits."""

import time
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from anyio import to_thread

from gpserve.errors import ConflictError, ServiceError
from gpserve.jobs import worker
from gpserve.runtime.node import Node
from gpserve.schemas.evaluations import Changes
from gpserve.schemas.fits import Fit, FitPage, FitRequest
from gpserve.schemas.surrogates import Definition
from gpserve.settings import MIB, Settings
from gpserve.storage import evaluations, fits, jobs, model_format, receipts, surrogates
from gpserve.storage.evaluations import Selection
from gpserve.storage.fits import StoredFit
from gpserve.storage.surrogates import StoredSurrogate
from gpserve.tasks.fits import check_rows
from gpserve.usecases.limits import check_fit_size, check_named_outputs
from gpserve.usecases.surrogates import refuse_open_suggestions

_MOST_CHECKED_VALUES, _MOST_CHECKED_MODEL_BYTES = 100_000, 2 * MIB  # either takes about 50 ms


def start(node: Node, name: str, request: FitRequest, key: str | None = None) -> int:
    """Queue a fit of the training rows as they are now, and return its number."""
    refusal = _find_fault(node, name, request)  # may read rows, so not while writers wait
    with node.write(name) as (connection, surrogate):

        def queue() -> int:
            if refusal is not None:  # only now, as a retry of a fit that was accepted must succeed
                raise refusal
            row_count = _count_rows(node.settings, connection, surrogate, request)
            if request.from_fit is not None:
                fits.served(connection, surrogate, request.from_fit)
            node.queue.admit(connection, "fits")
            fit = fits.insert(connection, surrogate, request, row_count)
            node.queue.enqueue(connection, "fits", fit.job)
            return fit.number

        content = request.model_dump(exclude_unset=True)
        number = receipts.once(connection, surrogate, "fit", key, content, queue)
    worker.wake("fits")
    return number


def _find_fault(node: Node, name: str, request: FitRequest) -> ServiceError | None:
    """What can be seen quickly. Any other fault fails the fit, with the same message."""
    with node.read(name) as (connection, surrogate):
        definition, training = surrogate.definition, Selection(surrogate, "train")
        try:
            rows = _count_rows(node.settings, connection, surrogate, request)
            if request.from_fit is not None:  # what its options rule out, they still do
                source = fits.served(connection, surrogate, request.from_fit)
                _check_levels(connection, definition, source)
                request = fits.tuning_request(connection, surrogate, source.number)
            check_named_outputs(definition, request)
            inputs, outputs = len(definition.inputs), len(definition.outputs)
            derivatives = evaluations.count_with_gradients(connection, training) and inputs
            if rows * (inputs + outputs * (1 + derivatives)) <= _MOST_CHECKED_VALUES:
                check_rows(definition, request, evaluations.load(connection, training, fields=()))
        except ServiceError as error:
            return error
    return None


def _check_levels(connection: sa.Connection, definition: Definition, source: StoredFit) -> None:
    has_levels = any(each.levels for each in definition.inputs)
    if has_levels and fits.model_bytes(connection, [source.id]) <= _MOST_CHECKED_MODEL_BYTES:
        model_format.decode(fits.load_model(connection, source.id)).require_levels(definition)


def _count_rows(
    settings: Settings, connection: sa.Connection, surrogate: StoredSurrogate, request: FitRequest
) -> int:
    """The number of training rows, unless their model could not be fitted, kept or served."""
    training = Selection(surrogate, "train")
    rows = evaluations.count(connection, training)
    with_gradients = evaluations.count_with_gradients(connection, training)
    check_fit_size(surrogate.definition, request, rows, with_gradients, settings)
    return rows


def get(node: Node, name: str, number: int) -> Fit:
    with node.read(name) as (connection, surrogate):
        return fits.describe(connection, fits.get(connection, surrogate, number).id)


def get_served(node: Node, name: str, number: int | None = None) -> Fit:
    """Fit `number`, else the pinned fit, else the newest that went live."""
    with node.read(name) as (connection, surrogate):
        return fits.describe(connection, fits.served(connection, surrogate, number).id)


class Origin(NamedTuple):
    """The fit that chose another's hyperparameters. It may be that fit itself, or be deleted."""

    number: int
    request: FitRequest
    last_row: int | None  # after a `from_fit`, the last row that had a say in them


def origin(node: Node, name: str, number: int) -> Origin:
    with node.read(name) as (connection, surrogate):
        found, last_row = fits.origin(connection, surrogate, number), None
        if found.number != number:
            seen = Selection(surrogate, "train", found.revision)
            last_row = int(seen.ids(connection).max(initial=0))
    return Origin(found.number, FitRequest.model_validate(found.options), last_row)


def changes_since(node: Node, name: str, number: int) -> Changes:
    with node.read(name) as (connection, surrogate):
        revision = fits.get(connection, surrogate, number).revision
        then, now = (Selection(surrogate, "train", at).flags(connection) for at in (revision, None))
    return Changes(added=np.count_nonzero(now & ~then), withdrawn=np.count_nonzero(then & ~now))


async def wait_for(node: Node, name: str, number: int, seconds: float) -> Fit:
    """The fit as soon as it has ended, or as it is when the time is up.

    One that this node has called unfinished is called so until it can predict here without delay.
    """

    def read() -> tuple[StoredFit, Fit]:
        with node.database.read() as connection:
            stored = fits.get(connection, surrogates.get(connection, name), number)
            return stored, fits.describe(connection, stored.id)

    deadline, unfinished = time.monotonic() + seconds, False
    try:
        stored, fit = await to_thread.run_sync(read)
        if not fit.ended:
            node.arrivals.expect(name, stored)
            if seconds:
                _, fit = await node.waiters.until(stored.job, read, lambda s: s[1].ended, seconds)
        took, left = fit.seconds or 0, deadline - time.monotonic()
        if fit.state == "succeeded" and not await node.arrivals.has_arrived(stored, took, left):
            unsaid: dict[str, object] = {"outputs": {}, "seconds": None, "ended_at": None}
            fit = fit.model_copy(update={"state": "running", "stage": "loading", **unsaid})
        unfinished = not fit.ended
        return fit
    finally:
        (node.catalog.refresh if unfinished else node.catalog.forget)(name)


def page(node: Node, name: str, *, offset: int = 0, limit: int = 100) -> FitPage:
    """Newest first."""
    with node.read(name) as (connection, surrogate):
        total, items = fits.page(connection, surrogate, offset, limit)
    return FitPage(total=total, items=items)


def cancel(node: Node, name: str, number: int) -> Fit:
    """End a fit. Its worker sees that within a moment, and kills its process."""
    with node.write(name) as (connection, surrogate):
        stored = fits.get(connection, surrogate, number)
        jobs.cancel(connection, stored.job)
        fit = fits.describe(connection, stored.id)
    if fit.state != "cancelled":
        raise ConflictError(f"Fit {number} has already {fit.state}, so it cannot be cancelled.")
    node.waiters.notify(stored.job)
    return fit


def delete(node: Node, name: str, number: int) -> None:
    """Delete a fit that is not served, and stop it if it runs. Fits made from it keep working."""
    with node.write(name) as (connection, surrogate):
        stored = fits.get(connection, surrogate, number)
        jobs.cancel(connection, stored.job)  # first, so that it cannot go live from here on
        if number == surrogates.describe(connection, surrogate.id).served_fit:
            raise ConflictError(
                f"Fit {number} is the one that is served. Pin another first, or fit again."
            )
        for other in fits.rows(connection, surrogate, active=True):
            if other.options.get("from_fit") == number:
                raise ConflictError(
                    f"Fit {other.number} is being made from fit {number}. "
                    "Wait for it, or cancel it."
                )
        fits.delete(connection, surrogate, stored.id)
        refuse_open_suggestions(connection, surrogate, f"Fit {number} was deleted", number)
    node.waiters.notify(stored.job)
