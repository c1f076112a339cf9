"""Small simulators of each kind of output, and the designs that engineers run them on.

They set the constants of screening, regimes, noise and support.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import uqtestfuns
from scipy.stats import qmc

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs


@dataclass(frozen=True)
class Simulator:
    box: list[tuple[float, float]]
    formula: Callable[..., Floats]  # of one column for each input
    noise: Callable[..., Floats | float] = lambda *columns: 0.0
    wrong: tuple[Callable[[float], float], ...] = ()  # each spoils one training run

    def run(self, unit: Floats, random: np.random.Generator) -> Runs:
        lower, upper = np.array(self.box, float).T
        x = lower + unit * (upper - lower)
        return Runs(x, self.formula(*x.T) + self.noise(*x.T) * random.normal(size=len(x)))

    def train(self, unit: Floats, random: np.random.Generator) -> Runs:
        runs = self.run(unit, random)
        for row, spoil in zip(random.permutation(len(runs)), self.wrong, strict=False):
            runs.y[row] = spoil(runs.y[row])
        return runs


def published(name: str, **options) -> Simulator:
    """One of UQTestFuns, over the middle 99% of each input."""
    function = getattr(uqtestfuns, name)(**options)
    box = [tuple(each.icdf(np.array([0.005, 0.995]))) for each in function.prob_input.marginals]
    return Simulator(box, lambda *columns: np.ravel(function(np.column_stack(columns))))


def fin(h, k, length, t):
    return np.sqrt(2 * h * k * t) * np.tanh(length * np.sqrt(2 * h / (k * t)))


def lift(angle, mach, camber):
    return (0.11 * angle + 8 * camber) / np.sqrt(1 - mach**2)


def pump(flow, speed, gap):
    return 30 * speed**2 - 12 * flow**2 + 4 * flow * speed - 6 * gap * np.sqrt(speed)


UNIT = [(0, 1)]
FIN = [(10, 100), (50, 400), (0.02, 0.1), (0.001, 0.004)]
WING = [(0, 18), (0.1, 0.6), (0, 0.04)]
PUMP = [(0.2, 1.2), (0.7, 1.3), (0, 1)]

KINDS: dict[str, dict[str, Simulator]] = {
    "smooth": {
        "fin": Simulator(FIN, fin),
        "pump": Simulator(PUMP, pump),
        "reactor": Simulator(
            [(300, 400), (1, 20), (0.5, 2)],
            lambda t, tau, c: c / (1 + tau * c * 1e5 * np.exp(-4800 / t)),
        ),
        "waves": Simulator(UNIT * 3, lambda a, b, c: np.sin(4 * a + b) * np.cos(3 * b) + c * a),
        **{name: published(name) for name in ("DetteCurved", "UndampedOscillator", "LimNonPoly")},
        **{name: published(name) for name in ("Flood", "Cheng2D", "Friedman6D", "Dette8D")},
    },
    "kink": {
        "column": Simulator(
            [(1, 4), (0.03, 0.06), (200, 400)],
            lambda span, r, strength: np.minimum(5e5 * (r / span) ** 2, strength) * r**2,
        ),
        "two modes": Simulator(
            [(1, 3), (1, 2), (0.5, 1), (1, 2)],
            lambda p, q, t, w: np.maximum(
                p / (w * t**2), 2.2 * np.hypot(q, p / 2) / (w**0.5 * t) - 1
            ),
        ),
        "mismatch": Simulator(UNIT * 2, lambda a, b: np.abs(np.sin(2 * a) - b**2 - 0.3) + a / 2),
        "three spots": Simulator(
            UNIT * 3,
            lambda a, b, c: np.max([2 * a + c**2, 1 + np.sin(2 * b) * c, 2.2 - a - b * b], axis=0),
        ),
        "FourBranch": published("FourBranch"),
    },
    "jump": {
        "stall": Simulator(
            WING, lambda a, m, c: np.where(a < 16 - 9 * m, lift(a, m, c), 0.9 + 0.01 * a + 3 * c)
        ),
        "snap": Simulator(
            UNIT * 2, lambda p, h: np.where(p > 0.3 + 0.5 * h**2, 2 + h + p / 3, p / (1 + h))
        ),
        "ignition": Simulator(
            UNIT * 4, lambda a, b, c, d: 300 + 50 * a + (a + b * c > 0.8) * (900 + 200 * d)
        ),
        "trip": Simulator(PUMP, lambda q, n, g: np.where(q < 0.9 * n, pump(q, n, g), 0.0)),
    },
    "bound": {
        "overflow": Simulator(
            UNIT * 3, lambda a, b, c: np.maximum(np.exp(a) * (1 + b) - 2.4 - c, 0)
        ),
        "impact": Simulator(
            [(1, 3), (1, 2), (0.8, 1.6)], lambda v, m, gap: np.maximum(v * m**0.5 / 2 - gap, 0) ** 2
        ),
        "valve": Simulator(UNIT * 3, lambda a, b, c: np.clip(2.5 * a * (1 + b) - c - 0.4, 0, 1)),
        "leak": Simulator(UNIT * 4, lambda a, b, c, d: (1 + d) * np.maximum(a + b - c, 0) ** 1.3),
    },
    "peak": {
        "filter": Simulator(
            [(0.5, 1.5), (5, 15)], lambda f, q: 1 / np.sqrt(1 + q**2 * (f - 1 / f) ** 2)
        ),
        "hot spot": Simulator(
            UNIT * 2, lambda a, b: a + b**2 + 3 * np.exp(-70 * ((a - 0.6) ** 2 + (b - 0.3) ** 2))
        ),
        "creep": Simulator(
            [(600, 900), (20, 200), (1, 2)], lambda t, s, g: s**4 / g**2 * np.exp(-2e4 / t)
        ),
        "front": Simulator(UNIT * 3, lambda a, b, c: np.tanh(12 * (a - 0.3 - 0.4 * b)) + c),
        "DampedOscillator": published("DampedOscillator"),
    },
    "wrong runs": {
        "crashed": Simulator(FIN, fin, wrong=(lambda y: -999, lambda y: 1e30)),
        "zeros": Simulator(PUMP, pump, wrong=(lambda y: 0,) * 3),
        "unconverged": Simulator(WING, lift, wrong=(lambda y: y + 0.8, lambda y: y - 1)),
        "wrong unit": Simulator(FIN, fin, lambda *x: 0.05, wrong=(lambda y: 10 * y,)),
    },
    "noise": {
        "even": Simulator(PUMP, pump, lambda *x: 1.0),
        "proportional": Simulator(FIN, fin, lambda *x: 0.05 * fin(*x)),
        "buffet": Simulator(WING, lift, lambda a, m, c: 0.005 + 0.3 * (a / 18) ** 4),
        "queue": Simulator(
            [(0.2, 0.9), (1, 2)], lambda u, s: s * u / (1 - u), lambda u, s: 0.02 / (1 - u) ** 2
        ),
    },
}


def one_at_a_time(rows: int, d: int, random: np.random.Generator) -> Floats:
    steps = np.linspace(0, 1, rows // d)
    return np.vstack([np.where(np.arange(d) == j, steps[:, None], 0.45) for j in range(d)])


def grid(rows: int, d: int, random: np.random.Generator) -> Floats:
    levels = np.linspace(0, 1, max(round(rows ** (1 / d)), 2))
    return random.permutation(list(product(levels, repeat=d)))[: 2 * rows]


def tied(rows: int, d: int, random: np.random.Generator) -> Floats:
    """The second input follows from the first."""
    unit = random.random((rows, d))
    unit[:, 1] = unit[:, 0] ** 1.5
    return unit


def sweeps(rows: int, d: int, random: np.random.Generator) -> Floats:
    """The first input is swept in each of a few runs, as time is."""
    unit = np.repeat(qmc.LatinHypercube(d, rng=random).random(rows // 10), 10, axis=0)
    unit[:, 0] = np.resize(np.linspace(0, 1, 10), len(unit))
    return unit


def converging(rows: int, d: int, random: np.random.Generator) -> Floats:
    """An optimiser's trail."""
    spread = np.minimum(1, 4 * 0.01 ** np.linspace(0, 1, rows))[:, None]
    return 0.6 + spread * (random.random((rows, d)) - 0.6)


DESIGNS: dict[str, Callable[[int, int, np.random.Generator], Floats]] = {
    "random": lambda rows, d, random: random.random((rows, d)),
    "Latin hypercube": lambda rows, d, random: qmc.LatinHypercube(d, rng=random).random(rows),
    "grid": grid,
    "one at a time": one_at_a_time,
    "tied inputs": tied,
    "sweeps": sweeps,
    "converging": converging,
}
