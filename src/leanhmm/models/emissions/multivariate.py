"""Real vectors, normal around each state's mean."""

import math
from collections.abc import Container, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, aligned_empty, frozen
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.products import add_inner_products, multiply
from leanhmm.compute.simd import WIDTH, Number, anywhere, fma, lane_sum, load, pack, store, where
from leanhmm.errors import InputError
from leanhmm.models.checks import finite_array, require
from leanhmm.models.emissions.base import Emission

COVARIANCES = "full", "diag", "spherical", "tied"
_THINNEST = 1e-12  # The least variance in any direction, as a share of all the data's.
_GROUPS_AT_ONCE = 8


@inline
def _gaps(values: Floats, group: int) -> Number:
    """Return how many features each sample lacks."""
    count = pack(0.0)
    for feature in range(values.shape[1]):
        value = load(values, (group, feature, 0))
        count += where(value == value, 0.0, 1.0)
    return count


@kernel
def _fill_diagonal(means: Floats, scales: Floats, logs: Floats, values: Floats, out: Floats) -> None:
    for group in range(len(values)):
        complete = not anywhere(_gaps(values, group) > 0.0)
        for state in range(len(means)):
            total = pack(logs[state, -1] if complete else 0.0)
            for feature in range(means.shape[1]):
                value = load(values, (group, feature, 0))
                distance = (value - means[state, feature]) * scales[state, feature]
                total -= (
                    distance * distance
                    if complete
                    else where(value == value, distance * distance - logs[state, feature], 0.0)
                )
            store(out, (group, state, 0), total)


@kernel
def _fill_full(means: Floats, whiteners: Floats, logs: Floats, values: Floats, work: Floats, out: Floats) -> bool:
    """Fill in the complete samples, and 0 for the others. Return whether any is only partly missing."""
    d, centred, white, partial = means.shape[1], work[0], work[1], False
    for group in range(len(values)):
        gaps = _gaps(values, group)
        partial |= anywhere(where(gaps < d, gaps, 0.0) > 0.0)
        for state in range(len(means)):
            total = pack(logs[state, -1])
            for feature in range(d):
                store(centred, (feature, 0), load(values, (group, feature, 0)) - means[state, feature])
            for row in range(0, d, 4):  # The whitener is lower triangular.
                multiply(whiteners[state, row : row + 4], centred[: row + 4], white[row : row + 4], False)
            for feature in range(d):
                total -= load(white, (feature, 0)) * load(white, (feature, 0))
            store(out, (group, state, 0), where(gaps > 0.0, 0.0, total))
    return partial


@kernel
def _add_diagonal(means: Floats, variances: Floats, values: Floats, weights: Floats, seen: Floats, out: Floats) -> None:
    """A missing feature adds what the state expects of it."""
    d = means.shape[1]
    for first in range(0, len(values), len(seen)):
        last = min(first + len(seen), len(values))
        for state in range(len(means)):
            total = pack(0.0)
            for group in range(first, last):
                if not state:
                    store(seen, (group - first, 0), where(_gaps(values, group) < d, 1.0, 0.0))
                total = fma(load(weights, (group, state, 0)), load(seen, (group - first, 0)), total)
            out[state, 0] += lane_sum(total)
            for feature in range(d):
                linear = square = pack(0.0)
                for group in range(first, last):
                    value, weight = load(values, (group, feature, 0)), load(weights, (group, state, 0))
                    distance, expected = (
                        value - means[state, feature],
                        load(seen, (group - first, 0)) * variances[state, feature],
                    )
                    linear = where(value == value, fma(weight, distance, linear), linear)
                    square = fma(weight, where(value == value, distance * distance, expected), square)
                out[state, 1 + feature] += lane_sum(linear)
                out[state, 1 + d + feature] += lane_sum(square)


