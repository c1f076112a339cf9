"""Fit again with the gradients, once the values alone have shown what kind of model is called for.

That first fit sets wrong values aside and finds regimes, bounds and noise. It is also what the
gradients must not do worse than.
"""

from collections.abc import Callable
from dataclasses import replace
from math import exp

import numpy as np

from gpserve_engine.arrays import Flags
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.blending import as_branch, blend_for
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients import choosing, wording
from gpserve_engine.fitting.gradients.audit import Findings, audit
from gpserve_engine.fitting.gradients.problem import GradientProblem
from gpserve_engine.fitting.noise import for_site_means
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.pile_up import FEWEST_FREE
from gpserve_engine.models.censored import Censored, root_of
from gpserve_engine.models.emulator import Emulator, Notice
from gpserve_engine.models.heteroscedastic import Heteroscedastic
from gpserve_engine.models.piecewise import Piecewise, conditioned_parts

# The log of the factor on the held-out error at which gradients are given up. With few runs, a fit
# to the values alone often seems several times as good as it is.
SLACK, SLACK_BY_ROWS = 0.1, 15.0

Progress = Callable[[float], None]


def enhance(
    plain: Fitted, given: Runs, options: FitOptions, progress: Progress
) -> tuple[Fitted, list[Notice]]:
    """The better of `plain` and a fit with the trusted gradients of `given`, and any warnings."""
    if not choosing.holders(given).any():
        return plain, []
    offered = choosing.with_gradients_of(plain.model.runs, given)
    runs = choosing.thinned(offered)
    notices = wording.about_thinning(offered, runs)
    if not choosing.holders(runs).any():
        return plain, notices
    findings = _audit(plain.model, runs, options)
    notices += wording.about_findings(findings, runs)
    runs = choosing.without(runs, (findings.factors != 1) | findings.wrong_runs[:, None])
    if runs.is_constant or not choosing.holders(runs).any():
        return plain, notices
    progress(0.2)
    enhanced = _refit(plain.model, runs, options, lambda fraction: progress(0.2 + 0.8 * fraction))
    notices += (noise := wording.about_noise(enhanced.model))
    slack = 0 if noise else SLACK + SLACK_BY_ROWS / len(runs)
    if enhanced.expected_error > exp(slack) * plain.expected_error and not options.is_textbook:
        return plain, [*notices, wording.about_harm(plain, enhanced)]
    explanation = (*wording.explain(plain, enhanced), *enhanced.model.explanation)
    return replace(enhanced, model=replace(enhanced.model, explanation=explanation)), notices


def _smooth_pieces(model: Emulator) -> list[Flags]:
    """The runs (n,) of each. Across a kink or a jump, gradients owe the values nothing."""
    runs = model.runs
    if isinstance(model, Piecewise):
        return [model.labels == k for k in range(len(model.branches))]
    is_piled = np.isin(runs.y, runs.bounds) & isinstance(model, Censored)
    return [~is_piled]


def _audit(plain: Emulator, runs: Runs, options: FitOptions) -> Findings:
    factors, wrong_runs = np.ones(runs.x.shape[1]), np.zeros(len(runs), dtype=bool)
    for rows in _smooth_pieces(plain):
        piece = _piece(runs, rows)
        if len(piece.sites.first) >= 3 and choosing.holders(piece).any():
            found = audit(piece, plain.gradient(piece.x), judges_runs=options.screens)
            factors, wrong_runs[rows] = (
                np.where(factors == 1, found.factors, factors),
                found.wrong_runs,
            )
    return Findings(factors, wrong_runs)


def _piece(runs: Runs, rows: Flags) -> Runs:
    piece = runs.take(rows)
    return choosing.without(piece, ~choosing.has_slopes(piece))


def _refit(plain: Emulator, runs: Runs, options: FitOptions, progress: Progress) -> Fitted:
    """A model of the same kind as `plain`, whose smooth parts are fitted with the gradients."""

    def fit(runs: Runs, options: FitOptions = options) -> Fitted:
        idle = choosing.idle_inputs(runs) & (not options.has_scales)
        return blend_for(GradientProblem(runs, options, idle), progress)

    pieces = [_piece(runs, rows) for rows in _smooth_pieces(plain)]
    match plain:
        case Piecewise():
            branches = [
                own.processes[0] if piece.is_constant else as_branch(fit(piece))
                for own, piece in zip(plain.branches, pieces, strict=True)
            ]
            gates = [each.processes[0] for each in plain.parts[len(branches) :]]
            parts = conditioned_parts(plain.join, [*branches, *gates], runs, plain.labels)
            return Fitted(replace(plain, runs=runs, parts=parts))
        case Censored() if len(pieces[0].sites.first) >= FEWEST_FREE and not pieces[0].is_constant:
            behind = fit(root_of(pieces[0], plain.onset, plain.power))
            model = Censored.of(as_branch(behind), runs, plain.onset, plain.power)
            return Fitted(replace(model, explanation=behind.model.explanation))
        case Heteroscedastic():
            weighted = choosing.with_gradients_of(plain.parts[0].runs, runs)
            mean = fit(weighted, for_site_means(options)).model
            return Fitted(replace(plain, runs=runs, parts=(mean,), explanation=mean.explanation))
    return fit(runs)
