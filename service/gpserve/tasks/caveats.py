"""What statistics and sensitivities rest on, that the caller may not expect."""

from collections.abc import Iterator

import numpy as np

from gpserve.fitted import Model
from gpserve.schemas.base import Caveat, to_json
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Definition
from gpserve.tasks import Work
from gpserve_engine.data.correlations import correlated_pairs
from gpserve_engine.data.distributions import Inputs, sobol_scores
from gpserve_engine.data.marginals import Discrete
from gpserve_engine.diagnostics.validation import leading
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.limits import design_limits, in_words
from gpserve_engine.wording import listed

_NOTABLE_NOISE = 0.01  # of the output's variance


def about_runs(work: Work, model: Model, inputs: Inputs) -> Iterator[Caveat]:
    support = model.support
    usual = 0.1 + 6 / len(model.runs)  # n random runs leave 2 / (n + 1) outside, on average
    names = work.definition.input_names
    if beyond := [
        names[j]
        for j, marginal in enumerate(inputs.marginals)
        if support.ordered[j]
        and marginal.probability_outside(support.lower[j], support.upper[j]) > min(usual, 0.9)
    ]:
        message = (
            f"Much of the distribution of {quoted(beyond)} lies outside the range of the runs, "
            "so the answer rests on extrapolation. Add runs there."
        )
        yield Caveat(code="extrapolated", message=message)
    yield from _about_levels(work, model, inputs)
    x = inputs.from_scores(sobol_scores(256, len(inputs), np.random.default_rng(0)))
    if limits := design_limits(leading(model), x):
        message = f"The intervals are wide for what the runs cannot show. {in_words(limits)}"
        yield Caveat(code="limited_design", message=message)
    yield from _about_correlations(work.definition, model, inputs)
    if model.set_aside:
        message = f"The answer leaves out rows that were set aside: {listed(model.set_aside)}."
        yield Caveat(code="set_aside", message=message)
    if model.failed_runs:
        message = (
            f"{model.failed_runs} of the runs failed. The answer takes the output to go on "
            "smoothly where they did, and does not count them as passing any threshold."
        )
        yield Caveat(code="failed_runs", message=message)


def _about_correlations(definition: Definition, model: Model, inputs: Inputs) -> Iterator[Caveat]:
    names, declared = definition.input_names, definition.correlations or ()
    paired = {frozenset(each.inputs) for each in declared}
    pairs = [
        (names[i], names[j], rho)
        for i, j, rho in correlated_pairs(model.runs.x, inputs.mixtures)
        if frozenset([names[i], names[j]]) not in paired and inputs.only([i, j]).varying == 2
    ]
    if not pairs:
        return
    shown = listed(f"{first!r} with {second!r} ({rho:.2f})" for first, second, rho in pairs)
    levelled = {each.name for each in definition.inputs if each.levels}
    remedy = "Then ask for each level in turn, with the distributions that hold at it."
    if ranked := next((pair for pair in pairs if levelled.isdisjoint(pair)), None):
        spearman = np.clip(round(ranked[2], 2), -0.99, 0.99)
        example = to_json({"inputs": ranked[:2], "spearman": spearman}).decode()
        remedy = (
            f'Then declare it, with no refit: add {example} to the surrogate\'s "correlations". '
            "If they are independent, declare 0."
        )
    message = (
        f"The runs' inputs are correlated: {shown}. The answer takes them as independent, so if "
        f"they are correlated in reality it can be far off, in the tails most of all. {remedy}"
    )
    yield Caveat(code="correlated_runs", message=message)


def _about_levels(work: Work, model: Model, inputs: Inputs) -> Iterator[Caveat]:
    x, unknown = np.vstack([each.x for each in (model.runs, *model.runs.cheaper)]), []
    for declared, marginal, column in zip(
        work.definition.inputs, inputs.marginals, x.T, strict=True
    ):
        if declared.levels and isinstance(marginal, Discrete):
            levels = [declared.levels[int(k)] for k in np.setdiff1d(marginal.values, column)]
            unknown += [f"{declared.name!r} at {quoted(levels)}"] if levels else []
    if unknown:
        message = (
            f"No run has {listed(unknown)}, so the answer rests on a guess there. Add runs, or "
            "declare a distribution that leaves those levels out."
        )
        yield Caveat(code="level_not_run", message=message)


def about_threshold(model: Emulator, threshold: float) -> Iterator[Caveat]:
    lower, upper = model.unbounded.bounds
    if not lower < threshold < upper:
        message = (
            "The fit was given a log of the output, which says that the output cannot reach 0 "
            'or this threshold. If it can, fit again with "auto".'
        )
        yield Caveat(code="ruled_out_by_transform", message=message)
    elif model.bounds[0] <= threshold < model.bounds[1] and not (
        model.runs.y.min() <= threshold <= model.runs.y.max()
    ):
        message = (
            "No run has passed the threshold, so its probability rests on extrapolation. "
            "Suggestions that refine this threshold find the runs that would settle it."
        )
        yield Caveat(code="threshold_not_reached", message=message)


def about_indices(varies: bool, noise_share: float) -> Iterator[Caveat]:
    if not varies:
        message = "The output does not vary, so it has no variance to share out."
        yield Caveat(code="constant_output", message=message)
    if noise_share > _NOTABLE_NOISE:
        message = (
            f"The fit takes {noise_share:.0%} of the variance for noise. The indices share "
            "out the rest, and their intervals allow for that part to be an input's after all."
        )
        yield Caveat(code="noisy_output", message=message)
