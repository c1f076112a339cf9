"""The state of what a `TwoScale` adds to its surface. The k-d tree is built again."""

from dataclasses import asdict

from gpserve_engine.gp.kernels import KERNELS, Radial
from gpserve_engine.models.detail import LARGEST_NEIGHBOURHOOD, DetailProcess, Neighbourhood
from gpserve_engine.models.state.components import read_transform
from gpserve_engine.models.state.reading import State, read_array, read_indices, require
from gpserve_engine.models.two_scale import TwoScale


def write_two_scale(model: TwoScale) -> State:
    process = model.process
    return {
        "transform": asdict(model.transform),
        "surface_noise": model.surface_noise,
        "process": vars(process) | {"kernel": process.kernel.name},
        "residuals": model.residuals,
        "is_noisy": model.is_noisy,
        "fine": asdict(model.fine),
        "coarse": asdict(model.coarse),
    }


def read_two_scale(state: State, common: State) -> TwoScale:
    runs, (surface,), process = common["runs"], common["parts"], state["process"]
    require(isinstance(KERNELS.get(process["kernel"]), Radial), "kernel")
    axes = surface.scaled_inputs(runs.x[:1]).shape[1]
    return TwoScale(
        transform=read_transform(state["transform"]),
        surface_noise=float(read_array(state, "surface_noise", above=-1e-300, below=1e151)),
        process=DetailProcess(
            kernel=KERNELS[process["kernel"]],
            axes=read_array(process, "axes", axes, axes, above=-1e30, below=1e30),
            variance=float(read_array(process, "variance", above=0)),
            white=float(read_array(process, "white", above=-1e-300, below=1e60)),
        ),
        residuals=read_array(state, "residuals", len(runs)),
        is_noisy=bool(state["is_noisy"]),
        fine=_read_neighbourhood(state["fine"]),
        coarse=_read_neighbourhood(state["coarse"]),
        **common,
    )


def _read_neighbourhood(state: State) -> Neighbourhood:
    factors = ("inflation", "misfit", "misfit_weight")
    limits = ("largest_std", "largest_variance", "least_gain")
    return Neighbourhood(
        size=int(read_indices(state, "size", below=LARGEST_NEIGHBOURHOOD + 1)),
        **{name: float(read_array(state, name, above=-1e-300)) for name in limits},
        **{name: float(read_array(state, name, above=0, below=1e60)) for name in factors},
    )
