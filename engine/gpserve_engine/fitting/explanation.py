"""What a fit chose and why, and what the user should know about the runs, in plain words."""

from collections.abc import Iterator
from math import exp

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.search import FEW_ROWS, Selection
from gpserve_engine.gp.component import Component
from gpserve_engine.models.blend import Blend
from gpserve_engine.models.blind_spots import about_unrun_levels
from gpserve_engine.models.bounded import Bounded
from gpserve_engine.models.censored import Censored
from gpserve_engine.models.composite import Composite
from gpserve_engine.models.emulator import Emulator, Notice
from gpserve_engine.models.field import Field
from gpserve_engine.models.hedged import Hedged
from gpserve_engine.models.heteroscedastic import Heteroscedastic
from gpserve_engine.models.limits import about_mixtures, box_points, design_limits, in_words
from gpserve_engine.models.piecewise import Piecewise
from gpserve_engine.models.two_scale import TwoScale
from gpserve_engine.wording import listed, percent

NOTABLE_WARP = 0.5  # the scale is then 1.6 times as fine at one end of the range as at the other
NO_SKILL = Notice(
    "no_skill",
    "The model predicts held-out runs no better than their mean does. Add runs, narrow "
    "the inputs' ranges, or check that no input that matters is missing.",
)


def warnings(model: Emulator, held_out_error: float) -> Iterator[Notice]:
    runs = model.runs
    if model.set_aside:
        yield Notice("set_aside", about_set_aside(model))
    if runs.is_constant:
        message = f"The output is {runs.y[0]:.10g} in every run, so that is the prediction."
        yield Notice("constant_output", message)
    elif not has_skill(runs, held_out_error) or _owes_it_to_close_pairs(model, held_out_error):
        yield NO_SKILL
    if limits := design_limits(model):
        yield Notice("limited_design", in_words(limits))
    if unrun := about_unrun_levels(runs):
        hedge = " Predictions there are wide, and flagged." * bool(model.support.blind_spots)
        yield Notice("unrun_levels", unrun + hedge)
    if mixtures := about_mixtures(runs):
        yield Notice("mixture", mixtures)
    if groups := runs.conflicts():
        named = "; ".join(listed(np.sort(runs.row_ids[each])) for each in groups[:5])
        more = f" (and {len(groups) - 5} more groups)" if len(groups) > 5 else ""
        yield Notice(
            "repeated_inputs",
            f"Rows {named}{more} have the same inputs and different outputs. The difference is "
            "fitted as noise; if a row is a mistake, withdraw it and fit again.",
        )
    if constant := [runs.input_name(j) for j, each in enumerate(runs.x.T) if np.ptp(each) == 0]:
        yield Notice(
            "constant_input",
            f"The runs never vary {listed(constant)}, so the model cannot know the effect. "
            "A query at another value is flagged as extrapolated.",
        )


def about_set_aside(model: Emulator | Field) -> str:
    rows = listed(model.set_aside, most=20)
    named = f"Rows {rows} are" if len(model.set_aside) > 1 else f"Row {rows} is"
    return (
        f"{named} flatly contradicted by the other runs, and set aside. Check for a crashed solve "
        "or a wrong unit. To fit every row, set the fit's option outliers to keep."
    )


def has_skill(runs: Runs, held_out_error: float) -> bool:
    """Whether the model beats the mean by more than luck and a choice of candidates would."""
    return bool(held_out_error**2 < np.var(runs.y) * min(exp(-8 / len(runs)), 0.95))


def _owes_it_to_close_pairs(model: Emulator, held_out_error: float) -> bool:
    """A few runs that lie in pairs predict each other, though between them the model is lost."""
    runs = model.runs
    if len(runs) >= FEW_ROWS or held_out_error**2 < 0.05 * np.var(runs.y):
        return False
    std = model.without_blind_spots.predict(box_points(runs)).std
    return bool(np.mean(std**2) > 2.5 * np.var(runs.y))


