"""Decide which of a field's scores share a kernel, and which have a model of their own.

Kernels are fitted to ranges of modes, and each mode takes the one that suits it best.
The modes that then hold most of the error get a scalar's whole fit, and keep it if it is better.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.fitting import noise
from gpserve_engine.fitting.fields.assembly import Group, Kernels, Reduction
from gpserve_engine.fitting.fields.guides import lean, searched
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.fitting.hedging import hedge
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.screening import Screened
from gpserve_engine.fitting.search import BLEND_ROWS
from gpserve_engine.models.band import Band
from gpserve_engine.models.emulator import Emulator

POOLS = (slice(0, 2), slice(2, 5), slice(5, 10), slice(10, 20), slice(20, None))
# Scores with a model of their own: with one fidelity, and with more, where only those draw on them.
MOST_OWN, MOST_OWN_OF_LARGE = (4, 16), (1, 4)  # the second is past BLEND_ROWS, with no POOLS
MOST_CONTROLS = 7
WORTH_A_KERNEL, WORTH_A_MODEL, WORTH_A_LINK = 0.05, 0.15, 0.03  # shares of the squared error
# A model that was tuned on one score flatters it, by about this many inputs for each run.
FLATTERY = 4.0


def most_bands(rows: int) -> int:
    return (
        MOST_CONTROLS
        + 1
        + (MOST_OWN_OF_LARGE[1] if rows > BLEND_ROWS else len(POOLS) + MOST_OWN[1])
    )


def fit_groups(
    reduction: Reduction, options: FitOptions, progress: Callable[[float], None]
) -> list[Group]:
    scores = reduction.scores
    is_large, has_levels = len(scores.fullest) > BLEND_ROWS, any(map(len, scores.cheaper))
    kernels = _kernels(reduction, () if is_large else POOLS, options, progress)
    most = (MOST_OWN_OF_LARGE if is_large else MOST_OWN)[has_levels]
    fit_own, groups = _linked if has_levels else _better_alone, []
    for done, (mode, model) in enumerate(fit_own(scores, kernels.least, most, options), 1):
        groups.append(Group(Band.alone(model), np.array([mode]), np.ones(1)))
        progress((1 + done / most) / 2)
    rest = np.setdiff1d(range(scores.size), [each.members[0] for each in groups])
    return groups + kernels.groups(rest, partial(_hedged, options=options))


def _better_alone(
    scores: FieldRuns, squares: Floats, most: int, options: FitOptions
) -> Iterator[tuple[int, Emulator]]:
    """Modes and their own models, where those beat the mean squared errors (k,) of the kernels."""
    flattery = np.exp(-min(FLATTERY * scores.x.shape[1] / len(scores), 50))
    for mode in np.argsort(-squares, kind="stable")[:most].tolist():
        if squares[mode] < WORTH_A_MODEL * squares.sum():
            return
        model = lean(fit_model(scores.column(mode), options))
        if (own := Fitted(model).error ** 2) <= flattery * squares[mode]:
            squares[mode] = own / flattery
            yield mode, model


def _linked(
    scores: FieldRuns, squares: Floats, most: int, options: FitOptions
) -> Iterator[tuple[int, Emulator]]:
    """Modes and their models of all fidelities, until the rest hold little of the error."""
    # A few dear runs can happen to show nothing of a mode that the cheaper ones know to be large.
    variances = scores.fullest.y.var(axis=0)
    squares = np.maximum(squares, squares.sum() * variances / (variances.sum() or 1.0))
    order = np.argsort(-squares, kind="stable")
    for done, mode in enumerate(order[:most].tolist()):
        if squares[order[done:]].sum() < WORTH_A_LINK * squares.sum():
            return
        model = lean(fit_model(scores.column(mode), options))
        squares[mode] = min(Fitted(model).error ** 2, squares[mode])
        yield mode, model


def _kernels(
    reduction: Reduction,
    pools: tuple[slice, ...],
    options: FitOptions,
    progress: Callable[[float], None],
) -> Kernels:
    """Those that the dearest runs' scores could follow."""
    scores = replace(reduction.scores, cheaper=())
    kernels = Kernels(scores).including(searched(scores, options))
    for done, pool in enumerate(pools, 1):
        is_new = len(range(scores.size)[pool]) < scores.size
        if is_new and kernels.least[pool].sum() > WORTH_A_KERNEL * kernels.least.sum():
            kernels = kernels.including(searched(scores.part(pool), options))
        progress(done / len(pools) / 2)
    return kernels


def _hedged(guide: Emulator, options: FitOptions) -> Emulator:
    if not options.calibrate:
        return guide
    held_out = Fitted(guide).held_out
    guide = guide if options.noise == "none" else noise.from_stated(guide)
    return hedge(guide, *held_out, Screened(guide.runs))
