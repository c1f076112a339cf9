"""Draw the posterior of an inference that was kept."""

from collections.abc import Iterator

import numpy as np

from gpserve.errors import InvalidError
from gpserve.figures import posterior
from gpserve.figures.layout import Line, coordinates_of, lay_out, spans_decades
from gpserve.figures.text import Variable
from gpserve.schemas.inferences import Inference, NewInference
from gpserve.schemas.points import read_points
from gpserve.schemas.rows import Matrix, quoted
from gpserve.schemas.surrogates import Definition, Input
from gpserve.tasks import File, Work, task
from gpserve.tasks.figures.drawing import AnswerParameters, deliver

_NOTES = {
    "unexplained": "No setting explains the measurements.",
    "not_converged": "The sampler has not converged.",
    "several_modes": "There are several modes.",
    "noise_unknown": "The noise is a guess.",
    "not_identified": "Not every input can be identified.",
    "edge_of_prior": "It lies at the edge of the prior.",
    "extrapolated": "It rests on extrapolation.",
    "surrogate_error": "The surrogate's error widens it.",
}


@task("figure.posterior")
def draw_posterior(work: Work, asked: AnswerParameters[NewInference, Inference]) -> File:
    definition, answer = work.definition, asked.answer
    if known := [name for name in asked.inputs if name not in answer.inputs]:
        raise InvalidError(f"That inference has {quoted(known)} as known, so it has no posterior.")
    unknown = definition.with_inputs(answer.inputs)
    x, prior = (read_points(each, unknown) for each in (answer.samples, answer.prior_samples))
    left = x.std(axis=0) / np.maximum(prior.std(axis=0), 1e-300) + (np.ptp(prior, axis=0) == 0)
    best_known = np.sort(np.argsort(left, kind="stable")[: posterior.MOST_INPUTS])
    columns = [answer.inputs.index(each) for each in asked.inputs] or best_known.tolist()
    marginals = [
        _marginal(unknown.inputs[j], x[:, j], prior[:, j]) for j in columns[: posterior.MOST_INPUTS]
    ]
    matches = list(_matches(definition, asked.question, answer))
    notes = [_NOTES[code] for code in _NOTES if any(k.code == code for k in answer.warnings)]
    shown = matches[: posterior.MOST_MATCHES]
    numbers = posterior.Posterior(marginals, len(answer.inputs), shown, len(matches), notes)
    return deliver(work, asked, numbers, posterior.draw)


def _marginal(declared: Input, x: Matrix, prior: Matrix) -> posterior.Marginal:
    is_log = declared.type == "continuous" and bool(x.min() > 0) and spans_decades(prior)
    return posterior.Marginal(Variable.of(declared), x, prior, is_log)


def _matches(
    definition: Definition, question: NewInference, answer: Inference
) -> Iterator[posterior.Match]:
    """One for each field; and for all scalars, or for each of a few that have several values."""
    scalars: dict[str, Matrix] = {}
    for name, (y, y_std) in question.outputs(definition).items():
        output, rows = definition.output(name), np.flatnonzero(~np.isnan(y).all(axis=1))
        if name in answer.noise:
            y_std = np.nan_to_num(y_std, nan=answer.noise[name].value)
        fitted = [list(dict(answer.fitted[k][name]).values()) for k in rows]
        parts = np.reshape(fitted, (len(rows), 3, -1)).transpose(1, 0, 2)
        values = np.vstack([[y[rows], y_std[rows]], parts])  # (5, experiments, points)
        if not output.is_field:
            scalars[name] = np.vstack([rows + 1, values[..., 0]])
            continue
        line = lay_out(coordinates_of(output), pixels=2)
        if not isinstance(line, Line):
            line = Line("point", np.arange(output.width), np.arange(float(output.width)), False)
        shown = Variable.of(output), Variable(line.axis), line.at, line.log, True
        yield posterior.Match(*shown, *values[..., line.order])
    if len(scalars) <= posterior.MOST_MATCHES and len(answer.fitted) > 1:
        for name, (at, *rest) in scalars.items():
            shown = Variable.of(definition.output(name)), Variable("measurement"), at, False, False
            yield posterior.Match(*shown, *np.array(rest)[:, None])
    elif scalars:
        names = [name for name, each in scalars.items() for _ in each.T]
        along = Variable("measured value, in declared order", levels=names)
        shown = Variable("outputs"), along, np.arange(float(len(names))), False, False
        yield posterior.Match(*shown, *np.hstack(list(scalars.values()))[1:, None])
