"""Markov chains, in discrete or continuous time."""

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, frozen
from leanhmm.errors import InputError
from leanhmm.models import dynamics
from leanhmm.models.checks import finite_array, is_real, probability_rows, require, whole_number
from leanhmm.models.matrices import normalise_rows, rate_rows, sparse_rows, stochastic_rows
from leanhmm.models.stationary import stationary_law

MOST_STATES = MOST_TRANSITIONS = 2**31 - 2
Named = Mapping[str, ArrayLike] | None


class Rows(NamedTuple):
    """A sparse matrix as kernels take it. Row i has the entries starts[i] to starts[i + 1], all positive."""

    starts: Array
    targets: Array
    values: Floats

    @classmethod
    def of(cls, matrix: scipy.sparse.csr_array) -> Self:
        if max(matrix.nnz, *matrix.shape) > MOST_TRANSITIONS:
            raise InputError(f"a chain may have up to {MOST_TRANSITIONS:,} states and transitions")
        starts, targets = (indices.astype(np.int32, copy=False) for indices in (matrix.indptr, matrix.indices))
        return cls(starts, targets, matrix.data)

    def tocsr(self) -> scipy.sparse.csr_array:
        """Return a square, read-only view."""
        n = len(self.starts) - 1
        parts = tuple(frozen(part.view()) for part in (self.values, self.targets, self.starts))
        matrix = scipy.sparse.csr_array(parts, shape=(n, n))
        matrix.has_canonical_format = True
        return matrix


