"""A model as plain data: dictionaries, lists, numbers, text and arrays.

The state holds the rows, the hyperparameters and the weights, but not the factor. Reading checks
everything, since a state may come from an archive that somebody sent.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple, get_args

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.posterior import Basis, Posterior, Trend
from gpserve_engine.gp.transforms import Identity, Log, Transform
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.emulator import Emulator, Notice

MOST_COMPONENTS = 16  # far more than any fit gives

State = dict[str, Any]


def to_state(model: Emulator) -> State:
    runs, kind = model.runs, next(name for name, each in _KINDS.items() if each.type is type(model))
    return {
        "kind": kind,
        "x": np.ascontiguousarray(runs.x),
        "y": np.ascontiguousarray(runs.y),
        "y_std": None if runs.y_std is None else runs.known_noise,
        "ids": runs.row_ids,
        "input_names": runs.input_names,
        "failed_runs": model.failed_runs,
        "warnings": [asdict(each) for each in model.warnings],
        "explanation": list(model.explanation),
        **_KINDS[kind].write(model),
    }


def from_state(state: State) -> Emulator:
    try:
        if state["kind"] not in _KINDS:
            raise EngineError(
                f"The model is of the kind {state['kind']!r:.40}, which this version of gpserve "
                "does not know: upgrade gpserve."
            )
        return _KINDS[state["kind"]].read(state, _read_common(state))
    except EngineError:
        raise
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise EngineError(f"The stored model is damaged: {error!r}.") from error


def _read_common(state: State) -> State:
    """The fields that every `Emulator` has."""
    count, inputs = np.shape(state["x"])
    _require(len(np.unique(state["ids"])) == count, "ids")
    names = state["input_names"] and tuple(str(name) for name in state["input_names"])
    _require(count > 0 and inputs > 0 and len(names or range(inputs)) == inputs, "x")
    runs = Runs(
        x=_array(state, "x", count, inputs),
        y=_array(state, "y", count),
        y_std=None if state["y_std"] is None else _array(state, "y_std", count),
        ids=np.array(state["ids"], dtype=np.intp).reshape(count),
        input_names=names,
    )
    return {
        "runs": runs,
        "failed_runs": int(state["failed_runs"]),
        "warnings": tuple(
            Notice(str(w["code"]), str(w["message"])) for w in _list(state, "warnings")
        ),
        "explanation": tuple(str(each) for each in _list(state, "explanation")),
    }


def _write_blend(model: Blend) -> State:
    return {"components": [_write_component(each) for each in model.components]}


def _read_blend(state: State, common: State) -> Blend:
    _require(len(state["components"]) <= MOST_COMPONENTS, "components")
    components = tuple(_read_component(each, common["runs"]) for each in state["components"])
    _require(abs(sum(each.weight for each in components) - 1) < 1e-9, "weight")
    return Blend(components=components, **common)


class _Kind(NamedTuple):
    type: type[Emulator]
    write: Callable[[Any], State]
    read: Callable[[State, State], Emulator]


_KINDS = {"blend": _Kind(Blend, _write_blend, _read_blend)}


def _write_component(component: Component) -> State:
    hyper, posterior = component.hyperparameters, component.posterior
    return {
        "weight": component.weight,
        "inflation": component.inflation,
        "noise_inflation": component.noise_inflation,
        "neg_log_likelihood": component.neg_log_likelihood,
        "kernel": hyper.kernel.name,
        "trend": hyper.trend,
        "input_transforms": [asdict(each) for each in hyper.input_transforms],
        "output_transform": asdict(hyper.output_transform),
        "length_scales": hyper.length_scales,
        "initial_length_scales": component.initial_length_scales,
        "variance": hyper.variance,
        "noise": hyper.noise,
        "nugget": hyper.nugget,
        "centre": component.centre,
        "trend_columns": posterior.basis.columns.tolist(),
        "diagonal": posterior.diagonal,
        "weights": posterior.weights,
        "coefficients": posterior.coefficients,
    }


def _read_component(state: State, runs: Runs) -> Component:
    count, inputs = runs.x.shape
    _require(state["kernel"] in KERNELS, "kernel")
    _require(state["trend"] in get_args(Trend), "trend")
    _require(len(state["input_transforms"]) == inputs, "input_transforms")
    hyper = Hyperparameters(
        kernel=KERNELS[state["kernel"]],
        trend=state["trend"],
        input_transforms=tuple(_read_transform(each) for each in state["input_transforms"]),
        output_transform=_read_transform(state["output_transform"]),
        length_scales=_array(state, "length_scales", inputs, above=0),
        variance=float(_array(state, "variance", above=0)),
        noise=float(_array(state, "noise", above=-1e-300, below=1e151)),
        nugget=float(_array(state, "nugget", above=-1e-300)),
    )
    basis = Basis(hyper.trend != "zero", np.arange(inputs)[_list(state, "trend_columns")])
    _require(hyper.trend == "linear" or not len(basis.columns), "trend_columns")
    _require(basis.columns.ndim == 1 and len(basis) <= count, "trend_columns")
    centre = _array(state, "centre", inputs)
    with np.errstate(over="raise", invalid="raise"):
        points = (hyper.inputs.forward(runs.x) - centre) / hyper.length_scales
    posterior = Posterior(
        kernel=hyper.kernel,
        basis=basis,
        points=points,
        diagonal=_array(state, "diagonal", count, above=-1e-300),
        weights=_array(state, "weights", count),
        coefficients=_array(state, "coefficients", len(basis)),
    )
    return Component(
        hyper,
        centre,
        posterior,
        neg_log_likelihood=float(_array(state, "neg_log_likelihood")),
        initial_length_scales=_array(state, "initial_length_scales", inputs, above=0),
        weight=float(_array(state, "weight", above=0)),
        inflation=state["inflation"] and float(_array(state, "inflation", above=0, below=1e50)),
        noise_inflation=float(_array(state, "noise_inflation", above=0, below=1e50)),
    )


def _read_transform(state: State) -> Transform:
    if state == {}:
        return Identity()
    near = float(_array(state, "near", above=0))
    _require(state["sign"] in (1, -1), "sign")
    origin, far = float(_array(state, "origin")), float(_array(state, "far", above=near))
    return Log(origin, float(state["sign"]), near, far, bool(state["declared"]))


def _array(
    state: State, name: str, *shape: int, above: float = -np.inf, below: float = np.inf
) -> Floats:
    _require(np.shape(state[name]) == shape, name)
    values = np.array(state[name], dtype=float)
    _require(bool(np.all((values > above) & (values < below))), name)
    return values


def _list(state: State, name: str) -> list[Any]:
    """An array in its place could stand for millions of objects, at a byte each."""
    _require(isinstance(state[name], list), name)
    return list(state[name])


def _require(condition: bool, field: str) -> None:
    if not condition:
        raise EngineError(f"The stored model is damaged: its {field} is not valid.")
