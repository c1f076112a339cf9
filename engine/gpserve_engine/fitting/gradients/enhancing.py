"""Fit again with the gradients, once the values alone have shown what kind of model is called for.

That first fit sets wrong values aside and finds regimes, bounds and noise. It is also what the
gradients must not do worse than.
"""

from collections.abc import Callable
from dataclasses import replace
from math import exp

import numpy as np

from gpserve_engine.arrays import Flags, Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.blending import Fit, as_branch, blend_for
from gpserve_engine.fitting.checks import FEWEST_ROWS
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.gradients import choosing, wording
from gpserve_engine.fitting.gradients.audit import Findings, audit
from gpserve_engine.fitting.gradients.problem import GradientProblem
from gpserve_engine.fitting.noise import for_site_means
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.pile_up import censored
from gpserve_engine.fitting.search import MOST_COMPONENTS
from gpserve_engine.gp.enhanced import EnhancedPosterior
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.censored import Censored, root_of
from gpserve_engine.models.composite import Composite
from gpserve_engine.models.emulator import Emulator, Notice
from gpserve_engine.models.heteroscedastic import Heteroscedastic
from gpserve_engine.models.piecewise import Piecewise, conditioned_parts

# The log of the factor on the held-out error at which gradients are given up. With few runs, a fit
# to the values alone often seems several times as good as it is.
SLACK, SLACK_BY_ROWS = 0.1, 15.0
ROUND_OFF = 1e-6  # of the output's spread: an error below this is as good as none
LITTLE_NOISE, MOSTLY_NOISE = 0.2, 0.7  # the error of an input's derivatives, over their size
RUNS_AN_INPUT = (2, 4)  # that has no derivatives; between these, the values' own fit fades out
NOTABLE_SLOPE = 0.03  # of the steepest input's


