"""Take values from a state, which anybody may have made."""

from typing import Any

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.errors import EngineError

State = dict[str, Any]


def read_array(
    state: State, name: str, *shape: int, above: float = -np.inf, below: float = np.inf
) -> Floats:
    require(np.shape(state[name]) == shape, name)
    values = np.array(state[name], dtype=float)
    require(bool(np.all((values > above) & (values < below))), name)
    return values


def read_list(state: State, name: str) -> list[Any]:
    """An array in its place could stand for millions of objects, at a byte each."""
    require(isinstance(state[name], list), name)
    return list(state[name])


def require(condition: bool, field: str) -> None:
    if not condition:
        raise EngineError(f"The stored model is damaged: its {field} is not valid.")


def read_indices(state: State, name: str, *shape: int, below: int, least: int = 0) -> Indices:
    return read_array(state, name, *shape, above=least - 0.5, below=below - 0.5).astype(np.intp)


def read_with_gaps(
    state: State, name: str, *shape: int, above: float = -np.inf, below: float = np.inf
) -> Floats | None:
    """An array that may be absent, and may hold NaN."""
    if state.get(name) is None:
        return None
    require(np.shape(state[name]) == shape, name)
    values = np.array(state[name], dtype=float)
    require(not np.any((values <= above) | (values >= below)), name)
    return values
