"""What all bodies have in common."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import orjson
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from gpserve.schemas import SPARING

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The largest whole number that every database column holds.
MAX_INTEGER = 2**31 - 1

Number = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]
# A computed number that may have overflowed. JSON has null for it, which is read back as NaN.
Computed = Annotated[
    float,
    BeforeValidator(lambda value: math.nan if value is None else value),
    WithJsonSchema({"type": ["number", "null"]}),
]
# Left out of an answer unless it is set, since older clients refuse a field that is new to them.
IF_SET = Field(exclude_if=lambda value: value is None)

_CONFIG = ConfigDict(frozen=True, defer_build=SPARING, use_attribute_docstrings=not SPARING)


class Request(BaseModel):
    """A body that a caller sends: no unknown field, no NaN, and no "1" in place of 1."""

    model_config = _CONFIG | ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, data: object) -> object:
        # Otherwise a million unknown fields would cost a million errors.
        if isinstance(data, dict) and len(data) > 100:
            raise ValueError(f"{len(data):,} fields are far more than this object has")
        return data


class Answer(BaseModel):
    """A body that the service sends."""

    model_config = _CONFIG


def to_json(content: object) -> bytes:
    """Write plain data, schemas, dataclasses and NumPy arrays. NaN and infinity become null."""
    return orjson.dumps(content, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Any) -> Any:
    """What orjson cannot write by itself: a schema, or an array that is not contiguous."""
    return value.model_dump() if isinstance(value, BaseModel) else value.tolist()


def examples(*bodies: dict[str, Any]) -> ConfigDict:
    """The `model_config` that shows these bodies in the OpenAPI document."""
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


@dataclass(frozen=True)
class Arrays:
    """The rows of a binary body, not yet checked: one array, or one for each name."""

    data: "NDArray[Any] | dict[str, NDArray[Any]]"

    def __len__(self) -> int:
        return len(next(iter(self.data.values())) if isinstance(self.data, dict) else self.data)


def _row(cell: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    in_order = {"type": "array", "items": cell}
    return {"anyOf": [in_order, {"type": "object", "additionalProperties": cell}, *others]}


def _rows_schema(row: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"type": "array", "minItems": 1, "items": row})


_NULL, _NUMBER_OR_NULL = {"type": "null"}, {"type": ["number", "null"]}
_VALUE = {"anyOf": [_NUMBER_OR_NULL, {"type": "array", "items": _NUMBER_OR_NULL}]}

# Cells are checked in `points` and `batches`, which know what each column may hold.
_Rows = Annotated[
    list[Any] | Arrays,
    GetPydanticSchema(lambda _, schema_of: schema_of(Annotated[list[Any], Field(min_length=1)])),
    WrapValidator(lambda rows, as_list: rows if isinstance(rows, Arrays) else as_list(rows)),
]
Rows = Annotated[_Rows, _rows_schema(_row({"type": ["number", "string"]}))]
RowsWithGaps = Annotated[_Rows, _rows_schema(_row(_VALUE))]
RowsOfGradients = Annotated[_Rows, _rows_schema(_row(_row(_NUMBER_OR_NULL, _NULL), _NULL))]


def require_distinct(names: Iterable[str]) -> None:
    """Raise a ValueError that names the first name given twice."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the name {name!r} is used {count} times; each needs its own")


class Caveat(Answer):
    """Something that an answer rests on, and that the caller may not expect."""

    code: str
    message: str


class Problem(Answer):
    """An error, as RFC 9457 describes it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The cause and the remedy."""


class Accepted(Answer):
    """Work that goes on. Poll `location` for its result."""

    state: str
    progress: float
    stage: str | None
    fit: int | None
    location: str


class Health(Answer):
    status: str
    version: str
