"""The default fit's error and coverage beside scikit-learn's: python benchmarks/accuracy.py

None of these functions took part in setting the fit's constants.
"""

from functools import partial

import numpy as np
import peers
from functions import sample
from scipy.stats import gmean, norm
from threadpoolctl import threadpool_limits

from gpserve_engine.arrays import Floats

FUNCTIONS = [
    "BratleyA:3",
    "BratleyC:3",
    "CurrinSine",
    "Franke4",
    "Franke5",
    "GaytonHat",
    "GramacySine",
    "HolsclawSine",
    "HyperSphere",
    "LimPoly",
    "LinkletterDecCoeffs",
    "McLainS1",
    "McLainS3",
    "McLainS4",
    "Oakley1D",
    "Portfolio3D",
    "RSCircularBar",
    "SobolGStar:4",
    "Webster2D",
]
CASES = [(10, 0.0), (20, 0.0), (40, 0.0), (100, 0.0), (100, 0.1)]  # rows, noise over the std
SEEDS = 3
EXACT = 1e-4  # errors below this share of the output's std count as equal


def measure(predict: peers.Predictor, x: Floats, y: Floats) -> tuple[float, float, float]:
    """The error and the CRPS over the output's std, and the coverage of two stds."""
    mean, std = predict(x)
    std = np.maximum(std, 1e-100)
    z = (y - mean) / std
    crps = std * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    error = np.sqrt(np.mean((y - mean) ** 2))
    return max(error / y.std(), EXACT), max(crps.mean() / y.std(), EXACT), np.mean(abs(z) < 2)


def compare(name: str, rows: int, noise: float, seed: int) -> list[tuple[float, float, float]]:
    (x, y), (x_test, y_test) = sample(name, rows, seed), sample(name, 500, seed)
    random, scatter = np.random.default_rng(seed), noise * y_test.std()
    y, y_test = (each + scatter * random.normal(size=len(each)) for each in (y, y_test))
    theirs = [partial(peers.scikit_learn, smooth=each, noisy=noise > 0) for each in (False, True)]
    return [measure(fit(x, y), x_test, y_test) for fit in (peers.gpserve, *theirs)]


def main() -> None:
    print("| Rows | Noise | Error | CRPS | Over 1.25 | Worst | Coverage | Under 90% | Peers |")
    print("|---" * 9 + "|")
    for rows, noise in CASES:
        problems = [(name, seed) for name in FUNCTIONS for seed in range(SEEDS)]
        results = np.array([compare(name, rows, noise, seed) for name, seed in problems])
        errors, scores = (results[:, 0, :2] / results[:, 1:, :2].min(axis=1)).T
        coverage = results[..., 2]
        print(
            f"| {rows} | {noise:.0%} | {gmean(errors):.2f} | {gmean(scores):.2f} "
            f"| {np.mean(errors > 1.25):.0%} | {errors.max():.1f} ({problems[errors.argmax()][0]}) "
            f"| {coverage[:, 0].mean():.1%} | {np.mean(coverage[:, 0] < 0.9):.0%} "
            f"| {coverage[:, 1].mean():.0%}, {coverage[:, 2].mean():.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
