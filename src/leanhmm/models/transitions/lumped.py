"""The transition of a lumped HMM.

With L the (blocks, states) indicator of a partition and W the weights of states within their blocks, the
lumped model moves by L'(W A): gather the states into blocks, then spread each block over the next states.
A step costs blocks x states, for any emission family.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints, frozen
from leanhmm.compute.jit import implements
from leanhmm.compute.layout import constant, get, put
from leanhmm.compute.simd import WIDTH, Truth, maximum, where
from leanhmm.models.transitions.base import Operator, Transition, begin_paths, extend_paths, push, push_tile
from leanhmm.models.transitions.dense import Dense
from leanhmm.models.transitions.sparse import Edges, LogEdges, Sparse, log_gather


class Chained(NamedTuple):
    first: Operator
    second: Operator


@implements(push, Chained)
def _push(chained: Chained, source: Floats, out: Floats, scratch: Floats) -> None:
    push(chained.first, source, scratch, scratch)
    push(chained.second, scratch, out, scratch)


class BlockMoves(NamedTuple):
    """The moves between blocks, by target. Each gathers from the states of its target that it can reach."""

    starts: Ints
    origins: Ints
    reach: LogEdges
    members: LogEdges

    def begins_own_paths(self) -> None:
        """Marks an operator that implements `begin_paths` itself."""


@implements(extend_paths, BlockMoves)
def _extend_paths(
    moves: BlockMoves, scores: Floats, emitted: Floats, out: Floats, choices: Floats, spare: Floats
) -> None:
    for block in range(len(moves.starts) - 1):
        best, choice = constant(out, -math.inf), constant(out, 0.0)
        for move in range(moves.starts[block], moves.starts[block + 1]):
            score = get(scores, moves.origins[move]) + log_gather(moves.reach, move, emitted)
            choice = where(score > best, moves.origins[move], choice)
            best = maximum(score, best)
        put(out, block, best)
        put(choices, block, choice)


@implements(begin_paths, BlockMoves)
def _begin_paths(moves: BlockMoves, log_start: Floats, emitted: Floats, here: Truth, out: Floats) -> None:
    for state in range(len(log_start)):
        put(emitted, state, get(emitted, state) + log_start[state])
    for block in range(len(moves.starts) - 1):
        put(out, block, where(here, log_gather(moves.members, block, emitted), get(out, block)))


def block_indicator(partition: Ints) -> scipy.sparse.csr_array:
    """Return the (states, blocks) matrix with a 1 where the state lies in the block."""
    n = len(partition)
    return scipy.sparse.csr_array((np.ones(n), partition.copy(), np.arange(n + 1)))


class Lumped(Transition):
    """A transition that depends on the present state only through its block.

    Attributes
    ----------
    partition : (states,) array
        Each state's block.
    spread : Dense or Sparse
        The (blocks, states) law of the next state.
    """

    def __init__(self, partition: Ints, spread: Dense | Sparse) -> None:
        self.partition = frozen(partition)
        self.spread = spread
        self._gather = Sparse(block_indicator(partition))

    @property
    def n_states(self) -> int:
        return self.spread.n_states

    @property
    def n_inner(self) -> int:
        return len(self.partition)

    @property
    def cost(self) -> int:
        return self.spread.cost + self._gather.cost

    def tocsr(self) -> scipy.sparse.csr_array:
        return self.spread.tocsr() @ self._gather.tocsr()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Lumped):
            return NotImplemented
        return np.array_equal(self.partition, other.partition) and self.spread == other.spread

    __hash__ = Transition.__hash__

    def operator(self, *, backward: bool, in_logs: bool) -> Operator:
        factors = (self.spread, self._gather) if backward else (self._gather, self.spread)
        return Chained(*(factor.operator(backward=backward, in_logs=in_logs) for factor in factors))

    @functools.cached_property
    def _moves(self) -> BlockMoves:
        spread, m = self.spread.tocsr().tocoo(), self.n_states
        pairs, move = np.unique(self.partition[spread.col] * m + spread.row, return_inverse=True)
        reach = Edges.of(scipy.sparse.csr_array((spread.data, (move, spread.col)))).in_logs()
        members = self._gather.operator(backward=False, in_logs=True)
        return BlockMoves(np.searchsorted(pairs // m, np.arange(m + 1)), pairs % m, reach, members)

    def path_operator(self) -> Operator:
        return self._moves

    def _gathered(self, tile: Floats, *, in_logs: bool) -> Floats:
        blocks = np.empty((len(tile), self.n_states, WIDTH))
        push_tile(self._gather.operator(backward=False, in_logs=in_logs), tile, blocks)
        return blocks

    def count(self, before: Floats, after: Floats, *, in_logs: bool) -> Floats:
        return self.spread.count(self._gathered(before, in_logs=in_logs), after, in_logs=in_logs)

    def own_counts(self) -> Floats:
        return self.spread.own_counts()

    def departures(self, counts: Floats) -> Floats:
        return self.spread.departures(counts)

    def per_count(self, by_origin: Floats) -> Floats:
        return self.spread.per_count(by_origin)

    def counts_of(self, matrix: Floats) -> Floats:
        return self.spread.counts_of(matrix)

    def reestimate(self, counts: Floats) -> Self:
        return type(self)(self.partition, self.spread.reestimate(counts))

    def walk(self, first: int, steps: int, rng: np.random.Generator) -> Ints:
        return self.spread.walk(first, steps, rng, self.partition.copy())

    def reported(self, tile: Floats) -> Floats:
        return self._gathered(tile, in_logs=False)

    @property
    def blocks(self) -> Ints:
        return self.partition

    def inner_rows(self) -> scipy.sparse.csr_array:
        return self.spread.tocsr()


class Factored(Lumped):
    """The same transition, for a filter that reports the inner states."""

    def __init__(self, lumped: Lumped) -> None:
        super().__init__(lumped.partition, lumped.spread)

    @property
    def n_states(self) -> int:
        return self.n_inner

    def reported(self, tile: Floats) -> Floats:
        return tile
