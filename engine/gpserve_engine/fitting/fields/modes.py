"""Principal components of the templates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import convolve1d

from gpserve_engine.arrays import Floats
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.gp.transforms import Log, Transform

MOST_MODES = 200
MOST_MODE_VALUES = 4_000_000  # a prediction reads them all
FAINTEST = 1e-6  # of the first mode's size
ROUND_OFF = 1e-14  # values are near 1
LEAST_EMPHASIS = 0.03
BINS = 9  # frequencies over which a spectrum is averaged
MOST_LEVERAGE = 0.8


@dataclass(frozen=True)
class Modes:
    centre: Floats  # (width,)
    shapes: Floats  # (k, width); orthogonal once multiplied by the emphasis
    emphasis: Floats  # (width,)

    @classmethod
    def none(cls, centre: Floats, transform: Transform) -> "Modes":
        """Under a log, large values have the more say: errors are judged in the user's units."""
        emphasis = np.ones_like(centre)
        if isinstance(transform, Log):
            slopes = transform.inverse_slope(centre)
            emphasis = np.maximum(slopes / slopes.max(), LEAST_EMPHASIS)
        return cls(centre, np.empty((0, len(centre))), emphasis)

    def __len__(self) -> int:
        return len(self.shapes)

    def part(self, modes: slice) -> "Modes":
        return replace(self, shapes=self.shapes[modes])

    def extended(self, templates: FieldRuns) -> "Modes":
        """With the principal components of what these modes leave of the templates.

        Each fidelity has the same say, whatever its number of runs and its units.
        """
        parts = []
        for level in (each for each in templates.levels if len(each)):
            spread = np.sqrt(np.sum(level.y.var(axis=0) * self.emphasis**2) * len(level))
            left = self.residuals(level.y) * self.emphasis
            left -= left.mean(axis=0)
            left /= max(spread, ROUND_OFF / FAINTEST * np.sqrt(left.size))
            parts.append(left)
        rows = np.vstack(parts) if len(parts) > 1 else parts[0]
        is_wide = rows.shape[1] > len(rows)
        variances, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
        count = min(int(np.sum(variances > FAINTEST**2)), most_modes(rows.shape[1]) - len(self))
        found = vectors[:, ::-1][:, :count].T
        if is_wide:
            found = np.linalg.qr((found @ rows).T)[0].T
        if not len(self) + count:  # the field is constant, and so is its one score
            found = np.full((1, rows.shape[1]), rows.shape[1] ** -0.5)
        # The sign is arbitrary, and must not depend on the library.
        found = found * np.sign(found @ np.linspace(1, 2, rows.shape[1]) + 1e-300)[:, None]
        return Modes(self.centre, np.vstack([self.shapes, found / self.emphasis]), self.emphasis)

    def smoothed(self, templates: FieldRuns) -> "Modes":
        """Less the white noise that the centre and the modes took from these runs."""
        count, weighted = len(templates), self.shapes * self.emphasis
        noise = np.sum((self.residuals(templates.y) * self.emphasis) ** 2) / len(self.centre)
        noise /= max(count - len(self) - 1, 1)
        squares = np.sum(self.scores(templates).stacked().y ** 2, axis=0) + 1e-300
        shapes = np.linalg.qr(_filtered(weighted, noise / squares[:, None]).T)[0].T
        centre = _filtered(self.centre[None], noise / count / np.mean(self.emphasis**2))[0]
        return Modes(centre, shapes / self.emphasis, self.emphasis)

    def scores(self, templates: FieldRuns) -> FieldRuns:
        stacked, duals = templates.stacked(), self._duals()
        noise = None if stacked.y_std is None else np.sqrt(stacked.y_std**2 @ duals**2)
        scores = (stacked.y - self.centre) @ duals
        is_round_off = np.abs(scores).max(axis=0) < ROUND_OFF * np.abs(duals).sum(axis=0)
        return templates.having(scores * ~is_round_off, noise)

    def residuals(self, templates: Floats) -> Floats:
        left = templates - self.centre
        if len(self):
            left -= left @ self._duals() @ self.shapes
        return left

    def left_out(self, templates: FieldRuns, *, is_smoothed: bool) -> Floats:
        """The variance (width,) of what the modes would leave of a new run of the dearest fidelity.

        The modes are a regression of the templates on their scores, so a run's leverage there
        says how far it has drawn them to itself. Smoothing undoes about half of that.
        """
        scores = self.scores(templates).stacked().y
        basis = np.linalg.qr(np.column_stack([np.ones(len(scores)), scores]))[0][-len(templates) :]
        leverage = np.minimum(np.vecdot(basis, basis), MOST_LEVERAGE)[:, None]
        squares = self.residuals(templates.y) ** 2
        return np.asarray(np.mean(squares / (1 - leverage) ** (1 if is_smoothed else 2), axis=0))

    def _duals(self) -> Floats:
        """What (width, k) a template's deviation is multiplied by to give its scores."""
        weighted = self.shapes * self.emphasis**2
        return np.asarray(weighted.T / np.vecdot(weighted, self.shapes))


def _filtered(rows: Floats, noise: Floats | float) -> Floats:
    """Wiener's filter along each row, for white noise of this variance.

    If the values are in no order, all frequencies stand out from the noise, and all are kept.
    """
    spectrum = dct(rows, norm="ortho")
    power = np.maximum(convolve1d(spectrum**2, np.full(BINS, 1 / BINS)), 1e-300)
    return np.asarray(idct(spectrum * np.maximum(1 - (2 * noise / power) ** 2, 0), norm="ortho"))


def most_modes(width: int) -> int:
    return min(MOST_MODES, MOST_MODE_VALUES // width)
