"""Bring all that a surrogate has stored into line with a change to its variables.

Whatever reads runs, reports and models can then take their names and shapes from the definition.
Runs and models are too large to rewrite while writers wait, so they are adapted as they are read.
Each function needs the surrogate's lock, and that no fit of it is queued or running.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from gpserve.schemas.fits import OutputFit
from gpserve.storage import fits, tables
from gpserve.storage.surrogates import StoredSurrogate

_ADDED_LATER = OutputFit(state="failed", error="The output was added after this fit.")


def rename(
    connection: sa.Connection, surrogate: StoredSurrogate, new_names: Mapping[str, str]
) -> None:
    def renamed(by_name: Mapping[str, Any]) -> dict[str, Any]:
        return {new_names.get(name, name): value for name, value in by_name.items()}

    for fit in fits.rows(connection, surrogate):
        options = fit.options
        if "outputs" in options:
            options |= {"outputs": renamed(options["outputs"])}
        reports = fit.outputs and renamed(fit.outputs)
        earlier = {was: new_names.get(now, now) for was, now in (fit.new_names or {}).items()}
        since = {**new_names, **earlier}
        fits.update(connection, fit.id, options=options, outputs=reports, new_names=since)
    # Kept results are worded in the old names, and some are found by them.
    connection.execute(sa.delete(tables.analyses).filter_by(surrogate_id=surrogate.id))


def add_outputs(
    connection: sa.Connection, surrogate: StoredSurrogate, names: Sequence[str]
) -> None:
    """No run so far gave these outputs, and no fit so far has a model of them."""
    for fit in fits.rows(connection, surrogate):
        if fit.outputs:
            reports = fit.outputs | dict.fromkeys(names, _ADDED_LATER.model_dump())
            fits.update(connection, fit.id, outputs=reports)
