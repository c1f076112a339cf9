"""Inputs that rise and fall together among the runs."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from gpserve_engine.arrays import Floats
from gpserve_engine.data.mixtures import Mixture

NOTABLE = 0.3
BY_CHANCE = 0.002  # how often independent inputs may show any pair


def correlated_pairs(x: Floats, mixtures: Sequence[Mixture]) -> list[tuple[int, int, float]]:
    """Two columns and their rank correlation, strongest first. A mixture's own are expected."""
    x, varying = np.unique(x, axis=0), np.flatnonzero(np.ptp(x, axis=0))
    if len(varying) < 2:
        return []
    rho = np.triu(np.corrcoef(rankdata(x[:, varying], axis=0), rowvar=False), 1)
    score = -ndtri(BY_CHANCE / len(varying) / (len(varying) - 1))
    least = max(NOTABLE, np.tanh(score / np.sqrt(max(len(x) - 3, 1e-3))))  # by Fisher's z
    pairs = [
        (int(varying[i]), int(varying[j]), float(rho[i, j]))
        for i, j in np.argwhere(abs(rho) > least)
    ]
    kept = [p for p in pairs if not any(np.isin(p[:2], each.columns).all() for each in mixtures)]
    return sorted(kept, key=lambda pair: -abs(pair[2]))
