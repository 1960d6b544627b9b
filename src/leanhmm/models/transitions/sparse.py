"""Transitions stored as lists of edges. Their log-domain operations serve dense matrices too."""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints, log_of
from leanhmm.compute.elementary import exp, log
from leanhmm.compute.jit import implements, inline, kernel
from leanhmm.compute.layout import constant, get, put
from leanhmm.compute.simd import Number, anywhere, fma, lane_sum, load, maximum, minimum, pack, where
from leanhmm.models.transitions.base import Operator, Transition, extend_paths, push


class Edges(NamedTuple):
    """Output k gathers from inputs[starts[k]:starts[k + 1]], with these weights."""

    starts: Ints
    inputs: Ints
    weights: Floats

    @classmethod
    def of(cls, rows: scipy.sparse.csr_array) -> Self:
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data.copy())

    def in_logs(self) -> "LogEdges":
        return LogEdges(self.starts, self.inputs, log_of(self.weights))


class LogEdges(NamedTuple):
    """As `Edges`, with the logarithms of the weights."""

    starts: Ints
    inputs: Ints
    weights: Floats


@implements(push, Edges)
def _push(edges: Edges, source: Floats, out: Floats, scratch: Floats) -> None:
    for output in range(len(edges.starts) - 1):
        total = constant(out, 0.0)
        for edge in range(edges.starts[output], edges.starts[output + 1]):
            total = fma(get(source, edges.inputs[edge]), edges.weights[edge], total)
        put(out, output, total)


@inline
def log_gather(edges: LogEdges, output: int, source: Floats) -> Number:
    """Return one output of the product, in logs."""
    first, last = edges.starts[output], edges.starts[output + 1]
    peak = second = constant(source, -math.inf)
    for edge in range(first, last):
        term = get(source, edges.inputs[edge]) + edges.weights[edge]
        peak, second = maximum(term, peak), maximum(minimum(term, peak), second)
    if not anywhere(second > peak - 50.0):  # Usual where logs are needed: one term is all that counts.
        return peak
    total = constant(source, 0.0)
    for edge in range(first, last):
        total += exp(get(source, edges.inputs[edge]) + edges.weights[edge] - peak)
    return peak + log(total)


@implements(push, LogEdges)
def _push_in_logs(edges: LogEdges, source: Floats, out: Floats, scratch: Floats) -> None:
    for output in range(len(edges.starts) - 1):
        put(out, output, log_gather(edges, output, source))


@implements(extend_paths, LogEdges)
def _extend_paths(
    edges: LogEdges, scores: Floats, emitted: Floats, out: Floats, choices: Floats, spare: Floats
) -> None:
    for state in range(len(edges.starts) - 1):
        best, choice = constant(out, -math.inf), constant(out, 0.0)
        for edge in range(edges.starts[state], edges.starts[state + 1]):
            score = get(scores, edges.inputs[edge]) + edges.weights[edge]
            choice = where(score > best, edges.inputs[edge], choice)
            best = maximum(score, best)
        put(out, state, best + get(emitted, state))
        put(choices, state, choice)


_GROUPS_AT_ONCE = 32  # Every edge rereads its two rows, so take few enough samples for them to stay cached.


@kernel
def _count(rows: Edges, before: Floats, after: Floats, counts: Floats) -> None:
    """Add each edge's expected number of jumps to `counts`."""
    for first in range(0, len(before), _GROUPS_AT_ONCE):
        for source in range(len(rows.starts) - 1):
            for edge in range(rows.starts[source], rows.starts[source + 1]):
                total = pack(0.0)
                for group in range(first, min(first + _GROUPS_AT_ONCE, len(before))):
                    total = fma(load(before, (group, source, 0)), load(after, (group, rows.inputs[edge], 0)), total)
                counts[edge] += lane_sum(total) * rows.weights[edge]


