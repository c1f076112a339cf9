"""How a point correlates with the runs' values and derivatives, as nodes of an ONNX graph."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from gpserve.formats.onnx_graph import Tensor, add_up, side_by_side
from gpserve_engine.gp import kernels
from gpserve_engine.gp.enhanced import EnhancedPosterior

Profile = Callable[[Tensor], Tensor]


def correlations(posterior: EnhancedPosterior, points: Tensor, profile: Profile) -> Tensor:
    """`EnhancedPosterior.cross`, with `Kernel.slopes`."""
    kernel, decay = posterior.kernel, _DECAYS[posterior.kernel.profile]
    gaps = points.op("Unsqueeze", [2]) - posterior.points.T  # (m, D, n)
    if isinstance(kernel, kernels.Product):
        squared = gaps.square()
        own = profile(squared)
        factors = own * (1 - kernel.floor) + kernel.floor
        values = factors.op("ReduceProd", axes=[1])
        slopes = gaps * (decay(squared, own) / factors) * (values * (1 - kernel.floor))
    else:
        squared = gaps.square().sum(1)
        values = profile(squared)
        slopes = gaps * decay(squared, values)
    return side_by_side([values.op("Flatten"), _along(posterior, slopes.op("Flatten"))])


def _along(posterior: EnhancedPosterior, slopes: Tensor) -> Tensor:
    """`Partials.along`, for slopes (m, D n). A derivative moves one axis, or a circle's two."""
    partials = posterior.partials
    directions = partials.directions[:, partials.runs] * (
        partials.owners[:, None] == partials.inputs
    )
    most = np.count_nonzero(directions, axis=0).max()
    return add_up(
        [
            slopes.op("Gather", (axes * len(posterior.points) + partials.runs).tolist(), axis=1)
            * directions[axes, np.arange(len(partials))]
            for axes in np.argsort(-np.abs(directions), axis=0)[:most]
        ]
    )


def _matern52(squared: Tensor, value: Tensor) -> Tensor:
    linear = squared.sqrt() * sqrt(5) + 1
    return value * linear / (linear * 0.6 + squared)


# -2 dk/d(r^2), from r^2 and k.
_DECAYS: dict[kernels.Profile, Callable[[Tensor, Tensor], Tensor]] = {
    kernels.squared_exponential: lambda squared, value: value,
    kernels.matern52: _matern52,
    kernels.matern32: lambda squared, value: value * 3 / (squared.sqrt() * sqrt(3) + 1),
}
