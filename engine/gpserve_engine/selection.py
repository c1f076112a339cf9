"""The search over candidate models."""

from collections.abc import Callable
from dataclasses import replace

from gpserve_engine.component import Component
from gpserve_engine.errors import EngineError
from gpserve_engine.optimise import minimise
from gpserve_engine.problem import Form, Problem


def select(problem: Problem, progress: Callable[[float], None]) -> tuple[Component, ...]:
    given, start = problem.options, problem.start()
    kernels = ["matern52", "squared_exponential"] if given.kernel == "auto" else [given.kernel]
    space = problem.space(noisy=problem.fits_noise, bent=True, centre=start, prior=given.calibrate)
    found = []
    for kernel in kernels:
        form = Form(kernel, "constant" if given.trend == "auto" else given.trend)
        if best := minimise(
            problem.likelihood(form),
            space,
            start,
            tolerance=1e-9 if len(kernels) == 1 else 1e-2,
            steps=60,
        ):
            found.append(problem.component(form, best.parameters))
        progress(len(found) / len(kernels))
    if not found:
        raise EngineError("The rows cannot be fitted with these options: try the defaults.")
    chosen = min(found, key=lambda each: each.neg_log_likelihood)
    return (replace(chosen, inflation=1.0 if given.calibrate else None),)