@kernel
def _count_in_logs(rows: LogEdges, before: Floats, after: Floats, counts: Floats) -> None:
    for source in range(len(rows.starts) - 1):
        for edge in range(rows.starts[source], rows.starts[source + 1]):
            total = pack(0.0)
            for group in range(len(before)):
                pair = load(before, (group, source, 0)) + load(after, (group, rows.inputs[edge], 0))
                total += exp(pair + rows.weights[edge])
            counts[edge] = lane_sum(total)


@kernel
def _accumulate_rows(rows: Edges, cumulative: Floats) -> None:
    for row in range(len(rows.starts) - 1):
        total = 0.0
        for edge in range(rows.starts[row], rows.starts[row + 1]):
            total += rows.weights[edge]
            cumulative[edge] = total


@kernel
def _walk(rows: Edges, cumulative: Floats, row_of: Ints, draws: Floats, path: Ints) -> None:
    for step in range(len(draws)):
        row = row_of[path[step]]
        low, high = rows.starts[row], rows.starts[row + 1] - 1
        draw = draws[step] * cumulative[high]
        while low < high:
            middle = (low + high) // 2
            if cumulative[middle] > draw:
                high = middle
            else:
                low = middle + 1
        path[step + 1] = rows.inputs[low]


class Sparse(Transition):
    """A matrix of probabilities, stored as edges. Takes over `matrix`.

    An edge that learning sets to zero stays stored, so that counts gathered earlier still line up.
    """

    def __init__(self, matrix: scipy.sparse.csr_array) -> None:
        matrix.sum_duplicates()
        self._matrix = matrix

    @property
    def n_states(self) -> int:
        return self._matrix.shape[0]

    @property
    def cost(self) -> int:
        return 4 * self._matrix.nnz  # An edge takes about as long as four entries of a dense matrix.

    def tocsr(self) -> scipy.sparse.csr_array:
        matrix = self._matrix.copy()
        matrix.eliminate_zeros()
        return matrix

    def edges(self) -> scipy.sparse.coo_array:
        """Return the stored entries, zeros included, in the order of the counts."""
        return self._matrix.tocoo()

    @functools.cached_property
    def _rows(self) -> Edges:
        return Edges.of(self._matrix)

    @functools.cached_property
    def _columns(self) -> Edges:
        return Edges.of(self._matrix.T.tocsr())

    @functools.cached_property
    def _log_rows(self) -> LogEdges:
        return self._rows.in_logs()

    @functools.cached_property
    def _log_columns(self) -> LogEdges:
        return self._columns.in_logs()

    def operator(self, *, backward: bool, in_logs: bool) -> Operator:
        if in_logs:
            return self._log_rows if backward else self._log_columns
        return self._rows if backward else self._columns

    def path_operator(self) -> Operator:
        return self._log_columns

    def count(self, before: Floats, after: Floats, *, in_logs: bool) -> Floats:
        counts = np.zeros(self._matrix.nnz)
        if in_logs:
            _count_in_logs(self._log_rows, before, after, counts)
        else:
            _count(self._rows, before, after, counts)
        return counts

    def own_counts(self) -> Floats:
        return self._matrix.data.copy()

    def departures(self, counts: Floats) -> Floats:
        return np.add.reduceat(counts, self._matrix.indptr[:-1])

    def per_count(self, by_origin: Floats) -> Floats:
        return np.repeat(by_origin, np.diff(self._matrix.indptr))

    def counts_of(self, matrix: Floats) -> Floats:
        return matrix[self.edges().coords]

    def reestimate(self, counts: Floats) -> Self:
        matrix = self._matrix.copy()
        totals = self.per_count(self.departures(counts))
        np.divide(counts, totals, out=matrix.data, where=totals > 0)
        return type(self)(matrix)

    def walk(self, first: int, steps: int, rng: np.random.Generator, row_of: Ints | None = None) -> Ints:
        cumulative = np.empty(self._matrix.nnz)
        _accumulate_rows(self._rows, cumulative)
        path, draws = np.full(steps + 1, first), rng.random(steps)
        _walk(self._rows, cumulative, np.arange(self.n_states) if row_of is None else row_of, draws, path)
        return path
