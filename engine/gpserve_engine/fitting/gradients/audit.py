"""Find the gradients that contradict the values: those of an input, or those of a few runs.

Gradients with a wrong sign or unit agree with each other, and outnumber the values, so a fit alone
would take the values for noise. Instead, each factor that there is a lead for is tried, and the
likelihood decides. The runs that look worst are left out meanwhile, and judged by the result.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.candidates import Candidate, Stage
from gpserve_engine.fitting.gradients.choosing import (
    IDLE,
    given_inputs,
    holders,
    idle_inputs,
    steepest_slopes,
    unit_slopes,
    without,
)
from gpserve_engine.fitting.gradients.held_out import HeldOutGradients
from gpserve_engine.fitting.gradients.problem import GradientProblem
from gpserve_engine.fitting.gradients.trapezoids import Trapezoids, is_far_off
from gpserve_engine.fitting.optimise import Effort
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form
from gpserve_engine.fitting.sketch import worst
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.kernels import MATERN52

TRIAL_ROWS = 400  # of K
TRIAL_RUNS = 20  # at least, if three times as many rows will hold them
TRIMMED = 0.2  # of the runs that have gradients
MOST_RETRIED = 4  # inputs; with more, no gradient is trusted anyway
LEAST_GAIN = 6.0  # in log likelihood
GAIN_A_ROW = 0.15  # and more for each derivative that a factor changes
LEAST_MISS = 0.5  # of a wrong gradient, over the size of its prediction
GROSS = 4.0  # a factor that a rough prediction is seldom off by
SLIGHT = 1e-3  # of the output's range; the values cannot show the factor of a lesser effect

_FORM = Form(MATERN52, "constant", noisy=True, warped=True)
_EFFORT = Effort(tolerance=0.5, steps=60)  # trials are compared, so none may be cut short


@dataclass(frozen=True)
class Findings:
    factors: Floats  # (d,) each input's derivatives over what the values show; 1 where they agree
    wrong_runs: Flags  # (n,)
    is_biased: bool = False  # the rest are off by modest factors, as those of inexact adjoints are

    def distrusted(self, runs: Runs) -> Flags:
        """The inputs (d,). Where many are wrong, the rest cannot be vouched for."""
        is_given, is_wrong = given_inputs(runs), self.factors != 1
        return np.asarray(is_wrong | (is_wrong.sum() > max(is_given.sum() / 3, 2)))


def audit(runs: Runs, expected: Floats, *, judges_runs: bool) -> Findings:
    """`expected` (n, d) are the gradients of a fit to the values alone."""
    blank = _blank_runs(runs, expected) & judges_runs
    runs = without(runs, blank[:, None])
    none, zero = np.zeros(len(runs), dtype=bool), idle_inputs(runs)
    runs = without(runs, zero)
    if runs.is_constant:
        return Findings(np.where(steepest_slopes(runs) > IDLE, np.nan, 1.0), none)
    if not (runs.varying & ~zero).any():
        return Findings(np.where(zero, 0.0, 1.0), none)

    count = int(holders(runs).sum())
    trimmed, out = round(TRIMMED * count) * (count > 3 and judges_runs), none
    trapezoids = Trapezoids.of(runs, expected)
    for _ in range(2 * bool(trimmed)):
        out = worst(trapezoids.misses(out), trimmed)
    for _ in range(2):
        leads = [*trapezoids.leads(out), *_plain_lead(without(runs, out[:, None]), expected)]
        trial = _best_trial(_Trial.of(without(runs, out[:, None]), zero), leads)
        wrong, suspects = _wrong_runs(trial, runs, out) if trimmed else (none, none)
        if not (wrong & ~out).any():
            break
        out = suspects
    factors = np.where(is_far_off(trial.factors), trial.factors, 1.0)
    factors[zero & ~trial.problem.idle] = 0
    return Findings(factors, wrong | blank, _is_biased(trial))


def _blank_runs(runs: Runs, expected: Floats) -> Flags:
    """The runs (n,) whose gradient is all zeros in the place of nulls, if too many to be trimmed.

    On a real plateau, runs share their value, and a fit to the values is nearly level.
    """
    _, of_row, counts = np.unique(runs.y, return_inverse=True, return_counts=True)
    slopes = runs.known_gradients[:, runs.varying & ~runs.categorical]
    blank = (slopes == 0).all(axis=1) & (counts[of_row] <= runs.sites.counts[runs.sites.of_row])
    others, sizes = holders(runs) & ~blank, np.linalg.norm(unit_slopes(runs, expected), axis=1)
    is_many = others.any() and blank.sum() > max(TRIMMED * holders(runs).sum(), 1)
    return np.asarray(blank & (is_many and np.median(sizes[blank]) > np.median(sizes[others]) / 2))


@dataclass(frozen=True)
class _Trial:
    """A quick fit to some of the runs, with each input's derivatives divided by a factor."""

    given: Runs
    factors: Floats  # (d,)
    problem: GradientProblem
    rows: Indices
    candidate: Candidate

    @classmethod
    def of(
        cls, given: Runs, idle: Flags, factors: Floats | None = None, start: "_Trial | None" = None
    ) -> "_Trial":
        factors = np.ones(len(idle)) if factors is None else factors
        runs = replace(given, gradients=given.known_gradients / factors)
        problem, rows = GradientProblem(runs, FitOptions(), idle), _some_rows(runs)
        parameters = start.candidate.parameters if start else problem.start(MATERN52)
        candidate = Stage(problem, rows, lambda: None).fit(_FORM, parameters, _EFFORT)
        return cls(given, factors, problem, rows, candidate)

    @cached_property
    def counts(self) -> Indices:
        """Of each input's derivatives (d,) among the rows."""
        return np.asarray(np.isfinite(self.given.known_gradients[self.rows]).sum(axis=0))

    @property
    def cost(self) -> float:
        """Of the data as they were given, and of the claim that some are wrong."""
        changed, factors = is_far_off(self.factors), self.factors
        claims = LEAST_GAIN * len(np.unique(factors[changed]))
        claims += GAIN_A_ROW * self.counts[changed].sum()
        return self.candidate.cost + float(self.counts @ np.log(np.abs(factors)) + claims)

    @property
    def hyperparameters(self) -> Hyperparameters:
        return self.problem.hyperparameters(_FORM, self.candidate.parameters)


