"""Find the links from one cheaper level to the dear runs, and weigh them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import log
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fidelities import tempering
from gpserve_engine.fitting.fidelities.prior import Hypothesis, Prior, of_unrun_levels
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.correction import Pairs, Sites, log_likelihood
from gpserve_engine.gp.transforms import Identity, ShiftedLog, Transform, make_transform
from gpserve_engine.models.fidelities.coordinates import Coordinates
from gpserve_engine.models.fidelities.link import Form, Link, Scale
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.fidelities.source import Source

MOST_ROWS = 100  # the terms are sampled on this many dear runs, and then conditioned on all
MOVES = 10
SAMPLES = ((5, 15, 40, 100), (640, 256, 96, 32))  # by the number of those runs
KEPT_VALUES = 800  # samples times runs, which a prediction's cost follows
MOST_KEPT = 128
# The chances that the cheap output estimates the dear one, follows it, or says nothing of it.
SAME_UNITS, OTHER_UNITS, UNRELATED = 0.7, 0.25, 0.05
MOOT = 0.01  # of the cheap output's range
NEARNESS = 2.5  # the cheap model's error changes this many times from one run to the next


class Linked(NamedTuple):
    model: Multifidelity  # with no share for the dear runs' own surface
    log_evidence: float
    chance_unrelated: float  # that the cheap output says nothing of the dear one


def link(runs: Runs, source: Source, options: FitOptions, *, is_noisy: bool) -> Linked | None:
    """From usable runs. None if they leave no doubt that the source is of no use."""
    random = np.random.default_rng(options.seed)
    coordinates, relevance = _coordinates(runs, source)
    points, cheap = coordinates.at(runs.x), source.at(runs.x)
    spread = source.model.runs.spread
    hypotheses = tuple(_hypotheses(runs, cheap.mean, source.model.runs.y, options))
    given_noise = 0.0 if isinstance(options.noise, str) else options.noise
    unrun = of_unrun_levels(coordinates, points)
    prior = Prior(
        hypotheses, relevance, coordinates.owners, coordinates.rates, unrun, is_noisy, given_noise
    )
    sites = [each.form.sites(points, cheap) for each in hypotheses]
    # Where both levels lie on a bound they agree exactly, which says nothing of anywhere else.
    is_moot = np.isin(runs.y, runs.bounds) & (np.abs(runs.y - cheap.mean) < MOOT * spread)
    rows = np.sort(random.permutation(np.flatnonzero(~is_moot))[:MOST_ROWS])
    likelihood = _likelihood(prior, [each.take(rows) for each in sites], runs.take(rows))
    count = round(np.interp(len(rows), *SAMPLES))
    found = tempering.sample(likelihood, prior.size, count, MOVES, random)

    related = found.values[[hypotheses[k].is_related for k in prior.forms(found.values)]]
    if not len(related):
        return None
    kept = int(np.clip(KEPT_VALUES // len(runs), 1, MOST_KEPT))
    evenly = tempering.resample(np.full(len(related), 1 / len(related)), kept, random)
    scores = related[np.argsort(related[:, 0])[evenly]]
    terms, chosen, links = prior.terms(scores), prior.forms(scores), []
    for k in np.unique(chosen):
        own = terms.take(chosen == k)
        links.append(
            Link.of(hypotheses[k].form, own, np.full(len(own), -log(kept)), runs, sites[k])
        )
    links.sort(key=lambda each: -each.weight)
    model = Multifidelity(runs=runs, source=source, coordinates=coordinates, links=tuple(links))
    return Linked(model, found.log_evidence, 1 - len(related) / count)


def _likelihood(prior: Prior, sites: list[Sites], runs: Runs) -> tempering.LogLikelihood:
    """`sites` are the runs' under each of the prior's forms, which differ only in u."""
    n, forms = len(runs), [each.form for each in prior.hypotheses]
    rows, columns = np.tril_indices(n)
    pairs = [Pairs.of(each.take(rows), each.take(columns)) for each in sites]
    of_inputs, of_cheap = pairs[0][:3], np.stack([each[3:] for each in pairs], axis=1)
    z, known = np.stack([f.observed(runs, at) for f, at in zip(forms, sites, strict=True)], axis=1)
    jacobians = np.array([np.log(each.dear.slope(runs.y)).sum() for each in forms])

    def at(scores: Floats) -> Floats:
        terms, form = prior.terms(scores), prior.forms(scores)
        matrix = np.zeros((len(scores), n + 1, n + 1))
        matrix[:, rows, columns] = terms.covariance(Pairs(*of_inputs, *of_cheap[:, form]))
        fits: Floats = log_likelihood(matrix, terms.noise + known[form], z[form]) + jacobians[form]
        return fits

    return at


def _coordinates(runs: Runs, source: Source) -> tuple[Coordinates, Floats]:
    """From the cheap model's transforms and length scales; and each input's relevance (d,)."""
    surface, d = source.model.surface, runs.x.shape[1]
    hyper, x = surface.processes[0].hyperparameters, np.vstack([surface.runs.x, runs.x])
    spans = np.ptp(surface.scaled_inputs(surface.runs.x), axis=0)  # in length scales
    relevance = np.sqrt(np.bincount(hyper.owners, spans**2, d)) + 1e-30
    relevance = np.where(source.ignored, relevance.mean(), relevance)
    relevance /= relevance.sum()
    rates = np.sqrt(relevance + 0.02 / d)
    coordinates = Coordinates.of(x, runs.types, hyper.input_transforms, rates)
    points = np.unique(coordinates.at(x), axis=0)
    spacing = np.median(KDTree(points).query(points[:: 1 + len(points) // 200], [2])[0])
    return replace(coordinates, rates=rates * NEARNESS / max(spacing, 1e-6)), relevance


def _hypotheses(
    runs: Runs, paired: Floats, cheap: Floats, options: FitOptions
) -> Iterator[Hypothesis]:
    """`cheap` is the cheap output in its own runs, and `paired` is that at the dear runs."""
    for of_cheap, of_dear in _transforms(runs.y, paired, cheap, options):
        everywhere, z = of_cheap.forward(cheap), of_dear.forward(runs.y)
        # An output that changes sign is more likely to be scaled about 0 than about its mean.
        centre = 0.0 if cheap.min() <= 0 <= cheap.max() else everywhere.mean()
        scale = Scale(of_cheap, centre, everywhere.std())
        yield Hypothesis(Form(scale, replace(scale, transform=of_dear), 1.0), SAME_UNITS)
        if not runs.is_constant:
            u = scale.forward(paired)
            free = Scale(of_dear, z.mean(), z.std() / np.sqrt(u.var() + 1 / len(runs)))
            yield Hypothesis(Form(scale, free, 0.0), OTHER_UNITS)
            hidden, own = replace(scale, unit=np.inf), replace(free, unit=z.std(ddof=1))
            yield Hypothesis(Form(hidden, own, 0.0), UNRELATED, is_related=False)


def _transforms(
    dear: Floats, paired: Floats, cheap: Floats, options: FitOptions
) -> Iterator[tuple[Transform, Transform]]:
    """Of the cheap output and of the dear one: on a log scale, a factor is an offset."""
    name, of_output = options.output_transform, partial(make_transform, is_output=True)
    if name != "auto":
        yield of_output(name, cheap), of_output(name, dear)
        return
    yield Identity(), Identity()
    is_sized = not isinstance(options.noise, str) and options.noise > 0
    if not is_sized and _has_one_sign(dear) and _has_one_sign(np.append(cheap, paired)):
        # The dear output may reach as far past its few runs as the cheap one does past those.
        ends = dear * np.c_[[cheap.min(), cheap.max()]] / paired
        yield of_output(ShiftedLog(0.0), cheap), of_output(ShiftedLog(0.0), np.append(dear, ends))


def _has_one_sign(values: Floats) -> bool:
    return bool(values.min() > 1e-100 or values.max() < -1e-100)
