"""Clustering."""

import numpy as np
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Floats, Ints


def clusters(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return the clusters of weighted k-means. Some may be empty."""
    centres, distances = [], np.ones(len(points))
    for _ in range(count):
        chances = weights * distances + 1e-300
        centres.append(points[rng.choice(len(points), p=chances / chances.sum())])
        to_new = np.square(points - centres[-1]).sum(axis=1)
        distances = np.minimum(distances, to_new) if len(centres) > 1 else to_new
    means, pieces = np.array(centres), np.array_split(points, 1 + len(points) * count // 2_000_000)
    for _ in range(15):
        nearest = np.concatenate(
            [np.argmin(np.square(means).sum(axis=1) - 2 * piece @ means.T, axis=1) for piece in pieces]
        )
        members = csr_array((weights, (nearest, np.arange(len(points)))), (count, len(points)))
        means = members @ points / np.maximum(members.sum(axis=1), 1e-300)[:, None]
    return nearest
