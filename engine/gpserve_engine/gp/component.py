"""One Gaussian process with its transforms: a posterior that speaks the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.runs import Runs
from gpserve_engine.gp import moments
from gpserve_engine.gp.embedding import Embedding
from gpserve_engine.gp.enhanced import EnhancedPosterior
from gpserve_engine.gp.kernels import FAR, Kernel
from gpserve_engine.gp.partials import Partials
from gpserve_engine.gp.posterior import Posterior, Trend, least_nugget
from gpserve_engine.gp.transforms import Identity, InputTransforms, Log, Transform


@dataclass(frozen=True)
class Hyperparameters:
    """All that a fit decides about one component, on the scales of its transforms."""

    kernel: Kernel
    trend: Trend
    input_transforms: tuple[Transform, ...]
    output_transform: Transform
    length_scales: Floats  # (d,)
    variance: float
    noise: float  # standard deviation of a new evaluation
    nugget: float  # a variance, there for the numerics
    embedding: Embedding | None = None  # of categorical and periodic inputs
    # (d,) the variance of the error in each input's derivatives, over their prior variance.
    # NaN for an input whose derivatives are not used, and None if none are.
    gradient_noise: Floats | None = None
    gradient_bias: Floats | None = None  # (d,) the factor by which they are off, if they are
    mixing: Floats | None = None  # (axes, axes) with rows of length 1, if the axes are oblique

    @cached_property
    def inputs(self) -> InputTransforms:
        return InputTransforms(self.input_transforms)

    @cached_property
    def owners(self) -> Indices:
        """The input that each of the kernel's axes belongs to. The first d are the inputs' own."""
        own = np.arange(len(self.length_scales))
        return own if self.embedding is None else np.append(own, self.embedding.owners)

    def for_rows(self, rows: int) -> "Hyperparameters":
        """With the nugget raised to what K needs at this size, unless noise makes up for it."""
        least = least_nugget(rows) * self.variance - self.noise**2
        return replace(self, nugget=least) if least > self.nugget else self

    def centre(self, x: Floats) -> Floats:
        """The middle (d,) of the transformed inputs. Levels and angles are left where they are."""
        transformed = self.inputs.forward(x)
        middle: Floats = (transformed.min(axis=0) + transformed.max(axis=0)) / 2
        return middle * self.embedding.features.on_a_line(len(middle)) if self.embedding else middle

    def points(self, x: Floats, centre: Floats) -> Floats:
        """Inputs (m, d) on the kernel's axes."""
        scaled = self.scaled(x, centre)
        return scaled if self.mixing is None else scaled @ self.mixing

    def scaled(self, x: Floats, centre: Floats) -> Floats:
        """`points` before any mixing, where each axis belongs to one input."""
        centred = self.inputs.forward(x) - centre
        if self.embedding is None:
            return centred / self.length_scales
        return self.embedding.extend(centred) / self.length_scales[self.owners]

    def pull_back(self, x: Floats, gradient: Floats) -> Floats:
        """The chain rule, from a gradient (..., m, axes) at `points` to one (..., m, d) at x."""
        if self.mixing is not None:
            gradient = gradient @ self.mixing.T
        if self.embedding:
            gradient = self.embedding.pull_back(x, gradient)
        return gradient * self.inputs.slope(x) / self.length_scales

    def latent_gradients(self, runs: Runs) -> Floats:
        """The runs' gradients (n, d), as those of z."""
        gradients = runs.known_gradients * self.output_transform.slope(runs.y)[:, None]
        return gradients if self.gradient_bias is None else gradients / self.gradient_bias

    def partials(self, runs: Runs) -> Partials | None:
        """The derivatives of these runs that it is conditioned on, if there are any."""
        if self.gradient_noise is None:
            return None
        known = np.isfinite(runs.known_gradients) & np.isfinite(self.gradient_noise)
        tangents = self.inputs.slope(runs.x)
        if self.embedding:
            features, loadings = self.embedding.features, self.embedding.loadings
            own = tangents * features.on_a_line(len(self.length_scales))
            tangents = np.hstack([own, features.slopes(runs.x) @ loadings])
        tangents /= self.length_scales[self.owners]
        return Partials.of(self.kernel, known, self.owners, tangents) or None


