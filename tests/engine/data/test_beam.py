"""The beam simulator, and the published tutorial's result on it."""

import numpy as np
import pytest
from scipy.integrate import quad

from gpserve_engine.data import beam
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions

TUTORIAL = FitOptions(
    kernel="matern52",
    trend="zero",
    output_transform="none",
    input_transform="none",
    noise="none",
    variance=1.0,
    nugget=1e-6,
    length_scale_bounds=(0.1, 10),
    calibrate=False,
)


def tip(seed, count):
    x = beam.tutorial_points(seed, count)
    return Runs(x, beam.evaluate(x)["tip_deflection"])


def score(model):
    test = tip(123, 500)
    predicted = model.predict(test.x)
    errors = predicted.mean - test.y
    return np.linalg.norm(errors) / np.linalg.norm(test.y), np.mean(abs(errors) < 2 * predicted.std)


def test_outputs_agree_with_finite_elements():
    outputs = beam.evaluate(np.vstack([np.zeros(3), np.eye(3)]))
    tips = [9.16666667, 7.43958540, 7.87238310, 8.75007474]
    curvatures = [3.27083984e-3, 2.83592669e-3, 2.69975779e-3, 2.80845213e-3]
    assert outputs["tip_deflection"] == pytest.approx(tips, rel=1e-8)
    assert outputs["max_curvature"] == pytest.approx(curvatures, rel=1e-8)


def test_the_integrated_stress_is_the_integral_of_the_moment():
    moment, _ = quad(lambda x: (100 - x) ** 2 * (200 + x) / 600, 0, 100)
    assert beam.evaluate(np.ones((1, 12)))["integrated_stress"] == pytest.approx([moment / 150])


@pytest.mark.parametrize("terms", range(1, 12))
def test_a_further_term_of_zero_changes_nothing(terms):
    x = beam.tutorial_points(1, 4, terms)
    padded = beam.evaluate(np.column_stack([x, np.zeros(4)]))
    assert padded["tip_deflection"] == pytest.approx(beam.evaluate(x)["tip_deflection"])


@pytest.mark.parametrize(
    ("x", "cause"), [(np.zeros((1, 13)), "1 to 12"), (np.array([[0, 1e9]]), r"x\[0\]\[1\]")]
)
def test_bad_coefficients_are_refused(x, cause):
    with pytest.raises(EngineError, match=cause):
        beam.evaluate(x)


@pytest.mark.parametrize("elements", [3, 40])
def test_the_curve_of_a_uniform_beam_is_the_textbooks(elements):
    s = beam.POSITIONS
    textbook = s**2 * (20 * 100**3 - 10 * 100**2 * s + s**3) / (120 * 100 * 1e6)
    assert beam.deflection(np.zeros((1, 2)), elements)[0] == pytest.approx(textbook)


def test_meshes_converge_on_one_field_at_second_order():
    x = beam.tutorial_points(1, 5, 12)
    curves = {elements: beam.deflection(x, elements) for elements in (20, 40, 80, 1000)}
    coarse, standard, fine = (np.abs(curves[k] - curves[1000]).max() for k in (20, 40, 80))
    assert (coarse / standard, standard / fine) == pytest.approx((4, 4), rel=0.05)
    assert curves[20][:, -1] == pytest.approx(beam.evaluate(x, 20)["tip_deflection"])


@pytest.mark.parametrize("elements", [5, 40])
def test_gradients_agree_with_differences(elements):
    x = beam.tutorial_points(2, 6, 4)
    for j, step in enumerate(1e-6 * np.eye(4)):
        above, below = beam.evaluate(x + step, elements), beam.evaluate(x - step, elements)
        for name, gradient in beam.gradients(x, elements).items():
            assert gradient[:, j] == pytest.approx((above[name] - below[name]) / 2e-6, rel=1e-5)


def test_the_tutorials_options_give_the_tutorials_result():
    model = fit_model(tip(42, 80), TUTORIAL)
    (component,) = model.components
    scales = component.hyperparameters.length_scales
    assert scales == pytest.approx([3.14636, 3.71794, 6.33193], abs=1e-5)
    assert component.neg_log_likelihood == pytest.approx(179.2320, abs=1e-4)
    assert score(model) == pytest.approx((2.3426e-2, 0.964), abs=1e-6)
    first = model.predict(tip(123, 500).x[:1])
    assert (first.mean[0], first.std[0]) == pytest.approx((10.206366, 0.024958), abs=1e-6)


def test_the_default_is_a_thousand_times_as_accurate_and_still_covers():
    error, coverage = score(fit_model(tip(42, 80)))
    assert error <= 2e-5
    assert coverage >= 0.92
