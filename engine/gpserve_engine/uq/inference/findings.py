"""What a posterior rests on, and where it should not be believed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import chdtrc, ndtri

from gpserve_engine.arrays import Flags, Floats, Indices
from gpserve_engine.models.emulator import Notice
from gpserve_engine.uq.inference.covariance import root
from gpserve_engine.uq.inference.likelihood import Likelihood
from gpserve_engine.uq.inference.posterior import Posterior
from gpserve_engine.uq.inference.problem import FEWEST_FOR_NOISE, Problem, Sizes
from gpserve_engine.wording import listed, percent

SEARCHED = 512  # samples, among which the best match is sought
PROBES = 64  # samples, with which the likelihood is probed
FALSE_ALARMS = 1e-3
DECISIVE = 8.0  # a rise in the log likelihood that chance gives about as rarely
GROSS_NOISE = 0.5  # of the output's spread
STRETCHED = 2.0  # a factor on the surrogate's std, with which it would hide a discrepancy
SURE = 0.99  # as a share of the samples
FAR_SCORE = 2.6  # past which lies 1% of a prior


def findings(posterior: Posterior, names: Sequence[str]) -> list[Notice]:
    """`names` are those of the unknown inputs."""
    return [
        *_about_match(posterior),
        *_about_sampling(posterior),
        *_about_errors(posterior),
        *_about_unknowns(posterior, names),
        *_about_surrogate(posterior),
    ]


def _about_match(posterior: Posterior) -> Iterator[Notice]:
    """The best sample is judged without a discrepancy, which could explain anything."""
    problem, trials = posterior.problem, posterior.trials[:SEARCHED]
    likelihood = Likelihood.around(replace(problem, discrepancy=True), trials)
    x, sizes = problem.unknowns(trials), problem.sizes(trials)
    strict = replace(sizes, discrepancy=0 * sizes.discrepancy)
    squares, log_determinant = likelihood.at(x, strict).weigh()
    # The surrogate's error is larger far from the runs, and could explain anything there.
    unlikely = np.square(trials[:, : len(problem.unknown)]).sum(axis=1)
    unlikely += np.square(np.maximum(trials[:, len(problem.unknown)], 0))
    squares += unlikely

    def gain_from_discrepancy() -> float:
        """A smooth misfit can be well within the noise at each point."""
        ladder, shares = np.meshgrid(np.append(0, np.geomspace(0.1, 1000, 13)), [1, 0.5, 0.2])
        best = np.full(ladder.size, np.argmin(squares + log_determinant))
        noise = {name: each[best] * shares.ravel() for name, each in sizes.noise.items()}
        tried = np.outer(ladder, np.ones(len(problem.series)))
        logs = likelihood.at(x[best], Sizes(sizes.surrogate[best], tried, noise)).log()
        return float(logs.max() - logs[ladder.ravel() == 0].max())

    switched_on = (sizes.discrepancy > 0) & (problem.discrepancy is None)
    is_stretched = sizes.surrogate > STRETCHED
    if chdtrc(problem.count, squares.min()) < FALSE_ALARMS:
        stds = np.sqrt(squares.min() / problem.count)
        cause = f"the best likely one misses them by {stds:.3g} standard deviations on average"
    elif chdtrc(len(problem.unknown) + 1, np.quantile(unlikely, 0.05)) < FALSE_ALARMS:
        cause = "it takes values that the priors all but rule out, or a very wrong surrogate"
    elif gross := _grossly_missed(problem, x):
        cause = (
            f"the noise of {_quoted(gross)} would have to be about as large as all its variation"
        )
    elif switched_on.mean(axis=0).max() > SURE or gain_from_discrepancy() > DECISIVE:
        cause = "what is left over has a size or a pattern that noise would not"
    elif np.mean(is_stretched | switched_on.any(axis=1)) > SURE:
        cause = f"the simulator is off, or the surrogate by over {STRETCHED:g} times its own std"
    else:
        return
    effect = (
        "The intervals allow for a model discrepancy, but cannot for a bias that mimics an input."
        if problem.discrepancy is not False
        else "With no model discrepancy allowed, the intervals are too narrow."
    )
    yield Notice(
        "unexplained",
        f"No setting of the unknown inputs explains the measurements: {cause}. {effect} "
        "Check the units, the stated noise, the priors and the simulator.",
    )


def _grossly_missed(problem: Problem, unknowns: Floats) -> list[str]:
    """The outputs that no sample comes near, though an estimated noise takes that in its stride."""
    found = []
    for observed in (each for each in problem.observed if not each.is_stated.all()):
        squares = observed.cell_means(np.square(observed.residuals(unknowns[:PROBES])))
        for name in filter(problem.unstated.get, dict.fromkeys(observed.names)):
            own = squares[:, np.equal(observed.names, name)]
            found += [name] if own.mean(axis=1).min() > GROSS_NOISE**2 else []
    return found


def _about_sampling(posterior: Posterior) -> Iterator[Notice]:
    chain = posterior.chain
    if chain.blur:
        yield Notice(
            "not_converged",
            "The posterior is too thin for the sampler, which had to add noise of "
            f"{percent(chain.blur)} of each output's spread. The intervals may be too wide.",
        )
    elif not chain.has_mixed:
        yield Notice(
            "not_converged",
            f"The sampler has not converged: its samples are worth {chain.effective_samples:.0f} "
            f"independent ones, and R-hat is {chain.r_hat:.3f}. Compare the answers of several "
            "seeds, or give fewer unknown inputs.",
        )
    if len(modes := posterior.modes) > 1:
        shares = listed(percent(len(each) / len(posterior.trials)) for each in modes)
        yield Notice(
            "several_modes",
            f"The posterior has {len(modes)} separate modes, which hold {shares} of it. A median "
            "can lie between them, where nothing fits: use `modes` or the samples.",
        )


def _about_errors(posterior: Posterior) -> Iterator[Notice]:
    problem = posterior.problem
    spare = problem.count - problem.prior.varying
    columns = problem.noise_columns
    if vague := [
        name
        for name, j in columns.items()
        if min(spare, sum(n for k, n in problem.unstated.items() if columns[k] == j))
        < FEWEST_FOR_NOISE
    ]:
        yield Notice(
            "noise_unknown",
            f"The measurements are too few to show the noise of {_quoted(vague)}. The intervals "
            "rest on a guess, from 0.3% to all of the output's spread. Give `y_std`.",
        )


def _about_unknowns(posterior: Posterior, names: Sequence[str]) -> Iterator[Notice]:
    """An input that stays wide is tried with another sample's value, to see whether it matters."""
    problem, rows, likelihood = posterior.problem, posterior.modes[0], posterior.likelihood
    x, prior = posterior.samples[rows], posterior.prior_samples
    # An angle is turned to the middle of its prior, whose ends are no limit.
    is_angle = [bool(each.period) for each in problem.prior.types or ()] or False
    turned = x + (np.median(prior, axis=0) - np.median(x, axis=0)) * is_angle
    scores, usual = _prior_scores(turned, prior), _prior_scores(prior, prior)
    varies = np.ptp(prior, axis=0) > 0
    kept = scores.std(axis=0) / np.maximum(usual.std(axis=0), 1e-9) * varies
    probes, sizes = x[:PROBES], posterior.sizes.take(rows[:PROBES])
    before, falls = likelihood.at(probes, sizes).log(), np.zeros(len(names))
    for j in np.flatnonzero(kept > 0.25):
        swapped = probes.copy()
        swapped[:, j] = np.roll(probes[:, j], 1)
        falls[j] = np.mean(before - likelihood.at(swapped, sizes).log())

    def chosen(flags: Flags) -> str:
        return _quoted(list(compress(names, flags)))

    tied = falls > 4
    if (alone := (kept > 0.8) & ~tied).any():
        yield Notice(
            "not_identified",
            f"The measurements cannot identify {chosen(alone)}: the posterior is about as wide as "
            "the prior. Measure other outputs, or at other settings.",
        )
    if tied.sum() > 1 and (
        problem.count < tied.sum() or _widest(scores[:, tied], usual[:, tied]) > 0.8
    ):
        yield Notice(
            "not_identified",
            f"The measurements identify {chosen(tied)} only in combination, and each interval "
            "rests on the priors. Use the samples, or measure other outputs or settings.",
        )
    is_continuous = [not each.step for each in problem.prior.marginals]
    if (far := (np.abs(np.median(scores, axis=0)) > FAR_SCORE) & is_continuous).any():
        yield Notice(
            "edge_of_prior",
            f"The posterior of {chosen(far)} lies in the outer 1% of the prior. If the true value "
            "may be beyond that, widen the distribution, and add runs there.",
        )


