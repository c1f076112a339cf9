"""Polynomials of the inputs that vanish at every run.

With one input varied at a time, the product of any two vanishes. With b = a^2, so does b - a^2.
The simulator could hold any multiple of such a polynomial, and the runs would be the same.
"""

from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement
from math import comb

import numpy as np

from gpserve_engine.arrays import Floats, Indices, blocks
from gpserve_engine.data.mixtures import find_mixtures
from gpserve_engine.data.runs import Runs
from gpserve_engine.data.scales import Scales
from gpserve_engine.models.blind_spots import BlindSpot, Gaps, Limit
from gpserve_engine.models.confounding import Confounding
from gpserve_engine.wording import listed

MOST_ROWS = 1_000  # a relation is sought in this many, and its tolerance is then set by all
MOST_TERMS = 120
HEIGHT = 0.5  # of the output's range. Effects that cancel along a relation can be that large.
GAP_SHARE, RELATION_SHARE = 0.2, 0.4  # of their heights, where the runs have gradients
EXACT = 1e-12  # mean squares at the runs, over those where the inputs are independent
NEAR = 0.01
ONE = -1  # in a term, the column that stands for the factor 1


@dataclass(frozen=True)
class Relations(BlindSpot):
    """Groups of polynomials. Each group has its own few inputs, and is 0 within its tolerance."""

    scales: Scales
    terms: Indices  # (g, p, 3) the three columns that are multiplied in each monomial
    coefficients: Floats  # (g, p, k); each polynomial has a mean square of 1 over the box, or is 0
    tolerances: Floats  # (g,) on the norm of a group's polynomials
    height: float

    def polynomials(self, x: Floats) -> Floats:
        """(m, g, k)."""
        values = _features(self.scales.unit(x), self.terms) @ self.coefficients
        return values.transpose(1, 0, 2)

    def loadings(self, x: Floats) -> Floats:
        values = self.polynomials(x)
        norms = np.maximum(np.sqrt(np.vecdot(values, values)), self.tolerances)
        return (self.height * (1 - self.tolerances / norms)[..., None] * values).reshape(len(x), -1)

    def nearest(self, x: Floats) -> Floats:
        """Points (m, d) in the runs' box that obey the relations, by Gauss-Newton steps from x."""
        unit, steps = np.clip(self.scales.unit(x), 0, 1), 1e-6 * np.eye(x.shape[1])

        def misses(unit: Floats) -> Floats:
            return np.hstack(list(_features(unit, self.terms) @ self.coefficients))

        for _ in range(25):
            slopes = np.stack([misses(unit + h) - misses(unit - h) for h in steps], axis=1) / 2e-6
            normal = slopes @ slopes.mT
            # The damping stops points from sliding along a relation that holds only nearly.
            damping = 1e-4 * np.trace(normal, axis1=1, axis2=2) / len(steps) + 1e-20
            normal += damping[:, None, None] * np.eye(len(steps))
            move = np.linalg.solve(normal, slopes @ misses(unit)[..., None])[..., 0]
            unit = np.clip(unit - move, 0, 1)
        return np.where(np.isin(np.arange(len(steps)), self.terms), self.scales.values(unit), x)

    def limits(self, runs: Runs) -> list[Limit]:
        groups = [self._inputs(k) for k in range(len(self.terms))]
        x, remedy = runs.x, "Add runs that vary them independently, as suggestions do."
        mixtures = [set(each.columns.tolist()) for each in find_mixtures(x)]
        usual = [levels[counts.argmax()] for levels, counts in map(_levels, x.T)]
        never_together = [each for each in groups if (x != usual)[:, each].sum(axis=1).max() <= 1]
        tied = [each for each in groups if each not in never_together]
        tied = [each for each in tied if not any(set(each) <= mixture for mixture in mixtures)]
        found = []
        if never_together:
            names = listed(map(runs.input_name, sorted({j for g in never_together for j in g})))
            finding = (
                f"No run varies two inputs together among {names}, so their interactions are "
                "unknown: the model holds where only one of them leaves its nominal value."
            )
            found.append(Limit(finding, "Add runs that vary several at once, as suggestions do."))
        if tied:
            names = "; ".join(listed(map(runs.input_name, each)) for each in tied[:4])
            finding = (
                f"The runs tie inputs to each other ({names}{'; and more' * (len(tied) > 4)}), so "
                "their effects cannot be told apart: the model holds where they are tied as in "
                "the runs."
            )
            found.append(Limit(finding, remedy))
        return found

    def _inputs(self, group: int) -> list[int]:
        """The columns that have a real part in a group's polynomials."""
        sizes = np.abs(self.coefficients[group]).max(axis=1)
        return sorted(set(self.terms[group, sizes > 0.02 * sizes.max()].ravel().tolist()) - {ONE})


def design_blind_spots(runs: Runs) -> list[BlindSpot]:
    """All that follows from the inputs alone. Gradients leave only terms of higher order unseen."""
    gaps, relations = Gaps.of(runs), find_relations(runs)
    if gaps:
        shares = np.where(runs.differentiated[gaps.columns], GAP_SHARE, 1)
        gaps = replace(gaps, heights=gaps.heights * shares)
    relations = [
        replace(each, height=each.height * RELATION_SHARE)
        if runs.differentiated[each.terms[each.terms != ONE]].all()
        else each
        for each in relations
    ]
    return [*filter(None, [gaps, Confounding.of(runs)]), *relations]


