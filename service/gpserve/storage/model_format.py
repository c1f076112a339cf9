"""How a fitted surrogate is stored: versioned JSON, never a pickle. It needs no database.

{"version": 1, "inputs": [NAME, ...], "outputs": {NAME: the engine's state of its model}}
"""

from typing import Any

import orjson
from pydantic import BaseModel, Field, ValidationError

from gpserve.errors import InvalidError
from gpserve.fitted import FittedSurrogate
from gpserve_engine.errors import EngineError
from gpserve_engine.models.state import from_state, to_state

VERSION = 1


class _Versioned(BaseModel):
    version: int


class _Document(_Versioned):
    inputs: list[str] = Field(min_length=1)
    outputs: dict[str, dict[str, Any]] = Field(min_length=1)


def encode(fitted: FittedSurrogate) -> bytes:
    outputs = {name: to_state(model) for name, model in fitted.models.items()}
    return orjson.dumps(
        {"version": VERSION, "inputs": fitted.input_names, "outputs": outputs},
        default=lambda strided: strided.tolist(),
        option=orjson.OPT_SERIALIZE_NUMPY,
    )


def decode(content: bytes) -> FittedSurrogate:
    """Read what `encode` wrote. Anything else is an `InvalidError`."""
    try:
        data = orjson.loads(content)
        if (version := _Versioned.model_validate(data).version) > VERSION:
            raise InvalidError(
                f"This model was written by a newer gpserve, in format {version}; "
                f"this one reads up to format {VERSION}. Upgrade gpserve."
            )
        document = _Document.model_validate(data)
        models = {name: from_state(state) for name, state in document.outputs.items()}
    except EngineError as error:
        raise InvalidError(f"The stored model cannot be read: {error}") from error
    except (orjson.JSONDecodeError, ValidationError) as error:
        raise InvalidError("The stored model is damaged, or is not a gpserve model.") from error
    return FittedSurrogate(tuple(document.inputs), models)
