"""How much each state counts when states are merged."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.models.stationary import closed_classes, stationary_law

_HORIZON = 1e6  # Steps. It keeps the visits to states that are never left finite.


def state_weights(matrix: scipy.sparse.csr_array, initial: Floats) -> Floats:
    """Return the stationary law or, where that would ignore some states, the share of visits from the start."""
    n = len(initial)
    if len(closed_classes(matrix)[0]) == n:
        return stationary_law(matrix)
    system = scipy.sparse.eye_array(n) - (1 - 1 / _HORIZON) * matrix.T
    visits: Floats = np.maximum(spsolve(system.tocsc(), initial), 0)
    return visits / visits.sum()


def within_blocks(weights: Floats, partition: Ints) -> scipy.sparse.csr_array:
    """Return the (blocks, states) law of the state given its block: even in a block that has no weight."""
    weights = np.where(np.bincount(partition, weights)[partition] > 0, weights, 1.0)
    shares = weights / np.bincount(partition, weights)[partition]
    return scipy.sparse.csr_array((shares, (partition, np.arange(len(partition)))))
