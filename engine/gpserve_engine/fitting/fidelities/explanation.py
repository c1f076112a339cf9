"""What each level of fidelity contributed to a fit, in plain words."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.fitting.explanation import explain_parts, warnings
from gpserve_engine.fitting.fitted import Fitted
from gpserve_engine.gp.transforms import Log
from gpserve_engine.models.blind_spots import about_unrun_levels
from gpserve_engine.models.emulator import Emulator, Notice
from gpserve_engine.models.fidelities.errors import passed_on
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.limits import box_points
from gpserve_engine.wording import listed, percent

# What a design cannot show is judged on the cheaper runs, and all else on the dear ones.
_OF_DEAR_RUNS = ("set_aside", "no_skill", "repeated_inputs")
_OF_CHEAP_RUNS = ("limited_design", "unrun_levels", "mixture", "constant_input", "repeated_inputs")


def name_of(runs: Runs, level: int) -> str:
    """A level may be that of the runs themselves, which comes after their `cheaper`."""
    name = (*runs.cheaper, runs)[level].fidelity
    return f"fidelity {level + 1 if name is None else repr(name)}"


def skipped(runs: Runs, level: int, reason: str) -> Notice:
    reason = reason if len(runs.cheaper[level]) else "It has no runs."
    return Notice("skipped_fidelity", f"The fit leaves out {name_of(runs, level)}. {reason}")


def described(
    model: Emulator, alone: Emulator, runs: Runs, skipped: tuple[Notice, ...]
) -> Emulator:
    """The model, with all that a report says. `alone` is that of the dear `runs` by themselves."""
    if not runs.cheaper:
        return model
    core, used = model.unbounded, set()
    model = replace(model, screens=alone.screens, set_aside=alone.set_aside)
    if isinstance(core, Multifidelity):
        model = with_findings(model, core)
        own = (_at(core, each) for each in core.source.model.explanation)
        said = (*explain_parts(model), *_explain(core, alone), *own)
        model, used = replace(model, explanation=said), set(range(core.source.level + 1))
    unused = [k for k, each in enumerate(model.runs.cheaper) if k not in used and len(each)]
    if unused:
        names = listed(name_of(runs, level) for level in unused)
        idle = f"The runs of {names} do not help to predict {name_of(runs, len(runs.cheaper))}."
        model = replace(model, explanation=(idle, *model.explanation))
    failed = runs.failed + sum(each.failed for each in runs.cheaper)
    return replace(model, failed_runs=failed, warnings=(*skipped, *model.warnings))


def with_findings(model: Emulator, core: Multifidelity) -> Emulator:
    """With its warnings, and the rows that were set aside at cheaper levels."""
    cheap, runs = core.source.model, model.runs
    model = replace(model, set_aside=tuple(sorted({*model.set_aside, *cheap.set_aside})))
    # A few runs that happen to be alike would make any error look large beside their spread.
    spread = max(model.mean(cheap.runs.x[:: 1 + len(cheap.runs) // 200]).std(), runs.y.std())
    error = Fitted(core).error * runs.y.std() / (spread or 1.0)
    own = [each for each in warnings(model, error) if each.code in _OF_DEAR_RUNS]
    passed = [
        replace(each, message=_at(core, each.message))
        for each in cheap.warnings
        if each.code in _OF_CHEAP_RUNS
        and not (each.code == "constant_input" and core.source.ignored.any())
    ]
    return replace(model, warnings=(*own, *passed))


def _at(model: Multifidelity, sentence: str) -> str:
    """Something that the source says of itself, or that it passes on."""
    if sentence.startswith("At fidelity "):
        return sentence
    name = name_of(model.runs, model.source.level)
    return f"At {name}: {sentence[0].lower()}{sentence[1:]}"


def _explain(model: Multifidelity, alone: Emulator) -> Iterator[str]:
    runs, source, leader = model.runs, model.source, model.links[0]
    dear, cheap = name_of(runs, len(runs.cheaper)), name_of(runs, source.level)
    scale = " on a log scale" * isinstance(leader.form.dear.transform, Log)
    yield (
        f"The {len(source.model.runs):,} runs of {cheap} give the shape, and the {len(runs):,} of "
        f"{dear} correct it{scale}. Left out, those err by {Fitted(model).mean_error:.2g} on "
        f"average, against {Fitted(alone).mean_error:.2g} with no cheaper runs."
    )
    x = box_points(source.model.runs)
    passed = np.mean((passed_on(model, x) * source.at(x).std) ** 2)
    share = passed / (np.mean(model.predict(x, include_noise=False).std ** 2) or 1.0)
    part = percent(float(share)) if share >= 0.01 else "under 1%"
    yield (
        f"The model of {cheap} accounts for {part} of the variance, and more "
        f"runs there would lower only that part. The rest takes runs of {dear}."
    )
    yield (
        f"The correction is averaged over {model.samples} samples of its form and its size, whose "
        "disagreement counts as uncertainty."
    )
    if model.alone:
        yield f"A model of {dear} alone has a weight of {percent(model.share_alone)}."
    if unrun := about_unrun_levels(runs):
        yield f"At {dear}: n{unrun[1:]} The prediction there follows {cheap}, with a wider std."
    if source.ignored.any():
        names = listed(map(runs.input_name, np.flatnonzero(source.ignored).tolist()))
        yield f"The runs of {cheap} never vary {names}, so the effect comes from those of {dear}."
