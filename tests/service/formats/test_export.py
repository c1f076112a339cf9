"""The exports, run by ONNX Runtime and compiled, against the service's own model."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from gpserve.errors import TooLargeError
from gpserve.settings import Limits
from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.fit import fit_model
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.refit import condition
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.transforms import ShiftedLog
from gpserve_engine.models.blend import Blend
from harness import beam_rows, predict
from harness.exports import RUNNERS, assert_agrees, assert_exported, exported, queries, run_onnx
from harness.kinds import EXACT_KINDS, example
from harness.studies import differentiated, points

X = np.random.default_rng(0).uniform([1, 1e-3, -3], [4, 3e-3, -1], (40, 3))
PLAIN = {"input_transform": "none", "output_transform": "none", "noise": "none"}


def smooth(x):
    return x[:, 0] ** 2 / (1e3 * x[:, 1]) + np.sin(x[:, 2]) + 2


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


@pytest.mark.parametrize("gradients", [True, False])
def test_a_nugget_of_zero(gradients):
    runs = differentiated(1 + points(30), lambda a, b, c: np.exp(a * c) + b)
    runs = runs if gradients else Runs(runs.x, runs.y)

    assert_exported(fit_model(runs, FitOptions("squared_exponential", nugget=0.0, restarts=0)))


def test_fidelities_that_agree_exactly():
    cheap = Runs(X, smooth(X))
    model = fit_model(Runs(X[:6], cheap.y[:6], cheaper=(cheap,)))

    assert model.unbounded.links
    assert_exported(model, count=20)


@pytest.mark.parametrize("suffix", RUNNERS)
def test_a_point_that_cannot_be_gives_nan_and_spares_the_others(suffix):
    x = np.column_stack([np.arange(21) % 3, points(21)[:, :2]])
    types = (InputType(levels=("a", "b", "c")), CONTINUOUS, CONTINUOUS)
    model = fit_model(Runs(x, x.sum(axis=1), input_types=types), FitOptions("matern52", restarts=0))
    wrong = [[level, 0, 0] for level in (-1, 3, 0.5, np.nan)] + [[0, np.nan, 0], [0, 0, -np.inf]]

    found = np.array(RUNNERS[suffix](exported(suffix, model), np.vstack([wrong, x[:3]])))

    assert np.isnan(found[:, :-3]).all()
    assert found[0, -3:, 0] == pytest.approx(x[:3].sum(axis=1), abs=1e-3)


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


def test_a_small_fits_nugget_grows_with_the_runs_that_it_is_given():
    x = np.random.default_rng(0).random((2_000, 2))
    y = np.sin(3 * x[:, 0]) + x[:, 1] ** 2
    model = condition(fitted(y[:80], x[:80]), Runs(x, y))
    asked = queries(model.runs, 100)

    mean, std = run_onnx(exported("onnx", model), asked)

    expected = model.predict(asked)
    assert_agrees(mean[:, 0], std[:, 0], expected.mean, expected.std)


@pytest.mark.parametrize("suffix", RUNNERS)
def test_a_run_is_known_whatever_its_last_digit(suffix):
    model = example("squares")
    x, expected = np.nextafter(model.runs.x, np.inf), model.predict(model.runs.x)

    mean, std = RUNNERS[suffix](exported(suffix, model), x)

    assert model.local_scale
    assert_agrees(mean[:, 0], std[:, 0], expected.mean, expected.std)
    assert model.predict(x).std == pytest.approx(expected.std, rel=0.02)


@pytest.mark.parametrize("suffix", RUNNERS)
def test_huge_weights_that_cancel_lose_no_digits(suffix):
    x = np.linspace(0, 1, 300)[:, None]
    model = fitted(
        x[:, 0], x, kernel="squared_exponential", trend="zero", length_scales=(1e12,), **PLAIN
    )
    (component,) = model.processes
    weights = np.random.default_rng(3).uniform(0, 1e9, 150)
    # Every correlation is 1, so the mean is the sum of the weights.
    posterior = replace(component.posterior, weights=np.append(weights, -weights[::-1]))
    model = Blend(runs=model.runs, components=(replace(component, posterior=posterior),))

    mean, _ = RUNNERS[suffix](exported(suffix, model), x[:3])

    assert np.abs(mean).max() < 1e-12


def test_onnx_takes_any_number_of_points():
    model = fitted(kernel="matern52")
    content, x = exported("onnx", model), np.tile(X, (60, 1))
    expected = model.predict(x)

    for count in (0, 1, 1_024, 1_025, 2_399):
        mean, std = run_onnx(content, x[:count])
        assert mean.shape == std.shape == (count, 1)
        assert_agrees(mean[:, 0], std[:, 0], expected.mean[:count], expected.std[:count])


@pytest.mark.parametrize(
    ("suffix", "limit"), [("onnx", "max_onnx_bytes"), ("c", "max_source_bytes")]
)
def test_a_model_too_large_is_refused_before_it_is_built(suffix, limit):
    model = fitted(kernel="matern52")
    component, x, y = model.components[0], np.zeros((10_000, 3)), np.zeros(10_000)
    posterior = replace(component.posterior, points=x, diagonal=y, weights=y)
    large = replace(model, runs=Runs(x, y), components=(replace(component, posterior=posterior),))

    with pytest.raises(TooLargeError, match=r"file holds at most 2\. Export an archive"):
        exported(suffix, *[large] * 6)
    for each, allowed in [(large, 10**8), (model, len(exported(suffix, model)) - 1)]:
        with pytest.raises(TooLargeError, match=f"GPSERVE_{limit.upper()}"):
            exported(suffix, each, limits=Limits(**{limit: allowed}))


@pytest.mark.parametrize("suffix", RUNNERS)
def test_the_service_exports_what_it_serves(sqlite_api, suffix):
    content = sqlite_api.get(f"/v1/surrogates/beam/export.{suffix}").raise_for_status().content
    x = queries(Runs(beam_rows()[0], beam_rows()[1][:, 0]))[:-1]

    mean, std = RUNNERS[suffix](content, x)

    served = predict(sqlite_api, "/v1/surrogates/beam", x)["outputs"]["tip_deflection"]
    assert_agrees(mean[:, 0], std[:, 0], np.array(served["mean"]), np.array(served["std"]))
    assert mean.dtype == std.dtype == np.float64


def test_onnx_is_valid_and_names_its_variables_and_nodes(sqlite_api):
    proto = onnx.load_from_string(sqlite_api.get("/v1/surrogates/beam/export.onnx").content)

    onnx.checker.check_model(proto, full_check=True)
    about = {each.key: json.loads(each.value) for each in proto.metadata_props}
    assert (about["inputs"], about["outputs"]) == (["xi1", "xi2", "xi3"], ["tip_deflection"])
    (scan,) = (each for each in proto.graph.node if each.op_type == "Scan")
    nodes = [*proto.graph.node, *onnx.helper.get_node_attr_value(scan, "body").node]
    assert len({each.name for each in nodes} - {""}) == len(nodes)


@pytest.mark.parametrize("kind", EXACT_KINDS)
def test_every_kind_of_model(kind):
    assert_exported(example(kind))
