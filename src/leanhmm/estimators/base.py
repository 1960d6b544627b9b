"""What the five estimators share."""

import collections
import logging
import sys
import weakref
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from leanhmm.compute.arrays import Array, Floats, Ints, log_of, normalised_rows
from leanhmm.errors import InputError
from leanhmm.inference import batch
from leanhmm.inference.passes import Smoothed, forward_backward, probability_sink
from leanhmm.inference.sequences import Stream, as_series
from leanhmm.inference.tables import filter_into
from leanhmm.inference.viterbi import best_path
from leanhmm.learning.data import Data
from leanhmm.learning.em import evaluate
from leanhmm.learning.families import proposals_for
from leanhmm.learning.fit import notices
from leanhmm.learning.maximise import Rules
from leanhmm.learning.online import OnlineLearner
from leanhmm.learning.search import QUICK, THOROUGH, Search, checked_state_count
from leanhmm.models.checks import require, whole_number
from leanhmm.models.emissions import Emission
from leanhmm.models.hmm import HMM, generator, require_steady, sample


class ConvergenceMonitor:
    """Records the log-likelihood before each EM step."""

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self.history: collections.deque[float] = collections.deque()
        self.iter = 0

    def report(self, log_prob: float) -> None:
        if self.verbose:
            gain = log_prob - self.history[-1] if self.history else np.nan
            print(f"{self.iter + 1:>10d} {log_prob:>16.8f} {gain:>+16.8f}", file=sys.stderr)
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        """Whether fitting should stop. As in hmmlearn, that includes running out of iterations."""
        return self.iter == self.n_iter or (len(self.history) > 1 and self.history[-1] - self.history[-2] < self.tol)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


def with_dirichlet(counts: Floats, prior: Any, old: Floats) -> Floats:
    return normalised_rows(np.maximum(counts + prior - 1, 0), old)


