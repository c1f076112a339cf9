"""The columns in which points, runs, predictions and paths are written."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpserve.errors import InvalidError
from gpserve.formats.tables.gradients import gradient_column
from gpserve.formats.tables.names import FIDELITY, LABEL, noise_column, unused
from gpserve.formats.tables.series import point_names
from gpserve.formats.tables.writer import Column
from gpserve.schemas.points import write_points
from gpserve.schemas.rows import Dataset, Matrix, unknown
from gpserve.schemas.surrogates import Definition, Output


def suggestion_columns(
    inputs: Sequence[str],
    ids: Sequence[int],
    points: Iterable[Sequence[Any]],
    fidelity: Sequence[str | None] | None = None,
) -> list[Column]:
    """Points as an answer gives them, ready for their outputs to be added."""
    columns = [(unused("id", inputs), ids), *_points(inputs, points)]
    return (
        [*columns, (unused(FIDELITY, inputs), fidelity)] if fidelity and any(fidelity) else columns
    )


def run_columns(
    definition: Definition, rows: Dataset, optional: Collection[str] | None = None
) -> list[Column]:
    """Runs as `read_runs` reads them back, with these `optional` columns or those they need."""
    names = definition.names
    optional = optional_columns(definition, rows) if optional is None else optional
    columns = [(unused("id", names), rows.ids), *_inputs(definition, rows.x)]
    if definition.fidelities and rows.fidelity is not None:
        columns.append((unused(FIDELITY, names), [definition.fidelities[k] for k in rows.fidelity]))
    for output, span in zip(definition.outputs, definition.columns.values(), strict=True):
        columns += _values(output.name, output, rows.y[:, span])
    for output, span in zip(definition.outputs, definition.columns.values(), strict=True):
        if (name := noise_column(output.name)) in optional:
            columns += _values(unused(name, names), output, rows.y_std[:, span])
    shape = (len(rows), len(definition.outputs), len(definition.inputs))
    gradients = unknown(shape) if rows.gradients is None else rows.gradients
    for k, j in np.ndindex(shape[1:]) if optional else ():
        name = gradient_column(definition.output_names[k], definition.input_names[j])
        if name in optional:
            columns.append((unused(name, names), gradients[:, k, j]))
    if LABEL in optional:
        columns.append((unused(LABEL, names), rows.labels))
    return columns


def optional_columns(definition: Definition, rows: Dataset) -> set[str]:
    """Those of noise, derivatives and labels in which any of these runs has something."""
    is_stated = np.asarray(~np.isnan(rows.y_std).all(axis=0))
    found = {noise_column(name) for name, at in definition.columns.items() if is_stated[at].any()}
    if rows.gradients is not None:
        for k, j in np.argwhere(~np.isnan(rows.gradients).all(axis=0)):
            found.add(gradient_column(definition.output_names[k], definition.input_names[j]))
    return found | {LABEL} if any(rows.labels) else found


def prediction_columns(
    definition: Definition,
    x: Matrix,
    outputs: Mapping[str, Mapping[str, Matrix]],
    extrapolated: NDArray[np.bool_],
) -> list[Column]:
    """Each point, then each output's quantities, such as `stress_mean` and `stress_std`."""

    def quantities(output: str) -> Iterator[tuple[str, Matrix]]:
        for quantity, values in outputs[output].items():
            if quantity == "covariance":
                raise InvalidError("A covariance does not fit in a table. Ask for it as JSON.")
            if quantity != "gradient":
                yield f"{output}_{quantity}", values
                continue
            for j, each in enumerate(definition.inputs):
                if not each.levels:
                    yield gradient_column(output, each.name), values[..., j]

    columns, taken = _inputs(definition, x), definition.input_names
    for output in outputs:
        for name, values in quantities(output):
            columns += _values(unused(name, taken), definition.output(output), values)
    return [*columns, (unused("extrapolated", taken), extrapolated)]


def sample_columns(definition: Definition, x: Matrix, paths: Mapping[str, Matrix]) -> list[Column]:
    """Each point, then each path of each output: `stress_1`, `stress_2` and so on."""
    columns = _inputs(definition, x)
    for output, drawn in paths.items():
        for number, path in enumerate(drawn, 1):
            name = unused(f"{output}_{number}", definition.input_names)
            columns += _values(name, definition.output(output), path)
    return columns


def _inputs(definition: Definition, x: Matrix) -> list[Column]:
    if not definition.discrete_columns:
        return list(zip(definition.input_names, x.T, strict=True))
    return _points(definition.input_names, write_points(x, definition))


def _points(inputs: Sequence[str], points: Iterable[Sequence[Any]]) -> list[Column]:
    rows = list(points)
    return [(name, [row[j] for row in rows]) for j, name in enumerate(inputs)]


def _values(name: str, output: Output, values: Matrix) -> list[Column]:
    """One column, or for a field one for each of its points."""
    names = point_names(name, output.size, output.coordinates or {}) if output.size else [name]
    return list(zip(names, values.reshape(len(values), len(names)).T, strict=True))
