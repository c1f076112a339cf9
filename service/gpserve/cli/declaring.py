"""The flags that give inputs their distributions and correlations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpserve.errors import InvalidError

if TYPE_CHECKING:
    from gpserve.schemas.distributions import Distribution
    from gpserve.schemas.surrogates import Definition

Distributions = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=DISTRIBUTION", help="Such as 'load=normal(5,0.5)'."),
]
Correlations = Annotated[
    list[str] | None,
    typer.Option(
        "--correlation", metavar="A,B=SPEARMAN", help="Of two inputs' ranks, such as wind,wave=0.8."
    ),
]


def read_distributions(texts: Sequence[str], definition: "Definition") -> "dict[str, Distribution]":
    from gpserve.cli.distributions import read_distribution
    from gpserve.formats.tables.ranges import split_fields

    levelled = {each.name for each in definition.inputs if each.levels}
    given = split_fields(texts).items()
    return {name: read_distribution(text, of_levels=name in levelled) for name, text in given}


def read_correlations(
    texts: Sequence[str], definition: "Definition | None" = None
) -> list[dict[str, Any]]:
    """Those given, and those of the definition that are of other pairs."""
    from gpserve.formats.tables.names import split_names

    declared = definition.correlations or () if definition else ()
    by_pair = {frozenset(each.inputs): each.model_dump() for each in declared}
    for text in texts:
        names, _, value = text.rpartition("=")
        try:
            first, second = split_names(names)
            pair = {"inputs": [first, second], "spearman": float(value)}
        except ValueError as error:
            raise InvalidError(f"{text!r} is not a correlation such as wind,wave=0.8.") from error
        by_pair[frozenset([first, second])] = pair
    return list(by_pair.values())
