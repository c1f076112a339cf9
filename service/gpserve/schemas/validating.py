"""Plain data to a schema, or to an error that says in sentences what is wrong."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gpserve.errors import InvalidError

Schema = TypeVar("Schema", bound=BaseModel)


def validated(schema: type[Schema], data: object) -> Schema:
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        raise InvalidError(explain(error.errors(include_input=False))) from error


def explain(errors: Sequence[Mapping[str, Any]], skip: int = 0) -> str:
    """Pydantic's errors as sentences. `skip` drops the start of each place, such as "body"."""
    sentences = dict.fromkeys(_sentence(error, error["loc"][skip:]) for error in errors[:5])
    return " ".join(sentences)


def _sentence(error: Mapping[str, Any], place: Sequence[str | int]) -> str:
    # Pydantic also names each alternative of a union that it tried: "literal['auto']", "float".
    steps = [step for step in place if not _is_type_label(step)] or place[-1:]
    where = "".join(f"[{s}]" if isinstance(s, int) else f".{s[:200]}" for s in steps)
    where = where.removeprefix(".") or "The body"
    if error["type"] == "extra_forbidden":
        return f"{where} is not a known field; /docs lists them."
    if error["type"] == "missing":
        return f"{where} is required."
    if error["type"] in ("model_type", "model_attributes_type"):
        return f"{where}: should be a JSON object."
    return f"{where}: {error['msg'].removeprefix('Value error, ').removeprefix('Input ')[:400]}."


def _is_type_label(step: str | int) -> bool:
    labels = ("literal[", "list[", "function-", "constrained-")
    names = ("float", "str", "ShiftedLog")
    return isinstance(step, str) and (step.startswith(labels) or step in names)
