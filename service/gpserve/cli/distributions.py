"""A distribution as it is typed: `uniform(1,9)`, `lognormal(2,0.3,shift=1)`, `discrete(S,M,L)`."""

import re
from contextlib import suppress
from typing import Any, cast, get_args

from pydantic import BaseModel, ValidationError

from gpserve.errors import InvalidError
from gpserve.formats.tables.names import split_names
from gpserve.schemas.distributions import Distribution

_FAMILIES: dict[str, type[BaseModel]] = {
    get_args(each.model_fields["type"].annotation)[0]: each
    for each in get_args(get_args(Distribution)[0])
}
_LAST = {"lower": 1, "mode": 2, "upper": 3}  # these follow a family's other parameters

_CALL = re.compile(r"\s*([\w-]+)\s*\((.*)\)\s*", re.DOTALL)
_ARGUMENT = re.compile(r'(?:\s*(\w+)\s*=)?((?:"[^"]*"|\[[^\]]*\]|[^,])+)')


def read_distribution(text: str, *, of_levels: bool = False) -> Distribution:
    """Parameters are given in order, or by name. With `of_levels`, values stay text."""
    call = _CALL.fullmatch(text)
    if not call or (family := call[1].lower().replace("-", "_")) not in _FAMILIES:
        forms = ", ".join(map(_signature, _FAMILIES))
        raise InvalidError(f"{text!r} is not a distribution. There are {forms}.")
    names, arguments = _parameters(family), _ARGUMENT.findall(call[2])
    in_order = [value for name, value in arguments if not name]
    if names[0] == "values" and in_order and not in_order[0].lstrip().startswith("["):
        in_order = [f"[{','.join(in_order)}]"]
    given = dict(zip(names, in_order, strict=False)) | {k: v for k, v in arguments if k}
    advice = f"Write it as {_signature(family)}."
    if len(given) < len(in_order) + sum(bool(name) for name, _ in arguments):
        raise InvalidError(f"{text!r} has too many parameters. {advice}")
    fields = {k: _value(v.strip(), of_levels and "value" in k) for k, v in given.items()}
    try:
        return cast(Distribution, _FAMILIES[family].model_validate(fields | {"type": family}))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(map(str, [*first["loc"][:1], first["msg"].removeprefix("Value error, ")]))
        raise InvalidError(f"{text!r}: {cause}. {advice}") from error


def _parameters(family: str) -> list[str]:
    names = (name for name in _FAMILIES[family].model_fields if name != "type")
    return sorted(names, key=lambda name: _LAST.get(name, 0))


def _signature(family: str) -> str:
    fields = _FAMILIES[family].model_fields
    names = (name if fields[name].is_required() else f"[{name}]" for name in _parameters(family))
    return f"{family}({', '.join(names)})"


def _value(text: str, is_text: bool) -> Any:
    """A number, or a list of numbers; else the text, for the schema to take or refuse."""
    is_list = text.startswith("[") and text.endswith("]")
    cells: list[Any] = split_names(text[1:-1] if is_list else text)
    if not is_text and '"' not in text:
        with suppress(ValueError):
            cells = list(map(float, cells))
    return cells if is_list or len(cells) != 1 else cells[0]