def _snapshot(value: Any) -> object:
    """Return what equals a later snapshot only if the value is unchanged, also by edits in place."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    return value if value is None or isinstance(value, str | int | float) else object()


# Checking the parameters is a quarter of a short call. Kept outside the estimators, so that it is never pickled.
_checked: weakref.WeakKeyDictionary["BaseHMM", tuple[list[object], HMM]] = weakref.WeakKeyDictionary()
_MODEL_ATTRIBUTES = (
    *("n_components", "n_trials", "covariance_type", "startprob_", "transmat_"),
    *("emissionprob_", "lambdas_", "weights_", "means_", "covars_", "_covars"),
)


class BaseHMM(BaseEstimator):  # type: ignore[misc]
    _letters: ClassVar[dict[str, str]]  # The emission's attributes, by their letters in `params`.
    _vectors: ClassVar[bool] = True
    # Set by each constructor, since scikit-learn reads their signatures.
    n_components: int
    startprob_prior: Any
    transmat_prior: Any
    algorithm: str
    random_state: Any
    n_iter: int
    tol: float
    verbose: bool
    params: str
    init_params: str
    implementation: str
    n_features: Any

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name not in ("self", "__class__")})
        self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)

    def _names(self) -> dict[str, str]:
        """Return the attributes of all parameters, by their letters in `params`."""
        return {"s": "startprob_", "t": "transmat_", **self._letters}

    def _emission(self) -> Emission:
        """Return the core emission of the attributes."""
        raise NotImplementedError

    def _attributes(self, emission: Any) -> dict[str, Any]:
        """Return the attributes of a core emission, by letter."""
        raise NotImplementedError

    def _maximise(self, emission: Any, statistics: Floats) -> Emission:
        raise NotImplementedError

    def _recipe(self, features: int) -> str:
        raise NotImplementedError

    def _model(self) -> HMM:
        state = [_snapshot(self.__dict__.get(name)) for name in _MODEL_ATTRIBUTES]
        known = _checked.get(self)
        if known is None or known[0] != state:
            known = _checked[self] = state, self._new_model()
        emission = known[1].emission
        self.n_features = emission.shape[0] if self._vectors else emission.parameters["probs"].shape[1]
        return known[1]

    def _new_model(self) -> HMM:
        for name in self._names().values():
            if not hasattr(self, name):
                raise NotFittedError(f"This {type(self).__name__} has no {name}: fit it, or set its parameters.")
        model = HMM(self.transmat_, self._emission(), self.startprob_)
        if model.n_states != self.n_components:
            raise InputError(f"n_components is {self.n_components}, but transmat_ has {model.n_states} states")
        return model

    def to_model(self) -> HMM:
        """Return the parameters as a core `HMM`, for streaming, reduction and saving."""
        return self._new_model()

    @classmethod
    def from_model(cls, model: HMM, **arguments: Any) -> Self:
        """Return an estimator that has the parameters of a core `HMM`, and whose `fit` starts from them."""
        emission = require_steady(model, "an estimator").emission
        shape = {name: value for name, value in emission.options.items() if name == "covariance_type"}
        shape |= {"n_mix": emission.parameters["weights"].shape[1]} if "weights" in emission.parameters else {}
        estimator = cls(n_components=model.n_states, **{"init_params": "", **shape, **arguments})
        try:
            estimator._adopt(model, "st" + "".join(cls._letters))
            estimator._model()
        except AttributeError:
            raise InputError(f"{cls.__name__} cannot hold a {emission.family} model") from None
        return estimator

    def _adopt(self, model: HMM, letters: str) -> None:
        names = self._names()
        values = {"s": model.initial, "t": model.transition.toarray(), **self._attributes(model.emission)}
        for letter in names.keys() & set(letters):
            setattr(self, names[letter], np.array(values[letter]))

    def _stream(self, X: Any, lengths: Any, shape: tuple[int, ...]) -> Stream:
        values = as_series(X, "X", shape)
        sizes = np.array([len(values)] if lengths is None else lengths)
        if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or sizes.sum() != len(values):
            raise InputError(f"lengths must be whole numbers that sum to the {len(values)} samples of X")
        require("lengths", sizes, sizes > 0, "at least 1")
        return Stream(values, np.append(0, np.cumsum(sizes, dtype=np.int64)), None if lengths is None else 0)

    def _prepared(self, X: Any, lengths: Any) -> tuple[HMM, Stream]:
        model = self._model()
        return model, self._stream(X, lengths, model.shape)

    def _generator(self, state: Any) -> np.random.Generator:
        if state is None or isinstance(state, np.random.RandomState):  # Then it follows numpy's global seed.
            state = (state or np.random.mtrand._rand).randint(1 << 31)
        return generator(state)

    def _initialise(self, X: Any, lengths: Any) -> None:
        """Set what `init_params` names, and whatever is missing, from our own search."""
        names, n = self._names(), checked_state_count(self.n_components)
        letters = "".join(
            letter for letter, name in names.items() if letter in self.init_params or not hasattr(self, name)
        )
        if not self._letters.keys() & set(letters):
            for letter in letters:
                setattr(self, names[letter], np.full(n if letter == "s" else (n, n), 1 / n))
            return
        features = as_series(X, "X", (-1,)).shape[1] if self._vectors else 1
        proposals = proposals_for(self._recipe(features))
        stream = self._stream(X, lengths, proposals.shape)
        stream.check(proposals)
        # A state found by search would not match one whose level the user has set.
        whole = self._letters.keys() <= set(letters) or next(iter(self._letters)) in letters
        search = Search(
            data := Data([stream]),
            n if whole else 1,
            proposals,
            self._generator(self.random_state),
            shared_std=features == 1 and vars(self).get("covariance_type") == "tied",
        )
        found = search.loosened(
            search.run(THOROUGH if data.length * features * n < 2e6 else QUICK, Rules(), 30, 1e-6)[0].model
        )
        if not whole:
            found = HMM(np.full((n, n), 1 / n), found.emission.take(np.zeros(n, np.int64)))
        elif "t" not in letters:  # A given chain usually runs from left to right.
            weights = np.vstack(batch.smooth(found, data.sequences())) + 1e-9
            order = np.argsort(
                np.concatenate([np.linspace(0, 1, len(each)) for each in data.sequences()])
                @ weights
                / weights.sum(axis=0)
            )
            found = HMM(np.full((n, n), 1 / n), found.emission.take(order))
        self._adopt(found, letters)

    def fit(self, X: Any, lengths: Any = None) -> Self:
        """Take up to `n_iter` EM steps. `lengths` cuts the rows of X into sequences."""
        if self.implementation not in ("log", "scaling"):
            raise InputError(f"implementation must be 'log' or 'scaling', got {self.implementation!r}")
        self._initialise(X, lengths)
        (model, stream), monitor = self._prepared(X, lengths), self.monitor_
        data, point = Data([stream]), None
        monitor.tol, monitor.n_iter, monitor.verbose = self.tol, self.n_iter, self.verbose
        monitor.history, monitor.iter = collections.deque(), 0
        self.__dict__.pop("_learner", None)
        for _ in range(whole_number("n_iter", self.n_iter, 0)):
            point, initial, matrix = evaluate(model, data), model.initial, model.transition.toarray()
            counts = point.statistics
            if "s" in self.params:
                initial = with_dirichlet(counts.initial, np.where(initial > 0, self.startprob_prior, 0), initial)
            if "t" in self.params:
                matrix = with_dirichlet(counts.transition, np.where(matrix > 0, self.transmat_prior, 0), matrix)
            learns = self._letters.keys() & set(self.params)
            model = HMM(matrix, self._maximise(model.emission, counts.emission) if learns else model.emission, initial)
            self._adopt(model, self.params)
            monitor.report(point.log_likelihood)
            if monitor.converged:
                break
        for notice in notices(point.model.emission, point.statistics.emission, 0.0) if point else ():
            logging.getLogger("leanhmm").warning("leanhmm: %s", notice)
        return self

    def partial_fit(self, X: Any, lengths: Any = None) -> Self:
        """Learn on-line from more samples, without priors. They continue the stream, unless `lengths` is given."""
        if "_learner" not in vars(self) or self._learned != self._model():
            if not self.monitor_.iter and "_learner" not in vars(self):
                self._initialise(X, lengths)
            model = self._model()
            parts = {"s": "initial", "t": "transition", **{letter: self._core_name(letter) for letter in self._letters}}
            self._learner = OnlineLearner(
                start=model, fixed=[name for letter, name in parts.items() if letter not in self.params]
            )
        stream = self._prepared(X, lengths)[1]
        for values in stream.split(stream.values):
            if lengths is not None:
                self._learner.new_sequence()
            self._learner.update(values)
        self._adopt(self._learner.model, self.params)
        self._learned: HMM = self._model()
        return self

    def _core_name(self, letter: str) -> str:
        return {"m": "means", "c": "covariances", "w": "weights"}.get(letter, "emission")

    def score(self, X: Any, lengths: Any = None) -> float:
        """Return the log-likelihood."""
        return filter_into(*self._prepared(X, lengths), None, None).log_likelihood

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Floats]:
        """Return the log-likelihood, and the smoothed probabilities of the states."""
        model, stream = self._prepared(X, lengths)
        sink = probability_sink(model, out := np.empty((len(stream.values), model.n_states)))

        def collect(band: Any, tile: Any, smoothed: Smoothed) -> int:
            sink(band, tile, smoothed.probabilities)
            return 0

        return forward_backward(model, stream, collect).log_likelihood, out

    def predict_proba(self, X: Any, lengths: Any = None) -> Floats:
        """Return the probabilities of the states given the whole of each sequence."""
        return self.score_samples(X, lengths)[1]

    def filter(self, X: Any, lengths: Any = None) -> Floats:
        """Return the probabilities of the states given only the samples up to each."""
        return batch.filtered(*self._prepared(X, lengths))

    def _is_map(self, algorithm: str | None) -> bool:
        if (algorithm := algorithm or self.algorithm) not in ("viterbi", "map"):
            raise InputError(f"algorithm must be 'viterbi' or 'map', got {algorithm!r}")
        return algorithm == "map"

    def predict(self, X: Any, lengths: Any = None) -> Ints:
        """Return the states that `algorithm` finds."""
        return (
            self.predict_proba(X, lengths).argmax(axis=1)
            if self._is_map(None)
            else best_path(*self._prepared(X, lengths))
        )

    def decode(self, X: Any, lengths: Any = None, algorithm: str | None = None) -> tuple[float, Ints]:
        """Return the path's log-probability, and the path. For "map" the first is the expected count of hits."""
        if self._is_map(algorithm):
            laws = self.predict_proba(X, lengths)
            return float(laws.max(axis=1).sum()), laws.argmax(axis=1)
        model, stream = self._prepared(X, lengths)
        path, starts = best_path(model, stream), stream.bounds[:-1]
        steps = log_of(model.transition.toarray())[np.roll(path, 1), path]
        steps[starts] = model.log_initial[path[starts]]
        emitted = (
            model.emission.take(np.array([state])).log_density(stream.values[path == state]).sum()
            for state in np.unique(path)
        )
        return float(steps.sum() + sum(emitted)), path

    def sample(self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None) -> tuple[Array, Ints]:
        """Return simulated (n_samples, n_features) observations, and their states."""
        model = self._model()
        if currstate is not None:
            model = HMM(model.transition, model.emission, np.arange(model.n_states) == currstate)
        states, values = sample(
            model, n_samples, self._generator(self.random_state if random_state is None else random_state)
        )
        return values.reshape(n_samples, -1), states

    def get_stationary_distribution(self) -> Floats:
        model = self._model()
        return np.array(HMM(model.transition, model.emission).initial)

    def _free_parameters(self) -> int:
        n = self.n_components
        return n * n - 1 + self._emission().n_parameters

    def aic(self, X: Any, lengths: Any = None) -> float:
        return -2 * self.score(X, lengths) + 2 * self._free_parameters()

    def bic(self, X: Any, lengths: Any = None) -> float:
        return float(-2 * self.score(X, lengths) + self._free_parameters() * np.log(len(X)))
