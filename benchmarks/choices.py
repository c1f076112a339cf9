"""Categorical, integer and periodic inputs: python benchmarks/choices.py [large]

The peer is scikit-learn, with a column for each level and two for each period. For each problem it
is the better, with hindsight, of a fit to the raw values and one to their logs.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import peers
from accuracy import measure
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from gpserve_engine.arrays import Floats
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.gp.embedding import Embedding

Trait = Callable[[Floats, int], Floats]  # from levels and a number, a property between 0 and 1
INTEGER, ANGLE = InputType(is_integer=True), InputType(period=360)


def choice(count: int) -> InputType:
    return InputType(levels=tuple(f"level {k}" for k in range(count)))


@dataclass(frozen=True)
class Study:
    """Continuous inputs run from 1 to 2, and integers from 1 to 8."""

    types: tuple[InputType, ...]
    rows: int
    function: Callable[..., Floats]  # of a `Trait` and the columns
    noise: float = 0.0  # over the output's std

    def sample(self, count: int, seed: int, traits: Floats) -> tuple[Floats, Floats]:
        random = np.random.default_rng([seed, count])
        columns = [
            random.permutation(np.arange(count) % len(each.levels))
            if each.levels
            else random.integers(1, 9, count)
            if each.is_integer
            else random.uniform(*((0, each.period) if each.period else (1, 2)), count)
            for each in self.types
        ]
        x = np.column_stack(columns).astype(float)
        y = self.function(lambda levels, k: traits[k, levels.astype(int)], *x.T)
        return x, y + self.noise * y.std() * random.normal(size=count)


C = CONTINUOUS
STUDIES = {
    "offsets": Study((choice(6), C, C), 40, lambda t, m, a, b: 3 * t(m, 0) + np.sin(4 * a) * b),
    "one hidden property": Study(
        (choice(10), C, C), 60, lambda t, m, a, b: np.sin(3 * a + 3 * t(m, 0)) + b * t(m, 0) ** 2
    ),
    "two hidden properties": Study(
        (choice(12), C, C),
        96,
        lambda t, m, a, b: np.exp(-a * (0.3 + t(m, 0))) * np.cos(b * (1 + 3 * t(m, 1))),
    ),
    "signs": Study(
        (choice(8), C, C), 64, lambda t, m, a, b: (t(m, 0) - 0.5) * np.cos(5 * a * b) + b / 4
    ),
    "unrelated levels": Study(
        (choice(4), C, C),
        80,
        lambda t, m, a, b: np.sin(8 * t(m, 0) * a + 6 * t(m, 1) * b + 6 * t(m, 2)) + t(m, 3) * a,
    ),
    "idle choice": Study((choice(8), C, C), 40, lambda t, m, a, b: np.sin(3 * a * b) + a),
    "heat sink": Study(
        (choice(5), INTEGER, C, C),
        45,
        lambda t, m, n, a, b: 1 / (0.2 + n * a * np.tanh(b / np.sqrt(0.2 + 4 * t(m, 0)))),
    ),
    "two layers": Study(
        (choice(6), choice(7), C, C),
        70,
        lambda t, m, n, a, b: 1 / (a / (0.3 + t(m, 0)) + b / (0.3 + t(n, 1))) + t(m, 2) / 20,
    ),
    "three choices": Study(
        (choice(3), choice(4), choice(5), C, C),
        90,
        lambda t, k, m, n, a, b: np.sin(2 * a + 2 * t(k, 0) * t(m, 1)) * (b + t(n, 2)) ** 2,
    ),
    "switch": Study((choice(2), C, C, C), 36, lambda t, m, a, b, c: a * np.sin(2 * b + m) + c**2),
    "noisy": Study(
        (choice(8), C, C), 120, lambda t, m, a, b: np.cos(4 * a) * (1 + 2 * t(m, 0)) + b, 0.15
    ),
    "only choices": Study(
        (choice(8), choice(8)), 40, lambda t, m, n: np.hypot(0.3 + t(m, 0), t(n, 1)) ** 3
    ),
    "few runs": Study((choice(6), C, C), 18, lambda t, m, a, b: a**2 * (1 + t(m, 0)) + np.log(b)),
    "wind": Study(
        (ANGLE, C), 25, lambda t, w, a: a**2 * np.exp(np.cos(np.radians(w) - a)) + np.sin(3 * a)
    ),
    "laminate": Study(
        (ANGLE, choice(4), C),
        60,
        lambda t, w, m, a: a / (1 + (1 + 2 * t(m, 0)) * np.sin(np.radians(w)) ** 2),
    ),
}
LARGE = Study(
    (*[choice(20)] * 5, C, C, C),
    1_000,
    lambda t, i, j, k, m, n, a, b, c: (
        np.sin(2 * a + 2 * t(i, 0)) * (b + t(j, 1)) + t(k, 2) * t(m, 3) * c + t(n, 4) ** 2
    ),
)


def peer(study: Study, x: Floats, y: Floats, logs: bool) -> peers.Predictor:
    embedding, logged = Embedding.plain(study.types), [each.is_ordered for each in study.types]
    assert embedding is not None

    def columns(points: Floats) -> Floats:
        own = points[:, logged]
        return np.hstack([np.log(own) if logs else own, embedding.features.at(points)])

    is_log = logs and y.min() > 0
    fitted = peers.scikit_learn(columns(x), np.log(y) if is_log else y, noisy=study.noise > 0)

    def predict(points: Floats) -> tuple[Floats, Floats]:
        mean, std = fitted(columns(points))
        return (np.exp(mean), std * np.exp(mean)) if is_log else (mean, std)

    return predict


def compare(study: Study, seed: int, with_peer: bool = True) -> list[float]:
    """Our error, CRPS, coverages and seconds; and the better peer's error, CRPS and seconds."""
    traits = np.random.default_rng(seed).random((5, 20))
    (x, y), test = (study.sample(count, seed, traits) for count in (study.rows, 500))
    started = time.process_time()
    model = fit_model(Runs(x, y, input_types=study.types))
    seconds, found = time.process_time() - started, model.predict(test[0], 0.5)
    half = float(np.mean((found.lower <= test[1]) & (test[1] <= found.upper)))
    ours = [*measure(lambda _: (found.mean, found.std), *test), half, seconds]
    if not with_peer:
        return ours
    started = time.process_time()
    theirs = np.min([measure(peer(study, x, y, logs), *test) for logs in (False, True)], axis=0)
    return [*ours, theirs[0], theirs[1], (time.process_time() - started) / 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", nargs="?", choices=["large"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    asked = parser.parse_args()
    if asked.large:
        error, _, coverage, _, seconds = compare(LARGE, asked.seeds[0], with_peer=False)
        print(f"error {error:.2g} of the std, coverage {coverage:.1%}, {seconds:.0f} s")
        return
    print("| Problem | Error | CRPS | Worst | Coverage | Least | 50% interval | Time |")
    print("|---" * 8 + "|")
    results = {name: [compare(each, s) for s in asked.seeds] for name, each in STUDIES.items()}
    for name, rows in (results | {"all": [r for each in results.values() for r in each]}).items():
        error, crps, coverage, half, seconds, *theirs = np.transpose(rows)
        print(
            f"| {name} | {gmean(error / theirs[0]):.2f} | {gmean(crps / theirs[1]):.2f} "
            f"| {np.max(error / theirs[0]):.2f} | {coverage.mean():.1%} | {coverage.min():.1%} "
            f"| {half.mean():.0%} | {gmean(seconds / theirs[2]):.2f} |"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
