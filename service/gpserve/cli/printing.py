"""Answers for a person at a terminal. Results go to standard output, and remarks to error."""

import io
import sys
from collections.abc import Iterable, Sequence
from math import isfinite
from typing import TYPE_CHECKING

from gpserve.schemas.base import Caveat
from gpserve.schemas.comparisons import Comparison
from gpserve.schemas.describing import basis_of
from gpserve.schemas.evaluations import Changes
from gpserve.schemas.fits import Fit
from gpserve.schemas.learning_curves import LearningCurves
from gpserve.schemas.statistics import (
    DesignPoint,
    Estimate,
    FieldSensitivity,
    FieldStatistics,
    OutputStatistics,
    Sensitivity,
    Statistics,
)
from gpserve.schemas.validation import OutputValidation, Validation, WorstRow
from gpserve.schemas.wording import names as names

if TYPE_CHECKING:
    from rich.console import Console

    from gpserve.formats.tables.records import LeftOut

_WORST_ROWS = 5
_POINTWISE = (
    "That is {} as a whole. --json gives each of its points, and `gpserve figure` draws them."
)


def console(*, stderr: bool = False) -> "Console":
    """One that takes no name for markup, and wraps nothing in a pipe."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(
            errors="backslashreplace"
        )  # a name may be beyond the terminal's encoding
    width = None if stream.isatty() else 1_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "") -> None:
    console().print(text, soft_wrap=True)


def note(text: str) -> None:
    console(stderr=True).print(text, soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.table import Column, Table

    columns = (Column(header, overflow="fold") for header in headers)
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        grid.add_row(*("-" if cell is None else str(cell) for cell in row))
    console().print(grid)


def left_out(unused: "LeftOut") -> None:
    if unused["ignored_columns"]:
        note(f"Not used: {names(unused['ignored_columns'])}")
    for line in unused["notes"]:
        note(line)


def warnings(found: Iterable[Caveat], about: str | None = None) -> None:
    for each in found:
        note(f"{about or 'Note'}: {each.message}")


def fit_warnings(fit: Fit, only: str | None = None) -> None:
    for name in [only] if only else fit.outputs:
        if error := fit.outputs[name].error:
            note(f"{name} was not fitted: {error}")
        warnings(fit.outputs[name].warnings, name)


def changes(found: Changes, fit: int) -> None:
    if found.remark:
        note(f"Fit {fit} is out of date: {found.remark}.")


def validation(found: Validation) -> None:
    def row(name: str) -> list[object]:
        output = found.outputs[name]
        scores = output.test if output.test and output.based_on == "test" else output.leave_one_out
        return [
            name,
            output.verdict.code.replace("_", " "),
            short(scores.relative_l2, 2),
            None if scores.r2 is None else f"{scores.r2:.4f}",
            _percent(scores.coverage_2sigma),
            basis_of(output.based_on, scores.count),
        ]

    headers = ["output", "verdict", "relative error", "R2", "within 2 std", "checked on"]
    table(headers, map(row, found.outputs))
    say()
    for name, output in found.outputs.items():
        say(f"{name}: {output.verdict.message}")
        if output.verdict.code == "over_confident":  # its message refers to them
            _worst_rows(output)


def _worst_rows(output: OutputValidation) -> None:
    rows = [*output.leave_one_out.worst_rows, *(output.test.worst_rows if output.test else ())]
    rows.sort(key=lambda row: -abs(row.standardised_residual or 0))
    is_field = any(row.point is not None for row in rows)

    def cells(row: WorstRow) -> list[object]:
        numbers = short(row.y, 6), short(row.mean, 6), short(row.standardised_residual)
        return [row.id, row.label, *[row.point] * is_field, *numbers]

    table(
        ["worst rows", "label", *["at index"] * is_field, "true", "predicted", "error in stds"],
        map(cells, rows[:_WORST_ROWS]),
    )
    say()


def comparison(found: Comparison) -> None:
    for name, output in found.outputs.items():
        say(f"{name}, on the same {basis_of(output.based_on, output.count)}")
        table(
            ["fit", "relative error", "RMSE", "within 2 std", "verdict"],
            (
                [
                    each.fit,
                    short(each.relative_l2, 2),
                    short(each.rmse),
                    _percent(each.coverage_2sigma),
                    each.verdict.code.replace("_", " "),
                ]
                for each in output.fits
            ),
        )
        for each in output.fits:
            warnings(each.warnings, f"{name}, fit {each.fit}")
        say()


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def learning_curves(found: LearningCurves) -> None:
    for name, curve in found.outputs.items():
        say(f"{name}: {curve.message}")
        if curve.rows:
            table(["runs", curve.metric], zip(curve.rows, map(short, curve.errors), strict=True))


def statistics(found: Statistics) -> None:
    for name, output in found.outputs.items():
        if isinstance(output, FieldStatistics):
            for summary, each in output.overall.items():
                _statistics(f"{summary} of {name}", each, found.threshold)
                say()
            note(_POINTWISE.format(name))
        else:
            _statistics(name, output, found.threshold)
        warnings(output.warnings, name)
    warnings(found.warnings)


def _statistics(title: str, output: OutputStatistics, threshold: float | None) -> None:
    estimates = {
        "mean": output.mean,
        "std": output.std,
        **{f"quantile {level}": each for level, each in output.quantiles.items()},
        f"P(above {short(threshold, 12)})": output.probability_above,
        f"P(below {short(threshold, 12)})": output.probability_below,
        "generalised reliability index": output.reliability_index,
    }
    table(
        [title, "value", "95% interval"],
        ([what, *_estimate(each, ".6g")] for what, each in estimates.items() if each),
    )
    for point in filter(None, [output.design_point, *(output.other_design_points or ())]):
        _design_point(point)
    if output.design_point_note:
        note(output.design_point_note)


def _design_point(point: DesignPoint) -> None:
    def row(name: str) -> list[str | None]:
        cells = (each[name] for each in (point.x, point.lower, point.upper))
        value, lower, upper = (each if isinstance(each, str) else f"{each:.6g}" for each in cells)
        share = point.importance[name]
        return [name, value, f"{lower} to {upper}" if share else "held", *_estimate(share, ".3f")]

    index, interval = _estimate(point.form_index, ".4g")
    say(f"\nFORM index {index} ({interval}){', outside the runs' * point.extrapolated}")
    headings = ["design point", "value", "95% interval", "importance", "95% interval"]
    table(headings, map(row, point.ranked()))


def sensitivity(found: Sensitivity) -> None:
    for name, output in found.outputs.items():
        sobol = {"first order": output.first_order, "total": output.total}
        kinds = {"Shapley effect": output.shapley} if output.shapley else sobol
        table(
            [name, *(heading for kind in kinds for heading in (kind, "95% interval"))],
            (
                [each, *(cell for k in kinds.values() for cell in _estimate(k[each], ".3f"))]
                for each in output.ranked() or output.total
            ),
        )
        if isinstance(output, FieldSensitivity):
            note(_POINTWISE.format(name))
        warnings(output.warnings, name)
    warnings(found.warnings)


def _estimate(estimate: Estimate | None, form: str) -> tuple[str | None, str | None]:
    if estimate is None:
        return None, None
    value, lower, upper = (f"{each:{form}}" if isfinite(each) else "-" for _, each in estimate)
    return value, f"{lower} to {upper}"


def short(value: float | None, digits: int = 3) -> str | None:
    return None if value is None else f"{value:.{digits}g}"
