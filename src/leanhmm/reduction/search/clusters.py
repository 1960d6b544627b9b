"""Starts from the chain's slow modes, which see blocks whose states share no neighbours."""

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Floats, Ints


def slow_functions(flows: csr_array, count: int, rng: np.random.Generator) -> Floats:
    """Return (states, count) functions that steps of the chain are slow to flatten, the slowest first."""
    n = flows.shape[0]
    weights = np.maximum(flows[:, :n].sum(axis=1), 1e-300)
    matrix, roots = (
        scipy.sparse.diags_array(1 / weights) @ flows[:, :n],
        np.sqrt(weights + 0.01 * weights.mean())[:, None],
    )
    matrix, functions = matrix.toarray() if matrix.nnz > n * n / 8 else matrix, rng.standard_normal((n, count))
    for _ in range(10):
        functions = np.linalg.qr(roots * functions)[0] / roots
        for _ in range(3):
            functions = matrix @ functions
    # Scaled by how much of each survives one step.
    return matrix @ (np.linalg.qr(roots * functions)[0] / roots)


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
