"""The calls that ask a fit about points: predictions and sample paths."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

import numpy as np
import orjson

from gpserve.client.arrays import Predictions, read_members
from gpserve.client.connection import given
from gpserve.client.resources import listed, path_of
from gpserve.client.rows import Rows, from_points, to_points
from gpserve.client.suggestions import Suggesting
from gpserve.errors import InvalidError, TooLargeError
from gpserve.formats.npz_body import point_members
from gpserve.schemas.rows import Matrix
from gpserve.schemas.surrogates import Definition

_POINTS_A_REQUEST = 20_000
_JSON_VALUES = 2_000  # up to about this many in a request and its answer, text is quicker than .npz
_FIRST_GUESS = 100  # values for each point

T = TypeVar("T")


class Predicting(Suggesting):
    """The part of `Client` that predicts. By default the served fit answers."""

    def predict(
        self,
        name: str,
        x: Rows,
        *,
        level: float = 0.95,
        include_noise: bool = True,
        include: Sequence[Literal["gradient", "covariance"]] = (),
        mean_only: bool = False,
        outputs: Sequence[str] | None = None,
        fit: int | None = None,
    ) -> Predictions:
        """Predict at any number of points. They are sent in parts, which one fit answers."""
        options = {
            "level": level,
            "include_noise": include_noise,
            "include": list(include),
            "mean_only": mean_only,
            "outputs": outputs and listed(outputs),
        }
        return self._at(name, x, partial(self._predict, name, given(options), fit))

    def _predict(
        self,
        name: str,
        options: dict[str, Any],
        fit: int | None,
        x: Matrix,
        definition: Definition | None,
    ) -> Predictions:
        can_split = "covariance" not in options["include"]
        size = min(len(x), _POINTS_A_REQUEST) if can_split else len(x)
        answers, done = [], 0
        while done < len(x):
            try:
                answer = self._predict_part(name, options, fit, x[done : done + size], definition)
            except TooLargeError:  # the limits depend on the service and on the model
                if size == 1 or not can_split:
                    raise
                size //= 2
                continue
            answers.append(answer)
            fit, done = answer["fit"], done + size
        predictions = Predictions.joined(answers)
        values = sum(
            each.size for output in predictions.arrays().values() for each in output.values()
        )
        self._values_per_point[name] = (x.size + values) / len(x)
        return predictions

    @cached_property
    def _values_per_point(self) -> dict[str, float]:
        """In each surrogate's last prediction. Even one point of a field is worth a .npz file."""
        return {}

    def _predict_part(
        self,
        name: str,
        options: dict[str, Any],
        fit: int | None,
        x: Matrix,
        definition: Definition | None,
    ) -> Any:
        ask = partial(self.request, "POST", f"{path_of(name)}/predict", params={"fit": fit})
        if len(x) * self._values_per_point.get(name, _FIRST_GUESS) <= _JSON_VALUES:
            rows = from_points(x, definition) if definition else x
            return orjson.loads(ask(json={"x": rows, **options}).content)
        members = read_members(ask(arrays=_body(x, definition, options), wants_arrays=True).content)
        answer: dict[str, Any] = {
            "fit": int(members.pop("fit")),
            "extrapolated": members.pop("extrapolated"),
            "outputs": {},
        }
        for path, values in members.items():
            output, _, quantity = path.removeprefix("outputs/").rpartition("/")
            answer["outputs"].setdefault(output, {})[quantity] = values
        return answer

    def _at(self, name: str, x: Rows, ask: Callable[[Matrix, Definition | None], T]) -> T:
        """Plain numbers have nothing to match by name, and need the definition only for levels."""
        if (plain := _plain_points(x)) is not None:
            with suppress(InvalidError):
                return ask(plain, None)
        definition = self.definition(name)
        return ask(to_points(x, definition), definition)

    def samples(
        self,
        name: str,
        x: Rows,
        count: int,
        *,
        source: Literal["posterior", "prior"] = "posterior",
        seed: int | None = None,
        outputs: Sequence[str] | None = None,
        fit: int | None = None,
        **prior: Any,
    ) -> dict[str, Matrix]:
        """Each output's paths: (count, points), or of a field (count, points, size).

        `kernel` and `length_scales` describe a prior.
        """
        options = {
            "count": count,
            "source": source,
            "seed": seed,
            "outputs": outputs and listed(outputs),
            **prior,
        }
        ask = partial(self.result, "POST", f"{path_of(name)}/samples", params={"fit": fit})
        response = self._at(
            name, x, lambda x, known: ask(arrays=_body(x, known, options), wants_arrays=True)
        )
        members = read_members(response.content)
        return {
            path.removeprefix("outputs/"): each for path, each in members.items() if path != "fit"
        }


def _plain_points(x: Rows) -> Matrix | None:
    """An array or lists of numbers, if they are rows and all finite."""
    if not isinstance(x, np.ndarray | list | tuple):
        return None
    try:
        array = np.asarray(x)
    except ValueError:  # rows of several lengths
        return None
    is_plain = array.ndim == 2 and array.size and array.dtype.kind in "fiu"
    return array.astype(float, copy=False) if is_plain and np.isfinite(array).all() else None


def _body(x: Matrix, definition: Definition | None, options: dict[str, Any]) -> dict[str, Any]:
    return {"x": point_members(x, definition) if definition else x, **options}
