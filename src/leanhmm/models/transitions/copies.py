"""Identical independent chains, lumped exactly to how many are in each state."""

import functools
import itertools
import math
from typing import Self

import numpy as np
from scipy.special import gammaln, xlogy

from leanhmm.compute.arrays import Floats, Ints, frozen
from leanhmm.models.transitions.base import Transition
from leanhmm.models.transitions.dense import Dense


@functools.lru_cache(256)
def occupations(copies: int, k: int) -> Ints:
    """Return every way to put the copies into k states, from all in state 0 on. With two, row i has i in state 1."""
    bars = np.array(list(itertools.combinations(range(copies + k - 1), k - 1))[::-1], np.int64)
    return frozen(np.diff(bars, prepend=-1, append=copies + k - 1) - 1)


def count_states(copies: int, k: int) -> int:
    return math.comb(copies + k - 1, k - 1)


def _holding(copies: int, k: int) -> list[Ints]:
    """Return for each state the rows that have a copy in it. Less that copy, they are the rows of one copy fewer."""
    return [np.flatnonzero(column) for column in occupations(copies, k).T]


def _with_one_more(fewer: Floats, one: Floats, copies: int) -> Floats:
    holding, n = _holding(copies, len(one)), count_states(copies, len(one))
    matrix, done = np.zeros((n, n)), np.zeros(n, bool)
    for state, rows in enumerate(holding):  # Single out a copy in the first occupied state.
        new, part = ~done[rows], np.zeros((np.count_nonzero(~done[rows]), n))
        for probability, columns in zip(one[state], holding, strict=True):
            part[:, columns] += probability * fewer[new]
        matrix[rows[new]], done[rows] = part, True
    return matrix


class Copies(Dense):
    """The chain of the counts, built one copy at a time and never through the product."""

    def __init__(self, one: Transition, copies: int) -> None:
        self.one, self.copies, single = one, copies, one.toarray()
        self.occupations, matrix = occupations(copies, len(single)), np.ones((1, 1))
        for count in range(1, copies + 1):
            self._fewer, matrix = matrix, _with_one_more(matrix, single, count)
        super().__init__(matrix)

    def reestimate(self, counts: Floats) -> Self:
        """Given the counts before and after, a jump from a to b leaves the other copies to explain the rest."""
        single, holding = self.one.toarray(), _holding(self.copies, self.one.n_states)
        ratios = np.divide(counts, self._matrix, out=np.zeros_like(counts), where=self._matrix > 1e-290)
        for a, b in np.argwhere(single).tolist():
            rest = ratios[np.ix_(holding[a], holding[b])] * self._fewer
            single[a, b] *= self.occupations[holding[a], a] @ rest.sum(axis=1)
        return type(self)(self.one.reestimate(self.one.counts_of(single)), self.copies)

    def law_of(self, single: Floats) -> Floats:
        """Return the law of the counts if each copy has the law `single`."""
        logs = (xlogy(self.occupations, single) - gammaln(self.occupations + 1)).sum(axis=1)
        law = np.exp(logs - logs.max())
        return law / law.sum()

    def initial_law(self, weights: Floats) -> Floats:
        return self.law_of(weights @ self.occupations / (self.copies * weights.sum()))
