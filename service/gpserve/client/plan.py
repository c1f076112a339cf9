"""What a loop is to achieve, and whether it has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from gpserve.client.connection import as_json
from gpserve.errors import InvalidError
from gpserve.schemas.fits import Fit, FitRequest
from gpserve.schemas.suggestions import SPACE_FILLING, NewSuggestions
from gpserve.schemas.surrogates import Definition
from gpserve.schemas.validating import validated
from gpserve.schemas.validation import Metric

Stop = Literal["budget", "target_error", "stalled", "failing", "exhausted"]

_OF_ANY_STRATEGY = {"seed", "fidelity", "keep_relations", "expires_in"}


@dataclass(frozen=True)
class Learned:
    """Where the loop stands."""

    fit: Fit | None  # the latest; None while too few runs have succeeded
    runs: int  # made by this loop, the failed ones too
    failed: int
    error: float | None  # of the worst output; measured only if there is a target
    stopped: Stop | None


@dataclass(frozen=True)
class Plan:
    goal: Mapping[str, Any]  # the fields of a request for suggestions, but its count
    budget: int | None = None
    target_error: float | None = None
    metric: Metric = "nrmse"
    batch: int = 5
    initial: int | None = None
    parallel: int = 1
    gradients: bool = False
    fit_options: Mapping[str, Any] = field(default_factory=dict)

    def check(self, definition: Definition) -> None:
        """Refuse now what the service would refuse only after the first runs were paid for."""
        if self.budget is None and self.target_error is None:
            raise InvalidError("Give a budget of runs, a target_error, or both.")
        for name in ("budget", "target_error", "parallel"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InvalidError(f"The {name} must be positive.")
        validated(FitRequest, orjson.loads(as_json(dict(self.fit_options))))
        goal = validated(NewSuggestions, self.request(self.batch, has_fit=True))
        goal.check(definition)
        is_cheap = goal.fidelity and goal.fidelity not in (definition.fidelities or [])[-1:]
        if is_cheap and self.budget is None:
            raise InvalidError("Only runs at the last fidelity can reach a target. Give a budget.")
        if self.gradients and (
            definition.fidelities or definition.field_names == definition.output_names
        ):
            raise InvalidError(
                "Gradients are not supported for a field, or together with fidelities."
            )

    @property
    def is_seeking(self) -> bool:
        """Whether the next point depends much on the values of the last."""
        explores = self.goal.get("strategy") in (None, "ivar", "cholesky", *SPACE_FILLING)
        return not explores or bool(self.goal.keys() - _OF_ANY_STRATEGY - {"strategy", "output"})

    def request(self, count: int, *, has_fit: bool) -> dict[str, Any]:
        """A request for suggestions, as plain data. With no fit, the points fill the space."""
        common = {name: self.goal[name] for name in self.goal.keys() & _OF_ANY_STRATEGY}
        goal = self.goal if has_fit else common | {"strategy": "sobol"}
        return dict(orjson.loads(as_json({**goal, "count": count})))
