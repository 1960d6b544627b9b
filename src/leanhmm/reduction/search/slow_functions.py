"""Starts from the chain's slow modes, which see blocks whose states share no neighbours."""

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Floats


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