@kernel
def _add_full(means: Floats, values: Floats, weights: Floats, work: Floats, out: Floats) -> bool:
    """Add the lower triangles of the weighted products of (1, *distances), for the complete samples."""
    d, plain, weighted, partial = means.shape[1], work[0], work[1], False
    for first in range(0, len(values), len(plain)):
        count = min(len(plain), len(values) - first)
        for index in range(count):
            gaps = _gaps(values, first + index)
            partial |= anywhere(where(gaps < d, gaps, 0.0) > 0.0)
            store(plain, (index, 0, 0), where(gaps > 0.0, 0.0, 1.0))
        for state in range(len(means)):
            for index in range(count):
                complete = load(plain, (index, 0, 0))
                weight = load(weights, (first + index, state, 0)) * complete
                store(weighted, (index, 0, 0), weight)
                for feature in range(d):
                    distance = where(
                        complete > 0.0, load(values, (first + index, feature, 0)) - means[state, feature], 0.0
                    )
                    store(plain, (index, 1 + feature, 0), distance)
                    store(weighted, (index, 1 + feature, 0), distance * weight)
            add_inner_products(weighted[:count], plain[:count], out[state], True)
    return partial


class MultivariateGaussian(Emission):
    """Normal vectors. A sequence is (T, features), and any feature may be NaN.

    Parameters
    ----------
    means : (states, features) array
    covariances : array
        By `covariance_type`: "full" (states, features, features); "diag" (states, features); "spherical" (states,);
        "tied" (features, features), which all states share. Learning keeps the type.
    """

    family = "multivariate_gaussian"

    def __init__(self, means: ArrayLike, covariances: ArrayLike, covariance_type: str = "full") -> None:
        if covariance_type not in COVARIANCES:
            raise InputError(
                f"covariance_type must be one of {', '.join(map(repr, COVARIANCES))}, got {covariance_type!r}"
            )
        self._means, self.covariance_type = finite_array("means", means, "states", "features"), covariance_type
        n, d = self._means.shape
        self._is_diagonal = covariance_type in ("diag", "spherical")
        shape = {"diag": (n, d), "spherical": (n,)}.get(covariance_type, (n, d, d))
        if covariance_type == "tied" and np.ndim(covariances) == 2:
            covariances = np.tile(covariances, (n, 1, 1))
        self._covariances = finite_array("covariances", covariances, *("states", "features", "features")[: len(shape)])
        if self._covariances.shape != shape:
            raise InputError(
                f"{covariance_type} covariances must have the shape {shape}, got {self._covariances.shape}"
            )
        if self._is_diagonal:
            require("covariances", self._covariances, self._covariances > 0, "positive")
            self._variances = self._covariances.reshape(n, -1) * np.ones(d)
            self._whiteners = scales = np.sqrt(0.5 / self._variances)
        else:
            self._variances = self._covariances.diagonal(axis1=1, axis2=2).copy()
            self._whiteners = math.sqrt(0.5) * np.tril(np.linalg.inv(self._roots()))
            scales = self._whiteners.diagonal(axis1=1, axis2=2)
        logs = np.log(scales / math.sqrt(math.pi))
        self._logs = np.column_stack([logs, logs.sum(axis=1)])

    def _roots(self) -> Floats:
        matrices = self.matrices
        sizes = np.sqrt(np.abs(self._variances[:, :, None] * self._variances[:, None]))
        try:
            if np.all(np.abs(matrices - matrices.swapaxes(1, 2)) <= 1e-6 * sizes):
                return np.linalg.cholesky(matrices).astype(np.float64)
        except np.linalg.LinAlgError:
            pass
        faults = np.abs(matrices - matrices.swapaxes(1, 2)).max(axis=(1, 2)) - np.linalg.eigvalsh(matrices)[:, 0]
        raise InputError(f"the covariance of state {faults.argmax()} must be symmetric and positive definite")

    @property
    def means(self) -> Floats:
        return self._means

    @property
    def covariances(self) -> Floats:
        """As given, but with a tied matrix repeated for each state."""
        return self._covariances

    @property
    def matrices(self) -> Floats:
        """The (states, features, features) covariance matrices, whatever their type."""
        return frozen(self._variances[:, :, None] * np.eye(self.shape[0])) if self._is_diagonal else self._covariances

    @property
    def shape(self) -> tuple[int, ...]:
        return self._means.shape[1:]

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"means": self._means, "covariances": self._covariances}

    @property
    def options(self) -> dict[str, Any]:
        return {"covariance_type": self.covariance_type}

    @property
    def n_parameters(self) -> int:
        n, d = self._means.shape
        return (
            n * d
            + {"full": n * d * (d + 1) // 2, "tied": d * (d + 1) // 2, "diag": n * d, "spherical": n}[
                self.covariance_type
            ]
        )

    @property
    def expects(self) -> str:
        return "a finite number (NaN marks a missing value)"

    def accepts(self, values: Array) -> Array:
        return ~np.isinf(values)

    def _patterns(self, rows: Floats) -> Iterator[tuple[Array, Array, Floats]]:
        """Yield for each way to be partly missing: its rows, the features seen, and their distances to the means."""
        seen = ~np.isnan(rows)
        partial = np.flatnonzero(seen.any(axis=1) & ~seen.all(axis=1))
        patterns, which = np.unique(seen[partial], axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            chosen = partial[which.ravel() == number]
            yield chosen, pattern, rows[chosen][:, pattern] - self._means[:, None, pattern]

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        if np.isinf(values).any():
            return False
        if self._is_diagonal:
            _fill_diagonal(self._means, self._whiteners, self._logs, values, out)
        elif _fill_full(self._means, self._whiteners, self._logs, values, aligned_empty(2, *self.shape, WIDTH), out):
            for chosen, seen, distances in self._patterns(values.swapaxes(1, 2).reshape(-1, *self.shape)):
                block = self._covariances[:, seen][:, :, seen]
                squares = (distances @ np.linalg.inv(block) * distances).sum(axis=2)
                out[chosen // WIDTH, :, chosen % WIDTH] = -0.5 * (squares.T + np.linalg.slogdet(2 * np.pi * block)[1])
        return True

    def _completed(self, seen: Array, distances: Floats) -> tuple[Floats, Floats]:
        """Return the expected distances given those seen, and the covariance that is left."""
        matrices = self.matrices
        regression = np.linalg.solve(matrices[:, seen][:, :, seen], matrices[:, seen])
        return distances @ regression, (matrices - matrices[:, :, seen] @ regression) * np.outer(~seen, ~seen)

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        """For each state: its weight, then the sums of the distances to its mean and of their products."""
        n, d = self._means.shape
        if self._is_diagonal:
            out = np.zeros((n, 1 + 2 * d))
            _add_diagonal(self._means, self._variances, values, weights, aligned_empty(max(256 // d, 8), WIDTH), out)
            return out
        sums, work = np.zeros((n, d + 2, d + 2)), aligned_empty(2, max(128 // d, _GROUPS_AT_ONCE), d + 1, WIDTH)
        partial, lower = _add_full(self._means, values, weights, work, sums), np.tril(sums[:, 1:-1, 1:-1])
        first, products = sums[:, :-1, 0], lower + np.tril(lower, -1).swapaxes(1, 2)
        for chosen, seen, distances in self._patterns(values.swapaxes(1, 2).reshape(-1, d)) if partial else ():
            (whole, left), shares = (
                self._completed(seen, distances),
                weights[chosen // WIDTH, :, chosen % WIDTH].T[:, :, None],
            )
            first += np.hstack([shares.sum(axis=1), (shares * whole).sum(axis=1)])
            products += (shares * whole).swapaxes(1, 2) @ whole + shares.sum(axis=1)[:, :, None] * left
        return np.hstack([first, products.reshape(n, -1)])

    def _products(self, left: Floats, right: Floats) -> Floats:
        return (
            left * right if self._is_diagonal else (left[..., None] * right[..., None, :]).reshape(*left.shape[:-1], -1)
        )

    def own_statistics(self) -> Floats:
        spread = self._variances if self._is_diagonal else self._covariances.reshape(len(self._means), -1)
        return np.hstack([np.ones((len(spread), 1)), np.zeros_like(self._means), spread])

    def clipped(self, statistics: Floats) -> Floats:
        return np.where(statistics[:, :1] > 0, statistics, 0.0)

    def shifted(self, statistics: Floats, shift: Floats) -> Floats:
        """Return the statistics of the distances plus a (states, features) shift."""
        total, linear, square = np.split(statistics, [1, 1 + self.shape[0]], axis=-1)
        shift, moved = np.broadcast_to(shift, linear.shape), linear + total * shift
        return np.concatenate(
            [total, moved, square + self._products(shift, linear) + self._products(moved, shift)], axis=-1
        )

    def rebased(self, statistics: Floats, gatherer: Self) -> Floats:
        return self.shifted(statistics, gatherer._means - self._means)

    def scatter(self, statistics: Floats, means: Floats) -> Floats:
        """Return each state's weighted sum of squares about the given means: a vector if diagonal, else a matrix."""
        squares = self.shifted(statistics, self._means - means)[:, 1 + self.shape[0] :]
        return squares if self._is_diagonal else squares.reshape(self._covariances.shape)

    def reestimate(
        self, statistics: Floats, resolution: float, fixed: Container[str] = (), ties: int | None = None
    ) -> Self:
        """Tied covariances are shared by each run of `ties` states; by default, by all."""
        (n, d), total = self._means.shape, np.where(statistics[:, 0] > 1e-200, statistics[:, 0], np.inf)
        means = self._means if "means" in fixed else self._means + statistics[:, 1 : 1 + d] / total[:, None]
        if "covariances" in fixed:
            return self.with_parameters(means=means)
        scatter = self.scatter(statistics, means)
        if self.covariance_type == "tied":
            ties = ties or n
            scatter = scatter.reshape(-1, ties, d, d).sum(axis=1).repeat(ties, axis=0)
            total = statistics[:, 0].reshape(-1, ties).sum(axis=1).repeat(ties)
            total[total <= 1e-200] = np.inf
        return self.floored(means, (scatter.T / total).T, statistics, np.isfinite(total))

    def floored(self, means: Floats, covariances: Floats, statistics: Floats, visited: Array) -> Self:
        """Return the emission with these variances or matrices, none thinner than the data allows."""
        scale = self._data_variances(statistics)
        if self._is_diagonal:
            covariances = np.maximum(covariances, _THINNEST * scale)
            covariances = covariances.mean(axis=1) if self.covariance_type == "spherical" else covariances
        else:
            units, covariances = np.sqrt(np.outer(scale, scale)), (covariances + covariances.swapaxes(1, 2)) / 2
            if (thin := np.linalg.eigvalsh(covariances / units)[:, 0] < _THINNEST).any():
                values, vectors = np.linalg.eigh(covariances[thin] / units)
                values = np.maximum(values, _THINNEST * np.maximum(values[:, -1:], 1))
                covariances[thin] = vectors * values[:, None] @ vectors.swapaxes(1, 2) * units
        return self.with_parameters(means=means, covariances=np.where(visited, covariances.T, self._covariances.T).T)

    def _data_variances(self, statistics: Floats) -> Floats:
        d, total = self.shape[0], statistics[:, 0].sum() + 1e-300
        mean = (statistics[:, 0] @ self._means + statistics[:, 1 : 1 + d].sum(axis=0)) / total
        squares = self.scatter(statistics, mean).sum(axis=0) / total
        variances = squares if self._is_diagonal else squares.diagonal()
        # A constant feature has no scale of its own.
        return np.where(variances > 1e-26 * mean**2 + 1e-200, variances, np.where(mean != 0, mean**2, 1.0))

    def collapsed(self, statistics: Floats, resolution: float) -> Ints:
        scale = self._data_variances(statistics)
        return np.flatnonzero(
            np.linalg.eigvalsh(self.matrices / np.sqrt(np.outer(scale, scale)))[:, 0] < 100 * _THINNEST
        )

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        noise, roots = rng.standard_normal((len(states), *self.shape)), self._roots()
        for state in np.unique(states):
            noise[states == state] = noise[states == state] @ roots[state].T + self._means[state]
        return noise

    def moments(self) -> tuple[Floats, Floats]:
        return self._means, self._variances

    def overlap(self, first: Ints, second: Ints) -> Floats:
        matrices, gap = self.matrices, self._means[first] - self._means[second]
        middle, sizes = (matrices[first] + matrices[second]) / 2, np.linalg.slogdet(matrices)[1]
        distance = (gap * np.linalg.solve(middle, gap[..., None])[..., 0]).sum(axis=1)
        return np.exp((sizes[first] + sizes[second]) / 4 - np.linalg.slogdet(middle)[1] / 2 - distance / 8)

    def levels(self) -> Floats:
        return self._means[:, 0]
