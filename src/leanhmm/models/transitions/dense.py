"""Transitions stored as full matrices."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints, aligned_empty, log_of, normalised_rows
from leanhmm.compute.elementary import exp, log
from leanhmm.compute.jit import implements, inline, kernel
from leanhmm.compute.layout import get, is_narrow, is_wide, padded, put
from leanhmm.compute.products import add_inner_products, multiply
from leanhmm.compute.simd import WIDTH, Number, fma, load, maximum, pack, store, where
from leanhmm.compute.transpose import turn
from leanhmm.models.transitions.base import Operator, Transition, extend_paths, push
from leanhmm.models.transitions.sparse import Sparse


class Matrix(NamedTuple):
    """A matrix in both orders, with rows padded to whole packs."""

    by_input: Floats  # (inputs, outputs)
    by_output: Floats  # (outputs, inputs)

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        return cls(_with_padding(matrix), _with_padding(matrix.T))


class LogMatrix(NamedTuple):
    """As `Matrix`, with the logarithms of the entries."""

    by_input: Floats
    by_output: Floats


def _with_padding(matrix: Floats) -> Floats:
    result = aligned_empty(len(matrix), padded(matrix.shape[1]))
    result[:, : matrix.shape[1]] = matrix
    result[:, matrix.shape[1] :] = 0
    return result


@inline
def _multiply_in_logs(left: Floats, right: Floats, rows: int, column: int) -> Number:
    """Return one pack of the product of a vector with the first rows of a matrix."""
    peak, total = pack(-math.inf), pack(0.0)
    for k in range(rows):
        peak = maximum(load(right, (k, column)) + left[k], peak)
    for k in range(rows):
        total += exp(load(right, (k, column)) + left[k] - peak)
    return peak + log(total)


def _wide(kind: type) -> Callable[..., bool]:
    return lambda matrix, vector, *_: matrix.instance_class is kind and is_wide(vector)


def _narrow(kind: type) -> Callable[..., bool]:
    return lambda matrix, vector, *_: matrix.instance_class is kind and is_narrow(vector)


@implements(push, _wide(Matrix))
def _push_across_lanes(matrix: Matrix, source: Floats, out: Floats, scratch: Floats) -> None:
    multiply(matrix.by_output, source[: len(matrix.by_input)], out, False)


@implements(push, _narrow(Matrix))
def _push_across_states(matrix: Matrix, source: Floats, out: Floats, scratch: Floats) -> None:
    rows = matrix.by_input
    for column in range(0, rows.shape[1], WIDTH):
        total = pack(0.0)
        for k in range(len(rows)):
            total = fma(load(rows, (k, column)), source[k], total)
        store(out, (column,), total)


@implements(push, _wide(LogMatrix))
def _push_logs_across_lanes(logs: LogMatrix, source: Floats, out: Floats, scratch: Floats) -> None:
    for row in range(len(logs.by_output)):
        put(out, row, _multiply_in_logs(logs.by_output[row], source, len(logs.by_input), 0))


@implements(push, _narrow(LogMatrix))
def _push_logs_across_states(logs: LogMatrix, source: Floats, out: Floats, scratch: Floats) -> None:
    for column in range(0, logs.by_input.shape[1], WIDTH):
        store(out, (column,), _multiply_in_logs(source, logs.by_input, len(logs.by_input), column))


@implements(extend_paths, _wide(LogMatrix))
def _extend_across_lanes(
    logs: LogMatrix, scores: Floats, emitted: Floats, out: Floats, choices: Floats, spare: Floats
) -> None:
    n = len(logs.by_output)
    for first in range(0, n, 2):
        second = min(first + 1, n - 1)
        best_first = best_second = pack(-math.inf)
        choice_first = choice_second = source = pack(0.0)
        for k in range(n):
            shared, source = get(scores, k), pack(k)
            score = shared + logs.by_output[first, k]
            choice_first, best_first = where(score > best_first, source, choice_first), maximum(score, best_first)
            score = shared + logs.by_output[second, k]
            choice_second = where(score > best_second, source, choice_second)
            best_second = maximum(score, best_second)
        put(out, first, best_first + get(emitted, first))
        put(out, second, best_second + get(emitted, second))
        put(choices, first, choice_first)
        put(choices, second, choice_second)


@implements(extend_paths, _narrow(LogMatrix))
def _extend_across_states(
    logs: LogMatrix, scores: Floats, emitted: Floats, out: Floats, choices: Floats, spare: Floats
) -> None:
    rows = logs.by_input
    for column in range(0, rows.shape[1], WIDTH):
        best, choice = pack(-math.inf), pack(0.0)
        for k in range(len(rows)):
            score = load(rows, (k, column)) + scores[k]
            choice, best = where(score > best, k, choice), maximum(score, best)
        store(out, (column,), best + load(emitted, (column,)))
        store(choices, (column,), choice)


@kernel
def _sum_outer_products(before: Floats, after: Floats, turned: Floats, flat_turned: Floats, total: Floats) -> None:
    """Add each sample's outer product to `total`, vectorised across states. `after` is flat."""
    n = len(after) // (len(before) * WIDTH)
    for group in range(len(before)):
        turn(after, group * n * WIDTH, WIDTH, n, WIDTH, flat_turned, 0, turned.shape[1])
        multiply(before[group], turned, total, True)


