"""The estimators for symbols and counts."""

from typing import Any, ClassVar

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.estimators.base import BaseHMM, with_dirichlet
from leanhmm.models.emissions import Categorical, Emission, Multinomial, MultivariatePoisson, Poisson
from leanhmm.models.hmm import HMM


class CategoricalHMM(BaseHMM):
    """Symbols from 0, in one column. Learns `emissionprob_`, of shape (n_components, n_features)."""

    _letters: ClassVar = {"e": "emissionprob_"}
    _vectors = False
    emissionprob_: Any
    emissionprob_prior: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    def _emission(self) -> Emission:
        return Categorical(self.emissionprob_)

    def _attributes(self, emission: Any) -> dict[str, Any]:
        unseen = max((self.n_features or 0) - emission.n_symbols, 0)
        probs = np.pad(emission.probs, ((0, 0), (0, unseen)), constant_values=1e-6 / (unseen + 1))
        return {"e": probs / probs.sum(axis=1, keepdims=True) if unseen else probs}

    def _maximise(self, emission: Any, statistics: Floats) -> Emission:
        return Categorical(with_dirichlet(statistics, self.emissionprob_prior, emission.probs))

    def _recipe(self, features: int) -> str:
        return "categorical"


class MultinomialHMM(BaseHMM):
    """Rows of counts of `n_trials` draws. Learns `emissionprob_`, of shape (n_components, n_features)."""

    _letters: ClassVar = {"e": "emissionprob_"}
    emissionprob_: Any
    n_trials: Any

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    def _emission(self) -> Emission:
        return Multinomial(self.emissionprob_, self.n_trials if np.ndim(self.n_trials) == 0 else None)

    def _prepared(self, X: Any, lengths: Any) -> Any:
        model, stream = super()._prepared(X, lengths)
        if self.n_trials is not None and np.any(np.abs(np.einsum("ij->i", stream.values) - self.n_trials) > 0):
            raise InputError("each row of X must sum to n_trials")
        return model, stream

    def _attributes(self, emission: Any) -> dict[str, Any]:
        return {"e": emission.probs}

    def _maximise(self, emission: Any, statistics: Floats) -> Emission:
        return emission.reestimate(statistics, 0.0)

    def _recipe(self, features: int) -> str:
        return "multinomial"


class PoissonHMM(BaseHMM):
    """Independent counts. Learns `lambdas_`, of shape (n_components, n_features)."""

    _letters: ClassVar = {"l": "lambdas_"}
    lambdas_: Any
    lambdas_prior: Any
    lambdas_weight: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    def _emission(self) -> Emission:
        return MultivariatePoisson(self.lambdas_)

    def to_model(self) -> HMM:
        model = super().to_model()
        return HMM(model.transition, Poisson(np.ravel(self.lambdas_)), model.initial) if model.shape == (1,) else model

    def _attributes(self, emission: Any) -> dict[str, Any]:
        return {"l": emission.rates.reshape(self.n_components, -1)}

    def _maximise(self, emission: Any, statistics: Floats) -> Emission:
        # hmmlearn weighs the prior against all samples, and not against each state's own.
        samples, rates = emission.occupancy(statistics).sum(), emission.reestimate(statistics, 0.0).rates
        return MultivariatePoisson((self.lambdas_prior + samples * rates) / (self.lambdas_weight + samples))

    def _recipe(self, features: int) -> str:
        return "poisson" if features == 1 else "multivariate_poisson"
