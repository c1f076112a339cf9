"""Predict from an archive, with no service."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal

from gpserve.client.arrays import OutputPrediction, Predictions
from gpserve.client.resources import listed
from gpserve.client.rows import Rows, to_points
from gpserve.errors import InvalidError
from gpserve.fitted import FittedSurrogate
from gpserve.formats.archive import read_archive
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Limits


@dataclass(frozen=True)
class LoadedSurrogate:
    """One fit of a surrogate, in this process."""

    definition: Definition
    fit: int
    fitted: FittedSurrogate = field(repr=False)

    def predict(
        self,
        x: Rows,
        *,
        level: float = 0.95,
        include_noise: bool = True,
        include: Sequence[Literal["gradient", "covariance"]] = (),
        mean_only: bool = False,
        outputs: Sequence[str] | None = None,
    ) -> Predictions:
        """As `Client.predict`, and with the same results."""
        points = to_points(x, self.definition)
        fitted = self.fitted.only(listed(outputs) if outputs else None)
        fitted.require_levels(self.definition, points)
        if not 0 < level < 1:
            raise InvalidError(f"level is {level}. It must be between 0 and 1, such as 0.95.")
        if not set(include) <= {"gradient", "covariance"}:
            raise InvalidError("include is a list that may hold 'gradient' and 'covariance'.")
        found = fitted.predict(
            points, level=level, include_noise=include_noise, include=include, mean_only=mean_only
        )
        by_output = {name: OutputPrediction(**arrays) for name, arrays in found.items()}
        return Predictions(self.fit, fitted.extrapolated(points), by_output)


def load(path: str | PathLike[str], *, fit: int | None = None) -> LoadedSurrogate:
    """Open an archive at `fit`; by default at the pinned one, else the newest that went live."""
    settings, file = Limits(), Path(path)
    settings.enforce("max_archive_bytes", file.stat().st_size, "bytes", "Export a single fit")
    archive = read_archive(file.read_bytes(), settings)
    number = archive.served(fit)
    return LoadedSurrogate(archive.manifest.definition, number, archive.fitted(number, settings))
