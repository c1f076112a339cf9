"""The description of a surrogate's prediction, from which every format is written.

The modules that it draws on mirror the engine, each function the one that its docstring names.
Tests hold the two together.
"""

import numpy as np

from gpserve.errors import TooLargeError
from gpserve.fitted import FittedSurrogate, Model
from gpserve.formats.export.composites import predict
from gpserve.formats.export.fields import predict_field
from gpserve.formats.export.graph import Array, Moments, where
from gpserve.settings import Limits
from gpserve_engine.data.input_types import InputType
from gpserve_engine.models.field import Field
from gpserve_engine.models.support import LARGEST_INPUT
from gpserve_engine.models.two_scale import TwoScale

REMEDY = "Export an archive, which `gpserve.load` predicts from, fit fewer rows or outputs"


def require_exact(fitted: FittedSurrogate, limits: Limits) -> None:
    """An approximated model searches its runs and factorises a matrix for each point."""
    for name, model in fitted.models.items():
        if _is_approximated(model):
            raise TooLargeError(
                f"The model of {name!r} has so many runs that it is approximated, and only an "
                f"exact one can be exported. {REMEDY}, or up to {limits.max_exact_rows:,} rows, "
                'fit with "approximation": "none".'
            )


def _is_approximated(model: Model) -> bool:
    return isinstance(model, TwoScale) or any(map(_is_approximated, getattr(model, "parts", ())))


def describe(fitted: FittedSurrogate) -> list[Moments]:
    """Each output's mean and std, from the input `x`. They are NaN at a point that cannot be."""
    x = Array("input", (1, len(fitted.input_names)))
    is_valid = _is_valid(x, fitted.model().runs.types)
    x, flaw = where(is_valid, x, 0).clip(-LARGEST_INPUT, LARGEST_INPUT), where(is_valid, 0, np.nan)
    outputs = (
        predict_field(each, x) if isinstance(each, Field) else predict(each, x)
        for each in fitted.models.values()
    )
    return [(mean + flaw, std + flaw) for mean, std in outputs]


def _is_valid(x: Array, types: tuple[InputType, ...]) -> Array:
    """Whether all inputs are finite, and each level is one that the fit knows."""
    misses = (x * 0).sum()
    if columns := [j for j, each in enumerate(types) if each.levels]:
        levels, last = x.take(columns), [len(types[j].levels) - 1 for j in columns]
        misses += (levels - levels.floor().clip(0, last)).abs().sum()
    return misses < 1e-9
