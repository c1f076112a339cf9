"""The state of a model's runs, and of those of any lower fidelities."""

from dataclasses import asdict, replace

import numpy as np

from gpserve_engine.data.runs import NO_BOUNDS, Runs
from gpserve_engine.models.state.input_types import read_input_types
from gpserve_engine.models.state.reading import (
    State,
    read_array,
    read_list,
    read_with_gaps,
    require,
)

# A state may leave these out.
_DEFAULTS: State = {"bounds": [None, None], "input_types": None, "fidelity": None, "cheaper": []}


def write_runs(runs: Runs) -> State:
    state = _write_level(runs)
    state["input_names"] = runs.input_names
    state["input_types"] = runs.input_types and [asdict(each) for each in runs.input_types]
    if runs.cheaper:
        state["cheaper"] = [_write_level(each) for each in runs.cheaper]
    return state


def _write_level(runs: Runs) -> State:
    return {
        "x": np.ascontiguousarray(runs.x),
        "y": np.ascontiguousarray(runs.y),
        "y_std": None if runs.y_std is None else runs.known_noise,
        "gradients": runs.gradients,
        "ids": runs.row_ids,
        "bounds": [each if np.isfinite(each) else None for each in runs.bounds],
        "fidelity": runs.fidelity,
    }


def read_runs(state: State) -> Runs:
    state = _DEFAULTS | state
    count, inputs = np.shape(state["x"])
    require(count > 0 and inputs > 0, "x")
    shared = {name: state[name] for name in ("input_names", "input_types")}
    cheaper = tuple(_read_level(each | shared, inputs) for each in read_list(state, "cheaper"))
    return replace(_read_level(state, inputs), cheaper=cheaper)


def _read_level(state: State, inputs: int) -> Runs:
    count = len(state["x"])
    require(len(np.unique(state["ids"])) == count, "ids")
    names = state["input_names"] and tuple(str(name) for name in state["input_names"])
    require(len(names or range(inputs)) == inputs, "x")
    given = zip(read_list(state, "bounds"), NO_BOUNDS, strict=True)
    lower, upper = (absent if each is None else float(each) for each, absent in given)
    require(lower < upper, "bounds")
    return Runs(
        x=read_array(state, "x", count, inputs),
        y=read_array(state, "y", count),
        y_std=None if state["y_std"] is None else read_array(state, "y_std", count),
        ids=np.array(state["ids"], dtype=np.intp).reshape(count),
        input_names=names,
        bounds=(lower, upper),
        input_types=read_input_types(state),
        gradients=read_with_gaps(state, "gradients", count, inputs),
        fidelity=None if state["fidelity"] is None else str(state["fidelity"]),
    )
