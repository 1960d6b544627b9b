"""The conditions for exact lumping, in one form for chains and HMMs.

States may merge if they send the same weight into each block. In an HMM that must hold for each *outcome*
separately. With symbols, an outcome is a symbol. With a density, it is one of the distinct densities: those
are linearly independent, so two mixtures of them agree everywhere only if their weights do.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.models.chain import MarkovChain, Rows
from leanhmm.models.emissions import Bernoulli, Categorical, Emission
from leanhmm.models.hmm import HMM
from leanhmm.reduction.keeping import jointly, near_equals
from leanhmm.reduction.partitions import by_first_state
from leanhmm.reduction.refinement import refine

_ENTRIES_AT_ONCE = 1 << 22
_MOST_MARKS = 14


class Moves(NamedTuple):
    """The weight from each state to each column, which stands for a next state and an outcome."""

    weights: scipy.sparse.csr_array
    states: Ints
    outcomes: Ints


def emission_classes(emission: Emission, rtol: float) -> Ints:
    """Give states that emit alike the same number: the first such state's."""
    classes, spreads = np.zeros(emission.n_states, np.int64), emission.spreads()
    for name, values in emission.parameters.items():
        for column in values.reshape(len(values), -1).T:
            # A level is as large as its offset makes it. What matters there is the distance in deviations.
            slack = (
                rtol * spreads + 1e-15 * np.abs(column)
                if name == "means" and spreads is not None
                else rtol * np.abs(column)
            )
            classes = jointly(classes, near_equals(column, slack))
    return np.unique(classes, return_index=True)[1][classes]


def moves_by_likelihood(model: HMM, likelihoods: Floats) -> Iterator[Moves]:
    """Yield, in batches of bounded size, the moves whose outcomes are the columns of `likelihoods`."""
    rows, reported = model.transition.inner_rows(), model.transition.blocks
    batch = max(_ENTRIES_AT_ONCE // rows.nnz, 1)
    for first in range(0, likelihoods.shape[1], batch):
        inner, outcomes = np.nonzero(part := likelihoods[:, first : first + batch])
        if len(inner):
            outputs = scipy.sparse.csr_array(
                (part[inner, outcomes], (inner, np.arange(len(inner)))), (len(part), len(inner))
            )
            yield Moves(rows @ outputs, reported[inner], first + outcomes)


def moves_of(model: HMM | MarkovChain, rtol: float) -> Iterator[Moves]:
    if isinstance(model, MarkovChain):
        yield Moves(model.rows.tocsr(), np.arange(model.n_states), np.zeros(model.n_states, np.int64))
    elif isinstance(model.emission, Categorical):
        yield from moves_by_likelihood(model, model.emission.probs)
    elif isinstance(model.emission, Bernoulli) and model.emission.shape[0] <= _MOST_MARKS:
        # Few marks make a small alphabet, over which distinct states' laws need not be independent.
        marks = np.arange(model.emission.shape[0])
        yield from moves_by_likelihood(
            model, np.exp(model.emission.log_density(np.arange(2 ** len(marks))[:, None] >> marks & 1)).T
        )
    else:
        yield Moves(model.transition.inner_rows(), model.transition.blocks, emission_classes(model.emission, rtol))


def coarsest_lumping(model: HMM | MarkovChain, colours: Floats, rtol: float) -> tuple[Ints, int]:
    """Return the coarsest exact lumping that keeps the colours apart, and its number of blocks."""
    if isinstance(model, MarkovChain):
        lumping = refine(model.rows, model.continuous, colours.copy(), rtol)
        return lumping.partition.astype(np.int64), len(lumping.firsts)
    n, partition = model.n_states, by_first_state(colours)
    while True:  # Until no batch of outcomes has anything to add.
        before, batches = partition.max(), 0
        for moves in moves_of(model, rtol):
            # Each column becomes a state of its own, coloured by its outcome, that leads to its next state.
            weights, k, batches = moves.weights, len(moves.states), batches + 1
            weights.eliminate_zeros()
            starts = np.append(weights.indptr, weights.nnz + np.arange(1, k + 1))
            parts = np.append(weights.data, np.ones(k)), np.append(weights.indices + n, moves.states), starts
            graph = Rows.of(scipy.sparse.csr_array(parts, shape=(n + k, n + k)))
            partition = refine(graph, False, np.append(partition, n + moves.outcomes).astype(np.float64), rtol)[0][:n]
            if partition[-1] == n - 1:
                return partition, n
        if batches == 1 or partition.max() == before:
            return partition, int(partition.max()) + 1
