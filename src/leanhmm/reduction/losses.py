"""What a reduction loses, in nats a step."""

import math

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array
from scipy.special import xlogy

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.inference.batch import log_likelihood
from leanhmm.models.hmm import HMM, sample
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.search.flows import contracted, information
from leanhmm.reduction.weights import Occupancy, within_blocks

_SEQUENCES = 32


def flows_of(matrix: csr_array, weights: Floats) -> csr_array:
    flows = (scipy.sparse.diags_array(weights) @ matrix).tocsr()
    flows.eliminate_zeros()
    flows.sort_indices()
    return flows


def information_lost(matrix: csr_array, weights: Floats, partition: Ints, shares: Floats) -> float:
    """Return what a state says about the next, less what the reduced chain makes a block say about the next.

    `shares` are the weights by which the reduced chain averages its rows.
    """
    flows = flows_of(matrix, weights)
    between = contracted(flows, partition)
    kept = information(between)
    if shares is not weights:
        used, edges = within_blocks(shares, partition) @ matrix @ block_indicator(partition), between.tocoo()
        kept -= xlogy(edges.data, edges.data / between.sum(axis=1)[edges.row] / used[edges.row, edges.col]).sum()
    return max(information(flows) - kept, 0.0) if partition.max() + 1 < len(partition) else 0.0


class Trial:
    """Independent sequences of an HMM's own output, on which to score smaller models."""

    def __init__(self, model: HMM, occupancy: Occupancy, samples: int, seed: int) -> None:
        # An irreducible model is judged in the long run, and any other from its start.
        self._start, length = model.initial, max(samples // _SEQUENCES, 20)
        if occupancy.settling is None:
            self._start = occupancy.weights @ model.transition.inner_rows()
        elif occupancy.settling:
            length = int(min(length, 3 * occupancy.settling + 20))
        source, rng = self._started(model), np.random.default_rng(seed)
        self.sequences = [sample(source, length, rng)[1] for _ in range(min(max(samples // length, 8), 2000))]
        self._scores = np.array(log_likelihood(source, self.sequences))

    def _started(self, model: HMM) -> HMM:
        return HMM.unchecked(model.transition, model.emission, self._start)

    def loss(self, small: HMM) -> tuple[float, float]:
        """Return the log-likelihood lost a step, and its standard error. `small` has the same inner states."""
        losses = (self._scores - log_likelihood(self._started(small), self.sequences)) / len(self.sequences[0])
        if not np.isfinite(losses).all():
            return math.inf, 0.0
        mean = float(losses.mean())
        return (
            (mean, float(losses.std(ddof=1) / math.sqrt(len(losses)))) if np.abs(losses).max() > 1e-13 else (0.0, 0.0)
        )
