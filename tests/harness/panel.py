"""One simulator, which can be declared with any mix of choices, a field, fidelities and gradients.

Its points are arrays that hold the index of a level, as ONNX and UM-Bridge take them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

METALS, STIFFNESS = ["steel", "cast iron", "Ti-6Al-4V"], np.array([1.0, 1.5, 0.7])
POSITIONS = np.linspace(0, 1, 6)


def _uniform(lower, upper):
    return {"distribution": {"type": "uniform", "lower": lower, "upper": upper}}


_LOAD, _SPAN = {"name": "load"} | _uniform(0, 1), {"name": "span"} | _uniform(0, 1)
_CHOICES = [
    {"name": "metal", "type": "categorical", "levels": METALS},
    {"name": "ribs", "type": "integer"} | _uniform(1, 4),
    {"name": "angle", "period": 360} | _uniform(0, 360),
]


@dataclass(frozen=True)
class Panel:
    choices: bool = False
    field: bool = False
    fidelities: bool = False
    gradients: bool = False

    def __str__(self):
        return "-".join(kind for kind, present in vars(self).items() if present)

    @property
    def inputs(self):
        return [_LOAD, *_CHOICES] if self.choices else [_LOAD, _SPAN]

    @property
    def names(self):
        return [each["name"] for each in self.inputs]

    @property
    def shape(self):
        """That of the output at one point."""
        return POSITIONS.shape if self.field else ()

    def definition(self, name):
        axes = {"coordinates": {"s": POSITIONS.tolist()}} if self.field else {}
        levels = {"fidelities": ["coarse", "fine"], "costs": [1, 10]} if self.fidelities else {}
        return {"name": name, "inputs": self.inputs, "outputs": [{"name": "sag"} | axes], **levels}

    def points(self, count, seed):
        return self.from_unit_cube(qmc.LatinHypercube(len(self.inputs), seed=seed).random(count))

    def from_unit_cube(self, u):
        if not self.choices:
            return u
        return np.c_[u[:, 0], np.floor(3 * u[:, 1]), 1 + np.floor(4 * u[:, 2]), 360 * u[:, 3]]

    def sag(self, x, fidelity="fine"):
        """(n,), or for a field (n, size)."""
        load, rest = x[:, 0], x[:, 1] ** 2
        if self.choices:
            rest = (
                STIFFNESS[x[:, 1].astype(int)] + 0.1 * x[:, 2] + 0.3 * np.sin(np.radians(x[:, 3]))
            )
        bent = np.sin(2.5 * load)
        if fidelity == "coarse":
            bent, rest = 0.8 * bent + 0.2 * load, 0.8 * rest
        if self.field:
            return 1 + np.outer(bent, POSITIONS) + np.outer(rest, 1 - POSITIONS**2 / 2)
        return 1 + bent + rest

    def slopes(self, x):
        """(n, inputs), by central differences, with NaN for the metal."""
        slopes = np.full(x.shape, np.nan)
        for j, step in enumerate(1e-5 * np.eye(len(self.inputs))):
            if self.names[j] != "metal":
                slopes[:, j] = (self.sag(x + step) - self.sag(x - step)) / 2e-5
        return slopes

    def rows(self, x):
        """As JSON has them."""
        if not self.choices:
            return x.tolist()
        return [[load, METALS[int(k)], int(ribs), angle] for load, k, ribs, angle in x.tolist()]

    def read(self, rows):
        return np.array([[METALS.index(c) if c in METALS else c for c in row] for row in rows])

    def batches(self):
        """The training runs of each fidelity, as bodies of requests."""
        few = self.fidelities or self.gradients
        counts = {"coarse": 16 * self.fidelities, "fine": 10 if few else 14}
        return [
            self.batch(self.points(count * (2 if self.choices else 1), seed), fidelity)
            for seed, (fidelity, count) in enumerate(counts.items())
            if count
        ]

    def batch(self, x, fidelity="fine"):
        body = {"x": self.rows(x), "y": self.sag(x, fidelity)[:, None].tolist()}
        if self.fidelities:
            body["fidelity"] = fidelity
        if self.gradients:
            slopes = self.slopes(x)[:, None]
            body["gradients"] = np.where(np.isnan(slopes), None, slopes).tolist()
        return body

    def table(self):
        """The same runs as CSV."""
        header = self.names + ([f"sag[s={s}]" for s in POSITIONS] if self.field else ["sag"])
        sloped = [j for j, name in enumerate(self.names) if self.gradients and name != "metal"]
        header += [f"d(sag)/d({self.names[j]})" for j in sloped] + ["fidelity"] * self.fidelities
        lines = [header]
        for body in self.batches():
            for row, (x, y) in enumerate(zip(body["x"], body["y"], strict=True)):
                slopes = [body["gradients"][row][0][j] for j in sloped]
                fidelity = [body["fidelity"]] if self.fidelities else []
                lines.append([*x, *np.ravel(y).tolist(), *slopes, *fidelity])
        return "".join(",".join(map(str, line)) + "\n" for line in lines)
