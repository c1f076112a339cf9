"""The state of one Gaussian process: its hyperparameters and weights, but not its factor."""

from dataclasses import asdict, replace
from typing import get_args

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.component import Component, Hyperparameters
from gpserve_engine.gp.embedding import Embedding, Features
from gpserve_engine.gp.enhanced import MOST_ROWS, EnhancedPosterior
from gpserve_engine.gp.kernels import KERNELS
from gpserve_engine.gp.posterior import Basis, Posterior, Trend
from gpserve_engine.gp.transforms import Identity, Log, Transform
from gpserve_engine.models.state.reading import (
    State,
    read_array,
    read_list,
    read_with_gaps,
    require,
)

MOST_FEATURES = 1_000  # each is another column of every run


def write_component(component: Component) -> State:
    hyper, posterior = component.hyperparameters, component.posterior
    return {
        "weight": component.weight,
        "inflation": component.inflation,
        "noise_inflation": component.noise_inflation,
        "neg_log_likelihood": component.neg_log_likelihood,
        "kernel": hyper.kernel.name,
        "trend": hyper.trend,
        "input_transforms": [asdict(each) for each in hyper.input_transforms],
        "output_transform": asdict(hyper.output_transform),
        "length_scales": hyper.length_scales,
        "initial_length_scales": component.initial_length_scales,
        "variance": hyper.variance,
        "noise": hyper.noise,
        "nugget": hyper.nugget,
        "embedding": hyper.embedding and hyper.embedding.loadings,
        "gradient_noise": hyper.gradient_noise,
        "gradient_bias": hyper.gradient_bias,
        "mixing": hyper.mixing,
        "centre": component.centre,
        "trend_columns": posterior.basis.columns.tolist(),
        "diagonal": posterior.diagonal,
        "weights": posterior.weights,
        "coefficients": posterior.coefficients,
    }


def read_component(state: State, runs: Runs) -> Component:
    count, inputs = runs.x.shape
    require(state["kernel"] in KERNELS, "kernel")
    require(state["trend"] in get_args(Trend), "trend")
    require(len(state["input_transforms"]) == inputs, "input_transforms")
    hyper = Hyperparameters(
        kernel=KERNELS[state["kernel"]],
        trend=state["trend"],
        input_transforms=tuple(read_transform(each) for each in state["input_transforms"]),
        output_transform=read_transform(state["output_transform"]),
        length_scales=read_array(state, "length_scales", inputs, above=0),
        variance=float(read_array(state, "variance", above=0)),
        noise=float(read_array(state, "noise", above=-1e-300, below=1e151)),
        nugget=float(read_array(state, "nugget", above=-1e-300)),
        embedding=_read_embedding(state, Features.of(runs.types)),
        gradient_noise=read_with_gaps(state, "gradient_noise", inputs, above=0, below=1e50),
        gradient_bias=None
        if state.get("gradient_bias") is None
        else read_array(state, "gradient_bias", inputs, above=0.1, below=10),
    )
    if state.get("mixing") is not None:
        axes = len(hyper.owners)
        hyper = replace(
            hyper, mixing=read_array(state, "mixing", axes, axes, above=-1e9, below=1e9)
        )
    basis = Basis(
        hyper.trend != "zero", np.arange(len(hyper.owners))[read_list(state, "trend_columns")]
    )
    require(hyper.trend == "linear" or not len(basis.columns), "trend_columns")
    require(basis.columns.ndim == 1 and len(basis) <= count, "trend_columns")
    centre = read_array(state, "centre", inputs)
    with np.errstate(over="raise", invalid="raise"):
        points, partials = hyper.points(runs.x, centre), hyper.partials(runs)
    rows = count + len(partials or ())
    require(not partials or rows <= MOST_ROWS, "gradients")
    fields: State = {
        "kernel": hyper.kernel,
        "basis": basis,
        "points": points,
        "diagonal": read_array(state, "diagonal", rows, above=-1e-300),
        "weights": read_array(state, "weights", rows),
        "coefficients": read_array(state, "coefficients", len(basis)),
    }
    posterior = EnhancedPosterior(**fields, partials=partials) if partials else Posterior(**fields)
    return Component(
        hyper,
        centre,
        posterior,
        neg_log_likelihood=float(read_array(state, "neg_log_likelihood")),
        initial_length_scales=read_array(state, "initial_length_scales", inputs, above=0),
        weight=float(read_array(state, "weight", above=0)),
        inflation=state["inflation"] and float(read_array(state, "inflation", above=0, below=1e50)),
        noise_inflation=float(read_array(state, "noise_inflation", above=0, below=1e50)),
    )


def _read_embedding(state: State, features: Features) -> Embedding | None:
    if not features:
        require(state.get("embedding") is None, "embedding")
        return None
    axes = np.shape(state["embedding"])[1]
    require(0 < axes <= 2 * len(features) <= 2 * MOST_FEATURES, "embedding")
    return Embedding(features, read_array(state, "embedding", len(features), axes))


def read_transform(state: State) -> Transform:
    if state == {}:
        return Identity()
    near = float(read_array(state, "near", above=0))
    require(state["sign"] in (1, -1), "sign")
    origin, far = float(read_array(state, "origin")), float(read_array(state, "far", above=near))
    effect = float(read_array({"effect": 1.0} | state, "effect", above=1e-9))
    return Log(origin, float(state["sign"]), near, far, bool(state["declared"]), effect)
