"""Infer the unknown inputs from measurements."""

from collections.abc import Iterator, Mapping

import numpy as np

from gpserve.fitted import Model
from gpserve.schemas import statistics
from gpserve.schemas.base import Caveat
from gpserve.schemas.inferences import Convergence, Inference, Level, Mode, NewInference
from gpserve.schemas.points import write_points
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.surrogates import Definition, Input
from gpserve.tasks import Work, task
from gpserve.tasks.inputs import assumptions, inputs_of
from gpserve_engine.data.distributions import Inputs
from gpserve_engine.uq.estimates import Estimate
from gpserve_engine.uq.inference.findings import findings
from gpserve_engine.uq.inference.posterior import Posterior, central, infer
from gpserve_engine.uq.inference.problem import Problem
from gpserve_engine.uq.inference.series import Measured

SAMPLES = 2_000


@task("inference")
def infer_inputs(work: Work, asked: NewInference) -> Inference:
    definition = work.definition
    inputs = inputs_of(definition, work.rows["seen"].x)
    problem = problem_of(asked, definition, inputs, work.fitted.models)
    posterior = infer(problem, asked.seed, lambda done: work.progress(done, "Sampling"))
    unknown = definition.with_inputs([definition.input_names[j] for j in problem.unknown])
    samples, chain = posterior.samples, posterior.chain
    noise, discrepancy = posterior.errors()
    assert work.fit is not None
    return Inference(
        id=work.id,
        fit=work.fit.number,
        parameters=_parameters(unknown, samples),
        inputs=list(unknown.input_names),
        samples=write_points(samples[:SAMPLES], unknown),
        prior_samples=write_points(posterior.prior_samples, unknown),
        modes=[
            Mode(probability=len(k) / len(samples), parameters=_parameters(unknown, samples[k]))
            for k in posterior.modes
        ],
        fitted=_fitted(posterior, definition),
        noise={name: _scalar(each) for name, each in noise.items()},
        discrepancy={name: _scalar(each) for name, each in discrepancy.items()},
        convergence=Convergence(
            converged=chain.has_converged,
            effective_samples=round(chain.effective_samples),
            r_hat=chain.r_hat,
            evaluations=chain.evaluations,
        ),
        warnings=[
            *(Caveat(**vars(each)) for each in findings(posterior, unknown.input_names)),
            *assumptions(unknown, problem.prior),
            *_about_settings(definition, unknown),
        ],
    )


def problem_of(
    asked: NewInference, definition: Definition, inputs: Inputs, models: Mapping[str, Model]
) -> Problem:
    outputs = []
    for name, (y, y_std) in asked.outputs(definition).items():
        axes = definition.output(name).coordinates
        coordinates = np.column_stack(list(axes.values())) if axes else None
        outputs.append(Measured(name, models[name], y, y_std, coordinates))
    return Problem(inputs, asked.settings(definition), outputs, asked.discrepancy)


def _about_settings(definition: Definition, unknown: Definition) -> Iterator[Caveat]:
    pairs = (set(each.inputs) for each in definition.correlations or () if each.spearman)
    split = [own for each in pairs if len(own := each.intersection(unknown.input_names)) == 1]
    if names := sorted(set().union(*split)):
        message = (
            f"The correlations of {quoted(names)} with inputs in `x` are left out of the prior. "
            "A setting counts as chosen, and says nothing of the unknown inputs."
        )
        yield Caveat(code="correlated_setting", message=message)


def _parameters(unknown: Definition, samples: Matrix) -> dict[str, statistics.Estimate | Level]:
    return {
        each.name: _parameter(each, x) for each, x in zip(unknown.inputs, samples.T, strict=True)
    }


def _parameter(declared: Input, values: Matrix) -> statistics.Estimate | Level:
    if not (levels := declared.levels):
        return _scalar(central(values))
    shares = np.bincount(values.astype(int), minlength=len(levels)) / len(values)
    probabilities = dict(zip(levels, shares.tolist(), strict=True))
    return Level(value=levels[shares.argmax()], probabilities=probabilities)


def _fitted(
    posterior: Posterior, definition: Definition
) -> list[dict[str, statistics.Estimate | statistics.Pointwise]]:
    found: list[dict[str, statistics.Estimate | statistics.Pointwise]]
    found = [{} for _ in posterior.problem.settings]
    for series in posterior.problem.series:
        whole = posterior.fitted(series)
        for j, output in enumerate(series.outputs):
            for k in np.flatnonzero(~np.isnan(output.y).all(axis=1)):
                is_field = output.name in definition.field_names
                found[k][output.name] = (
                    _curve(whole.take(k)) if is_field else _scalar(whole.take((k, j)))
                )
    return found


def _scalar(found: Estimate) -> statistics.Estimate:
    return statistics.Estimate(**{part: float(each) for part, each in vars(found).items()})


def _curve(found: Estimate) -> statistics.Pointwise:
    return statistics.Pointwise(**{part: each.tolist() for part, each in vars(found).items()})
