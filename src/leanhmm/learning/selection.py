"""Choose the number of states, and say how sure a fit's parameters are."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.compute.progress import ProgressLine
from leanhmm.errors import InputError
from leanhmm.inference.batch import log_likelihood
from leanhmm.inference.sequences import is_list_of_sequences
from leanhmm.learning.data import resolution_of
from leanhmm.learning.fit import Fit, fit
from leanhmm.models.checks import whole_number
from leanhmm.models.hmm import HMM, generator, sample
from leanhmm.models.printing import Printable, table

_MOST_SIMULATED = 50_000


@dataclass(frozen=True, repr=False)
class Selection(Printable):
    """`scores` has the criterion at each size tried, where less is better. `best` is the winner's fit."""

    best: Fit
    criterion: str
    scores: dict[int, float]

    def __repr__(self) -> str:
        rows = (
            [size, f"{score:,.1f}", "chosen" * (score == min(self.scores.values()))]
            for size, score in self.scores.items()
        )
        return table(["states", self.criterion, ""], rows, len(self.scores))


def select(
    y: Any,
    n_states: Iterable[int] | None = None,
    criterion: str = "bic",
    *,
    most: int = 12,
    least_gain: float = 0.0,
    **options: Any,
) -> Selection:
    """Fit several sizes, with the `options` of `fit`: by default from 1 up to `most`, until two in a row do no better.

    `criterion` is "bic", "aic" or "held-out": minus the log-likelihood of the last quarter of the data, under a
    model fitted to the rest. Each state is charged a further `least_gain` nats a sample.
    """
    if criterion not in ("bic", "aic", "held-out"):
        raise InputError(f"criterion must be 'bic', 'aic' or 'held-out', got {criterion!r}")
    data = y[0] if is_list_of_sequences(y) and len(y) == 1 else y
    cut, scores, fits = max(3 * len(data) // 4, 1), {}, {}
    with ProgressLine("Choosing the number of states") as progress:
        for size in range(1, most + 1) if n_states is None else n_states:
            progress(f"trying {size}")
            result = fits[size] = fit(data[:cut] if criterion == "held-out" else y, size, **options)
            if criterion == "held-out":  # A freely fitted initial law says nothing about another stretch.
                model = result.model
                even = HMM.unchecked(
                    model.transition, model.emission, np.full(len(model.initial), 1 / len(model.initial)), model.drift
                )
                scores[size] = -float(np.sum(log_likelihood(even, data[cut:])))
            else:  # A collapsed state has a likelihood that it has not earned.
                scores[size] = (
                    np.inf if result.notices and size > 1 and n_states is None else getattr(result, criterion)
                )
            scores[size] += (0.25 if criterion == "held-out" else 2) * least_gain * result.n_samples * size
            if n_states is None and size >= min(min(scores, key=scores.__getitem__) + 2, result.n_samples):
                break
    if not scores:
        raise InputError("n_states is empty")
    size = min(scores, key=scores.__getitem__)
    return Selection(fit(y, size, **options) if criterion == "held-out" else fits[size], criterion, scores)


def separate_peaks(sequences: list[Floats]) -> int:
    """Return how many peaks of the histogram have a clear dip on each side, well beyond chance."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    values = np.concatenate([each[:: sum(map(len, sequences)) // 1_000_000 + 1] for each in sequences])
    if len(values := values[~np.isnan(values)]) < 100 or not np.ptp(span := np.quantile(values, [2e-4, 1 - 2e-4])):
        return 1
    counts, edges = np.histogram(values, 400, (span[0] - np.ptp(span) / 20, span[1] + np.ptp(span) / 20))
    found = [1]
    for width in np.maximum([3, 6, 12], resolution_of(values) / (edges[1] - edges[0])):  # Not the digitiser's steps.
        heights = np.pad(gaussian_filter1d(counts.astype(float), width), 1)
        peaks, shape = find_peaks(heights, prominence=0)
        least = np.maximum(0.3 * heights[peaks], 5 * np.sqrt(heights[peaks] / (2 * width)))
        found.append(int(np.count_nonzero(shape["prominences"] > least)))
    return max(found)


def standard_errors(result: Fit, replicates: int = 100, seed: int = 0) -> dict[str, Floats]:
    """Return the standard error of "transition" and of each emission parameter, by refitting simulated data.

    Past 50,000 samples the simulations are shorter than the data, and the errors are scaled to match.
    """
    if not isinstance(result, Fit):
        raise InputError(f"standard_errors takes what `fit` returned, got {type(result).__name__}")
    model, rng, estimates = result.model, generator(seed), []
    share = min(_MOST_SIMULATED / result.n_samples, 1)
    lengths = [max(int(length * share), min(length, 200)) for length in result.lengths]
    lengths = lengths[: max(sum(total <= _MOST_SIMULATED for total in itertools.accumulate(lengths)), 1)]
    for _ in range(whole_number("replicates", replicates, 2)):
        refit = result.refit([sample(model, length, rng)[1] for length in lengths])
        estimates.append({"transition": refit.transition.toarray(), **refit.emission.parameters})
    scale = np.sqrt(sum(lengths) / result.n_samples)
    return {name: scale * np.std([each[name] for each in estimates], axis=0, ddof=1) for name in estimates[0]}
