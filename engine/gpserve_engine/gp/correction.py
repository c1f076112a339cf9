"""What takes a cheap model to a dear one: a Gaussian process of the inputs and of the cheap value.

    correction(x, u) = offset + slope u + square u^2 + linear(x)
                       + additive(x) + varying(x) u + varying_square(x) u^2
                       + nonlinear(x, u) + scatter(x) + gain error(x)

`slope` and `additive` are the model of Kennedy and O'Hagan (2000), and `nonlinear` is that of
Perdikaris and others (2017). `error` is what the cheap level's own model misses. A few runs cannot
settle how large each term is, so every array has a leading axis of p samples of their sizes.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from math import log, pi
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from gpserve_engine.arrays import Flags, Floats, Indices, blocks
from gpserve_engine.gp.kernels import matern52, squared_exponential
from gpserve_engine.gp.posterior import NUGGET

LEAST_VARIANCE = 1e-16  # where the levels agree exactly, this keeps the std above round-off
_BLOCK_ROWS = 8


class Sites(NamedTuple):
    """Points, as a correction sees them."""

    coordinates: Floats  # (m, D), in which scatter and error have a length scale of 1
    cheap: Floats  # (m,) u
    error: Floats  # (m,) the std of u

    def take(self, rows: Indices | slice) -> "Sites":
        return Sites(*(each[rows] for each in self))


class Pairs(NamedTuple):
    """All that the covariance needs of k pairs of sites. Each is (k,) unless it says otherwise."""

    squared_gaps: Floats  # (k, D)
    products: Floats  # (k, D)
    nearness: Floats  # the correlation of scatter
    cheap_squared_gaps: Floats
    cheap_products: Floats
    error_covariance: Floats

    @classmethod
    def of(cls, a: Sites, b: Sites) -> "Pairs":
        """The sites' arrays are broadcast against each other, and flattened."""
        columns = a.coordinates.shape[-1]
        squared_gaps = np.square(a.coordinates - b.coordinates).reshape(-1, columns)
        nearness = matern52(squared_gaps @ np.ones(columns), None)
        return cls(
            squared_gaps,
            (a.coordinates * b.coordinates).reshape(-1, columns),
            nearness,
            np.square(a.cheap - b.cheap).ravel(),
            (a.cheap * b.cheap).ravel(),
            (a.error * b.error).ravel() * nearness,
        )


@dataclass(frozen=True)
class Terms:
    """Samples of the hyperparameters. Each is a variance (p, 1) unless it says otherwise."""

    offset: Floats
    slope: Floats
    square: Floats
    linear: Floats  # (p, D)
    additive: Floats
    varying: Floats
    varying_square: Floats
    nonlinear: Floats
    scatter: Floats
    noise: Floats
    gain: Floats  # the square of the factor by which an error in u is passed on
    rates: Floats  # (p, D) 1 / length scale^2, of the terms in x alone
    damping: Floats  # the factor on those rates in `nonlinear`
    cheap_rate: Floats  # its rate along u
    is_smooth: Floats  # 1 for the squared exponential, and 0 for Matern 5/2

    def __len__(self) -> int:
        return len(self.offset)

    def take(self, samples: Indices | Flags) -> Self:
        return type(self)(*(getattr(self, each.name)[samples] for each in fields(self)))

    def covariance(self, pairs: Pairs) -> Floats:
        """(p, k). The pairs' values of the cheap model may differ by sample, as (p, k)."""
        squared, uu = self.rates @ pairs.squared_gaps.T, pairs.cheap_products
        total = self._profile(self.damping * squared + self.cheap_rate * pairs.cheap_squared_gaps)
        total *= self.nonlinear
        total += self._profile(squared) * (
            self.additive + (self.varying + self.varying_square * uu) * uu
        )
        total += self.linear @ pairs.products.T
        total += self.offset + (self.slope + self.square * uu) * uu
        total += self.scatter * pairs.nearness + self.gain * pairs.error_covariance
        return total

    def between(self, a: Sites, b: Sites) -> Floats:
        """(p, m, k) for m sites and k others."""
        matrix = np.empty((len(self), len(a.cheap), len(b.cheap)))
        width = len(b.cheap) * max(len(self), a.coordinates.shape[1])
        for rows in blocks(len(a.cheap), width, at_least=_BLOCK_ROWS):
            column = Sites(*(each[rows, None] for each in a))
            matrix[:, rows] = self.covariance(Pairs.of(column, b)).reshape(matrix[:, rows].shape)
        return matrix

    def _profile(self, squared: Floats) -> Floats:
        smooth = self.is_smooth[:, 0] > 0
        for rows, profile in ((smooth, squared_exponential), (~smooth, matern52)):
            squared[rows] = profile(squared[rows], None)
        return squared


