"""The regression behind the calibration's constants: python benchmarks/calibration.py

For each fit, fresh test points show the least factor on the textbook std with which two stds cover
90% of them. A quantile regression explains its log by what the fit itself can know. To calibrate
another kind of model, give `observe` that model's held-out figures.
"""

import argparse
from itertools import product

import numpy as np
from functions import sample
from sklearn.linear_model import QuantileRegressor
from threadpoolctl import threadpool_limits

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting import calibration
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Problem
from gpserve_engine.fitting.search import select
from gpserve_engine.gp.kernels import SQUARED_EXPONENTIAL

# None of these is in accuracy.py, which judges the result.
FUNCTIONS = [
    *("Alemazkoor2D", "Borehole", "CantileverBeam2D", "Cheng2D", "DampedCosine", "Dette8D"),
    *("DampedOscillator", "DetteCurved", "DetteExp", "Flood", "Forrester1D", "FourBranch"),
    *("Franke1", "Franke2", "Franke3", "Friedman6D", "GenzCornerPeak:4", "GenzGaussian:5"),
    *("GenzOscillatory:3", "Ishigami", "LimNonPoly", "McLainS5", "OTLCircuit", "Piston"),
    *("RobotArm", "SobolG:5", "SobolLevitan:6", "Sulfur", "UndampedOscillator", "WingWeight"),
]
SIZES = (10, 20, 40, 80, 150)
COVERAGE = 0.9
IN_USE = {
    "log error, where above 1": 1.0,
    "log error, where below 1": calibration.SHRINK_POWER,
    "log Occam factor / rows": calibration.MARGIN_BY_TUNING,
    "1 / rows": calibration.MARGIN_BY_ROWS,
    "squared exponential": SQUARED_EXPONENTIAL.calibration_margin,
}


def observe(name: str, rows: int, seed: int) -> list[float]:
    """The regressors of the best candidate, the log factor that it got, and the one it needed."""
    problem = Problem(Runs(*sample(name, rows, seed)).usable(), FitOptions())
    (best, _), *_ = select(problem, lambda fraction: None).blend
    component, found = problem.component(best.form, best.parameters), best.assessment
    x, y = sample(name, 1_000, seed)
    mean, variance = component.latent(x)
    hyper = component.hyperparameters
    stds = np.sqrt(variance + hyper.noise**2 + hyper.nugget)
    needed = np.quantile(np.abs(hyper.output_transform.forward(y) - mean) / stds, COVERAGE) / 2
    error = np.log(found.standardised_error)
    regressors = [max(error, 0), min(error, 0), found.log_occam / rows, 1 / rows]
    is_smoothest = best.form.kernel is SQUARED_EXPONENTIAL
    return [*regressors, is_smoothest, np.log(found.inflation), np.log(needed)]


def main(seeds: int, quantile: float) -> None:
    table = np.array([observe(*case) for case in product(FUNCTIONS, SIZES, range(seeds))])
    regressors, given, needed = table[:, :-2], table[:, -2], table[:, -1]
    regression = QuantileRegressor(quantile=quantile, alpha=0, fit_intercept=False)
    regression.fit(regressors, needed)
    print(f"{len(table)} fits\n| Term | In use | Regression |\n|---|---|---|")
    for (term, in_use), fitted in zip(IN_USE.items(), regression.coef_, strict=True):
        print(f"| {term} | {in_use:g} | {fitted:.2f} |")
    excess = np.array([given, regression.predict(regressors)]) - needed
    enough, ratios = np.mean(excess >= 0, axis=1), np.exp(np.median(excess, axis=1))
    print(f"| Fits that reach {COVERAGE:.0%} coverage | {enough[0]:.1%} | {enough[1]:.1%} |")
    print(f"| Median factor over the one needed | {ratios[0]:.2f} | {ratios[1]:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--quantile", type=float, default=0.9, help="the share of fits to satisfy")
    with threadpool_limits(1):
        main(**vars(parser.parse_args()))
