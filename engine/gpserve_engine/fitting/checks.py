"""Reasons to refuse a fit that can be seen at once."""

import numpy as np

from gpserve_engine.arrays import Floats
from gpserve_engine.data.runs import Runs
from gpserve_engine.errors import EngineError
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.fitting.problem import RESOLUTION, Problem
from gpserve_engine.gp.posterior import Basis
from gpserve_engine.gp.transforms import ShiftedLog, TransformName
from gpserve_engine.wording import listed

FEWEST_ROWS = 3
LARGEST_VALUE = 1e100  # variances are squares, and must not overflow


def check(runs: Runs, options: FitOptions) -> None:
    """Raise `EngineError` if these runs cannot be fitted with these options."""
    inputs = runs.x.shape[1]
    for name in ("length_scales", "initial_length_scales", "input_transform"):
        given = getattr(options, name)
        if isinstance(given, tuple) and len(given) != inputs:
            raise EngineError(
                f"{name} has {len(given)} entries: give one for each of the {inputs} inputs."
            )
    if 0 < len(runs) == runs.failed:
        raise EngineError(
            f"All {len(runs)} of its runs failed, and a fit needs {FEWEST_ROWS} that did not."
        )
    usable = runs.usable()
    check_rows(usable, linear_trend=options.trend == "linear")
    if options.noise in ("none", 0) and not options.nugget:
        refuse_conflicts(usable, 'noise "none"', "let the noise be fitted")
    check_side(options.output_transform, "output_transform", "the output", usable.y, usable)
    for j, transform in enumerate(options.input_transforms(usable.types)):
        if transform != "none" and not usable.types[j].is_ordered:
            raise EngineError(
                f"{usable.input_name(j)} is categorical or periodic, so its input_transform "
                'must be "none".'
            )
        column = usable.x[:, j]
        check_side(transform, "input_transform", usable.input_name(j), column, usable)
    _check_scales(Problem(usable, options))


def check_rows(usable: Runs, *, linear_trend: bool) -> None:
    for values in (usable.x, usable.y[:, None], usable.known_noise[:, None]):
        if len(rows := np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE).all(axis=1))):
            raise EngineError(
                f"Row {usable.row_ids[rows[0]]} holds a number beyond {LARGEST_VALUE:g} in size: "
                "withdraw it, or change the units."
            )
    distinct = len(usable.sites.first)
    needed, purpose = FEWEST_ROWS, "A fit"
    if linear_trend and distinct >= FEWEST_ROWS:
        columns = Problem(usable, FitOptions()).inputs.rising
        needed, purpose = len(Basis.of("linear", columns)) + 2, "A linear trend"
    if distinct < needed:
        level = f" at the fidelity {usable.fidelity!r}" if usable.fidelity else ""
        raise EngineError(
            f"{purpose} needs at least {needed} successful training rows with different inputs"
            f"{level}, and has {distinct}: add more evaluations."
        )
    ranges = np.ptp(np.column_stack([usable.x, usable.y]), axis=0)
    for j in np.flatnonzero((ranges > 0) & (ranges < 1 / LARGEST_VALUE)):
        name = usable.input_name(int(j)) if j < usable.x.shape[1] else "the output"
        raise EngineError(f"The range of {name} is below {1 / LARGEST_VALUE:g}: change the units.")


def refuse_conflicts(runs: Runs, cause: str, remedy: str) -> None:
    if groups := runs.conflicts():
        raise EngineError(
            f"Rows {listed(sorted(runs.row_ids[groups[0]]))} have the same inputs and different "
            f"outputs, which {cause} rules out: withdraw the wrong one, or {remedy}."
        )


def check_side(
    transform: TransformName | str, option: str, variable: str, values: Floats, runs: Runs
) -> None:
    if transform in ("auto", "none"):
        return
    origin = transform.origin if isinstance(transform, ShiftedLog) else 0.0
    size = np.ptp(values) or np.abs(values[0]) or 1.0
    if not abs(values[0] - origin) <= size / RESOLUTION:
        raise EngineError(
            f"{option} takes a log from {origin:g}, which is too far from the values of {variable} "
            'to tell them apart: use "auto" or "none".'
        )
    sides = np.sign(values - origin) * (np.abs(values - origin) > 1e-290)
    wrong = np.flatnonzero(sides != (1 if sides.sum() >= 0 else -1))
    if len(wrong):
        raise EngineError(
            f"{option} takes a log, so {variable} must stay on one side of {origin:g}, but row "
            f'{runs.row_ids[wrong[0]]} has {values[wrong[0]]:g}: use "auto" or "none".'
        )


def _check_scales(problem: Problem) -> None:
    given = problem.options
    longest = given.length_scales or (given.length_scale_bounds or (np.inf,))[-1:]
    longest_of = np.broadcast_to(longest, len(problem.runs.types))[problem.owners]
    for j in problem.owners[(longest_of < RESOLUTION * problem.inputs.width) & problem.varying]:
        raise EngineError(
            f"The length scale of {problem.runs.input_name(int(j))} is below {RESOLUTION:g} of "
            "its range. Length scales are in the input's own units."
        )
