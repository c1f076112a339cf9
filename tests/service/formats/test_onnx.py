"""The ONNX export, run by ONNX Runtime, against the model that the service predicts with."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_less

from gpserve.errors import TooLargeError
from gpserve.fitted import FittedSurrogate
from gpserve.formats.onnx_export import file_size, write_onnx
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Settings
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.transforms import ShiftedLog
from gpserve_engine.models.blend import Blend
from harness import beam_rows, predict
from harness.kinds import EXACT_KINDS, example
from harness.studies import differentiated, points

X = np.random.default_rng(0).uniform([1, 1e-3, -3], [4, 3e-3, -1], (40, 3))
PLAIN = {"input_transform": "none", "output_transform": "none", "noise": "none"}


def smooth(x):
    return x[:, 0] ** 2 / (1e3 * x[:, 1]) + np.sin(x[:, 2]) + 2


def queries(x):
    """On the runs, beside them, between them, past every knee of a log, and absurdly far."""
    rng = np.random.default_rng(1)
    lower, width = x.min(axis=0), np.ptp(x, axis=0)
    around = [
        lower + width * rng.uniform(-reach, 1 + reach, (150, x.shape[1]))
        for reach in (0, 0.5, 3, 30, 1e6)
    ]
    extremes = np.outer([0, 1e30, -1e30, 1e300], np.ones(x.shape[1]))
    return np.vstack([x[:50], x[:50] + 1e-7 * width, *around, extremes])


def export(*models, limits=None):
    inputs = tuple(f"x{j}" for j in range(models[0].runs.x.shape[1]))
    fitted = FittedSurrogate(inputs, {f"y{k}": model for k, model in enumerate(models)})
    definition = Definition(
        name="s",
        inputs=[{"name": name} for name in inputs],
        outputs=[{"name": name} for name in fitted.models],
    )
    content = write_onnx(fitted, definition, 1, limits or Settings())
    assert len(content) <= file_size(fitted)
    return content


def run(content, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options).run(["mean", "std"], {"x": x})


def assert_agrees(mean, std, expected_mean, expected_std):
    # Where the std is nil, the last digits of the mean are all that can differ.
    round_off = 1e-14 * np.abs(expected_mean) + 1e-300
    assert np.isfinite([mean, std]).all()
    assert_array_less(np.abs(mean - expected_mean), 0.01 * expected_std + round_off)
    assert_array_less(np.abs(std - expected_std), 0.02 * expected_std + round_off)


def assert_exported(*models):
    x = queries(models[0].runs.x)
    mean, std = run(export(*models), x)
    for k, model in enumerate(models):
        expected = model.predict(x)
        assert_agrees(mean[:, k], std[:, k], expected.mean, expected.std)


def fitted(y=None, x=X, **options):
    return fit_model(Runs(x, smooth(x) if y is None else y), FitOptions(**options))


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel(kernel):
    assert_exported(fitted(kernel=kernel))


def test_a_level_with_one_run():
    x = np.column_stack([np.append(2, np.arange(20) % 2), points(21, 2)])
    types = (InputType(levels=("a", "b", "c")), CONTINUOUS, CONTINUOUS)
    assert_exported(fit_model(Runs(x, x[:, 0] + np.sin(3 * x[:, 1]) * x[:, 2], input_types=types)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_gradients_round_a_circle_with_some_missing(kernel):
    runs = differentiated(1 + points(16), lambda a, b, c: np.exp(a * c) + np.sin(2 * np.pi * b))
    runs.gradients[::3, 0] = runs.gradients[5] = np.nan
    runs = replace(runs, input_types=(CONTINUOUS, InputType(period=1.0), CONTINUOUS))
    model = fit_model(runs, FitOptions(kernel, "linear", outliers="keep"))
    assert model.runs.observations == 55
    assert_exported(model)


@pytest.mark.parametrize("trend", ["zero", "constant", "linear"])
def test_each_trend_also_with_a_constant_input(trend):
    assert_exported(fitted(x=np.column_stack([X, np.full(len(X), 7.0)]), trend=trend))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("log", ["log", ShiftedLog(0.0), ShiftedLog(-0.1)], ids=str)
def test_logs_and_what_continues_them(log, sign):
    transforms = {"output_transform": log, "input_transform": (log, "none", log)}

    assert_exported(fitted(sign * smooth(X), trend="linear", **transforms))


def test_a_blend_of_unlike_components():
    models = [
        fitted(kernel="matern32", output_transform="none"),
        fitted(kernel="squared_exponential", output_transform=ShiftedLog(0.0)),
        fitted(kernel="matern52_product", input_transform=ShiftedLog(0.0), trend="linear"),
    ]
    components = tuple(
        replace(model.components[0], weight=weight, inflation=inflation)
        for model, weight, inflation in zip(models, (0.5, 0.3, 0.2), (1.5, 1.0, 0.7), strict=True)
    )

    assert_exported(replace(models[0], components=components))


def test_default_fits_of_constant_noisy_tiny_and_huge_outputs():
    noisy = smooth(X) + np.random.default_rng(2).normal(0, 0.3, len(X))
    outputs = [np.full(len(X), 2500 / 3), np.zeros(len(X)), noisy, 1e-25 * noisy, 1e12 + smooth(X)]

    assert_exported(*map(fitted, outputs), fitted(noisy, calibrate=False))


def test_one_input_far_from_zero():
    x = 1.7e9 + np.linspace(0, 100, 12)[:, None]

    assert_exported(fitted(np.sin(x[:, 0] / 30), x))


def test_a_nearly_singular_model_of_many_runs():
    x, y = beam_rows(count=700)
    small = fitted(y[:60, 0], x[:60], kernel="squared_exponential", noise="none")

    assert_exported(condition(small, Runs(x, y[:, 0])))


def test_huge_weights_that_cancel_lose_no_digits():
    x = np.linspace(0, 1, 300)[:, None]
    model = fitted(
        x[:, 0], x, kernel="squared_exponential", trend="zero", length_scales=(1e12,), **PLAIN
    )
    (component,) = model.processes
    weights = np.random.default_rng(3).uniform(0, 1e9, 150)
    # Every correlation is 1, so the mean is the sum of the weights.
    posterior = replace(component.posterior, weights=np.append(weights, -weights[::-1]))
    model = Blend(runs=model.runs, components=(replace(component, posterior=posterior),))

    mean, _ = run(export(model), x[:3])

    assert np.abs(mean).max() < 1e-12


def test_any_number_of_points():
    model = fitted(kernel="matern52")
    content, x = export(model), np.tile(X, (60, 1))
    expected = model.predict(x)

    for count in (0, 1, 1_024, 1_025, 2_399):
        mean, std = run(content, x[:count])
        assert mean.shape == std.shape == (count, 1)
        assert_agrees(mean[:, 0], std[:, 0], expected.mean[:count], expected.std[:count])


def test_a_model_too_large_is_refused_before_it_is_built():
    model = fitted(kernel="matern52")
    component, x, y = model.components[0], np.zeros((10_000, 3)), np.zeros(10_000)
    posterior = replace(component.posterior, points=x, diagonal=y, weights=y)
    large = replace(model, runs=Runs(x, y), components=(replace(component, posterior=posterior),))

    with pytest.raises(TooLargeError, match=r"an ONNX file holds at most 2\. Export an archive"):
        export(*[large] * 6)
    with pytest.raises(TooLargeError, match="GPSERVE_MAX_ONNX_BYTES"):
        export(model, limits=Settings(max_onnx_bytes=1_000))


def test_the_service_exports_what_it_serves(sqlite_api):
    content = sqlite_api.get("/v1/surrogates/beam/export.onnx").raise_for_status().content
    x = queries(beam_rows()[0])[:-1]

    mean, std = run(content, x)

    served = predict(sqlite_api, "/v1/surrogates/beam", x)["outputs"]["tip_deflection"]
    assert_agrees(mean[:, 0], std[:, 0], np.array(served["mean"]), np.array(served["std"]))
    assert mean.dtype == std.dtype == np.float64
    proto = onnx.load_from_string(content)
    onnx.checker.check_model(proto, full_check=True)
    about = {each.key: json.loads(each.value) for each in proto.metadata_props}
    assert (about["inputs"], about["outputs"]) == (["xi1", "xi2", "xi3"], ["tip_deflection"])


@pytest.mark.parametrize("kind", EXACT_KINDS)
def test_every_kind_of_model(kind):
    assert_exported(example(kind))
