"""The model of the blocks of a partition."""

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions import Lumped, Sparse, stochastic_matrix
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.weights import within_blocks


def lumped_hmm(model: HMM, partition: Ints, weights: Floats) -> HMM:
    """Return the HMM whose next state depends only on the present block. It is plain if each block emits alike."""
    transition = model.transition
    rows = transition.spread if isinstance(transition, Lumped) else transition
    spread = within_blocks(weights, partition) @ rows.tocsr()
    inner = partition[transition.reported_states(np.arange(transition.n_inner))]
    firsts = np.unique(inner, return_index=True)[1]

    def stored(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array | Floats:
        return matrix if isinstance(rows, Sparse) else matrix.toarray()

    if model.emission.take(firsts[inner]) == model.emission:
        gather = block_indicator(inner)
        return HMM(stored(spread @ gather), model.emission.take(firsts), model.initial @ gather)
    return HMM(Lumped(inner, stochastic_matrix(stored(spread))), model.emission, model.initial)
