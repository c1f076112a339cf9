"""A fit at a glance, for a terminal and for a notebook."""

from html import escape
from typing import NamedTuple

from gpserve.local.context import LocalContext
from gpserve.schemas.describing import basis_of, distribution_of, kind_of
from gpserve.schemas.rows import Matrix
from gpserve.schemas.validation import OutputValidation, Validation
from gpserve.schemas.variables import Input, Output
from gpserve.schemas.wording import counted

_MOST_VARIABLES = 20

Row = list[str | None]


class _Summary(NamedTuple):
    title: str
    tables: list[list[list[str]]]  # the first row of each is its heading
    remarks: list[str]


def as_text(context: LocalContext, validation: Validation | None) -> str:
    def aligned(table: list[list[str]]) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]

    title, tables, remarks = _summarise(context, validation)
    blocks = [[title], *map(aligned, tables), remarks]
    return "\n\n".join("\n".join(map(_printable, lines)) for lines in blocks if lines)


def as_html(context: LocalContext, validation: Validation | None) -> str:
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


def _summarise(context: LocalContext, validation: Validation | None) -> _Summary:
    surrogate, fit = context.surrogate, context.fit
    inputs, outputs = surrogate.inputs[:_MOST_VARIABLES], surrogate.outputs[:_MOST_VARIABLES]
    checked = validation.outputs if validation else {}
    x = context.archive.runs["x"][context.ids("seen") - 1]
    tables = [
        _table(
            ["input", "unit", "kind", "in the runs", "distribution"],
            list(map(_input, inputs, x.T)),
        ),
        _table(
            ["output", "unit", "kind", "verdict", "relative error", "within 2 std", "checked on"],
            [_output(each, checked.get(each.name)) for each in outputs],
        ),
    ]
    remarks = [surrogate.description] if surrogate.description else []
    for name in (each.name for each in outputs):
        report = fit.outputs[name]
        verdict = checked[name].verdict.message if name in checked else ""
        warnings = [each.message for each in report.warnings if each.message not in verdict]
        if said := list(filter(None, [verdict, report.error, *warnings])):
            remarks.append(f"{name}: {' '.join(said)}")
    if more := len(surrogate.definition.names) - len(inputs) - len(outputs):
        remarks.append(f"{counted(more, 'more variable')}: see .definition and .report.")
    if validation is None:
        remarks.append("Not validated yet: .validation() says how far to trust it.")
    title = f"{surrogate.name}: a Gaussian process fitted to {counted(fit.rows, 'run')}"
    return _Summary(title, tables, remarks)


def _input(declared: Input, values: Matrix) -> Row:
    span = None if declared.levels else f"{values.min():.4g} to {values.max():.4g}"
    return [declared.name, declared.unit, kind_of(declared), span, distribution_of(declared)]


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
