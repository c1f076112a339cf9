"""Score one output of a fit, and measure its learning curve."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpserve.errors import InvalidError
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.rows import Dataset
from gpserve.tasks import Work
from gpserve.tasks.fit import options_of, runs_of
from gpserve_engine.arrays import Flags
from gpserve_engine.data.runs import Runs
from gpserve_engine.diagnostics.cross_validation import cross_validate
from gpserve_engine.diagnostics.learning_curve import learning_curve
from gpserve_engine.diagnostics.validation import (
    LEVELS,
    HeldOut,
    hold_out,
    is_flat,
    measure,
    noise_level,
    rms,
)
from gpserve_engine.diagnostics.verdict import FEWEST_ROWS, Verdict, judge
from gpserve_engine.fitting.checks import LARGEST_VALUE
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.models.blend import Model

WORST_ROWS = 5
PLOTTED_ROWS = 3_000
CURVE_TEST_ROWS = 2_000
HISTOGRAM_EDGES = np.linspace(-4.5, 4.5, 19)  # the outer bins take all that lie beyond


def leave_one_out(work: Work) -> dict[str, Any]:
    output, last_tuned = work.parameters["output"], work.parameters["last_tuned_row"]
    model = work.fitted.model(output)
    found = cross_validate(
        model,
        _options(work),
        tuned_on=None if last_tuned is None else model.runs.row_ids <= last_tuned,
        progress=lambda fraction: work.progress(fraction, f"Leave-one-out of {output}"),
    )
    textbook = measure(found.closed_form)
    return _report(
        found.held_out,
        judge(model, found.held_out, independent=False),
        work.rows["seen"],
        refits=found.refits,
        closed_form={
            "relative_l2": textbook.relative_l2,
            "nrmse": textbook.nrmse,
            "coverage_2sigma": textbook.coverage_2sigma,
        },
    )


def score_test_split(work: Work) -> dict[str, Any] | None:
    model, runs = work.fitted.model(work.parameters["output"]), _test_runs(work)
    if not len(runs):
        return None
    held = hold_out(model, runs)
    verdict = judge(model, held, independent=True)
    if seen := int(_seen_by(model, runs).sum()):
        remark = f" The inputs of {seen:,} of them are also those of training runs, which flatters."
        verdict = replace(verdict, message=verdict.message + remark)
    return _report(held, verdict, work.rows["test"], seen_in_training=seen)


def measure_learning_curve(work: Work) -> dict[str, Any]:
    output = work.parameters["output"]
    model, test = work.fitted.model(output), _test_runs(work)
    test = test.take(np.flatnonzero(~_seen_by(model, test))[-CURVE_TEST_ROWS:])
    # A small test set says less than the training runs do, each held out in turn.
    has_test = len(test) >= max(FEWEST_ROWS, min(len(model.runs) // 2, 100))
    curve = learning_curve(
        model.runs,
        _options(work),
        test if has_test else None,
        most_rows=work.parameters["most_rows"],
        progress=lambda fraction: work.progress(fraction, f"Learning curve of {output}"),
    )
    y = test.y if has_test else model.runs.y
    return {
        "measured_on": "test" if has_test else "held_out",
        "rows": curve.rows,
        "errors": curve.errors,
        "runs": len(model.runs),
        "noise": noise_level(model),
        # What the root mean square error is divided by to give each metric; 0 if it is undefined.
        "norms": {
            "rmse": 1.0,
            "relative_l2": rms(y),
            "nrmse": 0.0 if is_flat(y) else rms(y - y.mean()),
        },
    }


def _options(work: Work) -> FitOptions:
    request = FitRequest.model_validate(work.parameters["options"])
    return options_of(request, work.parameters["output"])


def _test_runs(work: Work) -> Runs:
    runs = runs_of(work.rows["test"], work.definition, work.parameters["output"])
    runs = runs.take(np.isfinite(runs.y))
    sizes = np.abs(np.column_stack([runs.x, runs.y, runs.known_noise])).max(axis=1)
    if len(wild := runs.row_ids[sizes > LARGEST_VALUE]):
        raise InvalidError(
            f"Test row {wild[0]} holds a number beyond {LARGEST_VALUE:g} in size: withdraw it."
        )
    return runs


def _seen_by(model: Model, runs: Runs) -> Flags:
    training = set(map(tuple, model.runs.x.tolist()))
    return np.array([tuple(row) in training for row in runs.x.tolist()], dtype=bool)


def _report(held: HeldOut, verdict: Verdict, rows: Dataset, **more: object) -> dict[str, Any]:
    """`schemas.validation.Scores`, and the points that the figures plot."""
    metrics, by_id = measure(held), np.argsort(held.ids)
    residuals = np.full(len(held.y), np.nan) if held.is_constant else held.residuals
    worst = np.argsort(-np.abs(residuals), kind="stable")[: 0 if held.is_constant else WORST_ROWS]
    labels = dict(zip(rows.ids.tolist(), rows.labels, strict=True))
    interval, curve = metrics.coverage_interval, metrics.calibration
    scores = vars(metrics) | {
        "verdict": verdict,
        "coverage_interval": interval and {"lower": interval[0], "upper": interval[1]},
        "calibration": None if curve is None else {"nominal": LEVELS, "empirical": curve},
        **more,
        "worst_rows": [
            {
                "id": held.ids[row],
                "label": labels.get(int(held.ids[row])),
                "y": held.y[row],
                "mean": held.predicted.mean[row],
                "std": held.predicted.std[row],
                "standardised_residual": residuals[row],
            }
            for row in worst
        ],
        "ids": held.ids[by_id],
        "standardised_residuals": residuals[by_id],
    }
    plotted = np.union1d(by_id[:: 1 + len(by_id) // PLOTTED_ROWS], worst)
    within_edges = np.clip(held.residuals, HISTOGRAM_EDGES[0], HISTOGRAM_EDGES[-1])
    points = {
        "ids": held.ids[plotted],
        "y": held.y[plotted],
        "mean": held.predicted.mean[plotted],
        "std": held.predicted.std[plotted],
        "edges": HISTOGRAM_EDGES,
        "counts": np.histogram(within_edges, HISTOGRAM_EDGES)[0],
    }
    return {"scores": scores, "points": points}
