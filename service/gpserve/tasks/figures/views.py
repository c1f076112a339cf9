"""Where a figure looks: which inputs, over what range, and through which point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from gpserve.errors import InvalidError
from gpserve.figures.parts import Band, Scatter, Span
from gpserve.figures.text import Variable
from gpserve.schemas.rows import Matrix
from gpserve.schemas.surrogates import Definition
from gpserve.tasks import Work
from gpserve.tasks.figures.drawing import FigureParameters, output_named
from gpserve.tasks.inputs import inputs_of
from gpserve_engine.data.runs import is_flat
from gpserve_engine.diagnostics.sections import ranked_inputs, sweep
from gpserve_engine.diagnostics.validation import TWO_SIGMA
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Emulator


def default_nominal(definition: Definition, model: Emulator) -> Matrix:
    """The median of each input's distribution; or of its runs, if they do not reach that."""
    of_runs: Matrix = np.median(model.runs.x, axis=0)
    try:
        medians = inputs_of(definition, model.runs.x).from_scores(np.zeros((1, len(of_runs))))
    except EngineError:  # a distribution that statistics refuse is no reason to show nothing
        return of_runs
    declared = np.array([each.distribution is not None for each in definition.inputs])
    reached = (model.support.lower <= medians[0]) & (medians[0] <= model.support.upper)
    return np.where(declared & reached, medians[0], of_runs)


def spans_decades(values: Matrix) -> bool:
    """Whether a linear axis would crowd most of these values against its left end."""
    return bool(values.min() > 0 and np.median(values) < values.max() / 10)


class ViewParameters(FigureParameters):
    output: str
    inputs: list[str] = Field(default_factory=list)
    nominal: dict[str, float] = Field(default_factory=dict)
    seed: int = 0


@dataclass(frozen=True)
class View:
    """One output of a fit, as the parameters of a figure's task ask to see it."""

    work: Work
    asked: ViewParameters

    @cached_property
    def model(self) -> Emulator:
        return self.work.fitted.model(self.asked.output)

    @property
    def output(self) -> Variable:
        return output_named(self.work, self.asked.output)

    def input(self, column: int) -> Variable:
        return Variable.of(self.work.definition.inputs[column])

    @property
    def is_constant(self) -> bool:
        return is_flat(self.model.runs.y)

    @cached_property
    def nominal(self) -> dict[str, float]:
        definition = self.work.definition
        default = default_nominal(definition, self.model).tolist()
        return dict(zip(definition.input_names, default, strict=True)) | self.asked.nominal

    @cached_property
    def varying(self) -> list[int]:
        return [int(j) for j in np.flatnonzero(np.ptp(self.model.runs.x, axis=0))]

    @cached_property
    def chosen(self) -> list[int]:
        names = self.work.definition.input_names
        columns = [names.index(name) for name in self.asked.inputs]
        if fixed := [names[j] for j in columns if j not in self.varying]:
            raise InvalidError(
                f"{fixed[0]!r} is the same in every run, so the model knows nothing along it. "
                "Leave it out of inputs."
            )
        return columns

    @cached_property
    def ranked(self) -> list[int]:
        return self.varying if self.is_constant else ranked_inputs(self.model)

    def first(self, count: int) -> list[int]:
        """The first inputs that were chosen, made up to `count` with the most influential."""
        if len(self.chosen) >= count:
            return self.chosen[:count]
        return [*self.chosen, *(j for j in self.ranked if j not in self.chosen)][:count]

    def several(self, usual: int, most: int) -> list[int]:
        """The inputs that were chosen, or else the `usual` number of the most influential."""
        if len(self.chosen) > most:
            raise InvalidError(
                f"inputs names {len(self.chosen)}, and this figure has room for {most}."
            )
        return self.chosen or (self.varying if len(self.varying) <= usual else self.ranked[:usual])

    def span(self, column: int, steps: int) -> Span:
        """The range of the runs, stretched to take in the nominal point."""
        values, nominal = self.model.runs.x[:, column], self.nominal[self.input(column).name]
        log = spans_decades(values) and nominal > 0
        ends = min(values.min(), nominal), max(values.max(), nominal)
        grid = np.geomspace(*ends, steps) if log else np.linspace(*ends, steps)
        return Span(self.input(column), grid, log)

    def points(self, *spans: Span) -> Matrix:
        """The grid of the spans through the nominal point, as rows."""
        columns = [self.work.definition.input_names.index(each.input.name) for each in spans]
        nominal = np.array(list(self.nominal.values()))
        return sweep(nominal, columns, [each.values for each in spans])

    def band(self, along: Span, *, include_noise: bool) -> Band:
        predicted = self.model.predict(self.points(along), TWO_SIGMA, include_noise)
        return Band(predicted.mean, predicted.lower, predicted.upper)

    def runs_in_plane(self) -> Scatter | None:
        """With one input, a section holds the runs themselves."""
        runs = self.model.runs
        return Scatter(runs.x[:, self.varying[0]], runs.y) if len(self.varying) == 1 else None
