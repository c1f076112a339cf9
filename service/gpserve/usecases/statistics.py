"""What the outputs do, and which inputs matter.

Each output is an analysis of its own, which is kept. So many outputs share the workers, each has
the whole time limit, and a figure finds its numbers ready.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from gpserve.tasks import Task
from gpserve.tasks.statistics import analyse_output, describe_output
from gpserve.usecases.analyses import Analysis
from gpserve.usecases.subjects import Subject
from gpserve_engine.uq.statistics import PROBABILITIES


async def statistics(
    subject: Subject,
    output: str | None = None,
    threshold: float | None = None,
    quantiles: Sequence[float] | None = None,
    include_noise: bool = True,
    seed: int = 0,
) -> dict[str, Any]:
    """As `schemas.statistics.Statistics`."""
    parameters = {
        "threshold": threshold,
        "quantiles": sorted(set(quantiles or PROBABILITIES)),
        "include_noise": include_noise,
        "seed": seed,
    }
    return await _by_output(subject, output, describe_output, parameters) | {"threshold": threshold}


async def sensitivity(subject: Subject, output: str | None = None, seed: int = 0) -> dict[str, Any]:
    """As `schemas.statistics.Sensitivity`."""
    return await _by_output(subject, output, analyse_output, {"seed": seed})


async def _by_output(
    subject: Subject, output: str | None, task: Task, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    names = subject.outputs(output)
    steps = [Analysis(task, {"output": name, **parameters}, rows=("seen",)) for name in names]
    results = [each async for each in subject.results(steps)]
    return {
        "fit": subject.fit.number,
        "outputs": {name: each["output"] for name, each in zip(names, results, strict=True)},
        "warnings": results[0]["warnings"],
    }
