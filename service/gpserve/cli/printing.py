"""Answers for a person at a terminal. Results go to standard output, and remarks to error."""

import io
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from gpserve.formats.tables.records import LeftOut
from gpserve.schemas.base import Caveat
from gpserve.schemas.comparisons import Comparison
from gpserve.schemas.evaluations import Changes
from gpserve.schemas.fits import Fit
from gpserve.schemas.learning_curves import LearningCurves
from gpserve.schemas.statistics import Estimate, Sensitivity, Statistics
from gpserve.schemas.surrogates import Input, Surrogate
from gpserve.schemas.validation import OutputValidation, Source, Validation
from gpserve.schemas.wording import counted

_WORST_ROWS = 5


def console(*, stderr: bool = False) -> Console:
    """One that takes no name for markup, and wraps nothing in a pipe."""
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
    columns = (Column(header, overflow="fold") for header in headers)
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        grid.add_row(*("-" if cell is None else str(cell) for cell in row))
    console().print(grid)


def left_out(unused: LeftOut) -> None:
    if unused["ignored_columns"]:
        note(f"Not used: {names(unused['ignored_columns'])}")
    for line in unused["notes"]:
        note(line)


def names(all_names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' if "," in name else name for name in all_names)


def warnings(found: Iterable[Caveat], about: str | None = None) -> None:
    for each in found:
        note(f"{about or 'Note'}: {each.message}")


def surrogates(items: Sequence[Surrogate]) -> None:
    table(
        ["name", "inputs", "outputs", "train runs", "test runs", "served fit"],
        (
            [
                s.name,
                len(s.inputs),
                len(s.outputs),
                *s.evaluations.model_dump().values(),
                s.served_fit,
            ]
            for s in items
        ),
    )


def surrogate(found: Surrogate, fits: Sequence[Fit], served: Fit | None) -> None:
    runs = found.evaluations
    say(f"{found.name}: {counted(runs.train, 'training run')}, {counted(runs.test, 'test run')}")
    say(f"{found.description}\n" if found.description else "")
    table(
        ["variable", "role", "unit", "distribution"],
        [[each.name, "input", each.unit, _distribution(each)] for each in found.inputs]
        + [[each.name, "output", each.unit, None] for each in found.outputs],
    )
    if fits:
        say()
        mark = {found.served_fit: " (pinned)" if found.default_fit else " (served)"}
        table(
            ["fit", "state", "runs", "seconds", "error"],
            (
                [f.number, f.state + mark.get(f.number, ""), f.rows, _g(f.seconds), f.error]
                for f in fits
            ),
        )
    for name, output in served.outputs.items() if served else ():
        lines = [*output.explanation, *(each.message for each in output.warnings), output.error]
        if any(lines):
            say(f"\n{name}: {' '.join(filter(None, lines))}")


def _distribution(variable: Input) -> str | None:
    if variable.distribution is None:
        return None
    parameters = variable.distribution.model_dump(exclude_none=True)
    kind = parameters.pop("type")
    return f"{kind}({', '.join(f'{name}={value}' for name, value in parameters.items())})"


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
            _g(scores.relative_l2, 2),
            None if scores.r2 is None else f"{scores.r2:.4f}",
            _percent(scores.coverage_2sigma),
            _basis(output.based_on, scores.count),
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
    table(
        ["worst rows", "label", "true", "predicted", "error in stds"],
        (
            [row.id, row.label, _g(row.y, 6), _g(row.mean, 6), _g(row.standardised_residual)]
            for row in rows[:_WORST_ROWS]
        ),
    )
    say()


def comparison(found: Comparison) -> None:
    for name, output in found.outputs.items():
        say(f"{name}, on the same {_basis(output.based_on, output.count)}")
        table(
            ["fit", "relative error", "RMSE", "within 2 std", "verdict"],
            (
                [
                    each.fit,
                    _g(each.relative_l2, 2),
                    _g(each.rmse),
                    _percent(each.coverage_2sigma),
                    each.verdict.code.replace("_", " "),
                ]
                for each in output.fits
            ),
        )
        for each in output.fits:
            warnings(each.warnings, f"{name}, fit {each.fit}")
        say()


def _basis(source: Source, count: int) -> str:
    return counted(count, "test run") if source == "test" else f"{count:,} runs, each left out"


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def learning_curves(found: LearningCurves) -> None:
    for name, curve in found.outputs.items():
        say(f"{name}: {curve.message}")
        if curve.rows:
            table(["runs", curve.metric], zip(curve.rows, map(_g, curve.errors), strict=True))


def statistics(found: Statistics) -> None:
    for name, output in found.outputs.items():
        estimates = {
            "mean": output.mean,
            "std": output.std,
            **{f"quantile {level}": each for level, each in output.quantiles.items()},
            f"P(above {_g(found.threshold, 12)})": output.probability_above,
            f"P(below {_g(found.threshold, 12)})": output.probability_below,
        }
        table(
            [name, "value", "95% interval"],
            ([what, *_estimate(each, ".6g")] for what, each in estimates.items() if each),
        )
        warnings(output.warnings, name)
    warnings(found.warnings)


def sensitivity(found: Sensitivity) -> None:
    for name, output in found.outputs.items():
        ranked = sorted(output.total.items(), key=lambda item: -item[1].value if item[1] else 0)
        table(
            [name, "first order", "95% interval", "total", "95% interval"],
            (
                [each, *_estimate(output.first_order[each], ".3f"), *_estimate(total, ".3f")]
                for each, total in ranked
            ),
        )
        warnings(output.warnings, name)
    warnings(found.warnings)


def _estimate(estimate: Estimate | None, form: str) -> tuple[str | None, str | None]:
    if estimate is None:
        return None, None
    return f"{estimate.value:{form}}", f"{estimate.lower:{form}} to {estimate.upper:{form}}"


def _g(value: float | None, digits: int = 3) -> str | None:
    return None if value is None else f"{value:.{digits}g}"
