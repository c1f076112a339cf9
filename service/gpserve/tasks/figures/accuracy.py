"""The figures of validation and of learning curves."""

import numpy as np
from scipy.special import bdtr

from gpserve.figures import accuracy
from gpserve.schemas.learning_curves import OutputLearningCurve
from gpserve.schemas.validation import Calibration, Source
from gpserve.tasks import File, Work, task
from gpserve.tasks.figures.drawing import FigureParameters, deliver, output_named
from gpserve.tasks.validation import Points


class HeldOutParameters(FigureParameters):
    output: str
    source: Source
    count: int
    relative_l2: float | None
    r2: float | None
    coverage_2sigma: float | None
    calibration: Calibration | None
    points: Points


class ConvergenceParameters(FigureParameters):
    output: str
    curves: list[tuple[str, OutputLearningCurve]]  # each with its label; the fit's own is first


@task("figure.predictions")
def predictions(work: Work, asked: HeldOutParameters) -> File:
    points = asked.points
    numbers = accuracy.Predictions(
        output=output_named(work, asked.output),
        source=asked.source,
        count=asked.count,
        relative_l2=asked.relative_l2,
        r2=asked.r2,
        coverage_2sigma=asked.coverage_2sigma,
        ids=points.ids,
        **{name: np.array(values) for name, values in points if name != "ids"},
    )
    return deliver(work, asked, numbers, accuracy.draw_predictions)


@task("figure.calibration")
def calibration(work: Work, asked: HeldOutParameters) -> File:
    curve, count = asked.calibration or Calibration(nominal=[], empirical=[]), asked.count
    nominal, empirical = np.array(curve.nominal), np.array(curve.empirical)
    cumulative = bdtr(np.arange(count + 1), count, nominal[:, None])
    lower, upper = (np.sum(cumulative < tail, axis=1) / count for tail in (0.025, 0.975))
    output = output_named(work, asked.output)
    numbers = accuracy.Calibration(output, asked.source, count, nominal, empirical, lower, upper)
    return deliver(work, asked, numbers, accuracy.draw_calibration)


@task("figure.convergence")
def convergence(work: Work, asked: ConvergenceParameters) -> File:
    output, (_, own) = output_named(work, asked.output), asked.curves[0]
    curves = [accuracy.Curve(label, each.rows, each.errors) for label, each in asked.curves]
    numbers = accuracy.Convergence(output, own.measured_on, curves, own.rate, own.message)
    return deliver(work, asked, numbers, accuracy.draw_convergence)
