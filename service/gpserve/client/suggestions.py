"""The calls that ask what to run next."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpserve.client.arrays import SuggestedPoints
from gpserve.client.connection import given
from gpserve.client.evaluations import Evaluations
from gpserve.client.resources import path_of
from gpserve.schemas.inferences import Measurement
from gpserve.schemas.optimum import Optimum
from gpserve.schemas.suggestions import Released, Strategy, SuggestionPage


class Suggesting(Evaluations):
    """The part of `Client` that reserves points to run, and finds the best design."""

    def suggest(
        self,
        name: str,
        count: int,
        *,
        strategy: Strategy | None = None,
        output: str | None = None,
        threshold: float | None = None,
        objectives: Sequence[Mapping[str, Any]] | None = None,
        constraints: Sequence[Mapping[str, Any]] | None = None,
        uncertain: Sequence[str] | None = None,
        measurements: Sequence[Measurement | Mapping[str, Any]] | None = None,
        discrepancy: bool | None = None,
        keep_relations: bool | None = None,
        fidelity: str | None = None,
        seed: int | None = None,
        expires_in: float | None = None,
        fit: int | None = None,
    ) -> SuggestedPoints:
        """Reserve points to run. Each is pending until its run is added, or it is released."""
        options = {
            "count": count,
            "strategy": strategy,
            "output": output,
            "threshold": threshold,
            "objectives": objectives,
            "constraints": constraints,
            "uncertain": uncertain,
            "measurements": measurements,
            "discrepancy": discrepancy,
            "keep_relations": keep_relations,
            "fidelity": fidelity,
            "seed": seed,
            "expires_in": expires_in,
        }
        path = f"{path_of(name)}/suggestions"
        response = self.result("POST", path, params={"fit": fit}, json=given(options))
        return SuggestedPoints.model_validate_json(response.content)

    def optimum(
        self,
        name: str,
        objectives: Sequence[Mapping[str, Any]],
        *,
        constraints: Sequence[Mapping[str, Any]] | None = None,
        uncertain: Sequence[str] | None = None,
        keep_relations: bool | None = None,
        count: int | None = None,
        seed: int | None = None,
        fit: int | None = None,
    ) -> Optimum:
        """The best design by the fit, or the Pareto set of several objectives.

        >>> lightest = [{"output": "mass", "goal": "minimise"}]
        >>> client.optimum("bracket", lightest, constraints=[{"output": "stress", "upper": 250}])
        """
        options = {
            "objectives": objectives,
            "constraints": constraints,
            "uncertain": uncertain,
            "keep_relations": keep_relations,
            "count": count,
            "seed": seed,
        }
        path = f"{path_of(name)}/optimum"
        response = self.result("POST", path, params={"fit": fit}, json=given(options))
        return Optimum.model_validate_json(response.content)

    def pending(self, name: str) -> SuggestionPage:
        """All points that were suggested and are not yet reported, released or expired."""

        def page(offset: int) -> SuggestionPage:
            params = {"state": "pending", "offset": offset}
            response = self.request("GET", f"{path_of(name)}/suggestions", params=params)
            return SuggestionPage.model_validate_json(response.content)

        found = page(0)
        while len(found.items) < found.total and (more := page(len(found.items)).items):
            found.items.extend(more)
        return found

    def release(self, name: str, ids: Sequence[int] | None = None) -> int:
        """Give back these pending points, or all. Returns how many there were."""
        path = f"{path_of(name)}/suggestions"
        # With no id the service releases all, so an empty list must make no request.
        parts = (
            [None] if ids is None else [list(ids[at : at + 500]) for at in range(0, len(ids), 500)]
        )
        answers = (self.request("DELETE", path, params={"id": part}) for part in parts)
        return sum(Released.model_validate_json(each.content).released for each in answers)
