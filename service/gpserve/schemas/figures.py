"""What a caller may choose about a figure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpserve.errors import InvalidError
from gpserve.schemas.overrides import Overrides
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Input
from gpserve.schemas.validation import Source

Format = Literal["png", "svg", "json"]


@dataclass(frozen=True)
class FigureQuery:
    """Each figure takes what applies to it. Names have been checked against the surrogate."""

    format: Format
    fit: int | None = None  # None only if nothing has been fitted
    output: str | None = None
    inputs: list[str] = field(default_factory=list)
    nominal: Mapping[str, float] = field(default_factory=dict)  # a level by its index
    point: int | None = None
    source: Source | None = None
    threshold: float | None = None
    overrides: Overrides = field(default_factory=Overrides)
    seed: int = 0
    answer: int | None = None  # the id of an optimum or of an inference
    wait: float = 30


def read_inputs(given: Sequence[str], names: Sequence[str]) -> list[str]:
    """Names, one an item or joined by commas. A name may hold commas itself."""
    chosen = []
    for item in filter(None, given):
        while item:
            starts = [name for name in names if f"{item},".startswith(f"{name},")]
            if not starts:
                raise InvalidError(
                    f"inputs names {item.partition(',')[0][:200]!r}, which is not an input. "
                    f"The inputs are {quoted(names)}."
                )
            chosen.append(max(starts, key=len))
            item = item[len(chosen[-1]) + 1 :]
    return list(dict.fromkeys(chosen))


def read_nominal(given: Sequence[str], inputs: Sequence[Input]) -> dict[str, float]:
    """Either a value for every input, in order, or items of NAME:VALUE."""
    if not any(given):
        return {}
    declared = {each.name: each for each in inputs}
    pairs = [_named(item, declared) for item in given]
    colon_in_levels = any(":" in level for each in inputs for level in each.levels or ())
    if any(name in declared for name, _ in pairs) or (
        ":" in "".join(given) and not colon_in_levels
    ):
        texts = dict(pairs)
    else:
        values = given if len(given) == len(inputs) else ",".join(given).split(",")
        if len(values) != len(inputs):
            raise InvalidError(
                f"nominal has {len(values)} values, but needs {len(inputs)}: "
                f"{quoted(list(declared))}. To move some inputs only, repeat nominal=NAME:VALUE."
            )
        texts = dict(zip(declared, values, strict=True))
    if unknown := texts.keys() - declared:
        raise InvalidError(
            f"nominal names {min(unknown)[:200]!r}, which is not an input. Repeat "
            f"nominal=NAME:VALUE for any of {quoted(list(declared))}."
        )
    return {each.name: _read_value(each, texts[each.name]) for each in inputs if each.name in texts}


def _named(item: str, declared: Mapping[str, Input]) -> tuple[str, str]:
    """The two sides of NAME:VALUE. A name or a level may hold colons itself."""
    names = sorted((name for name in declared if item.startswith(f"{name}:")), key=len)
    splits = [(name, item[len(name) + 1 :]) for name in names]
    with_level = [(name, text) for name, text in splits if text in (declared[name].levels or ())]
    return (with_level or splits or [item.rpartition(":")[::2]])[-1]


def _read_value(declared: Input, text: str) -> float:
    if levels := declared.levels:
        if text in levels:
            return levels.index(text)
        allowed = f"one of the levels {quoted(levels, most=len(levels))}"
    else:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        is_integer = declared.type == "integer"
        if abs(value) <= 1e100 and (value.is_integer() or not is_integer):
            return value
        allowed = f"{'an integer' if is_integer else 'a number'}, within 1e100 of 0"
    raise InvalidError(f"nominal gives {text[:40]!r} for {declared.name!r}. It must be {allowed}.")
