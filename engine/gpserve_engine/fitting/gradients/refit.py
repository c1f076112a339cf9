"""The gradients that an earlier fit takes along with other runs.

What it distrusted stays out. New gradients are let in unless they make held-out runs harder to
predict.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients import choosing, wording
from gpserve_engine.fitting.gradients.audit import LEAST_MISS
from gpserve_engine.models.emulator import Emulator, Notice

WORSE = 1.5  # the factor on the held-out error at which new gradients are given up

_NEVER_USED = "The earlier fit used no gradients, so none are used now: fit again without from_fit."


def with_trusted_gradients(
    model: Emulator, runs: Runs, given: Runs, condition: Callable[[Runs], Fitted]
) -> tuple[Fitted, list[Notice]]:
    """`condition` on the usable `runs` with those gradients of `given` that are to be trusted."""
    earlier = model.runs
    notices = [
        each for each in model.warnings if each.code in (wording.CONTRADICTED, wording.UNUSED)
    ]
    if not choosing.holders(earlier).any():
        unused = [Notice(wording.UNUSED, _NEVER_USED)] * bool(choosing.holders(given).any())
        return condition(replace(runs, gradients=None)), _once(notices + unused)
    left_out = np.isin(given.row_ids, earlier.row_ids[~choosing.holders(earlier)])
    given = choosing.without(given, left_out[:, None] | ~choosing.given_inputs(earlier))
    offered = choosing.with_gradients_of(runs, given)
    was_trusted = choosing.holders(choosing.with_gradients_of(runs, earlier))
    runs = choosing.thinned(offered, was_trusted)
    notices = _once(notices + wording.about_thinning(offered, runs))

    is_new = choosing.holders(runs) & ~was_trusted
    cautious = condition(choosing.without(runs, is_new[:, None]))
    if not is_new.any():
        return cautious, notices
    expected = cautious.model.gradient(runs.x)
    errors, sizes = (
        np.linalg.norm(np.nan_to_num(choosing.unit_slopes(runs, each)), axis=1)
        for each in (runs.known_gradients - expected, expected)
    )
    is_far = is_new & (errors > LEAST_MISS * sizes)
    for wrong in (np.zeros_like(is_far), is_far)[: 1 + is_far.any()]:
        fitted = condition(choosing.without(runs, wrong[:, None]))
        if fitted.error <= WORSE * cautious.error:
            return fitted, _once(notices + wording.about_runs(runs, wrong))
    return cautious, _once(notices + wording.about_runs(runs, is_new))


def _once(notices: list[Notice]) -> list[Notice]:
    return list(dict.fromkeys(notices))
