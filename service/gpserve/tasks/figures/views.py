"""Where a figure looks: which inputs, over what range, and through which point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
import pydantic

from gpserve.errors import InvalidError
from gpserve.figures.layout import spans_decades
from gpserve.figures.maps import FieldPoint
from gpserve.figures.parts import Band, Nominal, Scatter, Span
from gpserve.figures.text import Variable, shorten
from gpserve.fitted import Model
from gpserve.schemas.points import write_points
from gpserve.schemas.rows import Matrix
from gpserve.schemas.surrogates import Definition
from gpserve.tasks import Work
from gpserve.tasks.figures.drawing import FigureParameters, output_named
from gpserve.tasks.inputs import inputs_of
from gpserve_engine.data.runs import Runs, is_flat
from gpserve_engine.data.subsets import thinned
from gpserve_engine.diagnostics.sections import (
    explored,
    most_varied_point,
    ranked_inputs,
    sweep,
)
from gpserve_engine.diagnostics.validation import TWO_SIGMA, leading
from gpserve_engine.errors import EngineError
from gpserve_engine.models.emulator import Emulator, Prediction
from gpserve_engine.models.field import Field

_BLOCK_VALUES = 2_000_000  # of a field that are predicted at once
_QUICK_OPERATIONS = 3e5  # for one point, up to which a field gets the usual grid


def default_nominal(definition: Definition, model: Model) -> Matrix:
    """The median of each input's distribution; or of its runs, if they do not reach that.

    Levels have no median, so the commonest among the runs stands in.
    """
    x = explored(model)
    of_runs: Matrix = np.median(x, axis=0)
    for j, each in enumerate(definition.inputs):
        if each.levels:
            of_runs[j] = np.bincount(x[:, j].astype(int)).argmax()
        elif each.type == "integer" or each.period:  # halfway between two runs may be nowhere
            of_runs[j] = np.sort(x[:, j])[len(x) // 2]
    try:
        medians = inputs_of(definition, x).from_scores(np.zeros((1, len(of_runs))))
    except EngineError:  # a distribution that statistics refuse is no reason to show nothing
        return of_runs
    declared = np.array([bool(each.distribution and not each.levels) for each in definition.inputs])
    reached = (x.min(axis=0) <= medians[0]) & (medians[0] <= x.max(axis=0))
    return np.where(declared & reached, medians[0], of_runs)


class ViewParameters(FigureParameters):
    output: str
    inputs: list[str] = pydantic.Field(default_factory=list)
    nominal: dict[str, float] = pydantic.Field(default_factory=dict)  # a level by its index
    point: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class View:
    """One output of a fit, as the parameters of a figure's task ask to see it."""

    work: Work
    asked: ViewParameters

    @cached_property
    def model(self) -> Model:
        return self.work.fitted.model(self.asked.output)

    @property
    def surface(self) -> Emulator:
        """The model whose hyperparameters are shown."""
        return leading(self.model).surface

    @property
    def part(self) -> str | None:
        """What `surface` is the model of, unless that is the output itself."""
        if self.is_constant:
            return None
        parts = ["the field's first mode"] if isinstance(self.model, Field) else []
        if fidelity := self.surface.runs.fidelity:
            parts.append(f"the runs at {shorten(fidelity, 24)}")
        return ", in ".join(parts) or None

    @cached_property
    def point(self) -> FieldPoint | None:
        """The value of a field that stands for it where a figure has room for only one."""
        if not isinstance(self.model, Field):
            return None
        index = most_varied_point(self.model) if self.asked.point is None else self.asked.point
        if index >= self.model.size:
            raise InvalidError(
                f"point is {index}, but those of {self.asked.output!r} run from 0 to "
                f"{self.model.size - 1}."
            )
        axes = self.work.definition.output(self.asked.output).coordinates or {}
        return FieldPoint(index, {axis: values[index] for axis, values in axes.items()})

    @property
    def output(self) -> Variable:
        return output_named(self.work, self.asked.output)

    def input(self, column: int) -> Variable:
        return Variable.of(self.work.definition.inputs[column])

    @property
    def is_constant(self) -> bool:
        return is_flat(leading(self.model).runs.y)

    @cached_property
    def centre(self) -> Matrix:
        """The nominal point (d,)."""
        names = self.work.definition.input_names
        default = default_nominal(self.work.definition, self.model)
        return np.array(list(map(self.asked.nominal.get, names, default)), dtype=float)

    @cached_property
    def nominal(self) -> Nominal:
        definition = self.work.definition
        (cells,) = write_points(self.centre[None], definition)
        return dict(zip(definition.input_names, cells, strict=True))

    @cached_property
    def varying(self) -> list[int]:
        return [int(j) for j in np.flatnonzero(np.ptp(explored(self.model), axis=0))]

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

    def steps(self, usual: int, least: int) -> int:
        """The size of a grid along an input. A large field is costly at each of its points."""
        if not isinstance(self.model, Field):
            return usual
        return max(
            round(usual * min(_QUICK_OPERATIONS / self.model.operations_per_point, 1) ** 0.5), least
        )

    def span(self, column: int, steps: int, *, whole: bool = True) -> Span:
        """Every level, or the range of the runs, stretched to take in the nominal point.

        An integer keeps to `whole` values.
        """
        shown, nominal = self.input(column), self.centre[column]
        values = explored(self.model)[:, column]
        if levels := shown.levels:
            without_runs = [each for k, each in enumerate(levels) if k not in values]
            return Span(shown, np.arange(float(len(levels))), False, without_runs or None)
        log = spans_decades(values) and nominal > 0
        ends = min(values.min(), nominal), max(values.max(), nominal)
        grid = np.geomspace(*ends, steps) if log else np.linspace(*ends, steps)
        return Span(shown, np.unique(np.rint(grid)) if shown.integer and whole else grid, log)

    def points(self, *spans: Span) -> Matrix:
        """The grid of the spans through the nominal point, as rows."""
        columns = [self.work.definition.input_names.index(each.input.name) for each in spans]
        return sweep(self.centre, columns, [each.values for each in spans])

    def mean(self, x: Matrix) -> Matrix:
        return self._at_point(self.model.mean, x)

    def predict(self, x: Matrix, *, include_noise: bool = True) -> Prediction:
        def quantities(block: Matrix) -> Matrix:
            return np.array([*vars(self.model.predict(block, TWO_SIGMA, include_noise)).values()])

        return Prediction(*self._at_point(quantities, x))

    def _at_point(self, values: Callable[[Matrix], Matrix], x: Matrix) -> Matrix:
        """`values` (..., m) at x (m, d); of a field's (..., m, size), those at `point`."""
        if self.point is None:
            return values(x)
        size = self.work.definition.output(self.asked.output).width
        blocks = np.array_split(x, ceil(len(x) * size / _BLOCK_VALUES))
        return np.concatenate([values(each).take(self.point.index, -1) for each in blocks], axis=-1)

    def band(self, along: Span, *, include_noise: bool) -> Band:
        predicted = self.predict(self.points(along), include_noise=include_noise)
        return Band(predicted.mean, predicted.lower, predicted.upper)

    def runs(self, column: int, heights: Callable[[Matrix, Matrix], Matrix]) -> Scatter:
        """The runs of each fidelity along one input, at the `heights` that their x and y give."""
        dear = leading(self.model).runs

        def scatter(runs: Runs) -> Scatter:
            runs = runs.take(thinned(np.arange(len(runs))))
            x = dear.wrapping(runs.x)
            return Scatter(x[:, column], heights(x, runs.y), runs.fidelity)

        return replace(scatter(dear), cheaper=[scatter(e) for e in dear.cheaper if len(e)] or None)

    def runs_in_plane(self) -> Scatter | None:
        """With one input, a section holds the runs themselves. A field keeps no values of them."""
        is_plane = len(self.varying) == 1 and self.point is None
        return self.runs(self.varying[0], lambda _, y: y) if is_plane else None
