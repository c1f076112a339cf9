"""The search over candidate models: greedy, with warm starts, and on more rows as it narrows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.candidates import Candidate, Stage, rank
from gpserve_engine.likelihood import NOISE, scales_and_bends
from gpserve_engine.optimise import Effort
from gpserve_engine.problem import Form, Problem

SEARCH_ROWS = 300  # the forms are tried on this many rows, and only the finalists on more
BLEND_ROWS = 2000  # above this a factor is too large to keep several of
MOST_COMPONENTS = 3  # each costs prediction time
LEAST_WEIGHT = 0.05  # relative to the best

SCOUT = Effort(tolerance=0.5, steps=25)
SEARCH = Effort(tolerance=0.05, steps=40)
AUDITION = Effort(tolerance=0.5, steps=4)
POLISH = Effort(tolerance=0.5, steps=12)
CONVERGE = Effort(tolerance=1e-9, steps=100)


@dataclass(frozen=True)
class Selection:
    blend: list[tuple[Candidate, float]]  # heaviest first; the weights sum to 1
    tried: list[Candidate]  # on the search's rows; the first is the plain model


def select(problem: Problem, progress: Callable[[float], None]) -> Selection:
    sizes = sorted({min(len(problem.runs), most) for most in (SEARCH_ROWS, BLEND_ROWS, 10**9)})
    stage, *later = _stages(problem, sizes, progress)
    tried = _search(stage)
    finalists = [each for each, _ in rank(tried)[:MOST_COMPONENTS]]
    for stage in later:
        finalists = _advance(stage, finalists)

    blend = [(_settle(stage, each), weight) for each, weight in _worth_blending(finalists)]
    total = sum(weight for _, weight in blend)
    return Selection([(each, weight / total) for each, weight in blend], tried)


def _search(stage: Stage) -> list[Candidate]:
    """Change one thing at a time about the best candidate so far."""
    problem, given = stage.problem, stage.problem.options
    tried = [_first_candidate(stage)]
    bendable, inputs = problem.bendable.any(), problem.varying.sum()

    def best() -> Candidate:
        return rank(tried)[0][0]

    def attempt(parent: Candidate, form: Form) -> None:
        tried.append(stage.vary(parent, form, SEARCH))

    if problem.plain_logs.any():
        attempt(best(), replace(best().form, logs=True))
    if bendable:
        attempt(best(), replace(best().form, bent=True))
    if given.kernel == "auto":
        base = best()
        attempt(base, replace(base.form, kernel="squared_exponential"))
        if best() is base:
            attempt(base, replace(base.form, kernel="matern32"))
        elif bendable and not best().form.bent:
            attempt(best(), replace(best().form, bent=True))
        if inputs > 1:
            attempt(base, replace(base.form, kernel="matern52_anova"))
        if inputs > 1 and best().form.kernel != "squared_exponential":
            attempt(base, replace(base.form, kernel="matern52_product"))
    if given.trend == "auto" and len(stage.rows) >= 3 * (inputs + 1):
        attempt(best(), replace(best().form, trend="linear"))
    return tried


def _first_candidate(stage: Stage) -> Candidate:
    """The plainest form that the options allow, from several starts."""
    problem, given = stage.problem, stage.problem.options
    form = Form(
        kernel="matern52" if given.kernel == "auto" else given.kernel,
        trend="constant" if given.trend == "auto" else given.trend,
        noisy=given.noise in ("auto", "fit"),
    )
    random, effort = np.random.default_rng(given.seed), SCOUT if problem.automatic else SEARCH
    best = stage.fit(form, problem.start(), effort)
    for restart in range(given.restarts):
        start = _restart(problem.start(), best, random if restart else None)
        best = min(best, stage.fit(form, start, effort), key=lambda each: each.cost)
    return stage.vary(best, form, SEARCH)


def _restart(start: Floats, best: Candidate, random: np.random.Generator | None) -> Floats:
    """Noise and short length scales explain the same wiggles: start from the other explanation."""
    scales, _ = scales_and_bends(start)
    scales += -1 if random is None else random.normal(size=len(scales))
    start[NOISE] = -3 if best.parameters[NOISE] < -9 else -20
    return start


def _advance(stage: Stage, finalists: list[Candidate]) -> list[Candidate]:
    """Refit the finalists on a stage with more rows, which can also pay for fitted transforms."""
    if len(stage.rows) > BLEND_ROWS:
        finalists = [rank(finalists)[0][0]]
    bent = bool(stage.problem.bendable.any())
    parents = {replace(each.form, bent=bent): each for each in reversed(finalists)}
    if len(parents) > 1:
        heard = [stage.vary(parent, form, AUDITION) for form, parent in parents.items()]
        parents = {each.form: each for each, _ in _worth_blending(heard)}
    return [stage.vary(parent, form, POLISH) for form, parent in parents.items()]


def _settle(stage: Stage, candidate: Candidate) -> Candidate:
    """Drop noise that the runs do not call for, since most simulators have none."""
    problem, searched = stage.problem, len(stage.rows) <= SEARCH_ROWS
    if problem.options.noise == "auto":
        effort = replace(SEARCH, steps=8) if searched else replace(POLISH, steps=1)
        quiet = stage.vary(candidate, replace(candidate.form, noisy=False), effort)
        # A user who states the noise of each row is believed, short of strong evidence.
        if quiet.cost < candidate.cost + (4 if problem.runs.known_noise.any() else 1):
            candidate = quiet
    if problem.automatic:
        return candidate
    return stage.vary(candidate, candidate.form, CONVERGE if searched else SEARCH)


def _worth_blending(candidates: list[Candidate]) -> list[tuple[Candidate, float]]:
    return [(each, weight) for each, weight in rank(candidates) if weight >= LEAST_WEIGHT]


def _stages(problem: Problem, sizes: list[int], progress: Callable[[float], None]) -> list[Stage]:
    """Nested random subsets of the rows, each with its share of the progress."""
    order = np.random.default_rng(problem.options.seed).permutation(len(problem.runs))
    expected_steps = np.array([100, 40, 15][: len(sizes)])
    work = np.cumsum([0, *(expected_steps * np.array(sizes) ** 2.5)])

    def stage(k: int) -> Stage:
        steps = count(1)

        def tick() -> None:
            share = 1 - np.exp(-1.5 * next(steps) / expected_steps[k])  # it never quite arrives
            progress(float((work[k] + share * (work[k + 1] - work[k])) / work[-1]))

        rows: Indices = np.sort(order[: sizes[k]])
        return Stage(problem, rows, tick)

    return [stage(k) for k in range(len(sizes))]
