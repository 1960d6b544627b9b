"""Merge the pairs of blocks that lose the least information."""

import math

import numpy as np
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import inline, kernel
from leanhmm.models.chain import Rows

_MOST_DENSE_NUMBERS = 5_000_000
_NEAREST, _WALKS = 6, 4


@inline
def _pooling(x: float, y: float) -> float:
    """Return f(x + y) - f(x) - f(y) for f(x) = x log x, also where one is far smaller."""
    small, large = min(x, y), max(x, y)
    return (x + y) * math.log1p(small / large) + small * math.log(large / small) if small > 1e-290 else 0.0


@inline
def _entry(rows: Rows, row: int, column: int, low: int) -> tuple[float, int]:
    """Find an entry from the place `low` on. Return its value, and the place where it is or would be."""
    high = end = rows.starts[row + 1]
    if low + 1 < end and rows.targets[low + 1] >= column:
        high = low + 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rows.targets[middle] < column else (low, middle)
    return (rows.values[low] if low < end and rows.targets[low] == column else 0.0), low


@inline
def _pooling_rows(rows: Rows, a: int, b: int) -> float:
    if rows.starts[a + 1] - rows.starts[a] > rows.starts[b + 1] - rows.starts[b]:
        a, b = b, a
    total, place = 0.0, rows.starts[b]
    for edge in range(rows.starts[a], rows.starts[a + 1]):
        column = rows.targets[edge]
        other, place = _entry(rows, b, column, place)
        if column != a and column != b:
            total += _pooling(rows.values[edge], other)
    return total


@kernel
def _losses(rows: Rows, columns: Rows, totals: Floats, pairs: Ints, out: Floats) -> None:
    for index in range(len(pairs)):
        a, b = pairs[index, 0], pairs[index, 1]
        aa, ab = _entry(rows, a, a, rows.starts[a])[0], _entry(rows, a, b, rows.starts[a])[0]
        ba, bb = _entry(rows, b, a, rows.starts[b])[0], _entry(rows, b, b, rows.starts[b])[0]
        joint = _pooling_rows(rows, a, b) + _pooling_rows(columns, a, b)
        joint += _pooling(aa, ab) + _pooling(ba, bb) + _pooling(aa + ab, ba + bb)
        out[index] = _pooling(totals[0, a], totals[0, b]) + _pooling(totals[1, a], totals[1, b]) - joint


@kernel
def _match(pairs: Ints, n_cheap: int, count: int, target: Ints, taken: Array) -> None:
    """Take disjoint pairs in order. Past the cheap ones, take only enough to make some progress."""
    done = 0
    for index in range(len(pairs)):
        if done >= (count if index < n_cheap else max(count // 4, 1)):
            return
        a, b = pairs[index, 0], pairs[index, 1]
        if not (taken[a] or taken[b]):
            target[b], taken[a], taken[b], done = a, True, True, done + 1


def _nearest(matrices: list[csr_array], colours: Ints) -> Array:
    """Return for each block those that Ward's rule on root flows puts closest, which one product finds."""
    cost = np.zeros((len(colours),) * 2)
    for matrix in matrices:
        sizes = np.maximum(matrix.sum(axis=1), 1e-150)
        roots = np.sqrt(matrix.toarray() / sizes[:, None]).astype(np.float32)
        cost += (1.00001 - roots @ roots.T) / (1 / sizes + 1 / sizes[:, None])
    cost[colours != colours[:, None]] = np.inf
    np.fill_diagonal(cost, np.inf)
    return np.argpartition(cost, _NEAREST, axis=1)[:, :_NEAREST].T


def _step(matrix: csr_array, origins: Array, rng: np.random.Generator) -> Array:
    """Follow one entry of each row at random, the heavy ones more often; -1 where there is none."""
    if not matrix.nnz:
        return np.full(origins.shape, -1)
    sizes = np.diff(matrix.indptr)
    shares = np.cumsum(matrix.data / np.repeat(np.maximum(matrix.sum(axis=1), 1e-300), sizes))
    entries = shares.searchsorted(np.cumsum(sizes > 0)[origins] - rng.random(origins.shape))
    return np.where((origins >= 0) & (sizes[origins] > 0), matrix.indices[np.minimum(entries, matrix.nnz - 1)], -1)


def _candidates(flows: csr_array, inflows: csr_array, colours: Ints, rng: np.random.Generator) -> Ints:
    m = len(colours)
    blocks = np.arange(m)
    if m <= 40:
        partners = [np.broadcast_to(blocks[:, None], (m, m))]
    elif m * flows.shape[1] <= min(_MOST_DENSE_NUMBERS, 200 * flows.nnz):
        partners = [_nearest([flows, inflows[:m]], colours)]
    else:  # Neighbours, and blocks that share a successor or a predecessor.
        ahead, behind = (_step(matrix, np.tile(blocks, (_WALKS, 1)), rng) for matrix in (flows, inflows))
        partners = [ahead[:2], _step(inflows, ahead, rng), _step(flows, behind, rng)]
    # A random partner of the same colour, so that every block has one.
    order, following = np.lexsort((rng.random(m), colours)), np.empty(m, np.int64)
    following[order] = np.roll(order, 1)
    others = np.vstack([*partners, following]).astype(np.int64)
    keys = np.minimum(blocks, others) * m + np.maximum(blocks, others)
    usable = (others >= 0) & (others < m) & (others != blocks) & (colours[np.clip(others, 0, m - 1)] == colours)
    return np.column_stack(np.divmod(np.unique(keys[usable]), m))


def merged(flows: csr_array, colours: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Return each block's new number after at least one merge and at most `count`."""
    m, inflows = len(colours), flows.T.tocsr()
    pairs = _candidates(flows, inflows, colours, rng)
    losses, totals = np.empty(len(pairs)), np.array([flows.sum(axis=1), flows.sum(axis=0)[:m]])
    _losses(Rows.of(flows), Rows.of(inflows), totals, pairs, losses)
    order, least = np.argsort(losses, kind="stable"), np.full(m, np.inf)
    np.minimum.at(least, pairs.ravel(), losses.repeat(2))
    cheap = np.count_nonzero(losses <= np.sort(least)[min(2 * count, m) - 1])
    target = np.arange(m)
    _match(pairs[order], int(cheap), int(count), target, np.zeros(m, bool))
    return np.unique(target, return_inverse=True)[1]
