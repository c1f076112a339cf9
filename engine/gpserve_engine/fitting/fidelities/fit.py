"""Fit the levels in turn, cheapest first. Each draws on the cheaper one that tells it the most."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpserve_engine.data.runs import NO_BOUNDS, Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fidelities import explanation
from gpserve_engine.fitting.fidelities.linking import Linked, link
from gpserve_engine.fitting.fidelities.weighing import weighed
from gpserve_engine.fitting.options import MOST_EXACT_ROWS, FitOptions
from gpserve_engine.models.bounded import Bounded
from gpserve_engine.models.emulator import Emulator, Notice
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.fidelities.source import Source

Progress = Callable[[float], None]
Fit = Callable[[Runs, FitOptions, Progress], Emulator]

EXPLAINED = 5.0  # in stds: a run that a link predicts so well is not wrong, whatever others say


@dataclass(frozen=True)
class Ladder:
    """The models of the cheaper levels, on which the next can be fitted."""

    fit_alone: Fit  # for the runs of one level
    sources: tuple[Source, ...] = ()
    skipped: tuple[Notice, ...] = ()

    @classmethod
    def under(cls, model: Emulator, fit_alone: Fit) -> "Ladder":
        """The level that a model draws on, if any."""
        core = model.unbounded
        found = [core.source] if isinstance(core, Multifidelity) else []
        return cls(fit_alone, tuple(found))

    def fit(self, runs: Runs, options: FitOptions, progress: Progress) -> Emulator:
        """The model of these runs. Their `cheaper` are those that the ladder was fitted to."""
        runs, sources = self._with_shown_bounds(runs), self.sources
        if len(runs) > MOST_EXACT_ROWS:  # so many need no help, and a link to them would be dense
            sources = ()
        elif sources:
            options = replace(options, approximation="none")
        alone = self.fit_alone(
            replace(runs, cheaper=()), options, lambda done: progress(0.8 * done)
        )
        sources = tuple(each.under(alone.runs) for each in sources)
        found = _best_link(alone, sources, options)
        if found and alone.set_aside and len(kept := _cleared(found.model, runs)) > len(alone.runs):
            alone = self.fit_alone(kept, replace(options, outliers="keep"), lambda done: None)
            wrong = np.setdiff1d(runs.usable().row_ids, kept.row_ids)
            alone = replace(alone, screens=True, set_aside=tuple(wrong.tolist()))
            found = _best_link(alone, sources, options)
        model = weighed(found, alone, options) if found else alone
        own = replace(model.runs, cheaper=runs.usable().cheaper)
        model = with_runs(model, own)
        progress(1.0)
        return explanation.described(model, alone, runs, self.skipped)

    def _with_shown_bounds(self, runs: Runs) -> Runs:
        """One run on a bound that cheaper runs pile up on shows that it holds here too."""
        y, (lower, upper) = runs.y[np.isfinite(runs.y)], runs.bounds
        for least, most in (each.model.runs.bounds for each in self.sources):
            lower = least if y.min(initial=np.inf) == least else lower
            upper = most if y.max(initial=-np.inf) == most else upper
        return replace(runs, bounds=(lower, upper))


def fit_levels(runs: Runs, options: FitOptions, progress: Progress, fit_alone: Fit) -> Emulator:
    """A cheaper level that cannot be fitted is left out, with a warning."""
    work = np.cumsum([0, *((len(each) + 50) ** 2 for each in (*runs.cheaper, runs))])

    def report(level: int, done: float) -> None:
        progress(float(np.interp(level + done, range(len(work)), work / work[-1])))

    ladder = Ladder(fit_alone)
    for level in range(len(runs.cheaper)):
        try:
            model = ladder.fit(level_runs(runs, level), options, partial(report, level))
        except EngineError as error:
            notice = explanation.skipped(runs, level, str(error))
            ladder = replace(ladder, skipped=(*ladder.skipped, notice))
            continue
        if not model.runs.is_constant:
            source = Source(model, level, np.zeros(runs.x.shape[1], dtype=bool))
            ladder = replace(ladder, sources=(*ladder.sources, source))
    return ladder.fit(runs, options, partial(report, len(runs.cheaper)))


def level_runs(runs: Runs, level: int) -> Runs:
    """Those of a cheaper level. A crude model may pass a bound that the dear one cannot."""
    own = runs.level(level)
    is_past = np.any((own.y < own.bounds[0]) | (own.y > own.bounds[1]))
    return replace(own, bounds=NO_BOUNDS) if is_past else own


def with_runs(model: Emulator, runs: Runs) -> Emulator:
    """The same model, and any within its bounds, with the same runs described anew."""
    if isinstance(model, Bounded):
        return replace(model, runs=runs, parts=(with_runs(model.unbounded, runs),))
    return replace(model, runs=runs)


def _best_link(alone: Emulator, sources: tuple[Source, ...], options: FitOptions) -> Linked | None:
    runs = alone.runs
    is_noisy = options.noise in ("fit", "varying")
    is_noisy |= options.noise == "auto" and bool(alone.noise_std(runs.x, runs.y).any())
    found = filter(None, (link(runs, each, options, is_noisy=is_noisy) for each in sources))
    # The nearer level wins a near tie, since it holds what the cheaper ones have taught it.
    return max(found, key=lambda each: each.log_evidence + each.model.source.level, default=None)


def _cleared(model: Multifidelity, runs: Runs) -> Runs:
    """The usable runs, with those that were set aside if the cheap output explains them."""
    runs = replace(runs.usable(), cheaper=())
    predicted = model.predict(runs.x)
    is_explained = np.abs(runs.y - predicted.mean) < EXPLAINED * predicted.std
    return runs.take(is_explained | np.isin(runs.row_ids, model.runs.row_ids))
