"""A fit at a glance, for a terminal and for a notebook."""

from html import escape
from typing import NamedTuple

from gpserve.schemas.describing import basis_of, distribution_of, kind_of
from gpserve.schemas.validation import OutputValidation, Validation
from gpserve.schemas.variables import Output
from gpserve.schemas.wording import counted
from gpserve.usecases.context import FitContext

_MOST_VARIABLES = 20

Row = list[str | None]


class _Summary(NamedTuple):
    title: str
    tables: list[list[list[str]]]  # the first row of each is its heading
    remarks: list[str]


def as_text(context: FitContext, validation: Validation | None) -> str:
    def aligned(table: list[list[str]]) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]

    title, tables, remarks = _summarise(context, validation)
    blocks = [[title], *map(aligned, tables), remarks]
    return "\n\n".join("\n".join(map(_printable, lines)) for lines in blocks if lines)


def as_html(context: FitContext, validation: Validation | None) -> str:
    def row(cells: list[str], tag: str = "td") -> str:
        each = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(each)}</tr>"

    title, tables, remarks = _summarise(context, validation)
    parts = [f"<p><b>{escape(title)}</b></p>"]
    parts += [
        f'<table style="margin-left: 0"><thead>{row(heading, "th")}</thead>'
        f"<tbody>{''.join(map(row, rows))}</tbody></table>"
        for heading, *rows in tables
    ]
    parts += [f"<p>{escape(each)}</p>" for each in remarks]
    # The classes keep a notebook from taking a name with dollar signs for mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _summarise(context: FitContext, validation: Validation | None) -> _Summary:
    surrogate, fit = context.surrogate, context.fit
    inputs, outputs = surrogate.inputs[:_MOST_VARIABLES], surrogate.outputs[:_MOST_VARIABLES]
    checked = validation.outputs if validation else {}
    tables = [
        _table(
            ["input", "unit", "kind", "distribution"],
            [[each.name, each.unit, kind_of(each), distribution_of(each)] for each in inputs],
        ),
        _table(
            ["output", "unit", "kind", "verdict", "relative error", "within 2 std", "checked on"],
            [_output(each, checked.get(each.name)) for each in outputs],
        ),
    ]
    remarks = [surrogate.description] if surrogate.description else []
    for name in (each.name for each in outputs):
        report = fit.outputs[name]
        verdict = checked[name].verdict.message if name in checked else None
        failure = report.error and f"Not fitted. {report.error}"
        if said := [*filter(None, [verdict, failure]), *(each.message for each in report.warnings)]:
            remarks.append(f"{name}: {' '.join(said)}")
    if more := len(surrogate.definition.names) - len(inputs) - len(outputs):
        remarks.append(f"{counted(more, 'more variable')}: see .definition and .report.")
    if validation is None:
        remarks.append("Not validated yet: .validation() says how far to trust it.")
    return _Summary(
        f"{surrogate.name}: a Gaussian process fitted to {counted(fit.rows, 'run')}",
        tables,
        remarks,
    )


def _output(output: Output, found: OutputValidation | None) -> Row:
    described = [output.name, output.unit, kind_of(output)]
    if found is None:
        return [*described, None, None, None, None]
    scores = getattr(found, found.based_on)
    return [
        *described,
        found.verdict.code.replace("_", " "),
        None if scores.relative_l2 is None else f"{scores.relative_l2:.2g}",
        None if scores.coverage_2sigma is None else f"{scores.coverage_2sigma:.0%}",
        basis_of(found.based_on, scores.count),
    ]


def _table(heading: Row, rows: list[Row]) -> list[list[str]]:
    """Without the columns that say nothing."""
    used = [j for j in range(len(heading)) if any(row[j] for row in rows)]
    return [[row[j] or "" for j in used] for row in [heading, *rows]]


def _printable(line: str) -> str:
    """A control character in a unit must not reach the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
