"""The model of the blocks of a partition."""

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.models.chain import MarkovChain, Rows
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions import Lumped, Sparse, stochastic_matrix
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.keeping import Kept
from leanhmm.reduction.moves import emission_classes
from leanhmm.reduction.weights import within_blocks


def lumped_hmm(model: HMM, partition: Ints, weights: Floats) -> HMM:
    """Return the HMM whose next state depends only on the present block. It is plain if each block emits alike."""
    transition = model.transition
    spread, inner = within_blocks(weights, partition) @ transition.inner_rows(), partition[transition.blocks]
    firsts, classes = np.unique(inner, return_index=True)[1], emission_classes(model.emission, 1e-14)
    is_sparse = isinstance(transition.spread if isinstance(transition, Lumped) else transition, Sparse)

    def stored(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array | Floats:
        return matrix if is_sparse else matrix.toarray()

    if np.array_equal(classes[firsts[inner]], classes):
        gather = block_indicator(inner)
        return HMM(stored(spread @ gather), model.emission.take(firsts), model.initial @ gather)
    return HMM(Lumped(inner, stochastic_matrix(stored(spread))), model.emission, model.initial)


@kernel
def _add_by_block(values: Array, partition: Ints, totals: Array) -> None:
    for state in range(len(values)):
        if values[state]:
            totals[partition[state]] += values[state]


def chain_of_blocks(chain: MarkovChain, rows: Rows, partition: Ints, firsts: Ints, kept: Kept) -> MarkovChain:
    """Add to the rows of the blocks what the chain keeps, and where it starts."""
    old, initial = chain.labels, None
    if rows is chain.rows and len(old.keys() - {"init", *kept.labels}) + len(chain.rewards) == len(kept.rewards):
        return chain
    labels = {name: old[name][firsts] for name in kept.labels}
    if "init" in old:
        labels = {"init": np.zeros(len(firsts), bool)} | labels
        _add_by_block(old["init"], partition, labels["init"])
    if chain.initial is not None:
        _add_by_block(chain.initial, partition, initial := np.zeros(len(firsts)))
    rewards = {name: chain.rewards[name][firsts] for name in kept.rewards}
    return MarkovChain.unchecked(rows, chain.continuous, labels, rewards, initial, chain.lag)
