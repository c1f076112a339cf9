"""Draw sample paths. Small requests call these functions in the service's own process."""

import numpy as np

from gpserve.errors import InvalidError
from gpserve.fitted import FittedSurrogate
from gpserve.schemas.rows import Matrix, as_matrix
from gpserve.schemas.samples import SampleRequest
from gpserve.schemas.surrogates import Definition
from gpserve.tasks import Array, Payload, Work, task
from gpserve_engine.gp.kernels import FAR, KERNELS
from gpserve_engine.gp.sampling import prior_paths


class Paths(Payload):
    """`schemas.samples.Samples`, with arrays for its lists."""

    fit: int | None
    outputs: dict[str, Array]


@task("samples")
def draw_samples(work: Work, request: SampleRequest) -> Paths:
    if work.fit is None:
        return Paths(fit=None, outputs=paths(work.definition, None, request))
    return Paths(fit=work.fit.number, outputs=paths(work.definition, work.fitted, request))


def paths(
    definition: Definition, fitted: FittedSurrogate | None, request: SampleRequest
) -> dict[str, Matrix]:
    x = as_matrix(request.x, definition.input_names, "x")
    # A stream of its own for each output, or their paths would rise and fall together.
    seeds = {name: request.seed + (k << 32) for k, name in enumerate(definition.output_names)}
    if fitted is None:
        assert request.kernel is not None
        points, std = _over_length_scales(x, request), (request.variance or 1.0) ** 0.5
        return {
            name: std * prior_paths(KERNELS[request.kernel], points, request.count, seed)
            for name, seed in seeds.items()
        }
    drawn = {}
    for name, model in fitted.models.items():
        draw = model.paths if request.source == "posterior" else model.prior_paths
        drawn[name] = draw(x, request.count, seeds[name])
    for name, values in drawn.items():
        if len(overflows := np.argwhere(~np.isfinite(values))):
            raise InvalidError(
                f"Row x[{overflows[0, 1]}] is so far from the data that a path of {name!r} "
                "overflows. Check its values and their units."
            )
    return drawn


def _over_length_scales(x: Matrix, request: SampleRequest) -> Matrix:
    scales = np.array(request.length_scales)
    if len(scales) != x.shape[1]:
        raise InvalidError(
            f"length_scales has {len(scales)} entries: "
            f"give one for each of the {x.shape[1]} inputs."
        )
    with np.errstate(over="ignore"):
        points: Matrix = (x - x[0]) / scales
    if len(far := np.argwhere(np.abs(points) > FAR)):
        raise InvalidError(
            f"Row x[{far[0, 0]}] is over {FAR:g} length scales from the first. Check the units."
        )
    return points
