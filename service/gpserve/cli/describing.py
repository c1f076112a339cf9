"""What a surrogate is, for a person at a terminal: its variables, its runs and its fits."""

from collections.abc import Sequence

import numpy as np

from gpserve.cli.printing import names, note, say, short, table
from gpserve.schemas.describing import distribution_of, kind_of
from gpserve.schemas.fits import Fit
from gpserve.schemas.rows import Batch
from gpserve.schemas.surrogates import Definition, Surrogate
from gpserve.schemas.wording import counted


def runs(definition: Definition, batch: Batch) -> None:
    """What a table was taken for."""
    for title, variables in (("Inputs", definition.inputs), ("Outputs", definition.outputs)):
        shown = ((names([each.name]), kind_of(each)) for each in variables)
        note(f"{title}: {', '.join(f'{name} ({kind})' if kind else name for name, kind in shown)}")
    if definition.fidelities and batch.fidelity is not None:
        counts = np.bincount(batch.fidelity, minlength=len(definition.fidelities))
        each = zip(definition.fidelities, counts.tolist(), strict=True)
        listed = ", ".join(f"{name} ({counted(count, 'run')})" for name, count in each)
        note(f"Fidelities, cheapest first: {listed}")
    if batch.gradients is not None:
        known = ~np.isnan(batch.gradients)
        columns, rows = int(known.any(axis=0).sum()), int(known.any(axis=(1, 2)).sum())
        note(f"Gradients: {counted(columns, 'column')}, with values in {counted(rows, 'run')}")


def surrogates(items: Sequence[Surrogate]) -> None:
    table(
        ["name", "inputs", "outputs", "train runs", "test runs", "served fit"],
        (
            [
                s.name,
                len(s.inputs),
                len(s.outputs),
                s.evaluations.train,
                s.evaluations.test,
                s.served_fit,
            ]
            for s in items
        ),
    )


def surrogate(found: Surrogate, fits: Sequence[Fit], served: Fit | None) -> None:
    counts = found.evaluations
    train, test = counted(counts.train, "training run"), counted(counts.test, "test run")
    say(f"{found.name}: {train}, {test}")
    say(f"{found.description}\n" if found.description else "")
    table(
        ["variable", "role", "unit", "distribution", "kind"],
        [
            [each.name, "input", each.unit, distribution_of(each), kind_of(each)]
            for each in found.inputs
        ]
        + [[each.name, "output", each.unit, None, kind_of(each)] for each in found.outputs],
    )
    if found.correlations:
        say()
        pairs = ([*each.inputs, each.spearman] for each in found.correlations)
        table(["input", "correlated with", "Spearman"], pairs)
    if counts.by_fidelity:
        say()
        costs = dict(zip(found.fidelities or (), found.costs or (), strict=False))
        table(
            ["fidelity", "cost", "train runs", "test runs"],
            (
                [name, short(costs.get(name), 6), n.train, n.test]
                for name, n in counts.by_fidelity.items()
            ),
        )
    if fits:
        say()
        mark = {found.served_fit: " (pinned)" if found.default_fit else " (served)"}
        table(
            ["fit", "state", "runs", "seconds", "error"],
            (
                [f.number, f.state + mark.get(f.number, ""), f.rows, short(f.seconds), f.error]
                for f in fits
            ),
        )
    for name, output in served.outputs.items() if served else ():
        lines = [*output.explanation, *(each.message for each in output.warnings), output.error]
        if any(lines):
            say(f"\n{name}: {' '.join(filter(None, lines))}")
