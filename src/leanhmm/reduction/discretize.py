"""Turn continuous outputs into symbols, for the filter that has one matrix a symbol."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.passes import log_filter
from leanhmm.inference.sequences import Stream, as_series
from leanhmm.models.checks import whole_number
from leanhmm.models.emissions import Categorical, Gaussian, Poisson
from leanhmm.models.hmm import HMM, generator, require_steady, sample

_MOST_NUMBERS = 1 << 27


@dataclass(frozen=True, eq=False)
class Discretization:
    """A categorical model of a binned signal.

    Attributes
    ----------
    model : HMM
        With the same transition.
    edges : (symbols - 1,) array
        Symbol k stands for the values above edges[k - 1], up to edges[k].
    loss, standard_error : float
        Nats a step that the filter loses about the state: the divergence of its law from the original's.
    """

    model: HMM
    edges: Floats
    loss: float
    standard_error: float

    def encode(self, y: ArrayLike) -> Floats:
        """Return the symbol of each value. NaN stays NaN."""
        return _encoded(as_series(y), self.edges)


def _encoded(values: Floats, edges: Floats) -> Floats:
    return np.where(np.isfinite(values), np.searchsorted(edges, values), values)


def discretize(model: HMM, n_symbols: int = 64, seed: int = 0) -> Discretization:
    """Bin the output of a Gaussian or Poisson model, lumped or not. Counts may need fewer than `n_symbols`."""
    emission, n = require_steady(model, "binning").emission, len(model.initial)
    if not isinstance(emission, Gaussian | Poisson):
        raise InputError(f"only Gaussian and Poisson outputs can be binned, but the model's are {emission.family}")
    if whole_number("n_symbols", n_symbols, 2) * n > _MOST_NUMBERS:
        raise InputError(f"{n_symbols:,} symbols of {n:,} states are over the limit of {_MOST_NUMBERS:,} numbers")
    # Equal shares of a widened mixture in which every state counts alike, so that rare levels get bins too.
    spread = special.ndtri((np.arange(count := max(64, 8 * n_symbols // n)) + 0.5) / count)
    points = emission.levels()[:, None] + 1.5 * emission.spreads()[:, None] * spread
    edges = np.quantile(points, np.arange(1, n_symbols) / n_symbols)
    if isinstance(emission, Gaussian):
        distances = ((edges := np.unique(edges)) - emission.means[:, None]) / emission.stds[:, None]
        below, above = special.ndtr(distances), special.ndtr(-distances)
    else:
        edges = np.unique(np.maximum(np.floor(edges), 0))
        below, above = special.pdtr(edges, emission.rates[:, None]), special.pdtrc(edges, emission.rates[:, None])
    # Each bin from its nearer tail, so that far bins keep their digits.
    from_below, from_above = np.diff(below, prepend=0, append=1), -np.diff(above, prepend=1, append=0)
    probs = np.where(np.hstack([below, np.ones((n, 1))]) < 0.5, from_below, from_above)
    binned = HMM(model.transition, Categorical(np.maximum(probs, 1e-60)), model.initial)

    y = sample(model, 32 * int(np.clip(2e8 / (model.transition.cost + 2000 * n), 20, 2000)), generator(seed))[1]
    exact, coarse = log_filter(model, Stream.of(y)), log_filter(binned, Stream.of(_encoded(y, edges)))
    losses = (
        (np.exp(exact) * (np.maximum(exact, -700) - np.maximum(coarse, -700))).sum(axis=1).reshape(32, -1).mean(axis=1)
    )
    return Discretization(binned, edges, float(losses.mean()), float(losses.std(ddof=1) / np.sqrt(32)))
