"""What the outputs do, and which inputs matter.

Each output is an analysis of its own, which is kept. So many outputs share the workers, each has
the whole time limit, and a figure finds its numbers ready.
"""

from collections.abc import Sequence

from gpserve.schemas.statistics import OutputStatistics, Sensitivity, Statistics
from gpserve.tasks.statistics import (
    Finding,
    SensitivityParameters,
    StatisticsParameters,
    analyse_output,
    describe_output,
)
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.fit_context import FitContext
from gpserve_engine.uq.statistics import PROBABILITIES


async def statistics(
    context: FitContext,
    output: str | None = None,
    threshold: float | None = None,
    quantiles: Sequence[float] | None = None,
    include_noise: bool = True,
    seed: int = 0,
) -> Statistics:
    def step(name: str) -> Analysis[StatisticsParameters, Finding[OutputStatistics]]:
        asked = StatisticsParameters(
            output=name,
            threshold=threshold,
            quantiles=sorted(set(quantiles or PROBABILITIES)),
            include_noise=include_noise,
            seed=seed,
        )
        return Analysis(describe_output, asked, ("seen",), [name])

    names = context.outputs(output)
    found = await context.results([step(name) for name in names])
    outputs = {name: each.output for name, each in zip(names, found, strict=True)}
    return Statistics(
        fit=context.fit.number, outputs=outputs, warnings=found[0].warnings, threshold=threshold
    )


async def sensitivity(context: FitContext, output: str | None = None, seed: int = 0) -> Sensitivity:
    names = context.outputs(output)
    steps = [
        Analysis(analyse_output, SensitivityParameters(output=name, seed=seed), ("seen",), [name])
        for name in names
    ]
    found = await context.results(steps)
    outputs = {name: each.output for name, each in zip(names, found, strict=True)}
    return Sensitivity(fit=context.fit.number, outputs=outputs, warnings=found[0].warnings)
