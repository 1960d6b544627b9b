"""What the search for a good optimum needs to know about each emission family."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.models.emissions import Bernoulli, Categorical, Emission, Gaussian, Poisson
from leanhmm.models.emissions.base import whole_below
from leanhmm.models.emissions.gaussian import NARROWEST
from leanhmm.models.emissions.poisson import COUNT_LIMIT

LARGEST_VALUE = 1e100  # Its square, over that of a narrow state, must still fit a float.
MOST_SYMBOLS = 1 << 20

Halves = tuple[dict[str, Any], float]  # The parameters of two states, and the first one's share.


class Proposals(ABC):
    """Proposes emissions for the observed `values`, whose largest is `highest`."""

    expects: ClassVar[str]  # What the family can learn from, in words.
    kinds_of_split: ClassVar[int]
    shape: ClassVar[tuple[int, ...]] = ()  # Of an observation; (-1,) for vectors.

    def __init__(self, values: Floats, highest: float, resolution: float, rng: np.random.Generator) -> None:
        self.values, self.highest, self.resolution, self.rng = values, highest, resolution, rng

    @staticmethod
    @abstractmethod
    def accepts(values: Floats) -> Array:
        """Return whether the family can learn from each value."""

    @abstractmethod
    def starts(self, n: int) -> Iterator[tuple[Emission, float]]:
        """Yield emissions without end, the most promising first, each with a probability of staying put."""

    @abstractmethod
    def halves(self, emission: Any, state: int, kind: int) -> Halves:
        """Propose two states in place of one."""

    def loosened(self, emission: Any) -> Emission:
        """Return the emission with no value ruled out, since EM never revives a zero."""
        result: Emission = emission
        return result

    def resolved(self, emission: Any, occupancy: Floats) -> bool:
        """Return whether every state is a level of its own: a separate peak in the histogram."""
        return False

    def collapsed(self, emission: Any, occupancy: Floats) -> Ints:
        """Return the states whose density is high only because they hold a single value, or very few."""
        return np.empty(0, np.int64)

    def unearned(self, emission: Any, occupancy: Floats) -> float:
        """Return the part of the log-likelihood that is owed to collapsed states."""
        return 0.0


def _best_clusters(positions: Floats, weights: Floats, n: int) -> Floats | None:
    """Return the n centres of least weighted squared error for ascending positions, by dynamic programming."""
    if len(positions) < n:
        return None
    masses, sums = (np.concatenate([[0], np.cumsum(terms)]) for terms in (weights, weights * positions))
    mass, total = masses - masses[:, None], sums - sums[:, None]  # Of the cluster from row to column.
    gain = np.divide(total**2, mass, out=np.full_like(mass, -np.inf), where=mass > 0)
    best, choices = gain[0], [np.zeros(len(gain), np.int64)]
    for _ in range(n - 1):
        options = best[:, None] + gain
        choices.append(options.argmax(axis=0))
        best = options.max(axis=0)
    centres, stop = [], len(positions)
    for choice in reversed(choices):
        centres.append(total[choice[stop], stop] / mass[choice[stop], stop])
        stop = choice[stop]
    return np.array(centres[::-1])


def _level_sets(values: Floats, n: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield guesses at n levels among values that lie between -1 and 1."""
    ordered, bins = np.sort(values), max(128, 2 * n)
    low, high = np.quantile(ordered, [1e-4, 1 - 1e-4])
    by_value = np.searchsorted(ordered, np.linspace(low, high, bins)[:-1] + 1e-9)
    by_rank = np.linspace(0, len(ordered), bins).astype(int)[:-1]
    # Flattening the histogram lets a rare level count for about as much as a common one.
    for firsts, flattening in (np.append(by_value, 0), 0.25), (np.append(by_value, by_rank), 1.0):
        firsts = np.unique(firsts[firsts < len(ordered)])
        sizes = np.diff(firsts, append=len(ordered))
        centres = _best_clusters(np.add.reduceat(ordered, firsts) / sizes, sizes**flattening, n)
        if centres is not None:
            yield centres
    yield low + (high - low) * (np.arange(n) + 0.5) / n
    yield np.quantile(ordered, (np.arange(n) + 0.5) / n)
    while True:
        yield np.sort(rng.choice(values, n)) if rng.random() < 0.5 else np.sort(rng.uniform(low, high, n))


