"""Does the learning curve's forecast come true?

    python benchmarks/forecasts.py

From 40 runs and no test set, the service forecasts the gain from twice the runs, and the runs that
halve the error. Default fits to larger designs, scored on 2,000 fresh runs, show what happens.
"""

import numpy as np
from verdicts import PROBLEMS, draw

from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.forecast import forecast
from gpserve_engine.diagnostics.learning_curve import learning_curve
from gpserve_engine.diagnostics.validation import noise_level, rms
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions

SIZES = np.array([40, 57, 80, 113, 160, 320])  # the forecast is made at the first
SEEDS = range(3)


def true_errors(problem):
    """The test error at each size, as a geometric mean over designs."""

    def error(count, seed):
        train, test = draw(problem, count, seed)
        return rms(test.y - fit_model(train).mean(test.x))

    return np.exp([np.mean([np.log(error(count, seed)) for seed in SEEDS]) for count in SIZES])


def runs_to_halve(errors):
    falling = np.minimum.accumulate(errors)
    if falling[-1] > errors[0] / 2:
        return np.inf
    return np.exp(np.interp(-np.log(errors[0] / 2), -np.log(falling), np.log(SIZES)))


def main():
    misses, held, unhelpful = [], [], []
    print(f"{'':20}{'error at 2N / at N':>20}{'runs that halve it':>32}")
    for problem in PROBLEMS:
        runs = draw(problem, SIZES[0], seed=100)[0].usable()
        curve = learning_curve(runs, FitOptions())
        model = fit_model(runs)
        validated = rms(cross_validate(model, FitOptions()).held_out.errors)
        said = forecast(curve, *runs.x.shape, noise_level(model), None, validated)
        errors = true_errors(problem)
        gain, needed = errors[2] / errors[0], runs_to_halve(errors)
        if not said.more_runs_help:
            unhelpful.append(gain)
            print(f"{problem[0]:20}{'no gain':>10}{gain:10.2f}{'':22}{needed:10.0f}")
            continue
        value, lower, upper = (each or np.inf for each in vars(said.runs_needed).values())
        misses.append(abs(np.log(2**-said.rate / gain)))
        held.append(lower <= needed <= upper or (needed == np.inf and upper > SIZES[-1]))
        span = f"{value:.0f} ({lower:.0f} to {upper:.0f})"
        print(f"{problem[0]:20}{2**-said.rate:10.2f}{gain:10.2f}{span:>22}{needed:10.0f}")
    print(f"\nThe gain from doubling is off by a median factor of {np.exp(np.median(misses)):.2f}.")
    print(f"The range of runs holds the truth in {sum(held)} of {len(held)} forecasts.")
    print(f"Where no gain was forecast, doubling left {np.round(unhelpful, 2)} of the error.")


if __name__ == "__main__":
    main()
