"""The joint distribution of the inputs, which are independent but for a copula and any mixtures.

A point is described in three ways: by `x`, in the user's units; by its standard normal scores,
in which sampling reaches far into the tails; and by its coordinates, which run from 0 to 1 across
the region where the inputs are likely and in which distances are measured.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # its `stats` loads when first used, so a fit does not wait a third of a second
from scipy.special import ndtr, ndtri, softmax

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.copula import Copula
from gpserve_engine.data.input_types import InputType, Wrapping
from gpserve_engine.data.marginals import Marginal
from gpserve_engine.data.mixtures import Mixture


@dataclass(frozen=True)
class Inputs:
    """The joint distribution. Every array of points is (m, d)."""

    marginals: Sequence[Marginal]
    mixtures: Sequence[Mixture] = ()
    relation: Callable[[Floats], Floats] | None = None  # moves points to where they may lie
    types: tuple[InputType, ...] | None = None
    copula: Copula | None = None  # of inputs that vary, and are in no mixture

    def __len__(self) -> int:
        return len(self.marginals)

    @property
    def varying(self) -> int:
        """How many of the inputs vary."""
        return sum(bool(np.ptp(each.span)) for each in self.marginals)

    @property
    def independent(self) -> "Inputs":
        return Inputs(self.marginals, types=self.types)

    def only(self, columns: Sequence[int] | Indices) -> "Inputs":
        """The joint distribution of these. A mixture holds only if all of its inputs are kept."""
        kept = [int(j) for j in columns]
        mixtures = [
            replace(each, columns=np.array([kept.index(j) for j in each.columns]))
            for each in self.mixtures
            if np.isin(each.columns, kept).all()
        ]
        return Inputs(
            [self.marginals[j] for j in kept],
            mixtures,
            types=self.types and tuple(self.types[j] for j in kept),
            copula=self.copula and self.copula.only(np.array(kept, dtype=np.intp)),
        )

    def from_scores(self, scores: Floats) -> Floats:
        """From independent standard normal scores."""
        scores = scores @ self.copula.root if self.copula else scores
        x = np.column_stack([each.from_scores(z) for each, z in self._columns(scores)])
        for mixture in self.mixtures:
            x[:, mixture.columns] = mixture.from_scores(scores[:, mixture.columns])
        return self._related(x)

    def scores(self, x: Floats) -> Floats:
        """Each input's own normal score. These are correlated as the copula says."""
        return np.column_stack([each.scores(column) for each, column in self._columns(x)])

    def coordinates(self, x: Floats) -> Floats:
        """Runs far outside the likely region are held near it, so that distances stay finite."""
        x = self._wrapping(x)
        with np.errstate(over="ignore"):
            columns = [each.coordinates(column) for each, column in self._columns(x)]
        return np.clip(np.column_stack(columns), -1e6, 1e6)

    def from_coordinates(self, coordinates: Floats) -> Floats:
        x = np.column_stack([each.from_coordinates(t) for each, t in self._columns(coordinates)])
        for mixture in self.mixtures:
            x[:, mixture.columns] = mixture.nearest(x[:, mixture.columns])
        return self._related(x)

    def log_density(self, x: Floats) -> Floats:
        """Of the coordinates, up to a constant, as (m,)."""
        density = np.asarray(sum(each.log_density(column) for each, column in self._columns(x)))
        if self.copula is None:
            return density
        scores = self.scores(x).clip(-5, 5)  # where a bounded input ends, as for its own density
        return np.asarray(density + self.copula.log_density(scores).clip(-300, 3))

    def imposed(self, x: Floats, box: Floats) -> Floats:
        """x, with the correlated inputs drawn anew from their distribution within a box (2, d)."""
        if self.copula is None:
            return x
        lower, upper = ndtr(self.scores(box))
        shares = ndtr(np.random.default_rng(1).standard_normal(x.shape) @ self.copula.root)
        drawn = self.independent.from_scores(ndtri(lower + shares * (upper - lower)))
        is_in_box = upper - lower > 0.25  # or else its draws would crowd at one edge
        return np.where(self.copula.is_correlated & is_in_box, drawn.clip(*box), x)

    @cached_property
    def _wrapping(self) -> Wrapping:
        """Into the turn that is centred on each angle's likely values."""
        found = Wrapping.of(self.types or (), np.array([[k.span.mean() for k in self.marginals]]))
        return replace(found, starts=found.starts - found.periods / 2)

    def _related(self, x: Floats) -> Floats:
        if self.relation is None:
            return x
        moved = self._columns(self.relation(x))
        return np.column_stack(
            [each.from_coordinates(each.coordinates(c)) if each.step else c for each, c in moved]
        )

    def _columns(self, points: Floats) -> list[tuple[Marginal, Floats]]:
        return list(zip(self.marginals, points.T, strict=True))


def sobol_points(count: int, dimensions: int, random: np.random.Generator) -> Floats:
    """The first `count` points of a freshly scrambled Sobol sequence, inside the unit cube."""
    sequence = scipy.stats.qmc.Sobol(dimensions, bits=30, rng=random)
    points: Floats = sequence.random_base2((count - 1).bit_length())[:count]
    return points + 2.0**-31  # to the middle of its cell, so that no score is infinite


def sobol_scores(count: int, dimensions: int, random: np.random.Generator) -> Floats:
    """The same, as standard normal scores."""
    scores: Floats = ndtri(sobol_points(count, dimensions, random))
    return scores


def widened_scores(
    count: int, dimensions: int, variance: float, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Scores that reach further into the tails, and weights with a mean of 1 that undo that."""
    scores = sobol_scores(count, dimensions, random)
    return variance**0.5 * scores, softmax((1 - variance) / 2 * np.vecdot(scores, scores)) * count
