"""What a model's design cannot show, where that matters."""

import numpy as np
from scipy.special import ndtri

from gpserve_engine.arrays import Floats
from gpserve_engine.data.mixtures import find_mixtures
from gpserve_engine.data.runs import Runs
from gpserve_engine.models.blind_spots import Limit
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.wording import listed

NOTABLE_STD = 0.05  # of the output's range
NOTABLE_SHARE = 0.2  # of the points


def box_points(runs: Runs) -> Floats:
    """Points that fill the box around the runs evenly, and keep to any mixture.

    They take every level, and go all the way round a period.
    """
    unit = np.random.default_rng(0).uniform(1e-9, 1, size=(256, runs.x.shape[1]))
    x = np.where(runs.varying, runs.scales.values(unit), runs.x[0])
    for mixture in find_mixtures(runs.x):
        x[:, mixture.columns] = mixture.from_scores(ndtri(unit[:, mixture.columns]))
    for j, each in enumerate(runs.types):
        if not each.is_ordered:
            start = runs.x[:, j].min() if each.period else -0.5
            x[:, j] = start + unit[:, j] * (each.period or len(each.levels))
        if each.is_discrete:
            x[:, j] = np.rint(x[:, j])
    return x


def design_limits(model: Emulator, x: Floats | None = None) -> list[Limit]:
    """Those that leave much of x (m, d) in doubt; by default, much of the box around the runs."""
    runs, spots = model.runs, model.support.blind_spots
    if not any(each.limits(runs) for each in spots):
        return []
    x = box_points(runs) if x is None else runs.wrapping(x)
    in_doubt = model.unbounded.predict(x, include_noise=False).std > NOTABLE_STD * runs.spread
    notable = [each for each in spots if np.mean(in_doubt & each.flags(x)) > NOTABLE_SHARE]
    return list(dict.fromkeys(limit for each in notable for limit in each.limits(runs)))


def in_words(limits: list[Limit]) -> str:
    """The findings, and then each remedy once."""
    findings, remedies = zip(*limits, strict=True)
    return " ".join([*findings, *dict.fromkeys(remedies)])


def about_mixtures(runs: Runs) -> str:
    """Empty if there are none."""
    return " ".join(
        f"In every run {listed(map(runs.input_name, each.columns))} sum to {each.total:.4g}: they "
        "are a mixture, and the model holds only where they do."
        for each in find_mixtures(runs.x)
    )
