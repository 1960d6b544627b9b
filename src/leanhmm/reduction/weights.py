"""How much each state counts when states are merged."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.models.chain import MarkovChain
from leanhmm.models.dynamics import total_over_time, uniformised
from leanhmm.models.hmm import HMM
from leanhmm.models.matrices import off_diagonal
from leanhmm.models.stationary import closed_classes, stationary_law


class Occupancy(NamedTuple):
    weights: Floats  # They sum to 1.
    recurrent: Array  # Whether the chain keeps coming back to each state.
    settling: float | None  # The expected steps before it is in a closed class; None if it is irreducible.


def step_matrix(model: HMM | MarkovChain) -> tuple[csr_array, float]:
    """Return the law of one step, and the steps in a unit of time. Continuous time is uniformised."""
    if isinstance(model, HMM):
        return model.transition.tocsr(), 1.0
    return uniformised(model.rows.tocsr()) if model.continuous else (model.rows.tocsr(), 1.0)


def occupancy(model: HMM | MarkovChain) -> Occupancy:
    """Weigh by the stationary law or, if the chain is reducible, by the expected visits from its start.

    Visits to a closed class never end. An absorbing state counts once, and any other class for as long as the
    way there.
    """
    matrix, n = step_matrix(model)[0], model.n_states
    classes = closed_classes(matrix)
    if len(classes[0]) == n:
        return Occupancy(stationary_law(matrix), np.ones(n, bool), None)
    start = np.bincount(model.transition.blocks, model.initial) if isinstance(model, HMM) else model.initial
    visits = np.full(n, 1 / n) if start is None else start.astype(np.float64)
    recurrent = np.bincount(np.concatenate(classes), minlength=n) > 0
    if len(passing := np.flatnonzero(~recurrent)):
        moves = off_diagonal(matrix)[passing]
        leaving = moves.sum(axis=1)
        jumps = scipy.sparse.diags_array(1 / leaving) @ moves
        entries = total_over_time(jumps[:, passing].T.tocsr(), visits[passing])
        visits += entries @ jumps
        visits[passing] = entries / leaving
    settling = float(visits[passing].sum())
    for states in classes:
        if len(states) > 1:
            visits[states] = visits[states].sum() * max(settling, 1) * stationary_law(matrix[states][:, states])
    return Occupancy(visits / visits.sum(), recurrent, settling)


def within_blocks(weights: Floats, partition: Ints) -> csr_array:
    """Return the (blocks, states) law of the state given its block: even in a block that has no weight."""
    weights = np.where(np.bincount(partition, weights)[partition] > 0, weights, 1.0)
    shares = weights / np.bincount(partition, weights)[partition]
    return csr_array((shares, (partition, np.arange(len(partition)))))