def _about_surrogate(posterior: Posterior) -> Iterator[Notice]:
    problem, rows = posterior.problem, posterior.modes[0][:PROBES]
    remedy = "Suggestions with these `measurements` give the runs that would help."
    x = problem.points(posterior.samples[: 4 * PROBES], np.unique(problem.settings, axis=0))
    models = [each.outputs[0].model for each in problem.series]
    outside = max(each.extrapolated(x).mean() for each in models)
    if outside > 0.5:
        yield Notice(
            "extrapolated",
            f"{percent(outside)} of the posterior lies where the runs cannot vouch for the "
            f"surrogate, so the answer rests on extrapolation. {remedy}",
        )
    if (widening := _widening(posterior, rows)) > 1.5:
        yield Notice(
            "surrogate_error",
            "The surrogate's error limits this answer: with a perfect one, the measurements would "
            f"say about {widening:.2g} times as much. {remedy}",
        )


def _widening(posterior: Posterior, rows: Indices) -> float:
    """How much further apart the predictions of two samples would be, in stds, with no error."""
    sizes: Sizes = posterior.sizes.take(rows)
    distances = np.zeros((2, len(rows)))
    for index, term in enumerate(posterior.likelihood.terms):
        residuals, factor = term.predict(posterior.samples[rows])
        noise, error, *rest = term.factors(factor, sizes, index)
        gaps = residuals - np.roll(residuals, 1, axis=0)
        for total, share in zip(distances, (1, 0.01), strict=True):
            total += term.covariance.weigh(gaps, [noise, share * error, *rest])[0]
    return float(np.sqrt(np.median((distances[1] + 1e-3) / (distances[0] + 1e-3))))


def _widest(scores: Floats, usual: Floats) -> float:
    """The largest share of the prior's variance that is left in any direction."""
    whitener = np.linalg.pinv(root(np.cov(usual.T)))
    return float(np.linalg.eigvalsh(np.atleast_2d(np.cov((scores @ whitener).T)))[-1])


def _prior_scores(x: Floats, prior: Floats) -> Floats:
    """The normal scores of x (m, k) among samples of the prior."""
    twice = [
        sum(np.searchsorted(known, column, side) for side in ("left", "right"))
        for known, column in zip(np.sort(prior, axis=0).T, x.T, strict=True)
    ]
    return np.asarray(ndtri((np.transpose(twice) + 1) / (2 * len(prior) + 2)))


def _quoted(names: Sequence[str]) -> str:
    return listed(map(repr, names))
