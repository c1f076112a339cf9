"""Every figure, drawn for awkward surrogates with no server."""

from functools import cache

import numpy as np
import orjson
import pytest

from gpserve.figures.style import new_figure
from gpserve.figures.ticks import number
from gpserve.schemas.fits import FitRequest
from gpserve.schemas.learning_curves import OutputLearningCurve
from gpserve.schemas.rows import Dataset
from gpserve.schemas.surrogates import Definition, Input, Output
from gpserve.tasks import Work
from gpserve.tasks.figures import accuracy, drawing, model
from gpserve.tasks.fits import fit_surrogate
from gpserve.tasks.validation import leave_one_out
from harness.figures import assert_legible

QUICK = {"kernel": "matern52", "trend": "constant", "restarts": 0, "noise": "none"}
QUICK |= {"output_transform": "none", "input_transform": "none"}
TASKS = [
    model.sample_paths,
    model.kernels,
    model.likelihood,
    model.length_scales,
    accuracy.predictions,
    accuracy.calibration,
    accuracy.convergence,
    model.cross_sections,
    model.uncertainty_map,
]


def one_input(u):
    return ["cost $x_{$"], "<b>σ</b> \\frac", u[:12, :1], np.sin(7 * u[:12, 0])  # noqa: RUF001


def many_inputs(u):
    return [f"p{j}" for j in range(33)], "y", u, 4 * u[:, 20] + 2 * u[:, 7] ** 2


def constant_output(u):
    return ["a", "b"], "stress", u[:21, :2], np.full(21, 833.333)


def long_names_and_physical_units(u):
    u = u[:25]
    x = np.c_[1.9e11 + 2e10 * u[:, 0], 1.7e9 + 100 * u[:, 1], 10 ** (4 * u[:, 2] - 12), 0 * u[:, 3]]
    names = ["W" * 200, "time at which the 温度 was taken " * 4, "_k", "fixed"]
    return names, "M" * 200, x, 1e-12 * (1000 + np.sin(3 * u[:, 0]) + u[:, 1] ** 2 + u[:, 2])


@cache
def work_for(case):
    """Work, and the parameters of all figures."""
    inputs, output, x, y = case(np.random.default_rng(0).uniform(size=(60, 33)))
    definition = Definition(
        name="s",
        inputs=[Input(name=name, unit="kg/m³") for name in inputs],
        outputs=[Output(name=output, unit="MPa")],
    )
    rows = {"seen": Dataset(np.arange(len(y)), x, np.c_[y], np.c_[y] * np.nan, [None] * len(y))}
    stored = fit_surrogate.run(Work(definition, rows), FitRequest(**QUICK)).content
    given = {"output": output, "options": QUICK, "last_tuned_row": None}
    report = orjson.loads(
        leave_one_out.perform(Work(definition, rows, model=stored), given).content
    )
    errors = np.ptp(y) / np.abs(y).max() * np.array([0.3, 0.1, 0.002])
    curve = dict.fromkeys(OutputLearningCurve.model_fields) | {"metric": "relative_l2"}
    curve |= {"rows": [5, 12, 1200], "errors": errors.tolist(), "measured_on": "test", "rate": 1}
    curves = [(f"Squared exponential {k}", curve | {"message": "Words. " * 40}) for k in range(4)]
    given |= {"inputs": [], "seed": 0, "source": "leave_one_out", "curves": curves, "format": "png"}
    return Work(definition, model=stored), given | report["scores"] | {"points": report["points"]}


@pytest.fixture
def texts_of(monkeypatch):
    """Run a task, check that its figure is legible, and return the words on it."""
    monkeypatch.setattr(drawing, "render", lambda draw, _: assert_legible(draw))

    def run(task, work, given):
        own = {name: given[name] for name in given.keys() & task.parameters.model_fields}
        return " ".join(task.perform(work, own).content).replace("\n", " ")

    return run


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
@pytest.mark.parametrize(
    "case", [one_input, many_inputs, constant_output, long_names_and_physical_units]
)
def test_nothing_is_clipped_or_overlaps(texts_of, case, task):
    texts = texts_of(task, *work_for(case))
    if case is one_input:
        assert "<b>σ</b> \\frac" in texts  # noqa: RUF001
    if case is many_inputs and task in (model.cross_sections, model.uncertainty_map):
        assert "p20 [kg/m³]" in texts
        assert "p7 [kg/m³]" in texts


@pytest.mark.parametrize(("x", "fault"), [(0.5, "overlaps"), (0.97, "cut off")])
def test_the_check_sees_bad_figures(x, fault):
    def draw():
        figure = new_figure(4, 3, "Title")
        figure.text(0.5, 0.5, "some words")
        figure.text(x, 0.51, "other words")
        return figure

    with pytest.raises(AssertionError, match=fault):
        assert_legible(draw)


def test_numbers_are_written_as_engineers_write_them():
    written = [number(each) for each in (0.0, -0.0, 0.025, 12_500, 2.1e11, 999_999.9, 1e-7)]
    assert written == ["0", "0", "0.025", "12500", "2.1e11", "1e6", "1e\N{MINUS SIGN}7"]
    assert number(1_700_000_020, 10) == "1700000020"
