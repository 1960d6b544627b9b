"""What the recursions need from a transition.

A transition hands kernels an *operator*: a NamedTuple of arrays whose class selects the code of the
operations below. A new structure adds operators and their operations, never a recursion.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import implements, kernel
from leanhmm.compute.layout import get, put
from leanhmm.compute.simd import Truth, where

Operator = Any


def push(operator: Operator, source: Floats, out: Floats, scratch: Floats) -> None:
    """Multiply the vector `source` by the operator's matrix, in the operator's own arithmetic."""
    raise NotImplementedError


def extend_paths(
    operator: Operator, scores: Floats, emitted: Floats, out: Floats, choices: Floats, spare: Floats
) -> None:
    """Find each state's best score one step on, emission included, and the state that it came from.

    `spare` is two vectors of scratch space.
    """
    raise NotImplementedError


def begin_paths(operator: Operator, log_start: Floats, emitted: Floats, here: Truth, out: Floats) -> None:
    """In the lanes `here`, set each state's score to that of a sequence's first sample."""
    raise NotImplementedError


@implements(begin_paths, lambda operator, *_: not hasattr(operator.instance_class, "begins_own_paths"))
def _begin_plain_paths(operator: Operator, log_start: Floats, emitted: Floats, here: Truth, out: Floats) -> None:
    for state in range(len(log_start)):
        put(out, state, where(here, get(emitted, state) + log_start[state], get(out, state)))


@kernel
def push_tile(operator: Operator, tile: Floats, out: Floats) -> None:
    """Apply an operator that needs no scratch space to every sample of a tile."""
    for group in range(len(tile)):
        push(operator, tile[group], out[group], out[group])


class Transition(ABC):
    """The law of the next state given the present one. Immutable."""

    @property
    @abstractmethod
    def n_states(self) -> int:
        """The number of states that results report."""

    @property
    def n_inner(self) -> int:
        """The number of states that emit. More than `n_states` only in a lumped model."""
        return self.n_states

    @abstractmethod
    def tocsr(self) -> scipy.sparse.csr_array:
        """Return the (n_states, n_states) matrix as a new sparse array."""

    def toarray(self) -> Floats:
        """Return the (n_states, n_states) matrix as a new dense array."""
        return self.tocsr().toarray()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.toarray(), dtype=dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Transition):
            return NotImplemented
        same_size = (self.n_states, self.n_inner) == (other.n_states, other.n_inner)
        return same_size and not (self.tocsr() != other.tocsr()).count_nonzero()

    def __hash__(self) -> int:
        return hash(self.n_states)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} transition, {self.n_states} states>"

    @property
    @abstractmethod
    def cost(self) -> int:
        """Roughly the number of multiplications in one step."""

    @abstractmethod
    def operator(self, *, backward: bool, in_logs: bool) -> Operator:
        """Return the operator that `push` takes. Backward, it is that of the transposed matrix."""

    @abstractmethod
    def path_operator(self) -> Operator:
        """Return the operator that `extend_paths` takes."""

    @abstractmethod
    def count(self, before: Floats, after: Floats, *, in_logs: bool) -> Floats:
        """Return expected jump counts: the sum over two tiles' samples of before[i] * A[i, j] * after[j]."""

    @abstractmethod
    def own_counts(self) -> Floats:
        """Return the counts that one jump out of each state gives on average: the probabilities themselves."""

    @abstractmethod
    def departures(self, counts: Floats) -> Floats:
        """Return the number of jumps out of each state; of each factor's, in a product."""

    @abstractmethod
    def per_count(self, by_origin: Floats) -> Floats:
        """Spread one number for each state over the counts of the jumps out of it."""

    @abstractmethod
    def counts_of(self, matrix: Floats) -> Floats:
        """Return an (n_states, n_inner) array in the form of counts, less the entries that this one lacks."""

    @abstractmethod
    def reestimate(self, counts: Floats) -> Self:
        """Return the likeliest transition for the counts. Zeros stay zero, and an unvisited row stays."""

    @abstractmethod
    def walk(self, first: int, steps: int, rng: np.random.Generator) -> Ints:
        """Return a path of inner states that starts at `first` and takes so many steps."""

    def reported(self, tile: Floats) -> Floats:
        """Turn a tile of probabilities of inner states into those of the reported states."""
        return tile

    @property
    def blocks(self) -> Ints:
        """The reported state of each inner state."""
        return np.arange(self.n_states)

    @property
    def path_states(self) -> Ints:
        """The reported state of each state that `path_operator` moves between."""
        return np.arange(self.n_states)

    def initial_law(self, weights: Floats) -> Floats:
        """Return the likeliest initial law that fits this structure, for counts of first inner states."""
        return weights / weights.sum()

    def inner_matrix(self) -> scipy.sparse.csr_array:
        """Return the (n_inner, n_inner) matrix."""
        return self.inner_rows()[self.blocks]

    def inner_rows(self) -> scipy.sparse.csr_array:
        """Return the (n_states, n_inner) law of the next inner state, as a new sparse array."""
        return self.tocsr()