@dataclass(frozen=True)
class Component:
    """The process z = output_transform(y), conditioned on the runs."""

    hyperparameters: Hyperparameters
    centre: Floats  # (d,) of the transformed inputs
    posterior: Posterior
    neg_log_likelihood: float
    initial_length_scales: Floats  # (d,) where the search began
    weight: float = 1.0
    inflation: float | None = None  # calibration's factor on the std; None for the textbook std
    noise_inflation: float = 1.0  # and on fitted noise

    @classmethod
    def condition(
        cls, hyperparameters: Hyperparameters, runs: Runs, centre: Floats | None = None
    ) -> "Component":
        hyper = hyperparameters
        centre = hyper.centre(runs.x) if centre is None else centre
        z, slope = hyper.output_transform.forward(runs.y), hyper.output_transform.slope(runs.y)
        noise = hyper.noise**2 + (runs.known_noise * slope) ** 2
        diagonal = np.minimum(noise + hyper.nugget, 1e60 * hyper.variance) / hyper.variance
        points = hyper.points(runs.x, centre)
        prior = Posterior.unconditioned(hyper.kernel, hyper.trend, points, diagonal)
        basis, log_slope, scaling = prior.design(), np.log(slope), 0.0
        if hyper.gradient_noise is not None and (partials := hyper.partials(runs)):
            noise = hyper.gradient_noise[partials.inputs] + hyper.nugget / hyper.variance
            prior = EnhancedPosterior.of(prior, partials, noise)
            z = np.append(z, partials.observed(hyper.latent_gradients(runs)))
            basis, log_slope = (
                np.pad(basis, [(0, len(noise)), (0, 0)]),
                log_slope[partials.run_of_row],
            )
            scaling = float(np.log(partials.stds).sum())
        posterior = prior.given(z)
        jitter = float(np.min(posterior.diagonal - prior.diagonal))
        hyper = replace(hyper, nugget=hyper.nugget + jitter * hyper.variance)
        misfit = float((z - posterior.design() @ posterior.coefficients) @ posterior.weights)
        likelihood = posterior.factor.neg_log_likelihood(basis, misfit, hyper.variance, log_slope)
        return cls(hyper, centre, posterior, likelihood + scaling, hyper.length_scales)

    def on(self, runs: Runs) -> "Component":
        """The same component, with its weight and calibration, conditioned on other runs."""
        hyper = self.hyperparameters
        rows = len(runs) if hyper.gradient_noise is None else runs.observations
        return replace(
            Component.condition(hyper.for_rows(rows), runs),
            initial_length_scales=self.initial_length_scales,
            weight=self.weight,
            inflation=self.inflation,
            noise_inflation=self.noise_inflation,
        )

    def points(self, x: Floats) -> Floats:
        """Inputs (m, d) as the posterior takes them."""
        return np.minimum(np.maximum(self.hyperparameters.points(x, self.centre), -FAR), FAR)

    @cached_property
    def scale(self) -> float:
        """What the posterior's variances are multiplied by to be those of z."""
        return self.hyperparameters.variance * (self.inflation or 1.0) ** 2

    def white_variance(self, include_noise: bool) -> float:
        """The part of the variance of z that no two evaluations share."""
        hyper = self.hyperparameters
        noise = (self.noise_inflation * hyper.noise) ** 2 if include_noise else 0.0
        return noise + (self.inflation or 0.0) ** 2 * hyper.nugget

    def latent(self, x: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of z at x (m, d), without the white variance."""
        mean, variance = self.posterior.moments(self.points(x))
        return mean, self.scale * variance

    def latent_tangent(self, x: Floats, around: Floats) -> tuple[Floats, Floats]:
        """`latent` at points (k, m, d), to first order about x (m, d). Each is flattened."""
        centres, (mean, variance) = self.points(x), self.latent(x)
        offsets = self.points(around.reshape(-1, x.shape[1])).reshape(-1, *centres.shape) - centres
        mean = mean + np.vecdot(offsets, self.posterior.mean_gradient(centres))
        rise = self.scale * np.vecdot(offsets, self.posterior.variance_gradient(centres))
        return mean.ravel(), np.abs(variance + rise * (variance > 0)).ravel()

    def trend(self, x: Floats) -> Floats:
        """The prior mean (m,) of z."""
        return self.posterior.basis.at(self.points(x)) @ self.posterior.coefficients

    def summary(
        self, mean: Floats, variance: Floats, width: float, include_noise: bool
    ) -> moments.Summary:
        """From `latent` to the distribution of y, with an interval of `width` stds of z.

        The mean is that of a new evaluation, whether or not the spread includes its noise.
        """
        transform = self.hyperparameters.output_transform
        noisy = moments.summary(
            transform, mean, np.sqrt(variance + self.white_variance(True)), width
        )
        if include_noise:
            return noisy
        std = np.sqrt(variance + self.white_variance(False))
        return moments.summary(transform, mean, std, width)._replace(mean=noisy.mean)

    def mean(self, x: Floats) -> Floats:
        """The expectation of y at x (m, d). Under a transform it depends on the variance."""
        if isinstance(self.hyperparameters.output_transform, Identity):
            return self.posterior.mean(self.points(x))
        return self.summary(*self.latent(x), 0.0, include_noise=True).mean

    def gradient(self, x: Floats) -> Floats:
        """The gradient (m, d) of `mean`."""
        hyper, points = self.hyperparameters, self.points(x)
        gradient = self.posterior.mean_gradient(points)
        if isinstance(hyper.output_transform, Log):
            mean, variance = self.latent(x)
            std = np.sqrt(variance + self.white_variance(True))
            by_mean, by_std = moments.mean_slopes(hyper.output_transform, mean, std)
            by_variance = np.divide(by_std, 2 * std, out=np.zeros_like(std), where=variance > 0)
            gradient *= by_mean[:, None]
            gradient += self.scale * by_variance[:, None] * self.posterior.variance_gradient(points)
        return hyper.pull_back(x, gradient)

    def covariance(self, x: Floats, include_noise: bool) -> Floats:
        """The covariance (m, m) of y, with exactly the variances of `summary` on its diagonal."""
        points = self.points(x)
        mean, variance = self.latent(x)
        std = np.sqrt(variance + self.white_variance(include_noise))
        shared, bound = self.scale * self.posterior.covariance(points, points), np.outer(std, std)
        correlation = np.divide(shared, bound, out=np.zeros_like(bound), where=bound > 0)
        correlation = np.clip((correlation + correlation.T) / 2, -1, 1)
        np.fill_diagonal(correlation, 1)
        return moments.covariance(self.hyperparameters.output_transform, mean, std, correlation)
