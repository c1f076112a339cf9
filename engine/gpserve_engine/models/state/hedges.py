"""The state of blind spots and of a local scale."""

from dataclasses import asdict

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.scales import Scales
from gpserve_engine.models.blind_spots import BlindSpot, Gaps, Outskirts, Peaks
from gpserve_engine.models.confounding import Confounding
from gpserve_engine.models.local_scale import LocalScale
from gpserve_engine.models.relations import ONE, Relations
from gpserve_engine.models.state.reading import State, read_array, read_indices, require

_KINDS = {
    Gaps: "gaps",
    Peaks: "peaks",
    Outskirts: "outskirts",
    Relations: "relations",
    Confounding: "confounding",
}


def write_blind_spot(spot: BlindSpot) -> State:
    assert isinstance(spot, Gaps | Peaks | Outskirts | Relations | Confounding)
    return {"kind": _KINDS[type(spot)], **asdict(spot)}


def read_blind_spot(state: State, d: int) -> BlindSpot:
    require(state["kind"] in _KINDS.values(), "blind_spots")
    if state["kind"] == "gaps":
        k = len(state["columns"])
        lower, upper, heights = (
            read_array(state, each, k) for each in ("lower", "upper", "heights")
        )
        require(bool(np.all(lower < upper)), "gaps")
        columns = read_indices(state, "columns", k, below=d)
        return Gaps(columns, lower, upper, heights, bool(state["measured"]))
    if state["kind"] == "confounding":
        k = max(len(state["columns"]), 1)
        choices, columns = (
            read_indices(state, name, k, below=d) for name in ("choices", "columns")
        )
        levels, values, heights = (
            read_array(state, name, k) for name in ("levels", "values", "heights")
        )
        widths = read_array(state, "widths", k, above=0)
        return Confounding(choices, levels, columns, values, widths, heights)
    if state["kind"] == "peaks":
        k = len(state["centres"])
        radii, heights = read_array(state, "radii", k, above=0), read_array(state, "heights", k)
        return Peaks(*_placed(state, d), radii, heights)
    if state["kind"] == "outskirts":
        k = max(len(state["offsets"]), 1)
        slopes, offsets = read_array(state, "slopes", d, k), read_array(state, "offsets", k)
        return Outskirts(read_array(state, "origin", d), slopes, offsets)
    (g, p, k), scales = np.shape(state["coefficients"]), state["scales"]
    require(g * p * k > 0, "coefficients")
    floors, lower = read_array(scales, "floors", d), read_array(scales, "lower", d)
    return Relations(
        Scales(floors, lower, read_array(scales, "widths", d, above=0)),
        read_indices(state, "terms", g, p, 3, least=ONE, below=d),
        read_array(state, "coefficients", g, p, k),
        read_array(state, "tolerances", g, above=0),
        float(read_array(state, "height")),
    )


def read_local_scale(state: State, d: int) -> LocalScale:
    squares = read_array(state, "squares", len(state["centres"]), above=-1e-300)
    return LocalScale(*_placed(state, d), squares)


def _placed(state: State, d: int) -> tuple[Floats, Floats, Floats]:
    """The origin and the units of some centres, and those centres."""
    centres = read_array(state, "centres", max(len(state["centres"]), 1), d)
    return read_array(state, "origin", d), read_array(state, "units", d, above=0), centres
