"""Where runs may go, and which designs may be chosen."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from gpserve.errors import ConflictError
from gpserve.fitted import Model
from gpserve.schemas.rows import Dataset
from gpserve.schemas.surrogates import Definition
from gpserve.tasks.inputs import inputs_of
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.runs import Runs
from gpserve_engine.design.region import DesignRegion
from gpserve_engine.models.relations import find_relations, nearest


def inputs_to_choose(definition: Definition, rows: Dataset, keep_relations: bool) -> Inputs:
    inputs = inputs_of(definition, rows.x)
    if not inputs.varying:
        raise ConflictError(
            "No input varies, so there is only one point to run. Declare the inputs' distributions."
        )
    if keep_relations and len(rows):
        relations = find_relations(Runs(rows.x, np.zeros(len(rows))))
        inputs = replace(inputs, relation=partial(nearest, relations))
    return inputs


def regions_of(
    definition: Definition,
    rows: Dataset,
    inputs: Inputs,
    models: Mapping[str, Model | None],
    *,
    needs_all: bool = False,
) -> list[DesignRegion]:
    """One for each fidelity, with no pending points. `models` names the outputs that count.

    A run that gave any of these was worth making, unless it `needs_all`, as a design does.
    """
    columns = rows.columns or definition.columns
    missing = np.isnan(rows.y[:, [columns[each].start for each in models]])
    # An output may have been added later, so the runs before its first value show nothing.
    is_unjudged = needs_all & ~np.logical_or.accumulate(~missing, axis=0).all(axis=1)
    for column, model in enumerate(models.values()):
        missing[:, column] |= np.isin(rows.ids, model.set_aside if model else ())
    failed = missing.all(axis=1) | (needs_all & ~is_unjudged & missing.any(axis=1))
    succeeded, pending, spent = ~failed & ~is_unjudged, False, ~failed & is_unjudged
    outcomes = succeeded, failed, pending, spent
    levels = np.zeros(len(rows)) if rows.fidelity is None else rows.fidelity
    return [
        DesignRegion(inputs, *(rows.x[(levels == level) & each] for each in outcomes))
        for level in range(definition.dearest + 1)
    ]
