"""The estimators for real vectors. Their priors follow hmmlearn's conventions, so that EM takes the same steps."""

from typing import Any, ClassVar

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.estimators.base import BaseHMM, with_dirichlet
from leanhmm.models.emissions import Emission, Gaussian, GaussianMixture, MultivariateGaussian
from leanhmm.models.hmm import HMM


def _pulled_means(parts: MultivariateGaussian, statistics: Floats, prior: Floats, weight: Floats) -> Floats:
    total = statistics[:, :1] + weight
    pull = statistics[:, 1 : 1 + parts.shape[0]] + weight * (prior - parts.means)
    return parts.means + np.divide(pull, total, out=np.zeros_like(pull), where=total > 1e-200)


def _prior_scatter(parts: MultivariateGaussian, gaps: Floats, weight: Floats) -> Floats:
    return (
        weight * gaps**2
        if parts.covariance_type in ("diag", "spherical")
        else (weight * gaps)[:, :, None] * gaps[:, None]
    )


def _per(value: Any, *shape: int) -> Floats:
    """Broadcast a prior along the last axes; or along the first, if only that fits."""
    try:
        return np.broadcast_to(value, shape).astype(np.float64)
    except ValueError:
        if np.shape(value) != shape[: np.ndim(value)]:
            raise InputError(f"a prior of the shape {np.shape(value)} does not fit the shape {shape}") from None
        return np.broadcast_to(np.transpose(value), shape[::-1]).T.astype(np.float64)


class GaussianHMM(BaseHMM):
    """Normal vectors. Learns `means_` and `covars_`, which reads as (n_components, n_features, n_features)."""

    _letters: ClassVar = {"m": "means_", "c": "_covars"}
    covariance_type: str
    means_: Any
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 1e-3,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = 1e-2,
        covars_weight: Any = 1,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    @property
    def covars_(self) -> Floats:
        if not hasattr(self, "_covars"):
            raise AttributeError("covars_")
        return np.array(self._emission().matrices)

    @covars_.setter
    def covars_(self, covars: Any) -> None:
        self._covars = np.array(covars, dtype=np.float64)

    def _emission(self) -> MultivariateGaussian:
        covars, kind = self._covars, self.covariance_type
        if kind in ("diag", "spherical") and covars.ndim == 3:  # What the getter gives.
            covars = covars.diagonal(axis1=1, axis2=2)
        if kind == "spherical" and covars.ndim == 2:
            covars = covars[:, 0]
        means = getattr(self, "means_", None)
        return MultivariateGaussian(
            np.zeros((self.n_components, covars.shape[-1])) if means is None else means, covars, kind
        )

    def to_model(self) -> HMM:
        model = self._model()
        if self.n_features > 1:
            return model
        return HMM(model.transition, Gaussian(np.ravel(self.means_), np.sqrt(self.covars_.ravel())), model.initial)

    def _attributes(self, emission: Any) -> dict[str, Any]:
        if emission.shape:
            return {"m": emission.means, "c": emission.covariances}
        return {"m": emission.means[:, None], "c": emission.stds[:, None, None] ** 2}

    def _maximise(self, emission: Any, statistics: Floats) -> Emission:
        (n, d), kind, total = emission.means.shape, self.covariance_type, statistics[:, 0]
        prior, weight = _per(self.means_prior, n, d), _per(self.means_weight, n, d)
        means = _pulled_means(emission, statistics, prior, weight) if "m" in self.params else emission.means
        if "c" not in self.params:
            return emission.with_parameters(means=means)
        scatter = emission.scatter(statistics, means) + _prior_scatter(emission, means - prior, weight)
        if kind == "tied":
            scatter, total = np.broadcast_to(scatter.sum(axis=0), scatter.shape), np.full(n, total.sum())
        extra = np.maximum(_per(self.covars_weight, n) - (d if scatter.ndim == 3 else 1), 0)
        covariances = ((scatter + _per(self.covars_prior, *scatter.shape)).T / np.maximum(total + extra, 1e-5)).T
        return emission.floored(means, covariances, statistics, total + extra > 1e-5)

    def _recipe(self, features: int) -> str:
        return "gaussian" if features == 1 else f"multivariate_gaussian:{self.covariance_type}"