def find_relations(runs: Runs) -> list[Relations]:
    """Those within pairs of inputs, and any among more that do not follow from them."""
    x = runs.independent_x
    varying = [j for j in np.flatnonzero(runs.varying).tolist() if j != runs.swept]
    if len(varying) < 2 or len(x) < len(_BILINEAR):
        return []
    even, height = runs.scales, HEIGHT * runs.spread
    pairs = np.array(list(combinations(varying, 2)))
    terms = _monomials([0, 1], 3 if len(x) >= 24 else 2) if len(x) >= 12 else _BILINEAR
    in_pairs = _vanishing(x, even, np.where(terms == ONE, ONE, pairs[:, terms]), height)
    found = [in_pairs] if in_pairs else []
    for scales, degree in [(Scales.linear(x), 1), (Scales.logarithmic(x), 1), (even, 2)]:
        if len(varying) == 2 or comb(len(varying) + degree, degree) > min(len(x), MOST_TERMS):
            break
        if wider := _vanishing(x, scales, _monomials(varying, degree)[None], height):
            mixed = np.random.default_rng(0).permuted(x, axis=0)[:32]
            if not found or np.median(wider.std(nearest(found, mixed))) > 0.05 * height:
                return [*found, wider]
    return found


def nearest(relations: list[Relations], x: Floats) -> Floats:
    """Points (m, d) near x that obey all the relations: each in turn, until they agree."""
    for each in relations * (1 if len(relations) == 1 else 4):
        x = each.nearest(x)
    return x


_BILINEAR = np.array([[ONE, ONE, ONE], [0, ONE, ONE], [1, ONE, ONE], [0, 1, ONE]])


def _monomials(columns: list[int], degree: int) -> Indices:
    terms = combinations_with_replacement([ONE, *columns], degree)
    return np.array([(*each, ONE, ONE)[:3] for each in terms])


def _levels(column: Floats) -> tuple[Floats, Indices]:
    return np.unique(column, return_counts=True)


def _features(unit: Floats, terms: Indices) -> Floats:
    """(g, m, p). Far outside the box they level off: the extrapolation std takes over there."""
    centred = np.vstack([np.clip(2 * unit.T - 1, -2, 2), np.ones(len(unit))])
    first, second, third = terms.transpose(2, 0, 1)
    return np.asarray(centred[first] * centred[second] * centred[third]).mT


def _vanishing(x: Floats, scales: Scales, terms: Indices, height: float) -> Relations | None:
    """The polynomials that are far smaller at the runs than where their inputs are independent."""
    random, unit = np.random.default_rng(0), scales.unit(x)
    some = random.permutation(unit)[:MOST_ROWS]
    count = max(256, 4 * terms.shape[1])
    independent = np.column_stack(
        [random.permutation(np.resize(random.permutation(np.unique(c)), count)) for c in unit.T]
    )
    shuffled = [random.permuted(some, axis=0) for _ in range(2)]
    kept, vectors = [], []
    for rows in blocks(len(terms), len(some) * terms.shape[1] // 20):
        whitening = _whitening(_gram(independent, terms[rows]))
        unused = np.eye(terms.shape[1]) * ~whitening.any(axis=1, keepdims=True)
        at_runs, *by_chance = (
            whitening.mT @ _gram(each, terms[rows]) @ whitening + unused
            for each in (some, *shuffled)
        )
        values, directions = np.linalg.eigh(at_runs)
        # Few runs or long tails make some polynomial small by chance, as shuffled columns show.
        limit = np.linalg.eigvalsh(by_chance)[..., 0].min(axis=0) / 20
        limit = np.clip(limit * (len(some) >= 2.4 * terms.shape[1]), EXACT, NEAR)
        # Beside an exact relation, those that hold only nearly would blur it.
        limit = np.minimum(limit, np.maximum(1e5 * values[:, 0], EXACT))
        small = values < limit[:, None]
        found = small.any(axis=1)
        kept.append(terms[rows][found])
        vectors.append((whitening @ directions * small[:, None])[found])
    terms, coefficients = np.concatenate(kept), np.concatenate(vectors)
    if not len(terms):
        return None
    coefficients = coefficients[..., coefficients.any(axis=(0, 1))]
    parts = (_features(unit[rows], terms) @ coefficients for rows in blocks(len(unit), len(terms)))
    largest = np.max([np.sqrt(np.vecdot(each, each)).max(axis=1) for each in parts], axis=0)
    return Relations(scales, terms, coefficients, 1.5 * largest + 1e-6, height)


def _gram(unit: Floats, terms: Indices) -> Floats:
    features = _features(unit, terms)
    return features.mT @ features / len(unit)


def _whitening(gram: Floats) -> Floats:
    """W (g, p, p) with W' G W = I. A column is 0 where G is singular, as two levels make it."""
    values, vectors = np.linalg.eigh(gram)
    usable = values > 1e-7 * values[:, -1:]
    return np.asarray(vectors * (usable / np.sqrt(np.where(usable, values, 1)))[:, None])
