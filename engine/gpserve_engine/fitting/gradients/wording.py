"""What a fit tells the user about their gradients."""

from collections.abc import Iterator

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients.audit import Findings
from gpserve_engine.fitting.gradients.choosing import MOST_RUNS, given_inputs, holders
from gpserve_engine.fitting.gradients.trapezoids import FAR_OFF
from gpserve_engine.gp.enhanced import MOST_ROWS
from gpserve_engine.models.emulator import Notice
from gpserve_engine.wording import listed, percent

CONTRADICTED, UNUSED = "contradicted_gradients", "unused_gradients"
SECOND_OPINION = (
    "The runs are few for the inputs that have no derivatives, so a fit to the values alone is "
    "blended in."
)
INEXACT = 0.01  # the error of an input's derivatives, over their size


def about_thinning(offered: Runs, taken: Runs) -> list[Notice]:
    given, used = (int(holders(each).sum()) for each in (offered, taken))
    if used == given:
        return []
    message = (
        f"The gradients of {given - used:,} of the {given:,} runs that have them are not used. "
        f"A fit with gradients takes at most {MOST_RUNS:,} runs, and {MOST_ROWS:,} values and "
        "derivatives in all."
    )
    return [Notice(UNUSED, message)]


def about_findings(findings: Findings, runs: Runs) -> list[Notice]:
    is_given = given_inputs(runs)
    by_fault: dict[str, list[str]] = {}
    for j in np.flatnonzero((findings.factors != 1) & is_given).tolist():
        by_fault.setdefault(_fault(findings.factors[j]), []).append(runs.input_name(j))
    faults = [f"those along {listed(names, most=20)} {fault}" for fault, names in by_fault.items()]
    others = (findings.distrusted(runs) & is_given & (findings.factors == 1)).any()
    message = (
        f"Some gradients contradict the values, and are not used: {'; '.join(faults)}. "
        f"{'With so many wrong, the others are not used either. ' * bool(others)}"
        "Check their sign, their units and the order of the inputs."
    )
    return [Notice(CONTRADICTED, message)] * bool(faults) + about_runs(runs, findings.wrong_runs)


def _fault(factor: float) -> str:
    if np.isnan(factor):
        return "are not 0, though the output is constant"
    if factor == 0:
        return "are 0, or next to it, though the values show an effect"
    if -FAR_OFF < factor < -1 / FAR_OFF:
        return "have the wrong sign"
    return f"are about {float(f'{factor:.2g}'):g} times what the values show"


def about_runs(runs: Runs, wrong: Flags) -> list[Notice]:
    rows = listed(sorted(runs.row_ids[wrong]), most=20) if wrong.any() else ""
    named = f"gradients of rows {rows} are" if wrong.sum() > 1 else f"gradient of row {rows} is"
    message = (
        f"The {named} contradicted by the values and the other gradients, and not used. "
        "Check for an adjoint that did not converge, or a wrong sign or unit. A jump or a narrow "
        "peak in the output can look the same."
    )
    return [Notice(CONTRADICTED, message)] * bool(rows)


def about_noise(runs: Runs, inputs: Flags) -> Notice:
    """Of the inputs (d,) whose derivatives no factor can mend."""
    message = (
        f"The gradients along {_names(runs, inputs)} contradict the values, and are not used. "
        "They may be wrong or in another order, or show detail finer than the runs' spacing."
    )
    return Notice(CONTRADICTED, message)


def about_harm(plain: Fitted, enhanced: Fitted) -> Notice:
    message = (
        f"The gradients are not used: runs that are left out are missed by {_error(enhanced)} of "
        f"the output's std with them, and by {_error(plain)} without. They may be inexact, or the "
        "output may not be smooth."
    )
    return Notice(UNUSED, message)


def explain(plain: Fitted, enhanced: Fitted, noise: Floats) -> Iterator[str]:
    """`noise` (d,) is the fitted error of each input's derivatives, over their size."""
    runs, bias = enhanced.model.runs, enhanced.model.processes[0].hyperparameters.gradient_bias
    yield (
        f"The fit uses the gradients of {holders(runs).sum():,} runs. A run that is left out, with "
        f"its gradient, is missed by {_error(enhanced)} of the output's std; from the values "
        f"alone, by {_error(plain)}."
    )
    if bias is not None and (names := _names(runs, np.abs(bias - 1) > INEXACT)):
        yield (
            f"The gradients along {names} are consistently off, by up to "
            f"{percent(np.abs(bias - 1).max())}, and are corrected for that."
        )
    if names := _names(runs, noise > INEXACT):
        yield (
            f"The gradients along {names} scatter about the surface by up to "
            f"{percent(min(noise.max(), 1))} of their size, which is fitted as noise."
        )


def _names(runs: Runs, inputs: Flags) -> str:
    names = [runs.input_name(j) for j in np.flatnonzero(inputs).tolist()]
    return listed(names, most=20) if names else ""


def _error(fitted: Fitted) -> str:
    return percent(fitted.expected_error / float(fitted.model.runs.y.std()))
