"""How the values of a field lie beside each other."""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from gpserve_engine.arrays import Floats, Indices

NARROWEST_ROW = 4
SAMPLED_RUNS = 20


@dataclass(frozen=True)
class Lattice:
    """A rectangular grid. Any other mesh is taken as one line, in the order given."""

    shape: tuple[int, ...]
    order: Indices  # (size,) the value at each node; the last axis runs fastest

    @classmethod
    def of(cls, values: Floats, coordinates: Floats | None) -> "Lattice":
        """From the coordinates (size, axes), or without them from the runs' values (n, size)."""
        size = values.shape[1]
        if coordinates is None:
            return cls(_apparent_shape(values[:: 1 + len(values) // SAMPLED_RUNS]), np.arange(size))
        shape = tuple(len(np.unique(axis)) for axis in coordinates.T)
        if prod(shape) == size == len(np.unique(coordinates, axis=0)):
            return cls(shape, np.lexsort(coordinates.T[::-1]))
        return cls((size,), np.arange(size))

    def thinned(self, most: int) -> tuple[Indices, "Lattice"]:
        """The values at evenly spaced nodes, `most` or fewer, and the lattice that they form."""
        shape = reduced(self.shape, most)
        strides = (slice(0, None, ceil(a / b)) for a, b in zip(self.shape, shape, strict=True))
        kept = self.order.reshape(self.shape)[tuple(strides)]
        return kept.ravel(), Lattice(kept.shape, np.arange(kept.size))


def reduced(shape: tuple[int, ...], most: int) -> tuple[int, ...]:
    """The shape with its longest axes cut down alike, to `most` nodes or fewer."""
    longest = max(shape)
    while prod(min(each, longest) for each in shape) > most:
        longest = int(0.95 * longest)
    return tuple(min(each, longest) for each in shape)


def _apparent_shape(values: Floats) -> tuple[int, ...]:
    """A flattened map shows its rows: values that are one row apart are much alike."""
    size, deviations = values.shape[1], values - values.mean(axis=0)

    def roughness(lag: int) -> float:
        return float(np.mean(np.square(deviations[:, lag:] - deviations[:, :-lag])))

    widths = [each for each in range(NARROWEST_ROW, size // 2 + 1) if size % each == 0]
    # A wave is also like itself a period on, but much less so than a step on.
    alike = max(np.mean(deviations**2) / 2, 10 * roughness(1)) if widths else 0.0
    rows = [each for each in widths if roughness(each) < min(roughness(each // 2) / 3, alike)]
    return (size // (width := min(rows, key=roughness)), width) if rows else (size,)
