"""The beam surrogate that `gpserve serve --demo` provides."""

import logging

import numpy as np
from anyio import to_thread

from gpserve.errors import ServiceError
from gpserve.runtime.node import Node
from gpserve.schemas.distributions import Normal
from gpserve.schemas.evaluations import Split
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import Batch
from gpserve.schemas.surrogates import Definition, Input, Output
from gpserve.usecases import evaluations, fits, surrogates
from gpserve_engine.data import beam

log = logging.getLogger(__name__)

BEAM = Definition(
    name="beam",
    description=(
        "A cantilever beam whose stiffness is a random field of three terms, with the data of "
        "PyApprox's tutorial on Gaussian processes."
    ),
    inputs=[
        Input(name=f"xi{term}", distribution=Normal(type="normal", mean=0.0, std=1.0))
        for term in (1, 2, 3)
    ],
    outputs=[Output(name="tip_deflection")],
)

_KEY = "demo"  # makes each step happen once, however many nodes start and however often


async def ensure(node: Node) -> None:
    """Make sure that a fitted surrogate `beam` exists. One that a user has made is left alone."""
    try:
        number = await to_thread.run_sync(_request_fit, node)
        if number is not None and node.settings.worker:
            fit = await fits.wait_for(node, BEAM.name, number, 60)
            if fit.state != "succeeded":
                log.warning("The demo's fit is not ready", extra={"state": fit.state})
    except ServiceError as error:
        log.warning("The demo was not set up: %s", error)


def _request_fit(node: Node) -> int | None:
    """The fit to wait for, if any. Each step is skipped if it has been done."""
    if any(s.name == BEAM.name and s.served_fit for s in surrogates.get_all(node)):
        return None
    surrogates.create(node, BEAM, _KEY)
    _add(node, "train", seed=42, count=80)
    _add(node, "test", seed=123, count=500)
    latest = fits.page(node, BEAM.name, limit=1).items
    if latest and latest[0].state not in ("failed", "cancelled"):
        return latest[0].number
    return fits.start(node, BEAM.name, FitRequest(), f"{_KEY} {latest[0].number if latest else 0}")


def _add(node: Node, split: Split, seed: int, count: int) -> None:
    if getattr(surrogates.get(node, BEAM.name).evaluations, split) == 0:
        x = beam.tutorial_points(seed, count)
        batch = Batch(x, np.column_stack([beam.evaluate(x)["tip_deflection"]]))
        evaluations.add(node, BEAM.name, split, lambda _: batch, f"{_KEY} {split}")
