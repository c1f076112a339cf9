"""An option that the user sets is obeyed, and one that cannot be is refused with the cause."""

import numpy as np
import pytest

from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.report import describe
from gpserve_engine.gp.transforms import ShiftedLog

X = np.random.default_rng(0).uniform(1, 4, size=(25, 2))
RUNS = Runs(X, X[:, 0] ** 3 / X[:, 1], input_names=("span", "depth"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kernel", "matern32"),
        ("trend", "zero"),
        ("trend", "linear"),
        ("output_transform", "none"),
        ("output_transform", "log"),
        ("output_transform", ShiftedLog(-5.0)),
        ("input_transform", "log"),
        ("input_transform", ("none", ShiftedLog(9.0))),
        ("noise", 0.25),
        ("variance", 3.0),
        ("length_scales", (2.0, 5.0)),
        ("nugget", 1e-3),
    ],
)
def test_every_component_obeys_the_one_option_given(name, value):
    report = describe(fit_model(RUNS, FitOptions(**{name: value})))
    assert {getattr(each, name) for each in report.components} == {value}


def test_numbers_in_the_users_units_switch_the_automatic_transforms_off():
    report = describe(fit_model(RUNS, FitOptions(noise=0.25, length_scale_bounds=(0.5, 2.0))))
    for each in report.components:
        assert (each.input_transform, each.output_transform) == ("none", "none")
        assert 0.5 <= min(each.length_scales) <= max(each.length_scales) <= 2.0


def test_a_nugget_too_small_for_the_matrix_is_raised_and_the_fit_says_so():
    options = FitOptions("squared_exponential", length_scales=(100.0, 100.0), nugget=0.0)
    model = fit_model(RUNS, options)
    assert model.components[0].hyperparameters.nugget > 0
    assert any("nugget was raised" in each for each in model.explanation)


def test_a_declared_log_keeps_the_sign_however_far_the_query():
    predicted = fit_model(RUNS, FitOptions(output_transform="log")).predict(X * [-3, 4])
    assert np.all(predicted.lower > 0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": "cubic"}, "cubic"),
        ({"variance": 0.0}, "variance must be positive"),
        ({"noise": -1.0}, "noise must be"),
        ({"length_scales": (1.0,)}, "each of the 2 inputs"),
        ({"length_scales": (1.0, 1.0), "length_scale_bounds": (1.0, 2.0)}, "contradicts"),
        ({"length_scales": (1.0, 1e-30)}, "length scale of depth is below"),
        ({"output_transform": ShiftedLog(-1e50)}, "too far from the values of the output"),
        ({"length_scale_bounds": (2.0, 1.0)}, "lower below upper"),
        ({"initial_length_scales": (1.0, 9.0), "length_scale_bounds": (1.0, 2.0)}, "within"),
        ({"input_transform": ShiftedLog(2.0)}, "span must stay on one side of 2, but row"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(EngineError, match=cause):
        fit_model(RUNS, FitOptions(**options))


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_too_few_rows_says_how_many_are_needed(rows):
    with pytest.raises(EngineError, match=f"at least 3 .* has {rows}"):
        fit_model(RUNS.take(np.arange(rows)))


@pytest.mark.parametrize(
    ("factor", "cause"), [(1e200, "beyond 1e"), (1e-200, "range of the output")]
)
def test_numbers_whose_squares_do_not_fit_are_refused(factor, cause):
    with pytest.raises(EngineError, match=cause):
        fit_model(Runs(X, RUNS.y * factor))


def test_progress_rises_to_one():
    seen = []
    fit_model(RUNS, progress=seen.append)
    assert len(seen) > 10
    assert seen == sorted(seen)
    assert seen[0] > 0
    assert seen[-1] == 1
