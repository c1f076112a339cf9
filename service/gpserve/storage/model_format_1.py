"""Convert a model of format 1 to format 2, for migration 0002 and for old archives.

Format 1 is JSON: {"version": 1, "inputs": [NAME, ...], "outputs": {NAME: state}}. The conversion
moves data and builds no model, so it holds however the engine changes. `decode` checks its result.
"""

import numpy as np
import orjson

from gpserve.storage import npz
from gpserve.storage.model_format import State, sharing_x

_ARRAYS = {"x", "y", "y_std"}
_COMPONENT_ARRAYS = {
    "length_scales",
    "initial_length_scales",
    "centre",
    "diagonal",
    "weights",
    "coefficients",
}


def convert(content: bytes) -> bytes:
    """Raises an `InvalidError` for anything but a model of format 1."""
    with npz.reporting_damage():
        data = orjson.loads(content)
        states = {name: _convert_state(state) for name, state in dict(data["outputs"]).items()}
        _require_version_1(data["version"])
        return npz.write({"version": 2, "inputs": data["inputs"], **sharing_x(states)})


def _convert_state(old: State) -> State:
    state = {"kind": "blend", **_with_arrays(old, _ARRAYS)}
    _require_version_1(state.pop("version"))
    state["components"] = [_with_arrays(each, _COMPONENT_ARRAYS) for each in old["components"]]
    return state


def _with_arrays(old: State, names: set[str]) -> State:
    return old | {name: np.array(old[name], float) for name in names if old[name] is not None}


def _require_version_1(version: object) -> None:
    if version != 1:
        raise ValueError("not of format 1")
