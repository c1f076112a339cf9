"""Measure the learning curve of one output."""

from typing import Literal

import numpy as np

from gpserve.schemas.base import Computed
from gpserve.schemas.fits import Options
from gpserve.schemas.validation import Metric
from gpserve.tasks import Array, Payload, Work, task
from gpserve.tasks.fits import options_of
from gpserve.tasks.outputs import runs_to_test, training_runs
from gpserve.tasks.validation import seen_by
from gpserve_engine.diagnostics.learning_curve import learning_curve
from gpserve_engine.diagnostics.validation import noise_level, rms, scored_rows, spread
from gpserve_engine.diagnostics.verdict import FEWEST_ROWS

_MOST_TEST_ROWS = 2_000


class CurveParameters(Payload):
    output: str
    options: Options
    most_rows: int | None


class MeasuredCurve(Payload):
    measured_on: Literal["test", "held_out"]
    rows: list[int]
    errors: Array  # the root mean square error at each number of rows
    runs: int
    noise: Computed
    norms: dict[Metric, Computed]  # what divides an error to give each metric; 0 if undefined


@task("learning_curve")
def measure_learning_curve(work: Work, asked: CurveParameters) -> MeasuredCurve:
    model, test = work.fitted.model(asked.output), runs_to_test(work, asked.output)
    test = test.take(np.flatnonzero(~seen_by(model, test.x))[-_MOST_TEST_ROWS:])
    runs, test = training_runs(work, asked.output), test.take(scored_rows(test))
    # A small test set says less than the training runs do, each held out in turn.
    has_test = len(test) >= max(FEWEST_ROWS, min(len(runs) // 2, 100))
    curve = learning_curve(
        runs,
        options_of(asked.options),
        test if has_test else None,
        model=model,
        most_rows=asked.most_rows,
        progress=lambda fraction: work.progress(fraction, f"Learning curve of {asked.output}"),
    )
    y = test.y if has_test else runs.y
    return MeasuredCurve(
        measured_on="test" if has_test else "held_out",
        rows=curve.rows.tolist(),
        errors=curve.errors,
        runs=len(runs),
        noise=noise_level(model),
        norms={"rmse": 1.0, "relative_l2": rms(y), "nrmse": spread(y)},
    )
