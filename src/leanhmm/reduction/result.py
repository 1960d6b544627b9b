"""What every reduction returns."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.errors import InputError
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM, require_steady
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.moves import moves_of
from leanhmm.reduction.quotient import factored_hmm
from leanhmm.reduction.weights import occupancy, step_matrix, within_blocks


def require_reducible(model: object) -> HMM | MarkovChain:
    if not isinstance(model, HMM | MarkovChain):
        hint = "pass its .model" if hasattr(model, "model") else "wrap a matrix in MarkovChain"
        raise InputError(f"model must be an HMM or a MarkovChain, got {type(model).__name__}: {hint}")
    return require_steady(model, "reduction") if isinstance(model, HMM) else model


class Comparison(NamedTuple):
    before: Any
    after: Any


class Reduction:
    """A smaller model. What is not listed here is computed when it is first asked for.

    Attributes
    ----------
    model : HMM or MarkovChain
        The model of the blocks.
    partition : (states,) array
        The block of each original state.
    error : float
        Nats lost a step: for a chain, of the information between successive states; for an HMM, of the
        log-likelihood of the original's own output. 0 for `lump`, whose answers are all exact.
    standard_error : float
        Of an HMM's error, which is sampled.
    original : HMM or MarkovChain
    """

    def __init__(
        self,
        model: Any,
        partition: Ints,
        error: float,
        original: Any,
        standard_error: float = 0.0,
        shares: Floats | None = None,
        factored: HMM | None = None,
    ) -> None:
        self.model, self.partition, self.error, self.original = model, partition, error, original
        self.standard_error, self._shares, self._factored = standard_error, shares, factored

    def factored(self) -> HMM:
        """Return the reduced HMM in the form that keeps the original states inside."""
        return self._factored or factored_hmm(self.original, self.partition, occupancy(self.original).weights)

    def _deviations(self, sent: csr_array, power: int) -> Floats:
        """Return how far each state's row is from its block's average, without filling in a sparse matrix."""
        n = len(self.partition)
        means = within_blocks(np.ones(n) if self._shares is None else self._shares, self.partition) @ sent
        if not (edges := sent.tocoo()).nnz:
            return np.zeros(n)
        means.sort_indices()
        fitted, blocks = means[self.partition[edges.row], edges.col], self.partition
        whole = means.power(power).sum(axis=1)[blocks]
        lacking = whole - np.bincount(edges.row, fitted**power, n)  # Of the entries that only the average has.
        lacking *= np.bincount(edges.row, fitted > 0, n) < np.diff(means.indptr)[blocks]
        return np.bincount(edges.row, np.abs(edges.data - fitted) ** power, n) + np.maximum(lacking, 0)

    @functools.cached_property
    def residual(self) -> float:
        """The Frobenius norm of A L' - L' Q, which is 0 for an exact lumping. An HMM's covers all its outcomes."""
        gather, m = block_indicator(self.partition), self.model.n_states
        if isinstance(self.original, MarkovChain):
            return float(np.sqrt(self._deviations(self.original.transition @ gather, 2).sum()))
        total = 0.0
        for moves in moves_of(self.original, 1e-14):
            columns = np.unique(moves.outcomes * m + self.partition[moves.states], return_inverse=True)[1]
            total += self._deviations(moves.weights @ block_indicator(columns), 2).sum()
        return float(np.sqrt(total))

    def bound(self, steps: float) -> float:
        """Return a bound, from any start, on the total variation between the true and the reduced law of the block.

        In continuous time, `steps` is a time.
        """
        if not steps >= 0:
            raise InputError(f"steps must be at least 0, got {steps!r}")
        drift, contraction = self._drift_and_contraction
        return float(min(drift * (steps if contraction >= 1 else (1 - contraction**steps) / (1 - contraction)), 1))

    @functools.cached_property
    def _drift_and_contraction(self) -> tuple[float, float]:
        """The most error that a step adds, and the least by which it shrinks earlier error (Dobrushin)."""
        matrix, pace = step_matrix(self.original)
        drift = pace * self._deviations(matrix @ block_indicator(self.partition), 1).max() / 2
        if getattr(self.original, "continuous", False) or self.model.n_states > 1000:
            return drift, 1.0
        return drift, pdist(self.model.transition.toarray(), "cityblock").max(initial=0) / 2

    @functools.cached_property
    def timescales(self) -> Comparison:
        """The five slowest timescales of the original and of the reduced chain."""
        models = self.original, self.model
        return Comparison(
            *((MarkovChain(each.transition) if isinstance(each, HMM) else each).timescales() for each in models)
        )

    @functools.cached_property
    def reach(self) -> dict[str, Comparison]:
        """The probability of ever reaching each kept label, from the initial law or else an even one."""
        if isinstance(self.original, HMM):
            return {}
        n = len(self.partition)
        law = np.full(n, 1 / n) if self.original.initial is None else self.original.initial
        starts = (self.original, law), (self.model, np.bincount(self.partition, law))
        names = (name for name in self.model.labels if name != "init")
        return {
            name: Comparison(*(chain.reach_probability(name, start=law) for chain, law in starts)) for name in names
        }

    def __repr__(self) -> str:
        spread = f" +- {self.standard_error:.2g}" if self.standard_error else ""
        sizes = f"{len(self.partition):,} states to {self.model.n_states:,}"
        return f"<Reduction of {sizes}, losing {self.error:.3g}{spread} nats a step>"
