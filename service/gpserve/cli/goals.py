"""The flags that state what makes a design good."""

import re
from typing import Annotated, Any

import typer

_PANEL = "The goal"
_SUMMARY = re.compile(r"(maximum|minimum|average)\((.+)\)")
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_CONSTRAINT = re.compile(rf"(?:{_NUMBER}([<>])=?)?(.+?)(?:([<>])=?{_NUMBER})?(?:@{_NUMBER})?")

Minimise = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OUTPUT",
        help="An objective; up to four in all. Of a field, also average(NAME) or minimum(NAME).",
        rich_help_panel=_PANEL,
    ),
]
Maximise = Annotated[
    list[str] | None, typer.Option(metavar="OUTPUT", help="The same.", rich_help_panel=_PANEL)
]
Constraints = Annotated[
    list[str] | None,
    typer.Option(
        "--constraint",
        help="Such as 'stress<=250' or '5<=gap<=9'. End it in @0.999 for another probability "
        "than 0.95.",
        rich_help_panel=_PANEL,
    ),
]
Uncertain = Annotated[
    list[str] | None,
    typer.Option(metavar="INPUT", help="One that is not yours to choose.", rich_help_panel=_PANEL),
]
KeepRelations = Annotated[
    bool, typer.Option("--keep-relations", help="Stay on a relation that all runs obey.")
]


def read_goal(
    minimise: Minimise, maximise: Maximise, constraints: Constraints, uncertain: Uncertain
) -> dict[str, Any]:
    """The fields of a request, less those that were not given."""
    aims = {"minimise": minimise or [], "maximise": maximise or []}
    goal = {
        "objectives": [_term(each) | {"goal": aim} for aim in aims for each in aims[aim]],
        "constraints": list(map(_constraint, constraints or ())),
        "uncertain": uncertain,
    }
    return {name: value for name, value in goal.items() if value}


def _term(text: str) -> dict[str, Any]:
    if found := _SUMMARY.fullmatch(text.strip()):
        return {"summary": found[1], "output": found[2]}
    return {"output": text.strip()}


def _constraint(text: str) -> dict[str, Any]:
    found = _CONSTRAINT.fullmatch(text)
    left, before, output, after, right, probability = found.groups() if found else [""] * 6
    if not (before or after) or (before and after and before != after):
        raise typer.BadParameter(
            f"Write {text!r} as in 'stress<=250', '5<=gap<=9' or 'life>=1e6@0.999', in quotes.",
            param_hint="--constraint",
        )
    numbers = [
        ("lower" if before == "<" else "upper", left),
        ("upper" if after == "<" else "lower", right),
        ("probability", probability),
    ]
    return _term(output) | {name: float(number) for name, number in numbers if number}
