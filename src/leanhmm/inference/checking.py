"""Ways to check a model against its data."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.errors import InputError
from leanhmm.inference.batch import Sequences, for_each_sequence
from leanhmm.inference.passes import log_filter
from leanhmm.inference.sequences import Stream, as_series
from leanhmm.models.checks import whole_number
from leanhmm.models.emissions import Gaussian, Poisson
from leanhmm.models.emissions.autoregressive import Autoregressive
from leanhmm.models.hmm import HMM, generator
from leanhmm.models.transitions.sparse import Edges, LogEdges


@kernel
def _draw_back(inflows: LogEdges, logs: Floats, ends: Ints, draws: Floats, weights: Floats, path: Ints) -> None:
    """The last row of `inflows` lists every state evenly, for a sequence's last sample."""
    for step in range(len(path) - 1, -1, -1):
        row = logs.shape[1] if ends[step] else path[step + 1]
        first, last, peak, total = inflows.starts[row], inflows.starts[row + 1], -math.inf, 0.0
        for edge in range(first, last):
            peak = max(peak, logs[step, inflows.inputs[edge]] + inflows.weights[edge])
        for edge in range(first, last):
            total += math.exp(logs[step, inflows.inputs[edge]] + inflows.weights[edge] - peak)
            weights[edge - first] = total
        chosen = 0
        while chosen < last - first - 1 and weights[chosen] <= draws[step] * total:
            chosen += 1
        path[step] = inflows.inputs[first + chosen]


def _marks(stream: Stream, places: Ints) -> Ints:
    return np.bincount(places, minlength=len(stream.values))


def sample_paths(
    model: HMM, y: ArrayLike | Sequences, count: int = 1, seed: int | np.random.Generator | None = None
) -> Any:
    """Return (count, T) paths of states, each drawn from their law given the data."""
    count, rng = whole_number("count", count, 1), generator(seed)

    def compute(stream: Stream) -> Ints:
        logs, n, columns = (
            log_filter(model, stream),
            len(model.initial),
            Edges.of(model.transition.inner_matrix().T.tocsr()).in_logs(),
        )
        inflows = LogEdges(
            np.append(columns.starts, columns.starts[-1] + n),
            np.append(columns.inputs, np.arange(n)),
            np.append(columns.weights, np.zeros(n)),
        )
        paths, ends = np.empty((count, len(logs)), np.int64), _marks(stream, stream.bounds[1:] - 1)
        for path in paths:
            _draw_back(inflows, logs, ends, rng.random(len(logs)), np.empty(n), path)
        return model.transition.blocks[paths].T

    paths = for_each_sequence(model, y, compute)
    return [each.T for each in paths] if isinstance(paths, list) else paths.T


def pseudo_residuals(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return each sample's place in its one-step forecast, as a normal quantile. Counts take the middle of theirs.

    If the model is right, they are independent and standard normal.
    """

    def compute(stream: Stream) -> Floats:
        emission, values = model.emission, stream.values[:, None]
        if isinstance(emission, Autoregressive):
            values, emission = emission.whitened(stream.values[:, :, None]), emission.white
        if isinstance(emission, Gaussian):
            below, above = (special.ndtr(sign * (values - emission.means) / emission.stds) for sign in (1, -1))
        elif isinstance(emission, Poisson):
            half = np.exp(emission.log_density(values)) / 2
            below, above = special.pdtr(values, emission.rates) - half, special.pdtrc(values, emission.rates) + half
        else:
            raise InputError(
                f"pseudo-residuals are for Gaussian and Poisson numbers, but the model's are {emission.family}"
            )
        ahead = np.roll(np.exp(log_filter(model, stream)) @ model.transition.inner_matrix(), 1, axis=0)
        ahead[stream.bounds[:-1]] = model.initial
        below, above = (np.maximum((ahead * tail).sum(axis=1), 1e-300) for tail in (below, above))
        return np.where(below < above, special.ndtri(below), -special.ndtri(above))

    return for_each_sequence(model, y, compute)


def events(states: ArrayLike) -> tuple[Ints, Ints, Ints]:
    """Return the state, first sample and length of each unbroken stay in a path."""
    path = as_series(states, "states")
    starts = np.flatnonzero(np.append(len(path) > 0, path[1:] != path[:-1]))
    return path[starts], starts, np.diff(starts, append=len(path))


def dwell_times(states: ArrayLike) -> dict[int, Ints]:
    """Return the lengths of each state's stays in a path, less the first and last, whose ends are unknown."""
    which, _, lengths = (part[1:-1] for part in events(states))
    return {int(state): lengths[which == state] for state in np.unique(which)}
