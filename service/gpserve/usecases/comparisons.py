"""Score several fits on the same runs, from the predictions that their validations made."""

import time
from collections.abc import Sequence
from functools import reduce

import numpy as np
from anyio import to_thread

from gpserve.errors import ConflictError
from gpserve.runtime.node import Node
from gpserve.schemas.comparisons import ComparedFit, Comparison, OutputComparison
from gpserve.schemas.validation import Source
from gpserve.tasks.validation import RunScores
from gpserve.usecases import fit_context, fits, validation
from gpserve.usecases.analyses import Pending
from gpserve.usecases.context import FitContext
from gpserve_engine.diagnostics.validation import rms

_FITS_SEARCHED = 100


async def compare(
    node: Node, name: str, numbers: Sequence[int], output: str | None, wait: float
) -> Comparison:
    """The fits with these numbers; by default, the two newest that succeeded."""
    deadline = time.monotonic() + wait
    contexts = [
        await fit_context.load(node, name, number, deadline - time.monotonic())
        for number in dict.fromkeys(numbers or await to_thread.run_sync(_newest, node, name))
    ]
    declared = [each.name for each in contexts[0].surrogate.outputs]
    compared = {}
    try:
        for each in [output] if output else declared:
            if having := [context for context in contexts if each in context.outputs()]:
                compared[each] = await _compare(having, each)
            elif output:
                contexts[0].outputs(output)  # raises, with the reason why it has no model
    except Pending as pending:
        pending.fit = None  # the request is polled as it is, and not held to one fit
        raise
    return Comparison(outputs=compared)


def _newest(node: Node, name: str) -> list[int]:
    recent = fits.page(node, name, limit=_FITS_SEARCHED).items
    numbers = [fit.number for fit in recent if fit.state == "succeeded"][:2]
    return numbers[::-1] or [fits.get_served(node, name).number]


async def _compare(contexts: Sequence[FitContext], output: str) -> OutputComparison:
    """On the test runs if they can check every fit, else on the training runs that all saw."""
    sources = {(await validation.held_out(context, output, None))[0] for context in contexts}
    source: Source = "test" if sources == {"test"} else "leave_one_out"
    runs = [(await validation.held_out(each, output, source))[1].runs for each in contexts]
    shared = reduce(np.intersect1d, [np.array(each.ids) for each in runs])
    if not len(shared):
        raise ConflictError(
            f"These fits share no run of {output!r}. Add 30 test runs, to compare them on those."
        )
    scored = [
        ComparedFit(
            fit=context.fit.number,
            verdict=(await validation.validate(context, output, False)).outputs[output].verdict,
            warnings=context.fit.outputs[output].warnings,
            **_errors(own, shared.tolist()),
        )
        for context, own in zip(contexts, runs, strict=True)
    ]
    return OutputComparison(based_on=source, count=len(shared), fits=scored)


def _errors(runs: RunScores, ids: Sequence[int]) -> dict[str, float | None]:
    shared = np.isin(runs.ids, ids)
    rmse, size = rms(runs.rmse[shared]), rms(runs.size[shared])
    coverage = float(runs.coverage_2sigma[shared].mean())
    return {
        "rmse": rmse,
        "relative_l2": rmse / size if size else None,
        "coverage_2sigma": None if np.isnan(coverage) else coverage,
    }
