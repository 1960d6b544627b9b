"""The nearest matrix for which a given partition is exact, in the Frobenius norm."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.errors import InputError
from leanhmm.inference.tables import symbol_matrices
from leanhmm.models.chain import MarkovChain
from leanhmm.models.checks import ROW_SUM_TOLERANCE, finite_array, require
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.partitions import checked_partition

_MOST_NUMBERS = 1 << 28
_MOST_PROJECTIONS = 100_000


def nearest_lumpable(matrix: Any, partition: ArrayLike, method: str = "direct") -> Floats:
    """Return the nearest non-negative matrix that the partition lumps exactly.

    Parameters
    ----------
    matrix
        A square matrix or a chain. Or an HMM's (symbols, states, states) matrices of the next state and symbol,
        or a categorical HMM that has them. If the rows sum to 1, over all symbols, so do the result's. Otherwise,
        as for the matrix of one symbol, they are left free: rescaling rows would change the filter.
    method : "direct" or "alternating"
        The second is White, Mahony and Brushe's projections. Their result is lumpable, but not always the nearest.
    """
    if method not in ("direct", "alternating"):
        raise InputError(f"method must be 'direct' or 'alternating', got {method!r}")
    matrix = (
        symbol_matrices(matrix)
        if isinstance(matrix, HMM)
        else matrix.transition
        if isinstance(matrix, MarkovChain)
        else matrix
    )
    if hasattr(matrix, "toarray"):
        if np.prod(getattr(matrix, "shape", 0)) > _MOST_NUMBERS:
            raise InputError(f"the result is dense, so the matrix may have up to {_MOST_NUMBERS:,} entries")
        matrix = matrix.toarray()
    stack = finite_array("matrix", matrix, *("symbols", "states", "states")[np.ndim(matrix[:1]) < 3 :])
    require("matrix", stack, stack >= 0, "at least 0")
    if (n := stack.shape[-1]) != stack.shape[-2]:
        raise InputError(f"matrix must be square, got the shape {stack.shape}")
    blocks, wide = checked_partition(partition, n), np.hstack(list(stack.reshape(-1, n, n)))
    columns = (np.arange(wide.shape[1] // n)[:, None] * (blocks.max() + 1) + blocks).ravel()
    stochastic = bool(np.abs(wide.sum(axis=1) - 1).max() <= ROW_SUM_TOLERANCE)
    if method == "alternating":
        wide = _alternate(wide, blocks, columns, stochastic)
    else:
        for block in range(blocks.max() + 1):
            wide[blocks == block] = _nearest_rows(wide[blocks == block], columns, stochastic)
    return np.reshape(np.hsplit(wide, wide.shape[1] // n), stack.shape)


def _running_sums(values: Floats, firsts: Ints, segment: Ints) -> Floats:
    """Return cumulative sums along the last axis that restart at each segment."""
    sums = np.cumsum(values.astype(np.longdouble), axis=-1)
    return (sums - (sums - values)[..., firsts][..., segment]).astype(np.float64)


def _nearest_rows(rows: Floats, columns: Ints, stochastic: bool) -> Floats:
    """Make all rows send the same total q into each block of columns.

    Given q, a row's entries there are lowered by one amount and cut off at 0. Minus the sum of those amounts is
    the marginal cost of q: increasing and piecewise linear, with a knot wherever an entry leaves 0. The best
    totals have equal marginal costs, which are 0 if the totals need not sum to 1.
    """
    sizes, group = np.bincount(columns), np.sort(columns)
    firsts = np.cumsum(sizes) - sizes
    ordered = np.take_along_axis(rows, np.lexsort((-rows, np.broadcast_to(columns, rows.shape))), axis=1)
    rank, sums = np.arange(len(group)) - firsts[group] + 1, _running_sums(ordered, firsts, group)
    knots, bends = (sums - rank * ordered) * (rank > 1), 1 / rank - (rank > 1) / np.maximum(rank - 1, 1)

    # All rows' knots, by block and then by q. Each row's first is at 0, before any other.
    tiled = [np.tile(values, len(rows)) for values in (rank, group, bends)]
    order = np.lexsort((tiled[0], np.maximum(knots, 0).ravel(), tiled[1]))
    knots, owner, starts = np.maximum(knots, 0).ravel()[order], tiled[1][order], firsts * len(rows)
    slopes = _running_sums(tiled[2][order], starts, owner)
    rises, yields = np.diff(knots, prepend=0) * np.roll(slopes, 1), 1 / slopes - np.roll(1 / slopes, 1)
    rises[starts], yields[starts] = -ordered[:, firsts].sum(axis=0), 1 / slopes[starts]
    costs, level = _running_sums(rises, starts, owner), 0.0
    if stochastic:
        by_cost = np.argsort(costs)
        rates = np.cumsum(yields[by_cost])
        totals = np.append(0, np.cumsum(np.diff(costs[by_cost]) * rates[:-1]))
        last = np.flatnonzero(totals <= 1)[-1]
        level = costs[by_cost[last]] + (1 - totals[last]) / rates[last]
    q = np.bincount(owner, yields * np.maximum(level - costs, 0)).astype(np.float64)
    q = q / q.sum() if stochastic else q
    lowered = np.maximum.reduceat((sums - q[group]) / rank, firsts, axis=1)
    result = np.maximum(rows - lowered[:, columns], 0) * (q[columns] > 0)
    sent = result @ block_indicator(columns)  # Equal to q but for rounding, which a small q would show.
    return np.where(sent[:, columns] > 0, result * (q / np.maximum(sent, 1e-300))[:, columns], (q / sizes)[columns])


def _alternate(matrix: Floats, blocks: Ints, columns: Ints, stochastic: bool) -> Floats:
    members, gather = block_indicator(blocks), block_indicator(columns)
    for _ in range(_MOST_PROJECTIONS):
        sent = matrix @ gather
        excess = sent - (members.T @ sent / np.bincount(blocks)[:, None])[blocks]
        moved = matrix - (excess / np.bincount(columns))[:, columns]
        if stochastic:
            moved += (1 - moved.sum(axis=1, keepdims=True)) / moved.shape[1]
        matrix, before = np.maximum(moved, 0), matrix
        if max(np.abs(moved - matrix).max(), np.abs(before - matrix).max()) < 1e-15:
            return matrix
    raise InputError(f"the projections have not settled after {_MOST_PROJECTIONS:,} rounds: use method='direct'")
