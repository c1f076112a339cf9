"""The runs in an archive of format 1 or 2: an object of JSON for each."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from gpserve.errors import InvalidError
from gpserve.formats.archived_runs import Revision, Time
from gpserve.schemas.base import MAX_INTEGER, Number, Request
from gpserve.schemas.batches import read_gradients
from gpserve.schemas.evaluations import Label, Split
from gpserve.schemas.rows import as_matrix
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Limits
from gpserve.storage.records import Records


class JsonRun(Request):
    id: Number
    split: Split
    added_in: Revision
    withdrawn_in: Revision | None
    restored_as: Number | None = None
    x: list[Any]
    y: list[Any]
    y_std: list[Any] | None
    fidelity: Annotated[int, Field(ge=0, le=MAX_INTEGER)] | None = None
    gradients: Annotated[list[list[Any]], Field(fail_fast=True)] | None = None
    label: Label | None
    created_at: Time


def convert(runs: list[JsonRun], definition: Definition, limits: Limits) -> Records:
    """The columns that these runs have, for `archived_runs.checked`."""
    inputs, outputs = definition.input_names, definition.output_names
    if [run.id for run in runs] != list(range(1, len(runs) + 1)):
        raise InvalidError("Its rows are not all there.")
    if any((run.fidelity is None) != (definition.fidelities is None) for run in runs):
        raise InvalidError("A row has a fidelity that is not declared.")
    gradients = any(run.gradients is not None for run in runs)
    values = len(runs) * len(outputs) * (1 + gradients * len(inputs))  # nulls take memory too
    limits.enforce("max_stored_values", values, "values", "Use a smaller archive")
    numbers = ("fidelity", "added_in", "withdrawn_in", "restored_as", "created_at")
    columns = {name: np.array([getattr(run, name) or 0 for run in runs]) for name in numbers}
    columns |= {
        "is_test": np.array([run.split == "test" for run in runs]),
        "x": as_matrix([run.x for run in runs], inputs, "x").reshape(-1, len(inputs)),
        "label": np.array([run.label for run in runs], object),
        "has_y_std": np.array([run.y_std is not None for run in runs]),
    }
    for name in ("y", "y_std"):
        cells = [getattr(run, name) for run in runs]
        if cells.count(None) < len(cells):
            columns[name] = as_matrix(cells, outputs, name, gaps=True)
    if given := [run.gradients for run in runs if run.gradients is not None]:
        if any(list(map(len, each)) != [len(inputs)] * len(outputs) for each in given):
            raise InvalidError("A row has not one derivative for each output and input.")
        columns["gradients"] = read_gradients([run.gradients for run in runs], definition)
    return columns
