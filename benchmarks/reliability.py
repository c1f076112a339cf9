"""Correlated inputs, against the true function, each over many seeds and with the default fit.

    python benchmarks/reliability.py [--seeds N] [STUDY ...]

loads    two loads correlated at 0.8: P near 4e-3 from 80 runs, and its design point
shapley  how often the 95% intervals hold the Shapley effects, from few runs and from more
speed    Shapley effects over Sobol indices, and design points over the probability, in time
"""

from functools import cache, partial

import numpy as np
from scipy import optimize, stats
from uq import design, grow, holds, main, seconds

from gpserve_engine.arrays import Floats
from gpserve_engine.data.copula import Copula
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.data.marginals import gumbel, normal
from gpserve_engine.data.runs import Runs
from gpserve_engine.design import aims
from gpserve_engine.design.variance_reduction import pursue
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.uq.design_points import design_points
from gpserve_engine.uq.reliability import probabilities
from gpserve_engine.uq.sensitivity import analyse

LOAD, STRENGTH, SPEARMAN = {"mean": 2.0, "std": 0.5}, {"mean": 8.0, "std": 0.5}, 0.8
LOADS = Inputs([gumbel(**LOAD)] * 2 + [normal(**STRENGTH)], copula=Copula.of(3, [(0, 1, SPEARMAN)]))


def utilisation(x: Floats) -> Floats:
    """Of a mast under wind and waves, which fails above 1."""
    wind, wave, strength = x.T
    return (np.hypot(0.4 * wind**2, 1.3 * wave) + 0.2 * np.sin(2 * wind)) / strength


def true_loads(u: Floats) -> Floats:
    """From independent scores (m, 3), by SciPy alone."""
    pearson, scale = 2 * np.sin(np.pi / 6 * SPEARMAN), LOAD["std"] * 6**0.5 / np.pi
    load = stats.gumbel_r(LOAD["mean"] - np.euler_gamma * scale, scale)
    wave = pearson * u[:, 0] + (1 - pearson**2) ** 0.5 * u[:, 1]
    loads = load.isf(stats.norm.sf([u[:, 0], wave]))
    return np.column_stack([*loads, STRENGTH["mean"] + STRENGTH["std"] * u[:, 2]])


@cache
def true_probability(points: int = 2**22) -> float:
    u = stats.qmc.MultivariateNormalQMC(np.zeros(3), rng=0).random(points)
    return float(np.mean(utilisation(true_loads(u)) > 1))


def loads(seeds: int = 10) -> None:
    truth, fails = true_probability(), lambda u: utilisation(true_loads(u[None])) - 1
    limit = {"type": "eq", "fun": fails}
    u = optimize.minimize(np.linalg.norm, np.ones(3), constraints=limit, tol=1e-12).x
    print(f"  truth {truth:.3e}; FORM index {np.linalg.norm(u):.4f}")
    for name, kind, start, batches in (
        ("80 random runs", "random", 80, []),
        ("80 Sobol runs", "sobol", 80, []),
        ("40 Sobol runs, and 4 batches of 10 along the threshold", "sobol", 40, [10] * 4),
    ):
        rows = []
        for seed in range(seeds):

            def choose(model, where, size, seed=seed):
                aim = aims.along_threshold(model, where, size, 1.0, seed)
                return pursue([model], where, size, aim)

            model = grow(utilisation, LOADS, design(LOADS, start, kind, seed), batches, choose)
            found = probabilities(model, LOADS, 1.0, seed=seed)
            point = design_points(model, LOADS, 1.0, found, seed=seed)[0]
            rows.append(
                [
                    abs(found.above.value / truth - 1),
                    abs(point.index.value - np.linalg.norm(u)),
                    found.above.upper / found.above.lower,
                    holds(found.above, truth),
                    holds(point.index, np.linalg.norm(u)),
                    holds(point.x, true_loads(u[None])[0]).mean(),
                ]
            )
        (error, index_error, width), held = np.median(rows, axis=0)[:3], np.mean(rows, axis=0)[3:]
        print(
            f"  {name}: median error {error:.1%}, worst {np.max(rows, axis=0)[0]:.1%}, upper over "
            f"lower {width:.2f}; of FORM's index {index_error:.1e}; held (P, index, x) {held}"
        )
    ignored = probabilities(model, LOADS.independent, 1.0).above.value
    print(f"  with the correlation left out, P is {truth / ignored:.1f} times too low")


def shapley(seeds: int = 20) -> None:
    """y = a + bc, with a and c correlated, has a closed form."""
    inputs = Inputs([normal(0, 1)] * 3, copula=Copula.of(3, [(0, 2, 0.7)]))
    square = inputs.copula.correlation[0, 2] ** 2
    truth = np.array([1 - square / 3, 1 / 2 + square / 6, 1 / 2 + square / 6]) / 2
    for count in (10, 15, 40):
        designs = (design(inputs, count, "random", seed) for seed in range(seeds))
        models = (fit_model(Runs(x, x[:, 0] + x[:, 1] * x[:, 2])) for x in designs)
        found = [analyse(each, inputs, seed=seed).shapley for seed, each in enumerate(models)]
        error = np.median([np.abs(each.value - truth).max() for each in found])
        width = np.median([each.upper - each.lower for each in found])
        held = np.mean([holds(each, truth) for each in found])
        print(f"  {count} runs: median error {error:.3f} and width {width:.3f}; held {held:.0%}")


def speed(seeds: int = 1) -> None:
    for d in (3, 20, 100):
        chain = [(j, j + 1, 0.4) for j in range(d - 1)]
        inputs = Inputs([gumbel(0, 1)] * d, copula=Copula.of(d, chain))
        x = design(inputs, 40 + 2 * d, "sobol", seeds)
        y = x @ 0.7 ** np.arange(d) + 0.2 * x[:, 0] * x[:, 1]
        model, limit = fit_model(Runs(x, y)), 1.3 * y.max()
        chances = probabilities(model, inputs, limit)
        effects, indices, points, probability = (
            seconds(work)
            for work in (
                partial(analyse, model, inputs),
                partial(analyse, model, inputs.independent),
                partial(design_points, model, inputs, limit, chances),
                partial(probabilities, model, inputs, limit),
            )
        )
        print(
            f"  {d} inputs: Shapley effects {effects:.2f} s, {effects / indices:.1f} of Sobol's; "
            f"design points {points:.2f} s, {points / probability:.1f} of the probability's"
        )


STUDIES = {"loads": loads, "shapley": shapley, "speed": speed}

if __name__ == "__main__":
    main(__doc__, STUDIES)
