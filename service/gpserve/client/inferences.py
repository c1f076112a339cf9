"""The call that matches measurements."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpserve.client.connection import Connection, given
from gpserve.client.resources import path_of
from gpserve.schemas.inferences import Inference, Measurement


def infer(
    self: Connection,
    name: str,
    measurements: Sequence[Measurement | Mapping[str, Any]] | Measurement | Mapping[str, Any],
    *,
    discrepancy: bool | None = None,
    seed: int | None = None,
    fit: int | None = None,
) -> Inference:
    """The posterior of the inputs that no measurement gives.

    >>> seen = {"x": {"load": 5.0}, "y": {"stress": 212.0}, "y_std": {"stress": 4.0}}
    >>> client.infer("bracket", [seen]).parameters["thickness"]

    A curve may be an array, with NaN where it was not measured.
    """
    listed = list(measurements) if isinstance(measurements, Sequence) else [measurements]
    body = given({"measurements": listed, "discrepancy": discrepancy, "seed": seed})
    response = self.result("POST", f"{path_of(name)}/inferences", params={"fit": fit}, json=body)
    return Inference.model_validate_json(response.content)
