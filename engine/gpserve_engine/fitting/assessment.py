"""How well a fitted candidate predicts runs that it has not seen.

Plain leave-one-out flatters, since the hyperparameters have seen the row that is left out. To
first order the hyperparameters are more coefficients of a linear model, so each row has a
leverage h on them, and its error after a refit would be e / (1 - h). The leverages add up to the
number of hyperparameters that the data have really paid for.
"""

from dataclasses import dataclass
from math import exp, log, sqrt

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.fitting import calibration
from gpserve_engine.fitting.likelihood import Expansion, Likelihood
from gpserve_engine.fitting.optimise import Space
from gpserve_engine.gp import moments
from gpserve_engine.gp.transforms import Transform

VAGUE_PRECISION = 0.1  # stands in for the prior of a parameter that has none


@dataclass(frozen=True)
class Assessment:
    rows: int
    error: float  # root mean square of the held-out errors, in the user's units
    relative_error: float  # the same, over the output's std
    loss: float  # for ranking; in nats over all the rows, and lower is better
    standardised_error: float  # root mean square of the held-out errors over their textbook stds
    log_occam: float  # the log of the factor by which the rows narrowed the hyperparameters' prior
    inflation: float  # what the std should be multiplied by


def assess(
    fitted: Expansion,
    likelihood: Likelihood,
    space: Space,
    y: Floats,
    output: tuple[Transform, float],
) -> Assessment:
    """`output` is the transform of y that was fitted, and its range over the data."""
    rows = len(y)
    share = rows / likelihood.observations  # below 1 if the runs have gradients
    leverage, log_occam = _leverage(fitted, space)
    # Where derivatives have a say, no one value decides a hyperparameter, but for round-off.
    leverage = np.minimum(leverage, 0.8 + 0.2 * share)
    errors, stds = fitted.errors / (1 - leverage), np.sqrt(fitted.variances)
    # The first-order correction means little near h = 1, and one such row must not set the scale.
    standardised_error = _standardised_error(
        fitted.errors / np.maximum(1 - leverage, 0.2) / stds, fitted, likelihood
    )
    spent = float(leverage.sum())
    # The steps of a sweep share one error, and so count as one run.
    sweeps = [
        each for each in likelihood.repeats if np.ptp(likelihood.inputs.rising[each], 0).any()
    ]
    groups = rows - sum(len(each) - 1 for each in sweeps)
    # Derivatives along some inputs leave the others as much in doubt as they were.
    kernel, unaided = likelihood.kernel, 1 - (1 - share) * likelihood.differentiated
    # The places of levels are paid for by their leverage, and say nothing of unvisited corners.
    tuning = (
        _leverage(fitted, space, coordinates=False)[1]
        if fitted.parameters.coordinates.any()
        else log_occam
    )
    inflation = calibration.inflation(standardised_error, tuning, groups, kernel, unaided)

    transform, width = output
    held_out = transform.forward(y) - errors * width
    predicted = moments.summary(transform, held_out, stds * (inflation * width), 0.0).mean
    unit = float(likelihood.output.width[0])
    error = float(np.sqrt(np.mean((predicted - y) ** 2))) + 1e-16 * unit

    # Three estimates of the loss on new runs. Each fails in its own way, and their mean seldom.
    by_error = rows * log(error / unit)
    spread = _standardised_error(errors / stds, fitted, likelihood)
    by_density = float(np.sum(np.log(stds * spread) - fitted.log_slope))
    by_coefficient = 0.5 - float(fitted.log_slope.mean())
    trend = fitted.trend_volume + len(likelihood.basis) * by_coefficient
    by_evidence = share * (space.cost(fitted) + log_occam + trend)
    loss = (by_error + by_density + 2 * by_evidence) / 4
    loss += spent**2 / (rows + 1 - spent) / 2  # as in the small-sample term of Akaike's criterion
    log_std = abs(float(fitted.parameters.output_warp)) * inflation * sqrt(fitted.variances.mean())
    loss += rows * max(log_std - moments.TAME_LOG_STD, 0)
    return Assessment(
        rows, error, error / (y.std() or unit), loss, standardised_error, log_occam, inflation
    )


def _leverage(fitted: Expansion, space: Space, coordinates: bool = True) -> tuple[Floats, float]:
    """Each row's leverage (n,), and the log of the factor by which the data narrowed the prior."""
    free = space.free
    fitted.parameters.naming(free).log_variance = False  # it does not move the mean
    fitted.parameters.naming(free).coordinates &= coordinates
    among = np.ix_(free, free)
    prior = space.prior_precision[among]
    prior = prior + np.diag(VAGUE_PRECISION * (prior.diagonal() == 0))
    values, vectors = np.linalg.eigh(fitted.information[among] + prior)
    values = np.maximum(values, 1e-3)  # round-off in a very large matrix can reach the prior's size
    whitened = fitted.error_gradients[:, free] @ (vectors / np.sqrt(values))
    leverage = np.minimum(np.vecdot(whitened, whitened) / fitted.variances, 1 - 1e-9)
    return leverage, float(np.log(values).sum() - np.linalg.slogdet(prior)[1]) / 2


def _standardised_error(standardised: Floats, fitted: Expansion, likelihood: Likelihood) -> float:
    """The root mean square of errors over stds. Rows count as far as noise does not drown them."""
    noise = likelihood.known_variance * np.exp(2 * fitted.log_slope)
    parameters = fitted.parameters
    noise += (exp(parameters.log_noise) + likelihood.nugget) * exp(parameters.log_variance)
    weights = np.maximum(1 - noise / fitted.variances, 0.05)
    return max(sqrt(weights @ standardised**2 / weights.sum()), 0.05)
