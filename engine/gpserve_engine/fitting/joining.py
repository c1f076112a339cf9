"""Fit the branches of an output in full, and find how they join: as a maximum, or by a jump."""

from dataclasses import replace
from itertools import product

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.blending import as_branch, fit_blend
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.embedding import Embedding
from gpserve_engine.gp.kernels import SQUARED_EXPONENTIAL
from gpserve_engine.gp.posterior import NUGGET
from gpserve_engine.gp.transforms import Identity, ShiftedLog, make_transform, transform_inputs
from gpserve_engine.models import censoring
from gpserve_engine.models.piecewise import Join, Piecewise, conditioned_parts

GATE_ROWS = 200  # its length scales are chosen on this many
GATE_SCALES = (0.3, 1.0, 3.0)  # in ranges of the inputs


def join(smooth: Fitted, labels: Indices, seed: int) -> Fitted | None:
    """The join that predicts held-out runs best, given each run's branch (n,)."""
    runs, options = smooth.model.runs, FitOptions(seed=seed)
    fits = [fit_blend(runs.take(labels == k), options) for k in range(labels.max() + 1)]
    branches = [as_branch(each) for each in fits]
    heights = np.concatenate(
        [_heights(each, runs.take(labels != k)) for k, each in enumerate(branches)]
    )
    joins: dict[Join, list[Component]] = {}
    if np.mean(heights < -3) < 0.1:
        joins["largest"] = branches
    if np.mean(heights > 3) < 0.1:
        joins["smallest"] = branches
    # A narrow peak can be fenced off too, but is then no easier to fit than it was.
    errors = np.abs(smooth.held_out[0])
    are_simpler = (each.mean_error < errors[labels == k].mean() / 2 for k, each in enumerate(fits))
    if len(branches) == 2 and all(are_simpler):
        joins["jump"] = [*branches, _gate(runs, np.where(labels, -1.0, 1.0))]
    models = (
        Piecewise(
            parts=conditioned_parts(how, parts, runs, labels), runs=runs, join=how, labels=labels
        )
        for how, parts in joins.items()
    )
    return min(map(Fitted, models), key=lambda each: each.mean_error, default=None)


def _heights(branch: Component, others: Runs) -> Floats:
    """How many stds each of the other runs lies above a branch."""
    mean, variance = branch.latent(others.x)
    gaps = branch.hyperparameters.output_transform.forward(others.y) - mean
    return gaps / np.sqrt(variance + branch.white_variance(include_noise=True))


def _gate(runs: Runs, sides: Floats) -> Component:
    """The process whose sign best predicts the side (n,) of a held-out run."""
    rows = np.sort(np.random.default_rng(0).permutation(len(runs))[:GATE_ROWS])
    some = replace(runs, y=sides, y_std=np.ones(len(runs))).take(rows)

    def attempt(hyper: Hyperparameters) -> tuple[float, Component]:
        gate, log_chance = censoring.classifier(Component.condition(hyper, some), some, some.y)
        return log_chance, gate.components[0]

    logs = {False, bool((runs.x.min(axis=0) > 0).any())}
    tried = [attempt(_isotropic(runs, *each)) for each in product(logs, GATE_SCALES)]
    for _ in range(2):
        # Inputs along which the boundary hardly moves get longer scales.
        _, best = max(tried, key=lambda each: each[0])
        hyper, points = best.hyperparameters, best.points(some.x)
        slopes = best.posterior.mean_gradient(points) * np.ptp(points, axis=0)
        relevance = np.sqrt(np.bincount(hyper.owners, np.vecdot(slopes.T, slopes.T))) + 1e-300
        stretch = np.minimum(relevance.max() / relevance, 20)
        tried.append(attempt(replace(hyper, length_scales=hyper.length_scales * stretch)))
    return max(tried, key=lambda each: each[0])[1]


def _isotropic(runs: Runs, logs: bool, scale: float) -> Hyperparameters:
    transforms = tuple(
        make_transform(
            ShiftedLog(0.0) if logs and kind.is_ordered and each.min() > 0 else "none",
            each,
            is_output=False,
        )
        for kind, each in zip(runs.types, runs.x.T, strict=True)
    )
    widths = np.ptp(transform_inputs(transforms, runs.x), axis=0)
    widths[runs.categorical] = np.minimum(widths[runs.categorical], 1)
    scales, embedding = np.where(widths > 0, scale * widths, 1e60), Embedding.plain(runs.types)
    return Hyperparameters(
        SQUARED_EXPONENTIAL, "zero", transforms, Identity(), scales, 1, 0, NUGGET, embedding
    )