def _some_rows(runs: Runs) -> Indices:
    """Random runs, but that those with gradients come first if they are few."""
    order = np.random.default_rng(0).permutation(len(runs))
    first = order[holders(runs)[order]][:TRIAL_RUNS]
    order = np.append(first, order[~np.isin(order, first)])
    rows = np.cumsum(1 + np.isfinite(runs.known_gradients[order]).sum(axis=1))
    count = max(np.sum(rows <= TRIAL_ROWS), min(np.sum(rows <= 3 * TRIAL_ROWS), TRIAL_RUNS))
    return np.sort(order[:count])


def _best_trial(as_given: _Trial, leads: list[Floats]) -> _Trial:
    best = as_given = _with_real_zeros(as_given)
    runs, idle = best.given, best.problem.idle
    steepest = steepest_slopes(runs)
    for factors in leads:
        factors = np.where(steepest > SLIGHT * np.abs(factors), factors, np.median(factors))
        best = _cheapest(best, _Trial.of(runs, idle, factors))
    for _ in range(len(idle)):
        held_out = HeldOutGradients.of(best.hyperparameters, best.problem.runs.take(best.rows))
        if held_out is None:
            break
        factors, gains = held_out.factors()
        gains *= is_far_off(factors) & (factors != 0)
        gains *= steepest > SLIGHT * np.abs(best.factors * factors)
        if gains.max() < LEAST_GAIN / 2:
            break
        trial = _Trial.of(runs, idle, best.factors * np.where(gains == gains.max(), factors, 1))
        if trial.cost >= best.cost:
            break
        best = trial
    if best is as_given:
        return best
    # A lead may accuse sound inputs along with others, or have won only by a better start.
    accused = np.flatnonzero(is_far_off(best.factors))
    for j in accused if 1 < len(accused) <= MOST_RETRIED else ():
        factors = np.where(np.arange(len(idle)) == j, 1, best.factors)
        best = _cheapest(best, _Trial.of(runs, idle, factors, start=best))
    return _cheapest(best, _Trial.of(runs, idle, start=best))


