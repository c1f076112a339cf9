"""Design problems whose best answers are known. Each output is a function of points (n, inputs)."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from moocore import hypervolume
from scipy.optimize import minimize
from scipy.stats import qmc

from gpserve import Client
from gpserve.schemas.optimum import Optimum

# Density, Young's modulus and allowed stress, in kg, mm and N.
METALS = {
    "steel": (7.85e-6, 210e3, 235.0),
    "aluminium": (2.7e-6, 70e3, 160.0),
    "titanium": (4.43e-6, 114e3, 550.0),
}
# Allowed stress, Young's and the shear modulus, and the prices of weld and bar, in inches and psi.
BARS = {
    "steel": (30e3, 30e6, 12e6, 0.1047, 0.0481),
    "cast iron": (8e3, 14e6, 6e6, 0.0489, 0.0224),
    "aluminium": (5e3, 10e6, 4e6, 0.5235, 0.2405),
    "brass": (8e3, 16e6, 6e6, 0.5584, 0.2566),
}


@dataclass(frozen=True)
class Problem:
    """The first `objectives` outputs are minimised, and the others must stay below `limit`."""

    ranges: dict[str, tuple[float, float]]
    outputs: list[str]
    evaluate: Callable[[np.ndarray], np.ndarray]  # a material, if there are any, is the last column
    objectives: int = 1
    limit: float = 1.0
    materials: list[str] = field(default_factory=list)
    reference: tuple[float, ...] = ()  # from which hypervolumes are measured
    best_volume: float = 0.0

    @property
    def budget(self) -> int:
        return 60 if self.objectives == 1 else 50

    @property
    def inputs(self) -> list[dict]:
        found = [
            {"name": name, "distribution": {"type": "uniform", "lower": lower, "upper": upper}}
            for name, (lower, upper) in self.ranges.items()
        ]
        material = {"name": "material", "type": "categorical", "levels": self.materials}
        return [*found, material] if self.materials else found

    @property
    def goal(self) -> dict:
        goals, limited = self.outputs[: self.objectives], self.outputs[self.objectives :]
        return {
            "objectives": [{"output": each, "goal": "minimise"} for each in goals],
            "constraints": [{"output": each, "upper": self.limit} for each in limited],
        }

    def at(self, rows: list) -> np.ndarray:
        """The outputs at rows as the service writes them."""
        x = [[self.materials.index(k) if isinstance(k, str) else k for k in row] for row in rows]
        return self.evaluate(np.array(x, dtype=float))

    def feasible_objectives(self, rows: list) -> np.ndarray:
        y = self.at(rows)
        return y[(y[:, self.objectives :] <= self.limit).all(axis=1), : self.objectives]

    def gap(self, rows: list) -> float:
        """Of the feasible rows: to the best hypervolume, or as a share of the least value."""
        found = self.feasible_objectives(rows)
        if self.objectives > 1:
            return self.best_volume - hypervolume(found, ref=self.reference)
        return found.min(initial=np.inf) / self.least - 1

    @cached_property
    def least(self) -> float:
        """By SLSQP on the true function, from several starts for each material."""
        bounds, least = list(self.ranges.values()), np.inf
        starts = qmc.scale(qmc.Sobol(len(bounds), rng=0).random(8), *np.transpose(bounds))
        for material in range(len(self.materials)):

            def y(x: np.ndarray, material: int = material) -> np.ndarray:
                return self.evaluate(np.append(x, material)[None])[0]

            holds = {"type": "ineq", "fun": lambda x: np.log(self.limit / y(x)[1:])}
            for start in starts:
                found = minimize(lambda x: y(x)[0], start, bounds=bounds, constraints=holds)
                least = min(least, found.fun) if found.success else least
        return least


def search(
    client: Client, problem: Problem, budget: int | None = None, batch: int = 1, seed: int = 0
) -> tuple[list, Optimum]:
    """The inputs of the runs that the loop makes, and the optimum that it ends with."""
    name, runs = client.create(uuid.uuid4().hex, problem.inputs, problem.outputs).name, []

    def simulate(x: np.ndarray) -> np.ndarray:
        runs.append(x)
        return problem.at([x])[0]

    effort = {"budget": budget or problem.budget, "initial": 2 * len(problem.inputs) + 2}
    client.learn(name, simulate, batch=batch, seed=seed, **effort, **problem.goal)
    return runs, client.optimum(name, **problem.goal)


def _box_beam(x: np.ndarray) -> np.ndarray:
    """A hollow cantilever of 1 m under 4 kN: its mass, and how much of three limits it uses."""
    width, height, wall, material = x.T
    density, modulus, allowed = np.array(list(METALS.values()))[material.astype(int)].T
    area = width * height - (width - 2 * wall) * (height - 2 * wall)
    inertia = (width * height**3 - (width - 2 * wall) * (height - 2 * wall) ** 3) / 12
    stress = 4e6 * height / 2 / inertia
    buckling = 3.6 * modulus * (wall / width) ** 2 / 8
    deflection = 4e12 / (3 * modulus * inertia)
    return np.c_[1e3 * density * area, stress / allowed, deflection / 14, stress / buckling]


def _welded_beam(x: np.ndarray) -> np.ndarray:
    """A bar welded to a wall under 6,000 lb: its cost, and how much of four limits it uses."""
    weld, length, height, width, material = x.T
    allowed, modulus, shear, of_weld, of_bar = np.array(list(BARS.values()))[material.astype(int)].T
    cost = (1 + of_weld) * weld**2 * length + of_bar * height * width * (14 + length)
    direct, radius = 6e3 / (2**0.5 * weld * length), np.hypot(length, weld + height) / 2
    polar = 2**0.5 * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    twist = 6e3 * (14 + length / 2) * radius / polar
    in_weld = np.sqrt(direct**2 + direct * twist * length / radius + twist**2) / (0.577 * allowed)
    bending = 6 * 6e3 * 14 / (width * height**2) / allowed
    deflection = 4 * 6e3 * 14**3 / (modulus * height**3 * width) / 0.25
    critical = 4.013 * np.sqrt(modulus * shear) * height * width**3 / 6 / 14**2
    critical *= 1 - height / 28 * np.sqrt(modulus / (4 * shear))
    return np.c_[cost, in_weld, bending, deflection, 6e3 / critical]


def _branin_currin(x: np.ndarray) -> np.ndarray:
    (u, v), a, b = x.T, 15 * x[:, 0] - 5, 15 * x[:, 1]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    ratio = np.polyval([2300, 1900, 2092, 60], u) / np.polyval([100, 500, 4, 20], u)
    return np.c_[
        valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10,
        -np.expm1(-0.5 / np.maximum(v, 1e-12)) * ratio,
    ]


def _c2_dtlz2(x: np.ndarray) -> np.ndarray:
    """A quarter circle, of which only the ends and the middle are feasible."""
    radius, angle = 1 + np.square(x[:, 1:] - 0.5).sum(axis=1), x[:, 0] * np.pi / 2
    f = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    centres = np.array([[1, 0], [0, 1], [0.5**0.5, 0.5**0.5]])
    outside = np.square(f[:, None] - centres).sum(axis=2) - 0.2**2 * np.array([1, 1, 2])
    return np.c_[f, outside.min(axis=1)]


PROBLEMS = {
    "box_beam": Problem(
        {"width": (30, 90), "height": (50, 130), "wall": (1.5, 8)},
        ["mass", "stress", "deflection", "buckling"],
        _box_beam,
        materials=list(METALS),
    ),
    "welded_beam": Problem(
        {"weld": (0.125, 1), "length": (1, 10), "height": (2, 10), "width": (0.125, 1)},
        ["cost", "shear", "bending", "deflection", "buckling"],
        _welded_beam,
        materials=list(BARS),
    ),
    # The references and the best volumes are BoTorch's.
    "branin_currin": Problem(
        dict.fromkeys(["u", "v"], (0, 1)),
        ["branin", "currin"],
        _branin_currin,
        objectives=2,
        reference=(18, 6),
        best_volume=59.36011874867746,
    ),
    "c2_dtlz2": Problem(
        dict.fromkeys(["a", "b", "c", "d"], (0, 1)),
        ["f1", "f2", "outside"],
        _c2_dtlz2,
        objectives=2,
        limit=0.0,
        reference=(1.1, 1.1),
        best_volume=0.3996406303723544,
    ),
}