class GMMHMM(BaseHMM):
    """A mixture of `n_mix` normal vectors in each state. Learns `weights_`, `means_` and `covars_`."""

    _letters: ClassVar = {"m": "means_", "c": "covars_", "w": "weights_"}
    n_mix: int
    covariance_type: str
    weights_: Any
    means_: Any
    covars_: Any
    weights_prior: Any
    means_prior: Any
    means_weight: Any
    covars_prior: Any
    covars_weight: Any

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float = 1e-3,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    def _emission(self) -> GaussianMixture:
        return GaussianMixture(self.weights_, self.means_, self.covars_, self.covariance_type)

    def _attributes(self, emission: Any) -> dict[str, Any]:
        return {"m": emission.means, "c": emission.covariances, "w": emission.weights}

    def _maximise(self, emission: Any, statistics: Floats) -> Emission:
        (n, size, d), parts, flat = emission.means.shape, emission.components, emission.by_component(statistics)
        counts, weights, kind = flat[:, 0].reshape(n, size), emission.weights, self.covariance_type
        if "w" in self.params:
            weights = with_dirichlet(counts, self.weights_prior, weights)
        prior, weight = (
            _per(self.means_prior, n, size, d).reshape(-1, d),
            _per(self.means_weight, n, size).reshape(-1, 1),
        )
        means = _pulled_means(parts, flat, prior, weight) if "m" in self.params else parts.means
        if "c" not in self.params:
            return emission.with_components(weights, parts.with_parameters(means=means))
        # About the means from before this step. It converges to the same optimum.
        scatter = parts.scatter(flat, parts.means) + _prior_scatter(parts, means - prior, weight)
        scatter = scatter.reshape(n, size, *scatter.shape[1:])
        if kind == "tied":
            scatter, counts = scatter.sum(axis=1), counts.sum(axis=1)
        scatter = scatter.mean(axis=2) if kind == "spherical" else scatter
        scatter, counts = self._with_prior(scatter, (counts.T * np.ones(scatter.shape).T).T, d)
        covariances, visited = (
            scatter / np.maximum(counts, 1e-200),
            (counts > 1e-200).reshape(n * (1 if kind == "tied" else size), -1)[:, 0],
        )
        if kind == "tied":
            covariances, visited = covariances.repeat(size, axis=0), visited.repeat(size)
        covariances = (
            covariances.reshape(n * size, d, d)
            if kind in ("full", "tied")
            else covariances.reshape(n * size, -1) * np.ones(d)
        )
        return emission.with_components(weights, parts.floored(means, covariances, flat, visited))

    def _with_prior(self, scatter: Floats, counts: Floats, d: int) -> tuple[Floats, Floats]:
        """Matrices have an inverse Wishart prior; variances an inverse gamma, whose shape is `covars_prior`."""
        kind, prior, weight, shape = self.covariance_type, self.covars_prior, self.covars_weight, scatter.shape
        if kind in ("full", "tied"):
            extra = (
                0
                if weight is None
                else _per(weight, *shape[:-2])[..., None, None] + d + 1 + (self.n_mix if kind == "tied" else 1)
            )
            return scatter + _per(0 if prior is None else prior, *shape), counts + extra
        pooled = d if kind == "spherical" else 1
        default = -(self.n_mix + 2) / 2 if kind == "spherical" else -1.5
        extra = 1 + 2 * (_per(default if prior is None else prior, *shape) + 1) / pooled
        return scatter + 2 * _per(0 if weight is None else weight, *shape) / pooled, counts + extra

    def _recipe(self, features: int) -> str:
        return f"gaussian_mixture:{self.covariance_type}:{self.n_mix}"
