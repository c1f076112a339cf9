"""The state of a field, apart from its runs and its scalar models."""

from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.field import Field
from gpserve_engine.models.state.reading import State, read_array, require

MOST_SCORES = 64  # more than any fit gives


def write_field(field: Field) -> State:
    return {"centre": field.centre, "modes": field.modes, "truncation": field.truncation}


def read_field(state: State, scores: tuple[Emulator, ...], common: State) -> Field:
    size = len(state["centre"])
    require(size > 0 and len(scores) > 0, "modes")
    return Field(
        scores=scores,
        centre=read_array(state, "centre", size),
        modes=read_array(state, "modes", len(scores), size),
        truncation=read_array(state, "truncation", size, above=-1e-300),
        **common,
    )
