"""Score one output of a fit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from gpserve.fitted import Model
from gpserve.schemas.base import Computed
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import Dataset
from gpserve.schemas.validation import (
    ClosedForm,
    HeldOutTest,
    LeaveOneOut,
    PointwiseScores,
    Scores,
    WorstRow,
)
from gpserve.tasks import Array, Payload, Work, task
from gpserve.tasks.fits import options_of
from gpserve.tasks.inputs import inputs_of
from gpserve.tasks.outputs import runs_to_test, training_runs
from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.validation import (
    LEVELS,
    HeldOut,
    by_run,
    hold_out,
    measure,
    rms_along,
)
from gpserve_engine.diagnostics.verdict import Verdict, judge

S = TypeVar("S", bound=Scores, covariant=True)

WORST_ROWS = 5
PLOTTED_VALUES = 3_000
HISTOGRAM_EDGES = np.linspace(-4.5, 4.5, 19)  # the outer bins take all that lie beyond


class LeaveOneOutParameters(Payload):
    output: str
    options: FitRequest
    last_tuned_row: int | None  # after a `from_fit`, the last row with a say in the hyperparameters


class ScoreParameters(Payload):
    output: str


class Points(Payload):
    """What the figures plot: some values, and the histogram of all standardised residuals."""

    ids: list[int]  # of the run that each value is from
    y: list[Computed]
    mean: list[Computed]
    std: list[Computed]
    edges: list[float]
    counts: list[int]


class RunScores(Payload):
    """A number for each run, from which the scores of any set of them follow."""

    ids: list[int]
    rmse: Array
    size: Array  # the root mean square of y
    coverage_2sigma: Array  # NaN for a constant output


class Example(Payload):
    """One run of a field, beside its prediction."""

    id: int
    y: Array
    mean: Array
    std: Array


class Report(Payload, Generic[S]):
    scores: S
    points: Points
    runs: RunScores
    examples: list[Example]  # of a field: the runs with the least, the median and the most error


@task("leave_one_out")
def leave_one_out(work: Work, asked: LeaveOneOutParameters) -> Report[LeaveOneOut]:
    model, last_tuned = work.fitted.model(asked.output), asked.last_tuned_row
    runs = training_runs(work, asked.output)
    found = cross_validate(
        model,
        options_of(asked.options.for_output(asked.output)),
        runs=runs,
        tuned_on=None if last_tuned is None else runs.row_ids <= last_tuned,
        progress=lambda fraction: work.progress(fraction, f"Leave-one-out of {asked.output}"),
    )
    verdict = _judge(work, model, found.held_out, independent=False)
    textbook = ClosedForm.model_validate(measure(found.closed_form), from_attributes=True)
    scores = partial(LeaveOneOut, refits=found.refits, closed_form=textbook)
    return _report(scores, found.held_out, verdict, work.rows["seen"])


@task("test_scores")
def score_test_split(work: Work, asked: ScoreParameters) -> Report[HeldOutTest] | None:
    model, runs = work.fitted.model(asked.output), runs_to_test(work, asked.output)
    if not len(runs):
        return None
    held = hold_out(model, runs)
    verdict = _judge(work, model, held, independent=True)
    if seen := int(seen_by(model, runs.x[np.isin(runs.row_ids, held.ids)]).sum()):
        remark = f" The inputs of {seen:,} of them are also those of training runs, which flatters."
        verdict = replace(verdict, message=verdict.message + remark)
    return _report(partial(HeldOutTest, seen_in_training=seen), held, verdict, work.rows["test"])


def seen_by(model: Model, x: Floats) -> Flags:
    training = set(map(tuple, model.runs.x.tolist()))
    return np.array([tuple(row) in training for row in x.tolist()], dtype=bool)


def _judge(work: Work, model: Model, held: HeldOut, *, independent: bool) -> Verdict:
    inputs = inputs_of(work.definition, model.runs.x) if work.definition.correlations else None
    return judge(model, held, independent=independent, inputs=inputs)


def _report(scores: Callable[..., S], held: HeldOut, verdict: Verdict, rows: Dataset) -> Report[S]:
    """`scores` takes the fields that all `Scores` have."""
    metrics, by_id, runs = measure(held), np.argsort(held.ids), _run_scores(held)
    if held.is_constant:
        residuals = np.full(len(held.y), np.nan)
    else:
        residuals = rms_along(held.distances, 1) if held.is_field else held.residuals
    worst = np.argsort(-np.abs(residuals), kind="stable")[: 0 if held.is_constant else WORST_ROWS]
    labels = dict(zip(rows.ids.tolist(), rows.labels, strict=True))
    interval, curve = metrics.coverage_interval, metrics.calibration
    fields = vars(metrics) | {
        "verdict": vars(verdict),
        "coverage_interval": interval and {"lower": interval[0], "upper": interval[1]},
        "calibration": None if curve is None else {"nominal": LEVELS, "empirical": curve},
        "worst_rows": _worst_rows(held, worst, labels, runs),
        "ids": held.ids[by_id].tolist(),
        "standardised_residuals": residuals[by_id].tolist(),
        "pointwise": _pointwise(held) if held.is_field else None,
    }
    return Report(
        scores=scores(**fields),
        points=_points(held, worst),
        runs=runs,
        examples=_examples(held, runs) if held.is_field else [],
    )


def _run_scores(held: HeldOut) -> RunScores:
    undefined = np.full(len(held.y), np.nan)
    return RunScores(
        ids=held.ids.tolist(),
        rmse=rms_along(by_run(held.errors), 1),
        size=rms_along(by_run(held.y), 1),
        coverage_2sigma=undefined if held.is_constant else np.mean(held.distances < 2, axis=1),
    )


def _worst_rows(
    held: HeldOut, worst: Indices, labels: Mapping[int, str | None], runs: RunScores
) -> list[WorstRow]:
    y, mean, std, residuals = map(
        by_run, (held.y, held.predicted.mean, held.predicted.std, held.residuals)
    )
    return [
        WorstRow(
            id=runs.ids[row],
            label=labels.get(runs.ids[row]),
            y=y[row, point],
            mean=mean[row, point],
            std=std[row, point],
            standardised_residual=residuals[row, point],
            point=int(point) if held.is_field else None,
            rmse=runs.rmse[row] if held.is_field else None,
        )
        for row, point in zip(worst, np.abs(residuals[worst]).argmax(axis=1), strict=True)
    ]


def _pointwise(held: HeldOut) -> PointwiseScores:
    coverage = np.where(held.telling, np.mean(np.abs(held.residuals) < 2, axis=0), np.nan)
    return PointwiseScores(
        rmse=rms_along(held.errors, 0).tolist(),
        std=rms_along(held.predicted.std, 0).tolist(),
        coverage_2sigma=coverage.tolist(),
    )


def _points(held: HeldOut, worst: Indices) -> Points:
    """Values from all over, and the worst of each of the `worst` runs."""
    residuals = by_run(held.residuals)
    size, count = residuals.shape[1], min(residuals.size, PLOTTED_VALUES)
    some = np.random.default_rng(0).choice(residuals.size, count, replace=False)
    plotted = np.union1d(some, worst * size + np.abs(residuals[worst]).argmax(axis=1))
    counted = residuals if held.is_constant else residuals[:, held.telling]
    within_edges = np.clip(counted, HISTOGRAM_EDGES[0], HISTOGRAM_EDGES[-1])
    return Points(
        ids=held.ids[plotted // size].tolist(),
        y=held.y.take(plotted).tolist(),
        mean=held.predicted.mean.take(plotted).tolist(),
        std=held.predicted.std.take(plotted).tolist(),
        edges=HISTOGRAM_EDGES.tolist(),
        counts=np.histogram(within_edges, HISTOGRAM_EDGES)[0].tolist(),
    )


def _examples(held: HeldOut, runs: RunScores) -> list[Example]:
    predicted, ranked = held.predicted, np.argsort(runs.rmse)
    return [
        Example(id=runs.ids[row], y=held.y[row], mean=predicted.mean[row], std=predicted.std[row])
        for row in ranked[[0, len(ranked) // 2, -1]]
    ]
