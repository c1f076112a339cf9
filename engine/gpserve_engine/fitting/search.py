"""The search over candidate models: greedy, with warm starts, and on more rows as it narrows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from gpserve_engine.arrays import Indices
from gpserve_engine.fitting.candidates import Candidate, Stage, rank
from gpserve_engine.fitting.optimise import Effort
from gpserve_engine.fitting.parameters import Parameters
from gpserve_engine.fitting.problem import Form, Problem
from gpserve_engine.gp.enhanced import MOST_ROWS
from gpserve_engine.gp.kernels import (
    KERNELS,
    MATERN32,
    MATERN52,
    MATERN52_ANOVA,
    MATERN52_PRODUCT,
    SQUARED_EXPONENTIAL,
)
from gpserve_engine.models.blend import blend_bytes

SEARCH_ROWS = 300  # the forms are tried on this many rows, and only the finalists on more
BLEND_ROWS = 2000  # above this a factor is too large to keep several of
FEW_ROWS = 30  # up to here, scatter may well be detail that is finer than the rows
MOST_COMPONENTS = 3  # each costs prediction time
CLUSTER_SIZE = 0.02  # of the spacing that the rows would have on a grid
HOPELESS = 2.5  # times the leader's error: more rows seldom close such a gap
MOST_PRODUCT_FEATURES = 30  # a product kernel pays an exponential for each
LEAST_WEIGHT = 0.05  # relative to the best

SCOUT = Effort(tolerance=0.5, steps=25)
SEARCH = Effort(tolerance=0.05, steps=40)
AUDITION = Effort(tolerance=0.5, steps=2)
POLISH = Effort(tolerance=0.5, steps=25)
CONVERGE = Effort(tolerance=1e-9, steps=100)


@dataclass(frozen=True)
class Selection:
    blend: list[tuple[Candidate, float]]  # heaviest first; the weights sum to 1
    tried: list[Candidate]  # on the search's rows; the first is the plain model


def select(problem: Problem, progress: Callable[[float], None]) -> Selection:
    stage, *later = _stages(problem, _spread_rows(problem), progress)
    tried = _search(stage)
    finalists = _finalists(tried)
    for stage in later:
        finalists = _advance(stage, finalists)
    blend = _blend(stage, finalists)
    if len(stage.rows) < len(problem.runs):
        stage = replace(stage, rows=np.arange(len(problem.runs)))
        if not _explains(stage, blend[0][0]):
            blend = _blend(stage, _advance(stage, finalists))
    return Selection(blend, tried)


def most_exact_bytes(rows: int, inputs: int, derivatives: int) -> int:
    most = max(min(rows + derivatives, MOST_ROWS), rows)
    sizes = (most, max(min(most, BLEND_ROWS), rows))  # some derivatives may go unused
    return max(blend_bytes(each, inputs, _most_components(each)) for each in sizes)


def _most_components(rows: int) -> int:
    return 1 if rows > BLEND_ROWS else MOST_COMPONENTS


def _observations(stage: Stage) -> int:
    return len(stage.rows) * stage.problem.observations // len(stage.problem.runs)


def _spread_rows(problem: Problem) -> Indices:
    """One row from each tight cluster, such as an optimiser leaves as it converges.

    Within a cluster the nugget is all the variance there is, and errors far below it would drag
    the hyperparameters away from what suits the rest. The final model still holds every row.
    """
    count = len(problem.runs)
    if not problem.automatic or problem.runs.repeats():
        return np.arange(count)
    cell = CLUSTER_SIZE * count ** (-1 / problem.dimensions)
    logs = problem.inputs.warp(problem.inputs.plain_log()).values
    cells = np.hstack([problem.inputs.rising, logs]) // cell
    spread = np.sort(np.unique(cells, axis=0, return_index=True)[1])
    return spread if len(spread) >= 2 * problem.dimensions + 3 else np.arange(count)


def _explains(stage: Stage, candidate: Candidate) -> bool:
    """Whether the rows left out of the clusters hold no news: no noise, and no finer detail."""
    if candidate.form.noisy:
        return False
    rerun = stage.vary(candidate, candidate.form, Effort(tolerance=0, steps=0))
    return rerun.assessment.inflation < 2 * candidate.assessment.inflation


def _finalists(tried: list[Candidate]) -> list[Candidate]:
    """The best few. Of two that differ only in their trend, the second would add nothing."""
    distinct: dict[Form, Candidate] = {}
    for each, _ in rank(tried):
        distinct.setdefault(replace(each.form, trend="constant"), each)
    return list(distinct.values())[:MOST_COMPONENTS]


def _blend(stage: Stage, finalists: list[Candidate]) -> list[tuple[Candidate, float]]:
    chosen = _worth_blending(finalists)[: _most_components(stage.problem.observations)]
    total = sum(weight for _, weight in chosen)
    return [(_settle(stage, each), weight / total) for each, weight in chosen]


def _search(stage: Stage) -> list[Candidate]:
    """Change one thing at a time about the best candidate so far."""
    problem, given = stage.problem, stage.problem.options
    tried = [_first_candidate(stage)]
    warpable, inputs = problem.can_warp, problem.dimensions

    def best() -> Candidate:
        return rank(tried)[0][0]

    def attempt(parent: Candidate, form: Form) -> None:
        tried.append(stage.vary(parent, form, SEARCH))

    def add_latent_axis(parent: Candidate) -> None:
        if (axes := parent.form.latent_axes) < problem.latents.most_axes:
            attempt(parent, replace(parent.form, latent_axes=axes + 1))

    if problem.plain_logs.any():
        attempt(best(), replace(best().form, logs=True))
    if warpable:
        attempt(best(), replace(best().form, warped=True))
    add_latent_axis(best())
    if given.kernel == "auto":
        base = best()
        attempt(base, replace(base.form, kernel=SQUARED_EXPONENTIAL))
        if base is not tried[0]:
            # A Matern takes transforms to mimic a polynomial that a smoother kernel fits without.
            attempt(tried[0], replace(tried[0].form, kernel=SQUARED_EXPONENTIAL))
        if best() is base:
            attempt(base, replace(base.form, kernel=MATERN32))
        elif warpable and not best().form.warped:
            attempt(best(), replace(best().form, warped=True))
        has_products = inputs > 1 and len(problem.features) <= MOST_PRODUCT_FEATURES
        if has_products:
            attempt(base, replace(base.form, kernel=MATERN52_ANOVA))
        if has_products and best().form.kernel != SQUARED_EXPONENTIAL:
            attempt(base, replace(base.form, kernel=MATERN52_PRODUCT))
    sites = min(len(stage.rows), len(problem.runs.sites.first))  # repeats say nothing of a slope
    spare = _observations(stage) - 3 * (inputs + 1), sites - (inputs + 3)
    if given.trend == "auto" and problem.can_slope and min(spare) >= len(problem.features):
        attempt(best(), replace(best().form, trend="linear"))
    add_latent_axis(best())
    return tried


def _first_candidate(stage: Stage) -> Candidate:
    """The plainest form that the options allow, from several starts."""
    problem, given = stage.problem, stage.problem.options
    form = Form(
        kernel=KERNELS.get(given.kernel, MATERN52),
        trend="constant" if given.trend == "auto" else given.trend,
        noisy=given.noise in ("auto", "fit", "varying"),
    )
    random, effort = np.random.default_rng(given.seed), SCOUT if problem.automatic else SEARCH
    best = stage.fit(form, problem.start(form.kernel), effort)
    for restart in range(given.restarts):
        start = _restart(problem.start(form.kernel), best, random if restart else None)
        best = min(best, stage.fit(form, start, effort), key=lambda each: each.cost)
    return stage.vary(best, form, SEARCH)


def _restart(start: Parameters, best: Candidate, random: np.random.Generator | None) -> Parameters:
    """Noise and short length scales explain the same wiggles: start from the other explanation."""
    start.log_scales += -1 if random is None else random.normal(size=start.inputs)
    start.log_noise = -3 if best.parameters.log_noise < -9 else -20
    return start


def _advance(stage: Stage, finalists: list[Candidate]) -> list[Candidate]:
    """Refit the finalists on a stage with more rows, which can also pay for fitted transforms."""
    finalists = _finalists(finalists)[: _most_components(_observations(stage))]
    hopeless = HOPELESS * finalists[0].assessment.error
    finalists = [each for each in finalists if each.assessment.error < hopeless]
    warped = stage.problem.can_warp
    parents = {replace(each.form, warped=warped): each for each in reversed(finalists)}
    if len(parents) > 1:
        heard = [stage.vary(parent, form, AUDITION) for form, parent in parents.items()]
        parents = {each.form: each for each, _ in _worth_blending(_finalists(heard))}
    return [stage.vary(parent, form, POLISH) for form, parent in parents.items()]


def _settle(stage: Stage, candidate: Candidate) -> Candidate:
    """Drop noise that the runs do not call for, since most simulators have none."""
    problem, searched = stage.problem, len(stage.rows) <= stage.problem.runs_within(SEARCH_ROWS)
    if problem.options.noise == "auto":
        form = replace(candidate.form, noisy=False)
        effort = replace(SEARCH, steps=8) if searched else replace(POLISH, steps=1)
        # It takes more evidence where the rows are few, or the user has stated their noise.
        bar = candidate.cost + 1 + 20 / len(stage.rows) + 3 * problem.runs.known_noise.any()
        quiet = stage.vary(candidate, form, effort)
        if quiet.cost >= bar and len(stage.rows) <= FEW_ROWS:
            quiet = stage.fit(form, _restart(problem.start(form.kernel), candidate, None), SEARCH)
        if quiet.cost < bar:
            candidate = quiet
    if problem.automatic:
        return candidate
    return stage.vary(candidate, candidate.form, CONVERGE if searched else SEARCH)


def _worth_blending(candidates: list[Candidate]) -> list[tuple[Candidate, float]]:
    return [(each, weight) for each, weight in rank(candidates) if weight >= LEAST_WEIGHT]


def _stages(problem: Problem, rows: Indices, progress: Callable[[float], None]) -> list[Stage]:
    """Nested random subsets of the rows, each with its share of the progress."""
    order = np.random.default_rng(problem.options.seed).permutation(rows)
    # Rows that disagree are the one proof of noise, so the smallest subset must hold some.
    proof = [row for group in problem.runs.conflicts()[:5] for row in group[:10]]
    order = order[np.argsort(~np.isin(order, proof), kind="stable")]
    limits = (*map(problem.runs_within, (SEARCH_ROWS, BLEND_ROWS)), len(rows))
    sizes = sorted({min(len(rows), most) for most in limits})
    expected_steps = np.array([100, 40, 15][: len(sizes)])
    work = np.cumsum([0, *(expected_steps * np.array(sizes) ** 2.5)])

    def stage(k: int) -> Stage:
        steps = count(1)

        def tick() -> None:
            share = 1 - np.exp(-1.5 * next(steps) / expected_steps[k])  # it never quite arrives
            progress(float((work[k] + share * (work[k + 1] - work[k])) / work[-1]))

        return Stage(problem, np.sort(order[: sizes[k]]), tick)

    return [stage(k) for k in range(len(sizes))]
