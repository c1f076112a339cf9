"""How a fitted surrogate is stored: as an `npz`, never a pickle. It needs no database.

    {"version": 2, "inputs": [NAME, ...], "ids": (n,), "x": (n, inputs),
     "outputs": [{"name": NAME, "state": the engine's state of its model}, ...]}

All outputs share one x. A state is stored without its "x" and "input_names", and its own "ids" say
which rows it has, in which order. The rest of it, its "kind" included, is the engine's business.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from gpserve.errors import InvalidError
from gpserve.fitted import FittedSurrogate
from gpserve.storage import npz
from gpserve_engine.errors import EngineError
from gpserve_engine.models.state import from_state, held_rows, to_state

VERSION = 2

State = dict[str, Any]


class _Output(BaseModel):
    name: str
    state: State


class _Document(BaseModel):
    inputs: list[str] = Field(min_length=1, fail_fast=True)
    ids: Any
    x: Any
    outputs: list[_Output] = Field(min_length=1, fail_fast=True)


def encode(fitted: FittedSurrogate) -> bytes:
    states = {name: to_state(model) for name, model in fitted.models.items()}
    return npz.write({"version": VERSION, "inputs": fitted.input_names, **sharing_x(states)})


def sharing_x(states: Mapping[str, State]) -> dict[str, object]:
    """The "ids", "x" and "outputs" of a stored model, from the whole state of each output."""
    ids, first = np.unique(
        np.hstack([np.asarray(s["ids"], np.int64) for s in states.values()]), return_index=True
    )
    x, outputs = np.vstack([state["x"] for state in states.values()])[first], []
    for name, state in states.items():
        own = np.array(state["ids"], np.int64)
        if not np.array_equal(x[np.searchsorted(ids, own)], state["x"]):
            raise ValueError("one id stands for two different rows")
        outputs.append({"name": name, "state": _without(state, "x", "input_names") | {"ids": own}})
    return {"ids": ids, "x": x, "outputs": outputs}


def decode(content: bytes, admit: Callable[[int], None] = lambda nbytes: None) -> FittedSurrogate:
    """Read what `encode` wrote. Anything else is an `InvalidError`.

    Each piece of a model gets its own copy of its rows. `admit` may refuse their size first.
    """
    with npz.reporting_damage():
        file = npz.Reader(content)
        document = _Document.model_validate(file.with_arrays(_parse(file)))
        inputs, x = tuple(document.inputs), np.asarray(document.x, float)
        ids, states = _ids(document.ids), [output.state for output in document.outputs]
        if x.shape != (len(ids), len(inputs)) or np.any(np.diff(ids) <= 0):
            raise ValueError("x has not one row for each id, and one column for each input")
        admit(x[0].nbytes * sum(map(held_rows, states)))
        rows = [np.searchsorted(ids, _ids(each["ids"])) for each in states]
        if not all(np.array_equal(ids[own], s["ids"]) for own, s in zip(rows, states, strict=True)):
            raise ValueError("an id has no row")
        models = {}
        for output, own in zip(document.outputs, rows, strict=True):
            state = output.state | {"x": x[own], "input_names": inputs}
            try:
                models[output.name] = from_state(state)
            except EngineError as error:
                raise InvalidError(f"The stored model cannot be read: {error}") from error
    return FittedSurrogate(inputs, models)


def selector(content: bytes) -> Callable[[Sequence[str] | None], bytes | None]:
    """A function from some outputs, or None for all, to the stored model of those alone.

    The arrays of the others are not read. If the model lacks one, or is damaged, it comes back
    whole, so that its user can say what is wrong.
    """

    @cache
    def opened() -> tuple[npz.Reader, State, dict[str, State]]:
        file = npz.Reader(content)
        data = _parse(file)
        return file, _without(data, "outputs"), {each["name"]: each for each in data["outputs"]}

    @cache  # a reader gives each array only once
    def read(output: str | None) -> Any:
        file, shared, stored = opened()
        return file.with_arrays(shared if output is None else stored[output])

    def select(outputs: Sequence[str] | None) -> bytes | None:
        with suppress(InvalidError), npz.reporting_damage():
            if outputs and set(outputs) < opened()[2].keys():
                chosen = [read(name) for name in opened()[2] if name in outputs]
                return npz.write(read(None) | {"outputs": chosen})
        return content if outputs is None or outputs else None

    return select


def join(contents: Sequence[bytes]) -> bytes:
    """What `encode` gives for all the outputs of these stored models together."""
    if len(contents) == 1:
        return contents[0]
    states = {}
    for file in map(npz.Reader, contents):
        data = file.with_arrays(_parse(file))
        for output in data["outputs"]:
            rows = np.searchsorted(data["ids"], output["state"]["ids"])
            states[output["name"]] = output["state"] | {"x": data["x"][rows]}
    return npz.write(data | sharing_x(states))


def rename(content: bytes, new_names: Mapping[str, str]) -> bytes:
    """The same stored model, with some inputs and outputs under new names."""
    with npz.reporting_damage():
        file = npz.Reader(content)
        data = _parse(file)
        data["inputs"] = [new_names.get(name, name) for name in data["inputs"]]
        for output in data["outputs"]:
            output["name"] = new_names.get(output["name"], output["name"])
        return npz.write(file.with_arrays(data))


def _parse(file: npz.Reader) -> dict[str, Any]:
    data: dict[str, Any] = orjson.loads(file.text)
    if data["version"] > VERSION:
        raise InvalidError(
            f"This model was written by a newer gpserve, in format {data['version']}; "
            f"this one reads up to format {VERSION}. Upgrade gpserve."
        )
    return data


def _ids(value: object) -> NDArray[np.int64]:
    ids = np.asarray(value)
    if ids.dtype != np.int64 or ids.ndim != 1:
        raise TypeError("ids are not a list of whole numbers")
    return ids


def _without(state: State, *keys: str) -> State:
    return {key: value for key, value in state.items() if key not in keys}
