"""Score one output of a fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from gpserve.errors import InvalidError
from gpserve.schemas.base import Computed
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import Dataset
from gpserve.schemas.validation import ClosedForm, HeldOutTest, LeaveOneOut, Scores
from gpserve.tasks import Payload, Work, task
from gpserve.tasks.fits import options_of, runs_of
from gpserve_engine.arrays import Flags
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.validation import (
    LEVELS,
    HeldOut,
    hold_out,
    measure,
)
from gpserve_engine.diagnostics.verdict import Verdict, judge
from gpserve_engine.fitting.checks import LARGEST_VALUE
from gpserve_engine.models.emulator import Emulator

S = TypeVar("S", bound=Scores, covariant=True)

WORST_ROWS = 5
PLOTTED_ROWS = 3_000
HISTOGRAM_EDGES = np.linspace(-4.5, 4.5, 19)  # the outer bins take all that lie beyond


class LeaveOneOutParameters(Payload):
    output: str
    options: FitRequest
    last_tuned_row: int | None  # after a `from_fit`, the last row with a say in the hyperparameters


class ScoreParameters(Payload):
    output: str


class Points(Payload):
    """What the figures plot: some runs, and the histogram of all standardised residuals."""

    ids: list[int]
    y: list[Computed]
    mean: list[Computed]
    std: list[Computed]
    edges: list[float]
    counts: list[int]


class Report(Payload, Generic[S]):
    scores: S
    points: Points


@task("leave_one_out")
def leave_one_out(work: Work, asked: LeaveOneOutParameters) -> Report[LeaveOneOut]:
    model, last_tuned = work.fitted.model(asked.output), asked.last_tuned_row
    found = cross_validate(
        model,
        options_of(asked.options.for_output(asked.output)),
        tuned_on=None if last_tuned is None else model.runs.row_ids <= last_tuned,
        progress=lambda fraction: work.progress(fraction, f"Leave-one-out of {asked.output}"),
    )
    verdict = judge(model, found.held_out, independent=False)
    textbook = ClosedForm.model_validate(measure(found.closed_form), from_attributes=True)
    scores = partial(LeaveOneOut, refits=found.refits, closed_form=textbook)
    return _report(scores, found.held_out, verdict, work.rows["seen"])


@task("test_scores")
def score_test_split(work: Work, asked: ScoreParameters) -> Report[HeldOutTest] | None:
    model, runs = work.fitted.model(asked.output), runs_to_test(work, asked.output)
    if not len(runs):
        return None
    held = hold_out(model, runs)
    verdict = judge(model, held, independent=True)
    if seen := int(seen_by(model, runs).sum()):
        remark = f" The inputs of {seen:,} of them are also those of training runs, which flatters."
        verdict = replace(verdict, message=verdict.message + remark)
    return _report(partial(HeldOutTest, seen_in_training=seen), held, verdict, work.rows["test"])


def runs_to_test(work: Work, output: str) -> Runs:
    runs = runs_of(work.rows["test"], work.definition, output)
    runs = runs.take(np.isfinite(runs.y))
    sizes = np.abs(np.column_stack([runs.x, runs.y, runs.known_noise])).max(axis=1)
    if len(wild := runs.row_ids[sizes > LARGEST_VALUE]):
        raise InvalidError(
            f"Test row {wild[0]} holds a number beyond {LARGEST_VALUE:g} in size: withdraw it."
        )
    return runs


def seen_by(model: Emulator, runs: Runs) -> Flags:
    training = set(map(tuple, model.runs.x.tolist()))
    return np.array([tuple(row) in training for row in runs.x.tolist()], dtype=bool)


def _report(scores: Callable[..., S], held: HeldOut, verdict: Verdict, rows: Dataset) -> Report[S]:
    """`scores` takes the fields that all `Scores` have."""
    metrics, by_id = measure(held), np.argsort(held.ids)
    residuals = np.full(len(held.y), np.nan) if held.is_constant else held.residuals
    worst = np.argsort(-np.abs(residuals), kind="stable")[: 0 if held.is_constant else WORST_ROWS]
    labels = dict(zip(rows.ids.tolist(), rows.labels, strict=True))
    interval, curve = metrics.coverage_interval, metrics.calibration
    fields = vars(metrics) | {
        "verdict": vars(verdict),
        "coverage_interval": interval and {"lower": interval[0], "upper": interval[1]},
        "calibration": None if curve is None else {"nominal": LEVELS, "empirical": curve},
        "worst_rows": [
            {
                "id": int(held.ids[row]),
                "label": labels.get(int(held.ids[row])),
                "y": held.y[row],
                "mean": held.predicted.mean[row],
                "std": held.predicted.std[row],
                "standardised_residual": residuals[row],
            }
            for row in worst
        ],
        "ids": held.ids[by_id].tolist(),
        "standardised_residuals": residuals[by_id].tolist(),
    }
    plotted = np.union1d(by_id[:: 1 + len(by_id) // PLOTTED_ROWS], worst)
    within_edges = np.clip(held.residuals, HISTOGRAM_EDGES[0], HISTOGRAM_EDGES[-1])
    points = Points(
        ids=held.ids[plotted].tolist(),
        y=held.y[plotted].tolist(),
        mean=held.predicted.mean[plotted].tolist(),
        std=held.predicted.std[plotted].tolist(),
        edges=HISTOGRAM_EDGES.tolist(),
        counts=np.histogram(within_edges, HISTOGRAM_EDGES)[0].tolist(),
    )
    return Report(scores=scores(**fields), points=points)