def enhance(
    plain: Fitted, given: Runs, options: FitOptions, progress: Callable[[float], None]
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
    runs = choosing.without(runs, findings.distrusted(runs) | findings.wrong_runs[:, None])
    if runs.is_constant or not choosing.holders(runs).any():
        return plain, notices
    furthest = 0.0

    def report(done: float) -> None:
        nonlocal furthest  # there may be several fits, and progress must not go back
        progress(0.2 + 0.8 * (furthest := max(furthest, done)))

    def fit(runs: Runs, options: FitOptions) -> Fitted:
        runs = choosing.with_slopes(runs)
        idle = choosing.idle_inputs(runs) & (not options.has_scales)
        return blend_for(GradientProblem(runs, options, idle, findings.is_biased), report)

    enhanced = _refit(plain.model, runs, options, fit)
    noise = _relative_noise(enhanced.model)
    is_useless = noise > MOSTLY_NOISE
    if 2 * is_useless.sum() > np.count_nonzero(noise):
        return plain, [*notices, wording.about_noise(runs, is_useless)]
    # Where the others are noisy too, it is the output that is rough, and no input is to blame.
    if is_useless.any() and np.median(noise[(noise > 0) & ~is_useless]) < LITTLE_NOISE:
        notices.append(wording.about_noise(runs, is_useless))
        # As noise they would still pull the surface their way.
        enhanced = _refit(plain.model, choosing.without(runs, is_useless), options, fit)
        noise = _relative_noise(enhanced.model)
    slack = SLACK + SLACK_BY_ROWS / len(runs) * (not is_useless.any())
    tolerated = max(exp(slack) * plain.expected_error, ROUND_OFF * runs.typical_spread)
    if enhanced.expected_error > tolerated and not options.is_textbook:
        return plain, [*notices, wording.about_harm(plain, enhanced)]
    explanation = (*wording.explain(plain, enhanced, noise), *enhanced.model.explanation)
    model = replace(enhanced.model, explanation=explanation)
    if isinstance(model, Blend) and isinstance(plain.model, Blend) and options.calibrate:
        model = _with_second_opinion(model, plain.model)
    return replace(enhanced, model=model), notices


def _with_second_opinion(enhanced: Blend, plain: Blend) -> Blend:
    """Blend in the fit to the values, if the runs are few for the inputs that have no derivatives.

    Derivatives along the others make the process look very smooth, and so sure of effects that a
    handful of values only seem to show. Held-out errors do not reveal that.
    """
    runs = enhanced.runs
    unaided = np.sum(runs.varying & ~choosing.given_inputs(runs))
    weight = float(np.interp(len(runs) / unaided, RUNS_AN_INPUT, (0.4, 0))) if unaided else 0
    if not weight:
        return enhanced
    own = enhanced.components[: MOST_COMPONENTS - 1]
    scale = (1 - weight) / sum(each.weight for each in own)
    components = [replace(each, weight=scale * each.weight) for each in own]
    components.append(replace(plain.components[0], weight=weight))
    components.sort(key=lambda each: -each.weight)
    explanation = (*enhanced.explanation, wording.SECOND_OPINION)
    return replace(enhanced, components=tuple(components), explanation=explanation)


def _smooth_pieces(plain: Emulator, runs: Runs) -> list[tuple[Flags, Runs, Emulator]]:
    """For each: its rows (n,), all the runs on its scale, and its fit to their values.

    Across a kink or a jump, gradients owe the values nothing.
    """
    if isinstance(plain, Piecewise):
        return [(plain.labels == k, runs, each) for k, each in enumerate(plain.branches)]
    if isinstance(plain, Censored):
        roots = root_of(runs, plain.onset, plain.power)
        return [(~np.isin(runs.y, runs.bounds), roots, plain.parts[0])]
    return [(np.ones(len(runs), dtype=bool), runs, plain)]


def _audit(plain: Emulator, runs: Runs, options: FitOptions) -> Findings:
    factors, wrong_runs = np.ones(runs.x.shape[1]), np.zeros(len(runs), dtype=bool)
    is_biased = False
    for rows, scaled, part in _smooth_pieces(plain, runs):
        if np.sum(rows[runs.sites.first]) >= FEWEST_ROWS and choosing.holders(runs)[rows].any():
            own = choosing.with_slopes(scaled.take(rows))
            found = audit(own, part.gradient(own.x), judges_runs=options.screens)
            factors = np.where(factors == 1, found.factors, factors)
            wrong_runs[rows], is_biased = found.wrong_runs, is_biased or found.is_biased
    return Findings(factors, wrong_runs, is_biased)


def _refit(plain: Emulator, runs: Runs, options: FitOptions, fit: Fit) -> Fitted:
    """A model of the same kind as `plain`, whose smooth parts are fitted with the gradients."""
    if isinstance(plain, Heteroscedastic):
        weighted = choosing.with_gradients_of(plain.parts[0].runs, runs)
        mean = fit(weighted, for_site_means(options)).model
        return Fitted(replace(plain, runs=runs, parts=(mean,), explanation=mean.explanation))
    if isinstance(plain, Piecewise):
        components = [each.processes[0] for each in plain.parts]
        for k in range(len(plain.branches)):
            if not (own := runs.take(plain.labels == k)).is_constant:
                components[k] = as_branch(fit(own, options))
        parts = conditioned_parts(plain.join, components, runs, plain.labels)
        return Fitted(replace(plain, runs=runs, parts=parts))
    smooth = fit(runs, options)
    return (censored(smooth, options, fit) if options.chooses_form else None) or smooth


def _relative_noise(model: Emulator) -> Floats:
    """The fitted error (d,) of each input's derivatives, over their size; 0 if both are slight."""
    while isinstance(model, Composite):
        model = model.parts[0]
    posterior, hyper = model.processes[0].posterior, model.processes[0].hyperparameters
    runs, inputs = model.runs, len(hyper.length_scales)
    if not isinstance(posterior, EnhancedPosterior):
        return np.zeros(inputs)
    partials = posterior.partials
    errors = np.sqrt(posterior.diagonal[len(runs) :] * hyper.variance)
    units = partials.stds * np.ptp(runs.x, axis=0)[partials.inputs]
    errors, sizes = (
        np.sqrt(np.bincount(partials.inputs, (each * units) ** 2, inputs))
        for each in (errors, partials.observed(hyper.latent_gradients(runs)))
    )
    is_notable = np.maximum(errors, sizes) > NOTABLE_SLOPE * sizes.max()
    return np.asarray(errors / np.maximum(sizes, 1e-100) * is_notable)
