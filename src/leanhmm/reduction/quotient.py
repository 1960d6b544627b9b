"""The model of the blocks of a partition."""

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.models.chain import MarkovChain, Rows
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions import Dense, Lumped, stochastic_matrix
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.keeping import Kept
from leanhmm.reduction.moves import emission_classes
from leanhmm.reduction.weights import within_blocks


def factored_hmm(model: HMM, partition: Ints, weights: Floats, *, separately: bool = False) -> HMM:
    """Return the HMM whose next state depends only on the present block.

    With `separately`, the state within the next block does not depend even on that.
    """
    transition, initial = model.transition, model.initial
    spread, inner = within_blocks(weights, partition) @ transition.inner_rows(), partition[transition.blocks]
    if separately:
        inner_weights = weights if len(inner) == len(weights) else weights @ transition.inner_rows()
        gather, shares = block_indicator(inner), within_blocks(inner_weights, inner)
        spread, initial = spread @ gather @ shares, initial @ gather @ shares
    is_dense = isinstance(transition.spread if isinstance(transition, Lumped) else transition, Dense)
    return HMM(
        Lumped(inner, stochastic_matrix(spread.toarray() if is_dense else spread)),
        model.emission.take(np.arange(len(inner))),
        initial,
    )


def simplified(model: HMM) -> HMM:
    """Return the plain HMM of a lumped model's blocks if the states of each emit alike; else the model."""
    transition = model.transition
    assert isinstance(transition, Lumped)
    firsts, classes = np.unique(transition.blocks, return_index=True)[1], emission_classes(model.emission, 1e-14)
    if not np.array_equal(classes[firsts[transition.blocks]], classes):
        return model
    matrix = transition.toarray() if isinstance(transition.spread, Dense) else transition.tocsr()
    return HMM(matrix, model.emission.take(firsts), np.bincount(transition.blocks, model.initial))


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
