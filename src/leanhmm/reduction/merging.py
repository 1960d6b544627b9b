"""Greedy merging of the states whose futures are most alike."""

import numpy as np

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.reduction.partitions import by_first_state


def merge_greedily(points: Floats, weights: Floats, n_blocks: int) -> Ints:
    """Partition weighted points by Ward's rule: always merge the pair that adds the least squared error."""
    n, weights = len(points), weights + 1e-12 * weights.max()
    cost = points @ points.T
    norms = cost.diagonal().copy()
    cost = np.maximum(norms + norms[:, None] - 2 * cost, 0) / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(cost, np.inf)
    block, nearest, states = np.arange(n), cost.argmin(axis=1), np.arange(n)
    for _ in range(n - n_blocks):
        keep = int(cost[states, nearest].argmin())
        drop = int(nearest[keep])
        merged = (weights + weights[keep]) * cost[keep] + (weights + weights[drop]) * cost[drop]
        merged = (merged - weights * cost[keep, drop]) / (weights + weights[keep] + weights[drop])
        cost[keep] = cost[:, keep] = merged
        cost[drop] = cost[:, drop] = np.inf
        weights[keep] += weights[drop]
        block[block == drop] = keep
        stale = np.flatnonzero(((nearest == keep) | (nearest == drop)) & (block == states))
        nearest[stale] = cost[stale].argmin(axis=1)
    return by_first_state(block)
