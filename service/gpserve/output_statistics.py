"""What the outputs do, and which inputs matter. Both are computed on the workers and kept."""

from collections.abc import Sequence

from gpserve.analyses import Analysis
from gpserve.tasks.statistics import analyse_outputs, describe_outputs
from gpserve_engine.statistics import PROBABILITIES


def statistics(
    output: str | None = None,
    threshold: float | None = None,
    quantiles: Sequence[float] | None = None,
    include_noise: bool = True,
    seed: int = 0,
) -> Analysis:
    parameters = {
        "output": output,
        "threshold": threshold,
        "quantiles": sorted(set(quantiles or PROBABILITIES)),
        "include_noise": include_noise,
        "seed": seed,
    }
    return Analysis(describe_outputs, parameters, rows=("seen",))


def sensitivity(output: str | None = None, seed: int = 0) -> Analysis:
    return Analysis(analyse_outputs, {"output": output, "seed": seed}, rows=("seen",))
