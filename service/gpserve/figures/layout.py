"""Where the values of a field go on a plot: along a line, or over a plane. Any mesh will do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree, QhullError

from gpserve.schemas.rows import Matrix
from gpserve.schemas.surrogates import Output
from gpserve_engine.arrays import Flags, Indices

_COLUMNS = 1_000  # a curve of many more values is drawn by their extremes in each of these
_GAP = 4.0  # a triangle this many times as long as those around it spans a hole in the mesh


@dataclass(frozen=True)
class Line:
    axis: str
    order: Indices  # (size,) the field's points, from left to right
    at: Matrix  # (size,) their coordinates, in that order
    log: bool

    def columns(self) -> Indices:
        """Where in `order` each group of points starts that a plot cannot tell apart."""
        if len(self.at) <= 2 * _COLUMNS:
            return np.arange(len(self.at))
        space = np.geomspace if self.log else np.linspace
        edges = space(self.at[0], self.at[-1], _COLUMNS, endpoint=False)
        return np.unique(np.searchsorted(self.at, edges))

    def envelope(self, lower: Matrix, upper: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """Each column's place, least `lower` and greatest `upper`: so no peak is lost."""
        starts = self.columns()
        least = np.fmin.reduceat(lower[self.order], starts)
        return self.at[starts], least, np.fmax.reduceat(upper[self.order], starts)


@dataclass(frozen=True)
class Raster:
    axes: tuple[str, str]
    extent: tuple[float, float, float, float]  # left, right, bottom, top
    points: (
        Indices  # (rows, columns) the point nearest each pixel, bottom row first; -1 off the mesh
    )

    @property
    def aspect(self) -> float:
        """Height over width: true to scale, unless the axes differ so much that their units may."""
        left, right, bottom, top = self.extent
        ratio = (top - bottom) / (right - left)
        return ratio if 0.3 <= ratio <= 1.25 else 0.75

    def image(self, values: Matrix) -> Matrix:
        return np.where(self.points < 0, np.nan, values[self.points])


Layout = Line | Raster


def spans_decades(values: Matrix) -> bool:
    """Whether a linear axis would crowd most of these values against its left end."""
    return bool(values.min() > 0 and np.median(values) < values.max() / 10)


def coordinates_of(field: Output) -> dict[str, Matrix]:
    """Those that are declared, or else each point's index."""
    declared: Mapping[str, Sequence[float]] = field.coordinates or {"point": range(field.width)}
    return {axis: np.array(values, dtype=float) for axis, values in declared.items()}


def lay_out(coordinates: Mapping[str, Matrix], pixels: int = 360) -> Layout:
    """A plane if two axes vary, and a line if one does. Else the points go in their order."""
    varying = {axis: values for axis, values in coordinates.items() if np.ptp(values) > 0}
    if len(varying) == 2:
        try:
            return _raster(varying, pixels)
        except QhullError:  # they lie on a straight line
            varying.popitem()
    if len(varying) != 1:
        varying = {"point": np.arange(float(len(next(iter(coordinates.values())))))}
    ((axis, values),) = varying.items()
    order = np.argsort(values, kind="stable")
    return Line(axis, order, values[order], spans_decades(values))


def _raster(coordinates: Mapping[str, Matrix], pixels: int) -> Raster:
    (across, x), (up, y) = coordinates.items()
    unit = np.column_stack([(each - each.min()) / np.ptp(each) for each in (x, y)])
    centres = (np.arange(pixels) + 0.5) / pixels
    grid = np.stack(np.meshgrid(centres, centres), axis=-1)
    nearest = KDTree(unit).query(grid)[1]
    # A full grid has no holes, and is the slowest of all to triangulate.
    if len(np.unique(x)) * len(np.unique(y)) != len(np.unique(unit, axis=0)):
        nearest[~_is_on_mesh(unit, grid)] = -1
        column, row = np.minimum(unit * pixels, pixels - 1).astype(int).T
        nearest[row, column] = np.arange(len(unit))  # so that a lone point shows too
    return Raster((across, up), (x.min(), x.max(), y.min(), y.max()), nearest)


def _is_on_mesh(points: Matrix, places: Matrix) -> Flags:
    """Whether each place (..., 2) lies among the points, and not outside them or in a hole."""
    mesh = Delaunay(points)
    corners = points[mesh.simplices]
    lengths = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    finest = np.full(len(points), np.inf)  # of the triangles at each point
    np.minimum.at(finest, mesh.simplices, lengths[:, None])
    usual = np.zeros(len(points))  # the most of that among its neighbours: scattered points clump
    np.maximum.at(usual, mesh.simplices, finest[mesh.simplices].max(axis=1, keepdims=True))
    is_solid = lengths <= _GAP * usual[mesh.simplices].max(axis=1)
    return np.asarray(np.append(is_solid, False)[mesh.find_simplex(places)])