def log_likelihood(matrix: Floats, noise: Floats, z: Floats) -> Floats:
    """(p,), for z and the variances of its noise, each (p, n). Overwrites the matrix.

    That is (p, n + 1, n + 1), and holds K in the lower triangle of its first n rows. With z as its
    last row, the factor's is L^-1 z, which spares a solve that NumPy cannot do in a batch.
    """
    n = z.shape[1]
    _add_noise(matrix[:, :n, :n], noise)
    matrix[:, n, :n], matrix[:, n, n] = z, 1e300
    lower = np.linalg.cholesky(matrix)
    halves = np.log(np.einsum("pii->pi", lower)[:, :n]).sum(axis=1)
    return np.asarray(-halves - (np.square(lower[:, n, :n]).sum(axis=1) + n * log(2 * pi)) / 2)


def _add_noise(matrix: Floats, noise: Floats) -> None:
    diagonal = np.einsum("pii->pi", matrix)
    diagonal += NUGGET * diagonal + LEAST_VARIANCE + noise


@dataclass(frozen=True)
class Correction:
    """The process under each sample of its terms, conditioned on the dear runs."""

    terms: Terms
    sites: Sites
    z: Floats  # (n,)
    known_variance: Floats  # (n,)

    @cached_property
    def whitener(self) -> Floats:
        """L^-1 (p, n, n)."""
        matrix = self.terms.between(self.sites, self.sites)
        _add_noise(matrix, self.terms.noise + self.known_variance)
        for each in matrix:
            each[...] = lapack.dtrtri(np.linalg.cholesky(each), lower=True)[0]
        return matrix

    @cached_property
    def whitened(self) -> Floats:
        """L^-1 z (p, n, 1)."""
        return self.whitener @ self.z[:, None]

    @property
    def log_likelihood(self) -> Floats:
        """(p,), up to a constant."""
        halves = np.log(np.einsum("pii->pi", self.whitener)).sum(axis=1)
        return np.asarray(halves - np.square(self.whitened).sum(axis=(1, 2)) / 2)

    def moments(self, sites: Sites) -> tuple[Floats, Floats]:
        """The means and the variances without noise, each (p, m)."""
        means, variances = np.empty((2, len(self.terms), len(sites.cheap)))
        for rows in blocks(len(sites.cheap), self.whitened.size // 8, at_least=64):
            means[:, rows], variances[:, rows], _ = self._project(sites.take(rows))
        return means, variances

    def covariance(self, a: Sites, b: Sites) -> Floats:
        """(p, m, k)."""
        return self.terms.between(a, b) - self._explained(a) @ self._explained(b).mT

    def held_out(self, sites: Sites, groups: list[tuple[Indices, Indices]]) -> Floats:
        """`moments`, where each group of the sites is predicted without a group of the runs.

        A third array (p, m) has the log density of those runs, given the others.
        """
        means, variances, explained = self._project(sites)
        kriging, weights = explained @ self.whitener, self.whitener.mT @ self.whitened
        log_densities = np.zeros_like(means)
        for asked, runs in groups:
            # The runs' block of K^-1 is R' R, and its inverse is their held-out covariance.
            root = np.linalg.qr(self.whitener[:, :, runs], mode="r")
            unmix = np.linalg.inv(root)
            scores, lost = unmix.mT @ weights[:, runs], kriging[:, asked][..., runs] @ unmix
            means[:, asked] -= (lost @ scores)[..., 0]
            variances[:, asked] += np.vecdot(lost, lost)
            log_root = np.log(np.abs(np.einsum("pii->pi", root)))
            log_densities[:, asked] = (log_root - scores[..., 0] ** 2 / 2).sum(1, keepdims=True)
        return np.array([means, variances, log_densities])

    def _explained(self, sites: Sites) -> Floats:
        return self.terms.between(sites, self.sites) @ self.whitener.mT

    def _project(self, sites: Sites) -> tuple[Floats, Floats, Floats]:
        explained, prior = self._explained(sites), self.terms.covariance(Pairs.of(sites, sites))
        variances = np.maximum(prior - np.vecdot(explained, explained), 0)
        variances += NUGGET * prior + LEAST_VARIANCE
        return (explained @ self.whitened)[..., 0], variances, explained
