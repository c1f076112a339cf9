"""Steps of the walkers, on the prior times a blurred likelihood."""

from dataclasses import dataclass

import emcee
import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.marginals import LARGEST_SCORE
from gpserve_engine.uq.inference.likelihood import Likelihood, Misfit
from gpserve_engine.uq.inference.mixture import Proposal

FEWEST_SKETCHED, MOST_SKETCHED = 4, 32  # steps on a sketch, for each on the surrogate
ROUGHEST_SKETCH = 1.5  # the std of its error in the log likelihood


@dataclass(frozen=True)
class Density:
    likelihood: Likelihood
    blur: float

    def __call__(self, points: Floats) -> Floats:
        """Its log (m,), up to a constant."""
        held = np.clip(points, -LARGEST_SCORE, LARGEST_SCORE)
        return self.likelihood(held).log(self.blur) + _log_prior(points)


@dataclass(frozen=True)
class Shortcut:
    """Proposes the end of a walk on a sketch of the density: Liu's surrogate transitions.

    Most trials are then refused at little cost. The density itself judges the end, so it is exact.
    """

    sketch: Density
    proposal: Proposal
    steps: int

    def __call__(self, points: Floats, random: np.random.RandomState) -> tuple[Floats, Floats]:
        logs = first = self.sketch(points)
        for _ in range(self.steps):
            proposed, ratios = self.proposal(points, random)
            tried = self.sketch(proposed)
            taken = tried - logs + ratios > -random.exponential(size=len(points))
            points, logs = np.where(taken[:, None], proposed, points), np.where(taken, tried, logs)
        return points, first - logs


class Walk:
    """It starts from these `rows` of the points, whose `misfit` is known."""

    def __init__(
        self,
        points: Floats,
        misfit: Misfit,
        rows: slice | Indices,
        blur: float,
        proposal: Proposal,
        random: np.random.Generator,
    ) -> None:
        self.start, logs = points[rows], misfit.log(blur)[rows]
        usual, spare = emcee.moves.MHMove(proposal), emcee.moves.DEMove(sigma=0.5)
        steps = min(int(misfit.likelihood.saving / 2), MOST_SKETCHED)
        if steps >= FEWEST_SKETCHED:
            sketch = misfit.sketch()
            if np.std(sketch(self.start).log(blur) - logs) < ROUGHEST_SKETCH:
                shortcut = Shortcut(Density(sketch, blur), proposal, steps)
                usual, spare = emcee.moves.MHMove(shortcut), usual
        moves = [(usual, 0.9), (spare, 0.1)]
        density = Density(misfit.likelihood, blur)
        self.sampler = emcee.EnsembleSampler(*points.shape, density, None, moves, vectorize=True)
        seeded = np.random.RandomState(random.integers(2**32)).get_state()
        self.state = emcee.State(self.start, logs + _log_prior(self.start), random_state=seeded)

    def advance(self, steps: int) -> None:
        self.state = self.sampler.run_mcmc(self.state, steps, skip_initial_state_check=True)

    @property
    def steps(self) -> int:
        return int(self.sampler.iteration)

    @property
    def moved(self) -> float:
        """The share of the walkers that have left their start."""
        return float(np.any(self.state.coords != self.start, axis=1).mean())

    @property
    def chain(self) -> Floats:
        return np.asarray(self.sampler.get_chain())


def _log_prior(points: Floats) -> Floats:
    return np.asarray(-np.vecdot(points, points) / 2)
