"""A mixture of normal components in each state."""

import math
from collections.abc import Container
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, aligned_empty, log_of, normalised_rows
from leanhmm.compute.elementary import exp, log
from leanhmm.compute.jit import kernel
from leanhmm.compute.simd import WIDTH, load, maximum, pack, store, where
from leanhmm.errors import InputError
from leanhmm.models.checks import finite_array, probability_rows
from leanhmm.models.emissions.base import Emission
from leanhmm.models.emissions.multivariate import MultivariateGaussian


@kernel
def _mix(log_weights: Floats, parts: Floats, states: Floats, shares_out: bool) -> None:
    """Fill `states` with log-likelihoods; or, with `shares_out`, replace `parts` by their shares of its weights."""
    size = log_weights.shape[1]
    for group in range(len(parts)):
        for state in range(len(log_weights)):
            peak, total = pack(-math.inf), pack(0.0)
            for part in range(size):
                peak = maximum(load(parts, (group, state * size + part, 0)) + log_weights[state, part], peak)
            for part in range(size):
                share = exp(load(parts, (group, state * size + part, 0)) + log_weights[state, part] - peak)
                store(parts, (group, state * size + part, 0), share)
                total += share
            if not shares_out:
                store(states, (group, state, 0), peak + log(total))
                continue
            scale = where(total > 0.0, load(states, (group, state, 0)) / total, 0.0)
            for part in range(state * size, (state + 1) * size):
                store(parts, (group, part, 0), load(parts, (group, part, 0)) * scale)


class GaussianMixture(Emission):
    """Each state emits from its own mixture of normal vectors. One feature may be given as a 1-D sequence.

    Parameters
    ----------
    weights : (states, components) array
    means : (states, components, features) array
    covariances : array
        As for `MultivariateGaussian`, with the axes (states, components) first. "tied" is (states, features,
        features): the components of each state share a matrix.
    """

    family = "gaussian_mixture"
    domains: ClassVar = {"weights": "simplex"}

    def __init__(
        self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike, covariance_type: str = "full"
    ) -> None:
        self.weights = probability_rows("weights", weights, "states", "components")
        self.means, (n, size) = finite_array("means", means, "states", "components", "features"), self.weights.shape
        rank = {"spherical": 2, "diag": 3, "tied": 3}.get(covariance_type, 4)
        axes = (
            ("states", "features", "features")
            if covariance_type == "tied"
            else ("states", "components", "features", "features")
        )
        self.covariances = given = finite_array("covariances", covariances, *axes[:rank])
        if self.means.shape[:2] != (n, size) or given.shape[:2] != (
            n,
            given.shape[1] if covariance_type == "tied" else size,
        ):
            raise InputError(
                f"the weights are for {n} states of {size} components, but the means or covariances are not"
            )
        flat = given.repeat(size, axis=0) if covariance_type == "tied" else given.reshape(n * size, *given.shape[2:])
        self.components = MultivariateGaussian(self.means.reshape(n * size, -1), flat, covariance_type)
        self._log_weights = log_of(self.weights)

    def with_components(self, weights: Floats, parts: MultivariateGaussian) -> Self:
        covariances = parts.covariances.reshape(*weights.shape, *parts.covariances.shape[1:])
        covariances = covariances[:, 0] if parts.covariance_type == "tied" else covariances
        return type(self)(weights, parts.means.reshape(self.means.shape), covariances, parts.covariance_type)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.components.shape

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"weights": self.weights, "means": self.means, "covariances": self.covariances}

    @property
    def options(self) -> dict[str, Any]:
        return self.components.options

    @property
    def n_parameters(self) -> int:
        n, d = len(self.weights), self.shape[0]
        more_matrices = (n - 1) * d * (d + 1) // 2 if self.components.covariance_type == "tied" else 0
        return self.weights.size - n + self.components.n_parameters + more_matrices

    @property
    def expects(self) -> str:
        return self.components.expects

    def accepts(self, values: Array) -> Array:
        return self.components.accepts(values)

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        if accepted := self.components.fill_log_likelihood(
            values, parts := aligned_empty(len(values), self.weights.size, WIDTH)
        ):
            _mix(self._log_weights, parts, out, False)
        return accepted

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        self.components.fill_log_likelihood(values, parts := aligned_empty(len(values), self.weights.size, WIDTH))
        _mix(self._log_weights, parts, weights, True)
        return self.components.statistics(values, parts).reshape(len(self.weights), -1)

    def by_component(self, statistics: Floats) -> Floats:
        return statistics.reshape(*statistics.shape[:-2], self.weights.size, -1)

    def own_statistics(self) -> Floats:
        return (self.weights.reshape(-1, 1) * self.components.own_statistics()).reshape(len(self.weights), -1)

    def occupancy(self, statistics: Floats) -> Floats:
        return self.by_component(statistics)[:, 0].reshape(self.weights.shape).sum(axis=1)

    def clipped(self, statistics: Floats) -> Floats:
        return self.components.clipped(self.by_component(statistics)).reshape(statistics.shape)

    def rebased(self, statistics: Floats, gatherer: Self) -> Floats:
        return self.components.rebased(self.by_component(statistics), gatherer.components).reshape(statistics.shape)

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        flat = self.by_component(statistics)
        weights = (
            self.weights
            if "weights" in fixed
            else normalised_rows(flat[:, 0].reshape(self.weights.shape), self.weights)
        )
        return self.with_components(weights, self.components.reestimate(flat, resolution, fixed, self.weights.shape[1]))

    def collapsed(self, statistics: Floats, resolution: float) -> Ints:
        return np.unique(self.components.collapsed(self.by_component(statistics), resolution) // self.weights.shape[1])

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        parts = (rng.random(len(states))[:, None] > self.weights.cumsum(axis=1)[states, :-1]).sum(axis=1)
        return self.components.sample(states * self.weights.shape[1] + parts, rng)

    def moments(self) -> tuple[Floats, Floats]:
        means = (self.weights[..., None] * self.means).sum(axis=1)
        squares = self.components.moments()[1].reshape(self.means.shape) + (self.means - means[:, None]) ** 2
        return means, (self.weights[..., None] * squares).sum(axis=1)

    def levels(self) -> Floats:
        return self.moments()[0][:, 0]
