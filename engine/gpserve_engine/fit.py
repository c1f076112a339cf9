"""From runs and options to a model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpserve_engine.checks import check, check_rows
from gpserve_engine.component import Component
from gpserve_engine.model import Model
from gpserve_engine.options import FitOptions
from gpserve_engine.problem import Problem
from gpserve_engine.runs import Runs
from gpserve_engine.selection import select

__all__ = ["check", "condition", "fit_model"]


def fit_model(
    runs: Runs,
    options: FitOptions = FitOptions(),  # noqa: B008 - it is frozen
    progress: Callable[[float], None] = lambda fraction: None,
) -> Model:
    """Fit one output. The same runs, in any order, and the same options give the same model."""
    check(runs, options)
    usable = runs.usable()
    components = select(Problem(usable, options), progress)
    progress(1.0)
    return Model(components, usable, int(np.isnan(runs.y).sum()))


def condition(model: Model, runs: Runs) -> Model:
    """Keep the model's components, hyperparameters and calibration, and condition on `runs`."""
    usable = runs.usable()
    linear = any(each.hyperparameters.trend == "linear" for each in model.components)
    check_rows(usable, linear_trend=linear)
    components = tuple(
        replace(
            Component.condition(each.hyperparameters, usable),
            initial_length_scales=each.initial_length_scales,
            weight=each.weight,
            inflation=each.inflation,
        )
        for each in model.components
    )
    return Model(components, usable, int(np.isnan(runs.y).sum()))
