"""The state of the inputs' types."""

import numpy as np

from gpserve_engine.data.input_types import InputType
from gpserve_engine.models.state.reading import State, read_array, read_list, require


def read_input_types(state: State) -> tuple[InputType, ...] | None:
    """One for each column of the state's x, in which every level must exist."""
    if state["input_types"] is None:
        return None
    types = tuple(
        InputType(
            levels=tuple(map(str, each["levels"])),
            is_integer=bool(each["is_integer"]),
            period=each["period"] and float(read_array(each, "period", above=0)),
        )
        for each in read_list(state, "input_types")
    )
    for each, column in zip(types, np.transpose(state["x"]), strict=True):
        require(not each.levels or bool(np.isin(column, range(len(each.levels))).all()), "levels")
    return types
