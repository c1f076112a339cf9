"""What a fit tells the user about itself."""

from dataclasses import dataclass

from gpserve_engine.gp.component import Component
from gpserve_engine.gp.posterior import Trend
from gpserve_engine.gp.transforms import TransformName
from gpserve_engine.models.emulator import Emulator, Notice
from gpserve_engine.models.field import Field
from gpserve_engine.models.layers import layers
from gpserve_engine.models.two_scale import TwoScale


@dataclass(frozen=True)
class ComponentReport:
    """Fields named like options can be sent back as options, and give the same component."""

    weight: float
    kernel: str
    trend: Trend
    output_transform: TransformName
    input_transform: TransformName | tuple[TransformName, ...]  # one for all, or one for each
    length_scales: tuple[float, ...]
    variance: float
    noise: float
    nugget: float
    neg_log_likelihood: float
    std_factor: float  # what calibration multiplies the textbook std by


@dataclass(frozen=True)
class Approximation:
    inducing_points: int
    neighbours: int


@dataclass(frozen=True)
class Report:
    components: tuple[ComponentReport, ...]
    warnings: tuple[Notice, ...]
    explanation: tuple[str, ...]
    rows: int  # distinct successful runs
    failed_runs: int
    set_aside: tuple[int, ...]
    approximation: Approximation | None


def describe(model: Emulator | Field) -> Report:
    components = tuple(_describe_component(each) for each in model.processes)
    return Report(
        components,
        model.warnings,
        model.explanation,
        len(model.runs),
        model.failed_runs,
        model.set_aside,
        None if isinstance(model, Field) else approximation_of(model),
    )


def approximation_of(model: Emulator) -> Approximation | None:
    """None if it is exact, and so is any cheaper fidelity that it draws on."""
    core = layers(model.surface)[-1]
    if not isinstance(core, TwoScale):
        return None
    return Approximation(len(core.parts[0].runs), core.fine.size)


def _describe_component(component: Component) -> ComponentReport:
    hyper = component.hyperparameters
    inputs = tuple(each.name for each in hyper.input_transforms)
    return ComponentReport(
        weight=component.weight,
        kernel=hyper.kernel.name,
        trend=hyper.trend,
        output_transform=hyper.output_transform.name,
        input_transform=inputs[0] if len(set(inputs)) == 1 else inputs,
        length_scales=tuple(hyper.length_scales.tolist()),
        variance=hyper.variance,
        noise=hyper.noise,
        nugget=hyper.nugget,
        neg_log_likelihood=component.neg_log_likelihood,
        std_factor=component.inflation or 1.0,
    )
