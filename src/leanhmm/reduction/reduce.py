"""Shrink a model by merging its states."""

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, frozen, normalised_rows
from leanhmm.errors import InputError
from leanhmm.inference.batch import log_likelihood
from leanhmm.models.checks import whole_number
from leanhmm.models.hmm import HMM, require_model, sample
from leanhmm.models.transitions import Lumped
from leanhmm.reduction.merging import merge_greedily
from leanhmm.reduction.partitions import checked_partition
from leanhmm.reduction.quotient import lumped_hmm
from leanhmm.reduction.result import Reduction
from leanhmm.reduction.weights import state_weights

_MOST_SEARCHED_STATES = 10_000


def reduce(model: HMM, n_states: int | None = None, *, partition: ArrayLike | None = None) -> Reduction:
    """Merge the states of a model into `n_states` blocks, or into the blocks of a given `partition`."""
    n, transition = require_model("model", model).n_states, model.transition
    if (n_states is None) == (partition is None):
        raise InputError("give either n_states, the size to reduce to, or partition, each state's block")
    start = np.bincount(transition.blocks, model.initial).astype(np.float64)
    weights = state_weights(transition.tocsr(), start)
    y = sample(model, int(np.clip(1e9 / transition.cost, 2_000, 200_000)), seed=0)[1]
    if partition is not None:
        candidates = [checked_partition(partition, n)]
    else:
        size = whole_number("n_states", n_states, 1)
        if size > n:
            raise InputError(f"n_states is {size}, but the model has only {n} states")
        if n > _MOST_SEARCHED_STATES:
            raise InputError(f"the search takes up to {_MOST_SEARCHED_STATES:,} states, got {n:,}: give partition=")
        candidates = [merge_greedily(np.sqrt(future), weights, size) for future in _futures(model, y)]
    full, reductions = log_likelihood(model, y), []
    for blocks in candidates:
        small = lumped_hmm(model, blocks, weights)
        reductions.append(Reduction(small, frozen(blocks), max(full - log_likelihood(small, y), 0.0) / len(y), model))
    return min(reductions, key=lambda reduction: reduction.error)


def _futures(model: HMM, y: Array) -> list[Floats]:
    """Return each state's law of the next state, and of the next observation among some typical ones."""
    transition = model.transition
    rows = (transition.spread if isinstance(transition, Lumped) else transition).toarray()
    logs = model.emission.log_density(y[:: len(y) // 256])
    outputs = np.exp(logs - logs.max(axis=1, keepdims=True))
    predicted = rows @ (outputs / outputs.sum(axis=1, keepdims=True)).T
    return [rows, normalised_rows(predicted, predicted)]