class _GaussianProposals(Proposals):
    expects = f"a finite number, at most {LARGEST_VALUE:g} in size (NaN marks a missing value)"
    kinds_of_split = 4

    @staticmethod
    def accepts(values: Floats) -> Array:
        return ~(np.abs(values) > LARGEST_VALUE)

    def starts(self, n: int) -> Iterator[tuple[Emission, float]]:
        centre = float(np.median(self.values))
        unit = float(np.abs(self.values - centre).max()) or self.resolution
        values = (self.values - centre) / unit
        for count, levels in enumerate(_level_sets(values, n, self.rng)):
            nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
            std = unit * float(np.sqrt(np.mean((values - levels[nearest]) ** 2)))
            std = max(std, NARROWEST * self.resolution)
            yield Gaussian(centre + unit * levels, std), 0.8 if count < 4 else self.rng.choice([0.0, 0.8, 0.95])
            if count == 3:  # States that differ in spread and not in level, as with asset returns.
                spread = max(unit * float(values.std()), std)
                yield Gaussian(np.full(n, centre), spread * np.geomspace(0.5, 2, n)), 0.95

    def halves(self, emission: Gaussian, state: int, kind: int) -> Halves:
        # Side by side, a tail on either side, and one inside the other.
        shifts, widths, share = [
            ([-0.7, 0.7], [0.7, 0.7], 0.5),
            ([-3.0, 0.1], [0.9, 0.9], 0.03),
            ([3.0, -0.1], [0.9, 0.9], 0.03),
            ([0.0, 0.0], [0.6, 1.3], 0.5),
        ][kind]
        mean, std = emission.means[state], emission.stds[state]
        stds = np.maximum(std * np.array(widths), NARROWEST * self.resolution)
        return {"means": mean + std * np.array(shifts), "stds": stds}, share

    def resolved(self, emission: Gaussian, occupancy: Floats) -> bool:
        order = np.argsort(emission.means)
        means, stds = emission.means[order], emission.stds[order]
        if len(means) < 2 or not np.all(np.diff(means) > stds[1:] + stds[:-1]):
            return False
        # A rare level may be only a shoulder, but most must have a dip between them. A heavy tail has none.
        between = np.linspace(means[:-1], means[1:], 21)
        logs = emission.log_density(between)
        density = (np.exp(logs - logs.max()) @ occupancy).reshape(between.shape)
        return bool(np.mean(density.min(axis=0) < 0.99 * np.minimum(density[0], density[-1])) > 0.5)

    def collapsed(self, emission: Gaussian, occupancy: Floats) -> Ints:
        return np.flatnonzero((emission.stds < 10 * NARROWEST * self.resolution) | (occupancy < 4))

    def unearned(self, emission: Gaussian, occupancy: Floats) -> float:
        # A collapsed state is credited as if it were as wide as the narrowest sound one. It can then still
        # win where the data has a constant level or a lone spike, but not by sitting on a repeated value.
        collapsed = self.collapsed(emission, occupancy)
        if len(collapsed) in (0, len(occupancy)):
            return 0.0
        narrowest = np.delete(emission.stds, collapsed).min()
        return float(occupancy[collapsed] @ (0.5 + np.log(np.maximum(narrowest / emission.stds[collapsed], 1))))


class _PoissonProposals(Proposals):
    expects = Poisson([1.0]).expects
    kinds_of_split = 3

    @staticmethod
    def accepts(values: Floats) -> Array:
        return whole_below(values, COUNT_LIMIT)

    def starts(self, n: int) -> Iterator[tuple[Emission, float]]:
        roots = np.sqrt(self.values)  # The noise of the root is about the same at every rate.
        unit = roots.max() or 1.0
        for count, levels in enumerate(_level_sets(roots / unit, n, self.rng)):
            rates = (unit * levels) ** 2 + self.values.mean() * np.arange(1, n + 1) / (20 * n)
            yield Poisson(np.minimum(rates, self.highest)), 0.8 if count < 4 else self.rng.choice([0.0, 0.8, 0.95])

    def halves(self, emission: Poisson, state: int, kind: int) -> Halves:
        shifts, share = [([-0.4, 0.4], 0.5), ([-1.2, 0.05], 0.05), ([1.5, -0.05], 0.05)][kind]
        root = np.sqrt(emission.rates[state])
        return {"rates": np.minimum(np.maximum(root + np.array(shifts), root / 3) ** 2, self.highest)}, share

    def loosened(self, emission: Poisson) -> Emission:
        return Poisson(np.maximum(emission.rates, 1e-4 * max(self.values.mean(), 1 / len(self.values))))