def explain_parts(model: Emulator) -> Iterator[str]:
    """One sentence for each way in which the model is more than one smooth surface."""
    runs = model.runs
    match model:
        case Bounded():
            for side, bound in zip(("below", "above"), runs.bounds, strict=True):
                if np.isfinite(bound):
                    piled = np.sum(runs.y == bound)
                    evidence = f", where {piled} of the runs lie" * bool(piled)
                    yield f"No prediction goes {side} {bound:.6g}{evidence}."
        case Censored():
            onset = f", and leaves it as a power of {model.power:g}" * (model.power != 1)
            yield f"The output is a smooth function that is cut off at its bound{onset}."
        case Piecewise():
            form = "jumps between" if model.join == "jump" else f"is the {model.join} of"
            yield (
                f"The output {form} {len(model.branches)} smooth branches, with "
                f"{listed(np.bincount(model.labels))} runs. Each is a component, weighted by its "
                "share of them. That predicts runs left out better than one surface does."
            )
        case Heteroscedastic():
            least, most = np.quantile(model.learned_std(runs.x), [0, 1])
            source = "the runs' y_std" if model.stated else "the runs' scatter"
            yield f"The noise of a new run is learned from {source}: {least:.2g} to {most:.2g}."
        case TwoScale():
            nearest = f", and the {model.fine.size} runs nearest to a point add the detail"
            yield (
                f"The {len(runs):,} runs are approximated: {len(model.parts[0].runs):,} inducing "
                f"points carry a surface through them{nearest * bool(model.fine.size)}."
            )
        case Hedged():
            if model.local_scale:
                yield "The error is uneven, so the std follows the held-out errors of nearby runs."
    if isinstance(model, Composite):
        yield from explain_parts(model.parts[0])


def explain(model: Blend, selection: Selection, options: FitOptions) -> Iterator[str]:
    """One sentence for each choice, about the heaviest component."""
    runs, (leader, _) = model.runs, selection.blend[0]
    if runs.is_constant:
        return
    component, error = model.components[0], leader.assessment.error
    hyper, spread = component.hyperparameters, float(np.std(runs.y))
    if len(selection.tried) > 1:
        plain = selection.tried[0].assessment
        least = min(each.assessment.error for each in selection.tried)
        yield (
            f"{len(selection.tried)} candidate models were ranked by how well they predict runs "
            f"left out. The plainest erred by {percent(plain.error / spread)} of the output's std, "
            f"and the most accurate by {percent(least / spread)}."
        )
    if (searched := selection.tried[0].assessment.rows) < len(runs):
        yield f"The search used {searched} of the rows; what it found was then fitted on all."
    if options.kernel == "auto":
        yield f"The kernel is {hyper.kernel.name}: the output looks {hyper.kernel.suits}."
    if leader.form.latent_axes:
        yield "Levels that behave alike are placed close together, and so learn from each other."
    if options.trend == "auto" and hyper.trend == "linear":
        yield "A linear trend carries the overall slope, and the kernel what is left."
    if abs(warp := leader.parameters.output_warp) > NOTABLE_WARP:
        end = "high" if warp > 0 else "low"
        yield f"The output varies more where it is {end}, so it is modelled on a log scale."
    warps = leader.parameters.input_warps
    if warped := [runs.input_name(j) for j, warp in enumerate(warps) if abs(warp) > NOTABLE_WARP]:
        yield f"A log scale is used for {listed(warped)}, where one end of the range matters more."
    yield from explain_noise(component, runs.y, options)
    if has_skill(runs, error) and (idle := idle_inputs(model, error / spread)):
        yield f"No effect of {listed([runs.input_name(j) for j in idle])} is seen in these runs."
    if len(model.components) > 1:
        yield (
            f"The runs cannot tell {len(model.components)} candidates apart, so these are blended, "
            "and their disagreement counts as uncertainty."
        )
    if component.inflation:
        yield (
            f"The std is the textbook one times {component.inflation:.2g}, from the size of the "
            "held-out errors and the number of runs for each hyperparameter."
        )


def idle_inputs(model: Blend, relative_error: float) -> list[int]:
    """The varied inputs that can be shuffled without moving the mean by more than its error."""
    posterior, owners = model.components[0].posterior, model.components[0].hyperparameters.owners
    random = np.random.default_rng(0)
    points, others = (random.permutation(posterior.points)[:40] for _ in range(2))
    varied = np.unique(owners[np.ptp(posterior.points, axis=0) > 0])
    mean = posterior.mean(points)
    limit = np.clip(relative_error / 2, 1e-4, 0.05) * np.std(mean)
    swapped = (np.where(owners == j, others, points) for j in varied)
    changes = np.array([posterior.mean(each) - mean for each in swapped])
    return [int(j) for j in varied[np.sqrt(np.mean(changes**2, axis=1)) < limit]]


def explain_noise(component: Component, y: Floats, options: FitOptions) -> Iterator[str]:
    hyper = component.hyperparameters
    if options.noise == "auto" and hyper.noise:
        typical = hyper.noise / np.median(hyper.output_transform.slope(y))
        yield f"The runs scatter about a smooth surface by about {typical:.2g}, fitted as noise."
    elif options.noise == "auto":
        yield "The runs call for no noise beyond any that was stated."
    if options.nugget is not None and hyper.nugget > options.nugget:
        yield f"The nugget was raised to {hyper.nugget:.2g}, since round-off would swamp less."
