"""Draw sample paths. Small requests call these functions in the service's own process."""

import numpy as np

from gpserve.errors import InvalidError
from gpserve.fitted import FittedSurrogate
from gpserve.formats import npz_body
from gpserve.schemas.points import read_points
from gpserve.schemas.rows import Matrix
from gpserve.schemas.samples import SampleRequest
from gpserve.schemas.surrogates import Definition, Input
from gpserve.tasks import Array, File, Payload, Work, task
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


@task("samples_npz")
def draw_samples_as_npz(work: Work, request: SampleRequest) -> File:
    return File(npz_body.write(dict(draw_samples.run(work, request))), npz_body.MEDIA_TYPE)


def paths(
    definition: Definition, fitted: FittedSurrogate | None, request: SampleRequest
) -> dict[str, Matrix]:
    x = read_points(request.x, definition)
    # A stream of its own for each output, or their paths would rise and fall together.
    seeds = {name: request.seed + (k << 32) for k, name in enumerate(definition.output_names)}
    if fitted is None:
        points = _over_length_scales(x, definition, request)
        return {
            name: _described_prior(points, request, seeds[name], definition.output(name).size)
            for name in request.outputs or seeds
        }
    fitted.require_levels(definition, x)
    drawn = {}
    for name, model in fitted.only(request.outputs).models.items():
        draw = model.paths if request.source == "posterior" else model.prior_paths
        drawn[name] = draw(x, request.count, seeds[name])
    for name, values in drawn.items():
        if len(overflows := np.argwhere(~np.isfinite(values))):
            raise InvalidError(
                f"Row x[{overflows[0, 1]}] is so far from the data that a path of {name!r} "
                "overflows. Check its values and their units."
            )
    return drawn


def _described_prior(points: Matrix, request: SampleRequest, seed: int, size: int | None) -> Matrix:
    """It has no length scale along a field, so all points of a field share one path."""
    assert request.kernel is not None
    std = (request.variance or 1.0) ** 0.5
    drawn: Matrix = std * prior_paths(KERNELS[request.kernel], points, request.count, seed)
    return drawn if size is None else np.repeat(drawn[..., None], size, axis=-1)


def _over_length_scales(x: Matrix, definition: Definition, request: SampleRequest) -> Matrix:
    scales = request.length_scales or []
    if len(scales) != x.shape[1]:
        raise InvalidError(
            f"length_scales has {len(scales)} entries: "
            f"give one for each of the {x.shape[1]} inputs."
        )
    with np.errstate(over="ignore"):
        parts = [_placed(*each) for each in zip(definition.inputs, x.T, strict=True)]
        points = np.hstack(
            [(each - each[0]) / scale for each, scale in zip(parts, scales, strict=True)]
        )
    if len(far := np.argwhere(np.abs(points) > FAR)):
        raise InvalidError(
            f"Row x[{far[0, 0]}] is over {FAR:g} length scales from the first. Check the units."
        )
    return points


def _placed(declared: Input, column: Matrix) -> Matrix:
    """Coordinates (m, k) in which any two levels are 1 apart, and a period is a circle."""
    if declared.levels:
        return np.asarray((column[:, None] == np.unique(column)) / np.sqrt(2))
    if declared.period:
        radius = declared.period / (2 * np.pi)
        angle = column % declared.period / radius
        return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return column[:, None]
