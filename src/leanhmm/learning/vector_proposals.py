"""Starts for the families whose observations are vectors: clusters, turned into parameters by the M-step."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.clusters import clusters
from leanhmm.learning.proposals import LARGEST_VALUE, Halves, Proposals
from leanhmm.models.emissions import Emission, GaussianMixture, Multinomial, MultivariateGaussian, MultivariatePoisson
from leanhmm.models.emissions.base import as_tile, whole_below
from leanhmm.models.emissions.poisson import COUNT_LIMIT

_MOST_POINTS = 20_000


class _ByClusters(Proposals):
    shape = (-1,)
    kinds_of_split = 0

    def _vague(self, n: int, rows: Floats) -> Emission:
        """Return an emission whose states all describe all the data."""
        raise NotImplementedError

    def _points(self, rows: Floats) -> Floats:
        return np.sqrt(rows)

    def _partitions(self, n: int) -> Iterator[tuple[Floats, Floats, Ints]]:
        """Yield rows, their points and their clusters: of single samples, and of running means, which see regimes."""
        rows = self.values[:: len(self.values) // _MOST_POINTS + 1]
        counts = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        points = self._points(rows := np.where(np.isnan(rows), np.nansum(rows, axis=0) / counts, rows))
        sums = np.cumsum(np.pad(np.hstack([points, np.abs(points)]), ((3, 2), (0, 0)), "edge"), axis=0)
        while True:
            for each in points, points, (sums[5:] - sums[:-5]) / 5:
                yield rows, points, clusters(each, np.ones(len(each)), n, self.rng)

    def _from_clusters(self, n: int, rows: Floats, labels: Ints) -> Any:
        vague = self._vague(n, rows)
        statistics = vague.statistics(as_tile(rows, np.nan), as_tile(np.eye(n)[labels], 0.0))
        return vague.reestimate(statistics + 0.5 * vague.own_statistics(), self.resolution)

    def starts(self, n: int) -> Iterator[tuple[Emission, float]]:
        return ((self._from_clusters(n, rows, labels), 0.8) for rows, _, labels in self._partitions(n))

    def halves(self, emission: Any, state: int, kind: int) -> Halves:
        raise NotImplementedError


class MultivariateProposals(_ByClusters):
    expects = f"a finite number, at most {LARGEST_VALUE:g} in size (NaN marks a missing value)"
    kinds_of_split = 2
    covariance: ClassVar[str] = "full"

    @staticmethod
    def accepts(values: Floats) -> Array:
        return ~(np.abs(values) > LARGEST_VALUE)

    def _points(self, rows: Floats) -> Floats:
        return (rows - rows.mean(axis=0)) / np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)

    def _vague(self, n: int, rows: Floats) -> Emission:
        variances = np.where(np.ptp(rows, axis=0) > 0, rows.var(axis=0), 1)
        one = {"diag": variances, "spherical": variances.mean()}.get(self.covariance, np.diag(variances))
        return MultivariateGaussian([rows.mean(axis=0)] * n, [one] * n, self.covariance)

    def halves(self, emission: Any, state: int, kind: int) -> Halves:
        spreads, mean = np.sqrt(emission.moments()[1][state]), emission.means[state]
        if kind and self.covariance != "tied":  # One inside the other.
            return {"covariances": np.multiply.outer([0.4, 1.7], emission.covariances[state])}, 0.5
        # Side by side, along the direction in which the nearby samples spread most.
        rows = np.nan_to_num((self.values[:_MOST_POINTS] - mean) / spreads)
        near = rows[np.square(rows).mean(axis=1) < 3]
        step = spreads * np.linalg.eigh(near.T @ near)[1][:, -1]
        return {"means": [mean - step, mean + step]}, 0.5

    def unearned(self, emission: Any, occupancy: Floats) -> float:
        sizes = np.linalg.slogdet(emission.matrices)[1]
        thin = np.union1d(
            emission.collapsed(occupancy[:, None] * emission.own_statistics(), 0),
            np.flatnonzero(occupancy < 2 + emission.shape[0]),
        )
        if len(thin) in (0, len(sizes)):
            return 0.0
        return float(occupancy[thin] @ (0.5 + np.maximum(np.delete(sizes, thin).min() - sizes[thin], 0) / 2))


class MixtureProposals(MultivariateProposals):
    kinds_of_split = 0
    components: ClassVar[int] = 2

    def starts(self, n: int) -> Iterator[tuple[Emission, float]]:
        size = self.components
        for attempt, (rows, points, labels) in enumerate(self._partitions(n * size)):
            labels = self._grouped(labels, n) if attempt % 3 < 2 else self._within(points, n)
            parts = self._from_clusters(n * size, rows, labels)
            covariances = parts.covariances.reshape(n, size, *parts.covariances.shape[1:])
            covariances = covariances[:, 0] if self.covariance == "tied" else covariances
            yield (
                GaussianMixture(
                    np.full((n, size), 1 / size), parts.means.reshape(n, size, -1), covariances, self.covariance
                ),
                0.8,
            )

    def _within(self, points: Floats, n: int) -> Ints:
        """Cluster into states, and each of those into components."""
        labels = self.components * (states := clusters(points, np.ones(len(points)), n, self.rng))
        for state in np.unique(states):
            labels[states == state] += clusters(
                points[states == state], np.ones(np.sum(states == state)), self.components, self.rng
            )
        return labels

    def _grouped(self, labels: Ints, n: int) -> Ints:
        """Renumber clusters so that those which follow each other most fall into one state."""
        size, count = self.components, n * self.components
        jumps = np.bincount(labels[:-1] * count + labels[1:], minlength=count**2).reshape(count, count) + 1e-3
        affinity, order = (jumps + jumps.T) / np.outer(jumps.sum(axis=1), jumps.sum(axis=1)), list[int]()
        while free := [each for each in range(count) if each not in order]:
            group = order[len(order) - len(order) % size :]
            order.append(free[int(affinity[np.ix_(free, group or free)].sum(axis=1).argmax())])
        return np.argsort(order)[labels]

    def unearned(self, emission: Any, occupancy: Floats) -> float:
        return super().unearned(emission.components, (occupancy[:, None] * emission.weights).ravel())


class CountProposals(_ByClusters):
    expects = "a count: a whole number from 0"

    @staticmethod
    def accepts(values: Floats) -> Array:
        return whole_below(values, COUNT_LIMIT)

    def _from_clusters(self, n: int, rows: Floats, labels: Ints) -> Any:
        return super()._from_clusters(n, rows.round(), labels)

    def _vague(self, n: int, rows: Floats) -> Emission:
        return MultivariatePoisson([rows.mean(axis=0) + 1e-3] * n)

    def loosened(self, emission: Any) -> Emission:
        return MultivariatePoisson(np.maximum(emission.rates, 1e-6))


class MultinomialProposals(CountProposals):
    def _points(self, rows: Floats) -> Floats:
        return np.sqrt(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1))

    def _vague(self, n: int, rows: Floats) -> Emission:
        totals = rows.sum(axis=0) + 0.1
        return Multinomial([totals / totals.sum()] * n, max(round(rows.sum(axis=1).mean()), 1))

    def loosened(self, emission: Any) -> Emission:
        return emission.with_parameters(probs=(1 - 1e-5) * emission.probs + 1e-5 / emission.shape[0])