class _CategoricalProposals(Proposals):
    expects = f"a symbol: a whole number from 0 to {MOST_SYMBOLS - 1}"
    kinds_of_split = 3

    @staticmethod
    def accepts(values: Floats) -> Array:
        return whole_below(values, MOST_SYMBOLS)

    def _frequencies(self, values: Floats) -> Floats:
        counts = np.bincount(values.astype(np.int64), minlength=int(self.highest) + 1) + 0.01
        result: Floats = counts / counts.sum()
        return result

    def starts(self, n: int) -> Iterator[tuple[Emission, float]]:
        overall = self._frequencies(self.values)
        while True:
            # Each state starts from one stretch of the data, for regimes of that length.
            for window in 30, 1, 300, 6, 3000:
                window = max(min(window, len(self.values) // (2 * n)), 1)
                firsts = self.rng.integers(len(self.values) - window + 1, size=8 * n)
                local = np.array([self._frequencies(self.values[first : first + window]) for first in firsts])
                probs = (0.7 * _far_apart(local, n) + 0.3 * overall) * self.rng.uniform(0.97, 1, (n, len(overall)))
                yield Categorical(probs / probs.sum(axis=1, keepdims=True)), 1 - 1 / window

    def halves(self, emission: Categorical, state: int, kind: int) -> Halves:
        tilt = self.rng.uniform(-1, 1, emission.n_symbols) * (0.9, 0.5, 0.9)[kind]
        probs = emission.probs[state] * np.array([1 + tilt, 1 - tilt])
        return {"probs": probs / probs.sum(axis=1, keepdims=True)}, 0.5

    def loosened(self, emission: Categorical) -> Emission:
        return Categorical((1 - 1e-4) * emission.probs + 1e-4 / emission.n_symbols)


class _BernoulliProposals(Proposals):
    expects = Bernoulli([[0.5]]).expects
    kinds_of_split = 3
    shape = (-1,)

    @staticmethod
    def accepts(values: Floats) -> Array:
        return whole_below(values, 2)

    def starts(self, n: int) -> Iterator[tuple[Emission, float]]:
        marks = np.nan_to_num(self.values)
        overall, sums = (marks.sum(axis=0) + 0.5) / (len(marks) + 1), np.cumsum(marks, axis=0)
        for window in itertools.cycle([3, 1, 30]):
            window = max(min(window, len(marks) // (2 * n)), 1)
            firsts = self.rng.integers(len(marks) - window + 1, size=50 * n)
            local = (sums[firsts + window - 1] - sums[firsts] + marks[firsts]) / window
            probs = (0.7 * _far_apart(local, n) + 0.3 * overall) * self.rng.uniform(0.97, 1, (n, len(overall)))
            yield Bernoulli(probs), 0.8

    def halves(self, emission: Bernoulli, state: int, kind: int) -> Halves:
        probs = emission.probs[state]
        tilt = self.rng.uniform(-1, 1, len(probs)) * probs * (1 - probs)
        return {"probs": [probs + tilt, probs - tilt]}, 0.5

    def loosened(self, emission: Bernoulli) -> Emission:
        return Bernoulli((1 - 2e-5) * emission.probs + 1e-5)


def _far_apart(rows: Floats, n: int) -> Floats:
    """Pick n rows, each the farthest from those already picked."""
    picked, distance = [0], np.full(len(rows), np.inf)
    while len(picked) < n:
        distance = np.minimum(distance, np.abs(rows - rows[picked[-1]]).sum(axis=1))
        picked.append(int(distance.argmax()))
    return rows[picked]


SCALAR_PROPOSALS: dict[str, type[Proposals]] = {
    "gaussian": _GaussianProposals,
    "categorical": _CategoricalProposals,
    "poisson": _PoissonProposals,
    "bernoulli": _BernoulliProposals,
}