class MarkovChain:
    """A Markov chain. It is an immutable value: the arguments are copied, into sparse storage.

    Parameters
    ----------
    transition : (states, states) array or scipy.sparse matrix
        Row i is the law of the state after state i.
    labels : {name: (states,) boolean mask}, optional
        Sets of states to ask about. "init" marks those where the chain starts.
    rewards : {name: (states,) array}, optional
        A number for each state.
    initial : (states,) array, optional
        The law of the first state. By default it is even over the label "init".
    lag : float
        The time that a step stands for. It scales the timescales.
    """

    def __init__(
        self,
        transition: Any,
        labels: Named = None,
        rewards: Named = None,
        initial: ArrayLike | None = None,
        *,
        lag: float = 1,
    ) -> None:
        self._take_over(stochastic_rows(transition), False, labels, rewards, initial, lag)

    @classmethod
    def from_rates(
        cls, generator: Any, labels: Named = None, rewards: Named = None, initial: ArrayLike | None = None
    ) -> Self:
        """Return a chain in continuous time. The diagonal is minus each row's total rate, or all zero."""
        return cls.__new__(cls)._take_over(rate_rows(generator), True, labels, rewards, initial, 1)

    @classmethod
    def from_counts(cls, counts: Any, labels: Named = None, rewards: Named = None, *, lag: float = 1) -> Self:
        """Return the likeliest chain for counts of jumps. A state that was never left stays put."""
        rows = sparse_rows("counts", counts)
        if not (totals := rows.sum(axis=1)).all() and rows.shape[0] == rows.shape[1]:
            rows = rows + scipy.sparse.diags_array((totals == 0).astype(np.float64), format="csr")
        normalise_rows(rows, rows.sum(axis=1))
        return cls(rows, labels, rewards, lag=lag)

    @classmethod
    def from_trajectories(cls, trajectories: Any, lag: int = 1, n_states: int | None = None) -> Self:
        """Estimate from one sequence of states, or a list of them, by counting all pairs `lag` steps apart."""
        lag = whole_number("lag", lag, 1)
        several = isinstance(trajectories, list | tuple) and len(trajectories) and np.ndim(trajectories[0])
        limit = 1 << 27 if n_states is None else min(whole_number("n_states", n_states, 1), MOST_STATES)
        paths = []
        for index, given in enumerate(trajectories if several else [trajectories]):
            path = finite_array(name := f"trajectory {index}", given, "steps")
            require(name, path, (path >= 0) & (path < limit) & (path == np.floor(path)), f"from 0 to {limit - 1}")
            paths.append(path.astype(np.int32))
        origins, targets = (np.concatenate([path[part] for path in paths]) for part in (np.s_[:-lag], np.s_[lag:]))
        if not len(origins):
            raise InputError(f"lag is {lag}, but no trajectory has more samples than that")
        n = n_states or 1 + max(int(path.max()) for path in paths)
        return cls.from_counts(scipy.sparse.csr_array((np.ones(len(origins)), (origins, targets)), (n, n)), lag=lag)

    @classmethod
    def unchecked(
        cls,
        rows: Rows,
        continuous: bool,
        labels: dict[str, Array],
        rewards: dict[str, Floats],
        initial: Floats | None,
        lag: float,
    ) -> Self:
        """Assemble parts that are known to be valid, and take them over. Rates have no diagonal."""
        return cls.__new__(cls)._set(rows, continuous, labels, rewards, initial, lag)

    @classmethod
    def adopting(cls, matrix: scipy.sparse.csr_array, continuous: bool, labels: Named, rewards: Named) -> Self:
        """As the constructors, without copying or checking a matrix that is known to be valid and sorted."""
        matrix.eliminate_zeros()
        return cls.__new__(cls)._take_over(matrix, continuous, labels, rewards, None, 1)

    def _take_over(
        self, matrix: scipy.sparse.csr_array, continuous: bool, labels: Named, rewards: Named, initial: Any, lag: float
    ) -> Self:
        n = matrix.shape[0]
        if matrix.shape != (n, n):
            raise InputError(f"the matrix of a chain must be square, got the shape {matrix.shape}")
        if not (is_real(lag) and 0 < lag < np.inf):
            raise InputError(f"lag must be a positive number, got {lag!r}")
        masks = _by_name("label", labels, n)
        for name, mask in masks.items():
            require(f"label {name!r}", mask, (mask == 0) | (mask == 1), "true or false")
        masks = {name: mask.astype(bool) for name, mask in masks.items()}
        if initial is not None:
            initial = probability_rows("initial", initial, "states")
            if len(initial) != n:
                raise InputError(f"the chain has {n} states, but initial has {len(initial)}")
        elif "init" in masks and masks["init"].any():
            initial = masks["init"] / np.count_nonzero(masks["init"])
        return self._set(Rows.of(matrix), continuous, masks, _by_name("reward", rewards, n), initial, float(lag))

    def _set(
        self,
        rows: Rows,
        continuous: bool,
        labels: dict[str, Array],
        rewards: dict[str, Floats],
        initial: Floats | None,
        lag: float,
    ) -> Self:
        for values in (*labels.values(), *rewards.values(), *([] if initial is None else [initial])):
            values.setflags(write=False)
        self._parts = rows, continuous, labels, rewards, initial, lag
        return self

    @property
    def rows(self) -> Rows:
        """The probabilities or, in continuous time, the rates between different states. Do not change them."""
        return self._parts[0]

    @property
    def continuous(self) -> bool:
        return self._parts[1]

    @property
    def labels(self) -> Mapping[str, Array]:
        return MappingProxyType(self._parts[2])

    @property
    def rewards(self) -> Mapping[str, Floats]:
        return MappingProxyType(self._parts[3])

    @property
    def initial(self) -> Floats | None:
        return self._parts[4]

    @property
    def lag(self) -> float:
        return self._parts[5]

    @property
    def n_states(self) -> int:
        return len(self._parts[0].starts) - 1

    @property
    def n_transitions(self) -> int:
        return len(self.rows.values)

    @functools.cached_property
    def transition(self) -> scipy.sparse.csr_array:
        """The sparse matrix of probabilities; in continuous time, the generator."""
        matrix = self.rows.tocsr()
        return matrix - scipy.sparse.diags_array(matrix.sum(axis=1), format="csr") if self.continuous else matrix

    @property
    def generator(self) -> scipy.sparse.csr_array:
        if not self.continuous:
            raise AttributeError("a chain in discrete time has no generator: use .transition")
        return self.transition

    def stationary(self) -> Floats:
        """Return the law that time leaves unchanged. It must be the only such law."""
        return stationary_law(self.rows.tocsr())

    def distribution(self, time: float, start: ArrayLike | None = None) -> Floats:
        """Return the law after `time`: a number of steps, unless time is continuous.

        `start` is a state or a law; by default, `initial`.
        """
        return dynamics.evolve(self.rows.tocsr(), self.continuous, self._law(start), self._checked_time(time))

    def reach_probability(self, label: Any, within: float | None = None, start: ArrayLike | None = None) -> float:
        """Return the probability of ever reaching a label, or a mask of states; or of doing so `within` a time."""
        if within is None:
            return float(self._law(start) @ self.reach_probabilities(label))
        goal, law = self._mask(label), self._law(start)
        stopped = dynamics.absorbing(self.rows.tocsr(), self.continuous, goal)
        return float(dynamics.evolve(stopped, self.continuous, law, self._checked_time(within))[goal].sum())

    def reach_probabilities(self, label: Any) -> Floats:
        """Return the probability of ever reaching a label from each state."""
        return dynamics.reach(self.rows.tocsr(), self._mask(label))

    def timescales(self, count: int = 5) -> Floats:
        """Return the times in which the slowest modes decay by a factor e, longest first."""
        count = min(whole_number("count", count, 1), self.n_states - 1)
        return self.lag * dynamics.slow_modes(self.transition, self.continuous, count, functions=False)[0]

    def _checked_time(self, time: Any) -> float:
        if not self.continuous:
            return whole_number("the number of steps", time, 0)
        if not (is_real(time) and 0 <= time < np.inf):
            raise InputError(f"time must be a number from 0, got {time!r}")
        return float(time)

    def _mask(self, label: Any) -> Array:
        if not isinstance(label, str):
            mask = np.asarray(label)
            if mask.dtype != bool or mask.shape != (self.n_states,):
                raise InputError(f"expected a label's name, or a boolean mask of {self.n_states} states")
            return mask
        if label not in self.labels:
            raise InputError(f"the chain has no label {label!r}; it has {list(self.labels)}")
        return self.labels[label]

    def _law(self, start: Any) -> Floats:
        n = self.n_states
        if start is None:
            if self.initial is None:
                raise InputError("the chain has no initial law and no label 'init': give start=, a state or a law")
            return self.initial
        law = probability_rows("start", start, "states") if np.ndim(start) else np.arange(n) == start
        if len(law) != n or not law.any():
            raise InputError(f"start must be a state from 0 to {n - 1}, or a law over the {n} states")
        return law.astype(np.float64)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MarkovChain):
            return NotImplemented
        return all(map(_same, self._parts, other._parts))

    def __hash__(self) -> int:
        return hash((self.n_states, self.n_transitions))

    def __reduce__(self) -> tuple[Any, ...]:
        return MarkovChain.unchecked, self._parts

    def __repr__(self) -> str:
        time = "continuous" if self.continuous else "discrete"
        size = f"{self.n_states:,} states, {self.n_transitions:,} transitions"
        return f"<MarkovChain in {time} time: {size}, labels {list(self.labels)}>"


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)
    return all(map(np.array_equal, one, other)) if isinstance(one, Rows) else np.array_equal(one, other)


def _is_mask(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype == bool and values.ndim == 1


def _by_name(kind: str, given: Mapping[str, Any] | None, n: int) -> dict[str, Array]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(f"{kind}s must be a dict from names to one value for each state")
    arrays = {
        name: values.copy()
        if kind == "label" and _is_mask(values)
        else finite_array(f"{kind} {name!r}", values, "states")
        for name, values in given.items()
    }
    for name, values in arrays.items():
        if len(values) != n:
            raise InputError(f"{kind} {name!r} must have a value for each of the {n} states, got {len(values)}")
    return arrays