def _plain_lead(runs: Runs, expected: Floats) -> list[Floats]:
    """The factor of the steepest input on which the values alone flatly disagree, if any."""
    expected = unit_slopes(runs, expected) * np.isfinite(runs.known_gradients)
    squares = np.sum(expected**2, axis=0)
    products = np.nansum(expected * unit_slopes(runs, runs.known_gradients), axis=0)
    factors = products / np.maximum(squares, SLIGHT**2)
    squares *= (factors != 0) & is_far_off(factors, GROSS) & (squares > squares.max() / 20)
    return [np.where(squares == squares.max(), factors, 1.0)] if squares.any() else []


def _is_biased(trial: _Trial) -> bool:
    problem, candidate = replace(trial.problem, is_biased=True), trial.candidate
    biased = Stage(problem, trial.rows, lambda: None).vary(candidate, _FORM, _EFFORT)
    before, after = (each.cost + each.assessment.log_occam for each in (candidate, biased))
    return after < before - LEAST_GAIN / 2


def _with_real_zeros(trial: _Trial) -> _Trial:
    """Free the inputs whose derivatives are all 0, if the values show that they have an effect."""
    runs, zero = trial.given, trial.problem.idle
    if not zero.any():
        return trial
    free = _Trial.of(runs, np.zeros_like(zero))
    trial = _cheapest(trial, _Trial.of(runs, zero, start=free))
    some = runs.take(free.rows)
    slopes = Component.condition(free.hyperparameters, some).gradient(some.x)
    effects = steepest_slopes(replace(some, gradients=slopes)) * zero
    if free.cost > trial.cost - LEAST_GAIN or effects.max() < SLIGHT:
        return trial
    return _Trial.of(runs, zero & (effects < effects.max() / 10))


def _cheapest(*trials: _Trial) -> _Trial:
    return min(trials, key=lambda each: each.cost)


def _wrong_runs(trial: _Trial, runs: Runs, out: Flags) -> tuple[Flags, Flags]:
    """The runs (n,) whose gradients the rest contradict, and as many suspects as were `out`."""
    corrected = replace(runs, gradients=runs.known_gradients / trial.factors)
    held_out = HeldOutGradients.of(trial.hyperparameters, corrected)
    if held_out is None:
        return np.zeros_like(out), out
    for _ in range(3):
        (scores, ratios, cosines), judged = held_out.runs(out), out
        if ((out := worst(scores, int(out.sum()))) == judged).all():
            break
    factors = np.maximum(ratios, 1 / ratios)
    is_gross = (cosines < 0) | (factors > GROSS)
    # A single derivative has no direction, and is a multiple of anything.
    has_direction = np.isfinite(runs.known_gradients).sum(axis=1) > 1
    is_multiple = (np.abs(cosines) > 0.9) & has_direction
    # A wrong sign or unit leaves a multiple of the prediction, which chance seldom does. So it
    # takes a lesser score, the more so the larger the factor.
    least = np.where(is_gross & is_multiple, np.where(factors > 30, 2, 6), 15)
    stands_out = scores > least * np.median(scores[holders(runs)])
    # A run beyond a kink has turned a little, and a slope that is news is no mistake.
    is_turned = ~is_gross & (cosines > 0.7) & ((cosines < 0.995) | ~has_direction)
    is_far = ratios**2 - 2 * ratios * cosines + 1 > LEAST_MISS**2
    return judged & stands_out & is_far & ~is_turned, out
