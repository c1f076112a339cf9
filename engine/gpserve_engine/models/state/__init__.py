"""A model as plain data: dictionaries, lists, numbers, text and arrays.

A state has a tag for its kind, and holds the states of any models that it is made of. Those find
their x among its own rows, by id. Reading checks everything, since a state may come from an
archive that somebody sent.
"""

from dataclasses import asdict, replace
from typing import get_args

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.bounded import Bounded
from gpserve_engine.models.censored import Censored
from gpserve_engine.models.composite import Composite
from gpserve_engine.models.emulator import Emulator, Notice
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.field import Field
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.heteroscedastic import Heteroscedastic
from gpserve_engine.models.piecewise import Join, Piecewise
from gpserve_engine.models.state.components import read_component, write_component
from gpserve_engine.models.state.fidelities import read_multifidelity, write_multifidelity
from gpserve_engine.models.state.fields import MOST_BANDS, read_field, write_field
from gpserve_engine.models.state.hedges import read_blind_spot, read_local_scale, write_blind_spot
from gpserve_engine.models.state.reading import (
    State,
    read_array,
    read_indices,
    read_list,
    require,
)
from gpserve_engine.models.state.runs import read_runs, write_runs
from gpserve_engine.models.state.two_scale import read_two_scale, write_two_scale
from gpserve_engine.models.two_scale import TwoScale

MOST_PIECES = 17  # models and components, for each fidelity; more than any fit gives

_KINDS: dict[type[Emulator | Field], str] = {
    Blend: "blend",
    Bounded: "bounded",
    Censored: "censored",
    Field: "field",
    Hedged: "hedged",
    Heteroscedastic: "heteroscedastic",
    Multifidelity: "multifidelity",
    Piecewise: "piecewise",
    TwoScale: "two_scale",
}
# A state may leave these out.
_DEFAULTS: State = {
    "screens": False,
    "set_aside": [],
    "tail_weight": 0.0,
    "is_branch": False,
}


def to_state(model: Emulator | Field) -> State:
    runs = model.runs
    state: State = {
        "kind": _KINDS[type(model)],
        **write_runs(runs),
        "failed_runs": model.failed_runs,
        "screens": model.screens,
        "set_aside": list(model.set_aside),
        "tail_weight": model.tail_weight,
        "warnings": [asdict(each) for each in model.warnings],
        "explanation": list(model.explanation),
    }
    if isinstance(model, Composite):
        state["parts"] = [_write_part(each, runs) for each in model.parts]
    match model:
        case Blend():
            components = [write_component(each) for each in model.components]
            state |= {"components": components, "is_branch": model.is_branch}
        case Censored():
            state |= {"onset": model.onset, "power": model.power}
        case Field():
            state |= write_field(model)
            state["parts"] = [_write_part(each.guide, runs) for each in model.bands]
        case Hedged():
            state["blind_spots"] = [write_blind_spot(each) for each in model.blind_spots]
            state["local_scale"] = model.local_scale and asdict(model.local_scale)
        case Heteroscedastic():
            state |= {"log_variance": _write_part(model.log_variance, runs), "stated": model.stated}
        case Multifidelity():
            state |= write_multifidelity(model)
            state["source"] = _write_part(model.source.model, runs.level(model.source.level))
            state["parts"] = [_write_part(model.alone, runs)] if model.alone else []
        case Piecewise():
            state |= {"join": model.join, "labels": model.labels}
        case TwoScale():
            state |= write_two_scale(model)
    return state


def from_state(state: State) -> Emulator | Field:
    try:
        if state["kind"] == "field":
            return _read_field(_DEFAULTS | state)
        _check_pieces(state)
        return _read(state)
    except EngineError:
        raise
    except (
        LookupError,
        TypeError,
        ValueError,
        ArithmeticError,
        AttributeError,
        RecursionError,
    ) as error:
        raise EngineError(f"The stored model is damaged: {error!r}.") from error


def pieces(state: State) -> int:
    """How many models and components it holds, itself included."""
    return 1 + len(state.get("components", ())) + sum(map(pieces, _inner(state)))


def held_rows(state: State) -> int:
    """The most rows that reading it can copy: each piece has its own, and any cheaper ones."""
    cheaper = sum(np.size(each["ids"]) for each in state.get("cheaper", ()))
    own = np.size(state["ids"]) * (1 + len(state.get("components", ())))
    return own + cheaper * pieces(state) + sum(map(held_rows, _inner(state)))


