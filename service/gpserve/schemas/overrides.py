"""Distributions that hold for one answer, in place of those that are declared."""

from pydantic import Field

from gpserve.schemas.base import Request
from gpserve.schemas.changes import changed
from gpserve.schemas.correlations import Correlations
from gpserve.schemas.distributions import Distribution
from gpserve.schemas.surrogates import Definition, SurrogateChanges
from gpserve.schemas.variables import InputChange, VariableName


class Overrides(Request):
    inputs: dict[VariableName, Distribution] = Field(default_factory=dict, fail_fast=True)
    """By name. The other inputs keep their distributions."""
    correlations: Correlations | None = None
    """In place of all that are declared. With [], the inputs are independent."""

    @property
    def overrides(self) -> "Overrides | None":
        """These fields alone, if they change anything."""
        if not self.inputs and self.correlations is None:
            return None
        return Overrides(inputs=self.inputs, correlations=self.correlations)

    def applied_to(self, definition: Definition) -> Definition:
        inputs = [InputChange(name=name, distribution=each) for name, each in self.inputs.items()]
        pairs = definition.correlations if self.correlations is None else self.correlations
        return changed(definition, SurrogateChanges(inputs=inputs, correlations=pairs))
