"""Derivatives as rows of K, against differences and against the textbook's dense formulas."""

from dataclasses import replace

import numpy as np
import pytest

from gpserve_engine.data.input_types import CONTINUOUS, InputType
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.gradients.problem import GradientProblem
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import Form
from gpserve_engine.gp.component import Component
from gpserve_engine.gp.kernels import KERNELS

TYPES = (CONTINUOUS, CONTINUOUS, InputType(period=7.0), InputType(levels=("a", "b", "c", "d")))
TRENDS = ["zero", "constant", "linear"]


def posed(kernel, trend, inputs=4, rows=16):
    """A problem with a third of its derivatives missing, and parameters of no special kind."""
    random = np.random.default_rng(rows)
    x = np.column_stack([random.uniform(1, 8, (rows, 3)), np.arange(rows) % 4])[:, :inputs]
    gradients = np.where(random.random(x.shape) < 0.33, np.nan, np.cos(x))
    gradients[:, 3:] = np.nan
    y, y_std = 5 + np.sin(x).sum(axis=1), random.uniform(0, 0.2, rows) * (trend == "zero")
    runs = Runs(x, y, y_std, input_types=TYPES[:inputs], gradients=gradients)
    problem = GradientProblem(runs, FitOptions(), np.zeros(inputs, dtype=bool), is_biased=True)
    parameters = problem.start(KERNELS[kernel])
    parameters.array += random.normal(0, 0.5, len(parameters.array))
    parameters.input_warps[2:] = 0
    parameters.output_warp *= trend != "zero"
    return problem, Form(KERNELS[kernel], trend, noisy=True), parameters


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize(("inputs", "rows"), [(2, 130), (4, 16)])
def test_the_likelihoods_gradient(kernel, trend, inputs, rows):
    problem, form, parameters = posed(kernel, trend, inputs, rows)
    likelihood, at = problem.likelihood(form, np.arange(rows), []), parameters.array
    moving = parameters.filled(True)
    moving.input_warps[2:], moving.output_warp = False, trend != "zero"
    steps = 1e-5 * np.eye(len(at))[moving.array]
    rises = [likelihood.at(at + step).value - likelihood.at(at - step).value for step in steps]
    gradient = likelihood.at(at).expand().gradient[moving.array]
    np.testing.assert_allclose(gradient, np.array(rises) / 2e-5, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("trend", TRENDS)
def test_the_posterior_is_that_of_differences_over_short_steps(kernel, trend):
    problem, form, parameters = posed(kernel, trend)
    component, runs = problem.component(form, parameters), problem.runs
    hyper, posterior = component.hyperparameters, component.posterior
    inputs, rows = np.nonzero(np.isfinite(runs.gradients).T)
    steps, n, r = 1e-4 * np.eye(4)[inputs], len(runs), len(rows)
    sites = component.points(np.vstack([runs.x, runs.x[rows] + steps, runs.x[rows] - steps]))
    seen = np.zeros((n + r, n + 2 * r))
    seen[:n, :n], seen[n:, n:] = np.eye(n), np.hstack([np.eye(r), -np.eye(r)]) / 2e-4
    transform = hyper.output_transform
    slopes = (runs.gradients / hyper.gradient_bias * transform.slope(runs.y)[:, None])[rows, inputs]
    z = np.append(transform.forward(runs.y), slopes)

    def prior(a, b):
        return hyper.kernel.cross(a, b)

    matrix, design = seen @ prior(sites, sites) @ seen.T, seen @ posterior.basis.at(sites)
    matrix += np.diag(matrix.diagonal() * posterior.diagonal)
    system = np.block([[matrix, design], [design.T, np.zeros((design.shape[1],) * 2)]])
    points = component.points(runs.x[:5] + np.array([0.4, -0.3, 9, 0]))
    sides = np.vstack([seen @ prior(sites, points), posterior.basis.at(points).T])
    kriging = np.linalg.solve(system, sides)
    mean, variance = posterior.moments(points)
    assert mean == pytest.approx(z @ kriging[: n + r], abs=2e-3)
    assert mean == pytest.approx(posterior.mean(points))
    assert variance == pytest.approx(1 - np.vecdot(kriging.T, sides.T), abs=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gradients_of_its_mean_and_variance(kernel):
    problem, form, parameters = posed(kernel, "linear")
    posterior = problem.component(form, parameters).posterior
    points = posterior.points[:4] + 0.2
    steps = 1e-6 * np.eye(points.shape[1])
    rises = [
        np.subtract(posterior.moments(points + h), posterior.moments(points - h)) for h in steps
    ]
    means, variances = np.transpose(rises, (1, 2, 0)) / 2e-6
    assert posterior.mean_gradient(points) == pytest.approx(means, abs=1e-5)
    assert posterior.variance_gradient(points) == pytest.approx(variances, abs=1e-5)


def test_a_run_is_held_out_with_its_gradient():
    problem, form, parameters = posed("matern52", "constant")
    component, runs = problem.component(form, parameters), problem.runs
    transform, width = problem.output_transform(parameters)
    expected = [
        transform.forward(runs.y[[k]])
        - component.on(runs.take(runs.row_ids != k)).latent(x[None])[0]
        for k, x in enumerate(runs.x)
    ]
    assert component.posterior.leave_one_out([])[0] == pytest.approx(np.ravel(expected))
    searched = problem.likelihood(form, runs.row_ids, []).at(parameters.array).expand()
    assert width * searched.errors == pytest.approx(np.ravel(expected))


def test_two_close_values_and_slopes_give_hermites_cubic():
    problem, form, parameters = posed("squared_exponential", "constant", inputs=1)
    parameters.input_warps = parameters.output_warp = 0
    hyper = replace(
        problem.hyperparameters(form, parameters),
        length_scales=np.array([20.0]),
        noise=0.0,
        nugget=0.0,
        gradient_noise=np.array([1e-16]),
        gradient_bias=None,
    )
    runs = Runs(np.c_[[0.0, 1.0]], np.array([0.0, 1.0]), gradients=np.c_[[2.0, -1.0]])
    x = np.linspace(0, 1, 9)
    cubic = 3 * x**2 - 2 * x**3 + 2 * x * (1 - x) ** 2 + x**2 * (1 - x)
    assert Component.condition(hyper, runs).mean(x[:, None]) == pytest.approx(cubic, abs=1e-3)
