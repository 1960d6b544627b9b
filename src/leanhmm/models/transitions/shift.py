"""A chain that remembers its last few states, for emissions that depend on them."""

from typing import Self

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.compute.simd import WIDTH
from leanhmm.errors import InputError
from leanhmm.models.transitions.base import Operator, Transition
from leanhmm.models.transitions.sparse import Sparse

MOST_HISTORIES = 1 << 16


def check_histories(n: int, order: int) -> None:
    if order > 16 or n ** (order + 1) > MOST_HISTORIES or n > 1024:
        raise InputError(
            f"autoregression of order {order} on {n:,} states is over the limit: the order may be up to 16, "
            f"and states**(order + 1) up to {MOST_HISTORIES:,}"
        )


class Shift(Transition):
    """An inner state is a history, whose digits are the states from the present back. Only the present is reported."""

    def __init__(self, base: Transition, order: int) -> None:
        check_histories(base.n_states, order)
        self.base, self.order, n = base, order, base.n_states
        self._pasts = pasts = n**order
        history, following = np.divmod(np.arange(pasts * n * n), n)
        self._jumps = history // pasts * n + following
        parts = base.toarray().ravel()[self._jumps], following * pasts + history // n, n * np.arange(pasts * n + 1)
        self._inner = Sparse(scipy.sparse.csr_array(parts, shape=(pasts * n,) * 2))

    @property
    def n_states(self) -> int:
        return self.base.n_states

    @property
    def n_inner(self) -> int:
        return self._inner.n_states

    @property
    def blocks(self) -> Ints:
        return np.arange(self.n_inner) // self._pasts

    @property
    def path_states(self) -> Ints:
        return self.blocks

    @property
    def cost(self) -> int:
        return self._inner.cost

    def tocsr(self) -> scipy.sparse.csr_array:
        return self.base.tocsr()

    def inner_matrix(self) -> scipy.sparse.csr_array:
        return self._inner.tocsr()

    def operator(self, *, backward: bool, in_logs: bool) -> Operator:
        return self._inner.operator(backward=backward, in_logs=in_logs)

    def path_operator(self) -> Operator:
        return self._inner.path_operator()

    def count(self, before: Floats, after: Floats, *, in_logs: bool) -> Floats:
        jumps = np.bincount(self._jumps, self._inner.count(before, after, in_logs=in_logs))
        return self.counts_of(jumps.reshape(self.n_states, -1).astype(np.float64))

    def own_counts(self) -> Floats:
        return self.base.own_counts()

    def departures(self, counts: Floats) -> Floats:
        return self.base.departures(counts)

    def per_count(self, by_origin: Floats) -> Floats:
        return self.base.per_count(by_origin)

    def counts_of(self, matrix: Floats) -> Floats:
        return self.base.counts_of(matrix)

    def reestimate(self, counts: Floats) -> Self:
        return type(self)(self.base.reestimate(counts), self.order)

    def present(self, law: Floats) -> Floats:
        return law.reshape(self.n_states, -1).sum(axis=1)

    def with_any_past(self, law: Floats) -> Floats:
        """What came before a sequence's first sample never shows in it."""
        return np.repeat(law / self._pasts, self._pasts)

    def initial_law(self, weights: Floats) -> Floats:
        return self.with_any_past(self.base.initial_law(self.present(weights)))

    def walk(self, first: int, steps: int, rng: np.random.Generator) -> Ints:
        """The pasts of the returned states are left at 0."""
        return self.base.walk(first // self._pasts, steps, rng) * self._pasts

    def reported(self, tile: Floats) -> Floats:
        return tile.reshape(len(tile), self.n_states, -1, WIDTH).sum(axis=2)