def _inner(state: State) -> list[State]:
    return [*state.get("parts", ()), *filter(None, map(state.get, ("log_variance", "source")))]


def _check_pieces(state: State) -> None:
    levels = 1 + len(state.get("cheaper", ()))
    require(pieces(state) <= MOST_PIECES * levels, "number of components")


def _write_part(part: Emulator, whole: Runs) -> State:
    state = to_state(replace(part, explanation=(), warnings=()))
    del state["input_names"]
    if whole.cheaper:
        state.pop("cheaper", None)
    if np.isin(part.runs.row_ids, whole.row_ids).all():  # unless some have since been withdrawn
        del state["x"]
    return state


def _read_part(state: State, whole: Runs) -> Emulator:
    if "x" not in state:
        require(np.size(state["ids"]) <= len(whole), "ids")
        ids, order = np.ravel(state["ids"]), np.argsort(whole.row_ids)
        rows = order[np.searchsorted(whole.row_ids, ids, sorter=order)]
        require(np.array_equal(whole.row_ids[rows], ids), "ids")
        state = state | {"x": whole.x[rows]}
    require(np.shape(state["x"])[1] == whole.x.shape[1], "x")
    return _read(state | {"input_names": whole.input_names}, whole.cheaper)


def _read_field(state: State) -> Field:
    common, parts = _read_common(state), read_list(state, "parts")
    require(len(parts) <= MOST_BANDS, "parts")
    for each in parts:
        _check_pieces(each)
    return read_field(state, [_read_part(each, common["runs"]) for each in parts], common)


def _read(state: State, cheaper: tuple[Runs, ...] = ()) -> Emulator:
    require(state["kind"] != "field", "parts")
    if state["kind"] not in _KINDS.values():
        raise EngineError(
            f"The model is of the kind {state['kind']!r:.40}, which this version of gpserve "
            "does not know: upgrade gpserve."
        )
    state = _DEFAULTS | state
    common = _read_common(state)
    common["runs"] = runs = replace(common["runs"], cheaper=cheaper or common["runs"].cheaper)
    if state["kind"] == "blend":
        components = tuple(read_component(each, runs) for each in read_list(state, "components"))
        require(abs(sum(each.weight for each in components) - 1) < 1e-9, "weight")
        return Blend(components=components, is_branch=bool(state["is_branch"]), **common)
    parts = tuple(_read_part(each, runs) for each in read_list(state, "parts"))
    if state["kind"] == "multifidelity":
        level = int(read_indices(state, "level", below=len(runs.cheaper)))
        cheap = _read_part(state["source"], runs.level(level))
        require(len(parts) == (state["share_alone"] > 0), "parts")
        return read_multifidelity(state, cheap, next(iter(parts), None), common)
    common["parts"] = parts
    if state["kind"] == "piecewise":
        join, is_jump = state["join"], state["join"] == "jump"
        require(join in get_args(Join) and (len(parts) == 3 if is_jump else len(parts) > 1), "join")
        labels = read_indices(state, "labels", len(runs), below=len(parts) - is_jump)
        return Piecewise(join=join, labels=labels, **common)
    require(len(parts) == 1, "parts")
    if state["kind"] == "two_scale":
        return read_two_scale(state, common)
    if state["kind"] == "censored":
        power = float(read_array(state, "power", above=0.99, below=10))
        return Censored(onset=float(read_array(state, "onset")), power=power, **common)
    if state["kind"] == "hedged":
        inputs, scale = runs.x.shape[1], state["local_scale"]
        spots = tuple(read_blind_spot(each, inputs) for each in read_list(state, "blind_spots"))
        scale = None if scale is None else read_local_scale(scale, inputs)
        return Hedged(blind_spots=spots, local_scale=scale, **common)
    if state["kind"] == "heteroscedastic":
        log_variance = _read_part(state["log_variance"], runs)
        return Heteroscedastic(log_variance=log_variance, stated=bool(state["stated"]), **common)
    return Bounded(**common)


def _read_common(state: State) -> State:
    warnings = (
        Notice(str(each["code"]), str(each["message"])) for each in read_list(state, "warnings")
    )
    return {
        "runs": read_runs(state),
        "failed_runs": int(state["failed_runs"]),
        "screens": bool(state["screens"]),
        "set_aside": tuple(int(each) for each in read_list(state, "set_aside")),
        "tail_weight": float(read_array(state, "tail_weight", above=-1e-300, below=0.5)),
        "warnings": tuple(warnings),
        "explanation": tuple(str(each) for each in read_list(state, "explanation")),
    }
