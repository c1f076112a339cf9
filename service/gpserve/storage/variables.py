"""Bring all that a surrogate has stored into line with a change to its variables.

Whatever reads runs, reports and models can then take their names and shapes from the definition.
Each function needs the surrogate's lock, and that no fit of it is queued or running.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from gpserve.errors import InvalidError
from gpserve.schemas.fits import OutputFit
from gpserve.storage import evaluations, fits, model_format, tables
from gpserve.storage.surrogates import StoredSurrogate

_BLOCK_ROWS = 2_000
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
        fits.update(connection, fit.id, options=options, outputs=reports)
        if fit.state == "succeeded":
            with suppress(InvalidError):  # a damaged model is reported if its fit is used
                content = model_format.rename(fits.load_model(connection, fit.id), new_names)
                fits.replace_model(connection, fit.id, content)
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

    runs, gaps = tables.evaluations, [None] * len(names)
    no_slopes = [[None] * len(surrogate.definition.inputs)] * len(names)
    read = sa.select(*runs.c["id", "y", "y_std", "gradients"]).filter_by(surrogate_id=surrogate.id)
    write = sa.update(runs).filter_by(surrogate_id=surrogate.id, id=sa.bindparam("row_id"))
    for first in range(1, evaluations.last_id(connection, surrogate) + 1, _BLOCK_ROWS):
        block = connection.execute(read.where(runs.c.id.between(first, first + _BLOCK_ROWS - 1)))
        widened = [
            {
                "row_id": row_id,
                "y": y + gaps,
                "y_std": y_std and y_std + gaps,
                "gradients": gradients and gradients + no_slopes,
            }
            for row_id, y, y_std, gradients in block
        ]
        connection.execute(write, widened)