@kernel
def _sum_inner_products(before: Floats, after: Floats, total: Floats) -> None:
    add_inner_products(before, after, total, False)


_FEW_STATES = 16  # With fewer, packs that run across states would be mostly padding.


class Dense(Transition):
    """A matrix of probabilities, stored whole. Takes over `matrix`."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix
        self._mostly_zero = bool(5 * np.count_nonzero(matrix) < matrix.size)

    @property
    def n_states(self) -> int:
        return len(self._matrix)

    @property
    def cost(self) -> int:
        return self._edges.cost if self._mostly_zero else self._matrix.size

    def tocsr(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self._matrix)

    def toarray(self) -> Floats:
        return self._matrix.copy()

    @functools.cached_property
    def _edges(self) -> Sparse:
        return Sparse(self.tocsr())

    @functools.cached_property
    def _forward(self) -> Matrix:
        return Matrix.of(self._matrix)

    @functools.cached_property
    def logs(self) -> LogMatrix:
        return LogMatrix(*Matrix.of(log_of(self._matrix)))

    def operator(self, *, backward: bool, in_logs: bool) -> Operator:
        if self._mostly_zero:
            return self._edges.operator(backward=backward, in_logs=in_logs)
        matrix = self.logs if in_logs else self._forward
        return type(matrix)(matrix.by_output, matrix.by_input) if backward else matrix

    def path_operator(self) -> Operator:
        return self._edges.path_operator() if self._mostly_zero else self.logs

    def count(self, before: Floats, after: Floats, *, in_logs: bool) -> Floats:
        rows, columns = self._matrix.shape
        if in_logs or self._mostly_zero:
            counts = np.zeros((rows, columns))
            counts[self._matrix > 0] = self._edges.count(before, after, in_logs=in_logs)
            return counts
        if columns < _FEW_STATES:
            total = np.zeros((rows + 1, columns + 1))
            _sum_inner_products(before, after, total)
        else:
            work = aligned_empty(WIDTH + rows, padded(columns))
            work.fill(0)
            total = work[WIDTH:]
            _sum_outer_products(before, after.ravel(), work[:WIDTH], work[:WIDTH].ravel(), total)
        return total[:rows, :columns] * self._matrix

    def own_counts(self) -> Floats:
        return self._matrix.copy()

    def departures(self, counts: Floats) -> Floats:
        totals: Floats = counts.sum(axis=1)
        return totals

    def per_count(self, by_origin: Floats) -> Floats:
        return by_origin[:, None]

    def counts_of(self, matrix: Floats) -> Floats:
        return np.where(self._matrix > 0, matrix, 0.0)

    def reestimate(self, counts: Floats) -> Self:
        return type(self)(normalised_rows(counts, self._matrix))

    def walk(self, first: int, steps: int, rng: np.random.Generator, row_of: Ints | None = None) -> Ints:
        return self._edges.walk(first, steps, rng, row_of)
