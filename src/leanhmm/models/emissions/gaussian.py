"""Real observations: a level for each state, with normal noise around it."""

import math
from collections.abc import Container
from typing import ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.compute.simd import anywhere, fma, lane_sum, load, maximum, pack, store, where
from leanhmm.errors import InputError
from leanhmm.models.checks import finite_array, require
from leanhmm.models.emissions.base import Emission

NARROWEST = 1e-3  # The smallest standard deviation that learning gives a state, in units of the resolution.


@kernel
def _fill_log_likelihood(terms: Floats, values: Floats, out: Floats) -> bool:
    largest = pack(0.0)
    for group in range(len(values)):
        value = load(values, (group, 0))
        largest = maximum(maximum(value, 0.0 - value), largest)
        for state in range(len(terms)):
            distance = (value - terms[state, 0]) * terms[state, 1]
            store(out, (group, state, 0), where(value == value, terms[state, 2] - distance * distance, 0.0))
    return not anywhere(largest == math.inf)


@kernel
def _add_statistics(terms: Floats, values: Floats, weights: Floats, out: Floats) -> None:
    for first in range(0, len(values), 32):
        for state in range(len(terms)):
            total = linear = square = pack(0.0)
            for group in range(first, min(first + 32, len(values))):
                value = load(values, (group, 0))
                weight = where(value == value, load(weights, (group, state, 0)), 0.0)
                distance = where(value == value, (value - terms[state, 0]) * terms[state, 1], 0.0)
                total += weight
                linear = fma(weight, distance, linear)
                square = fma(weight * distance, distance, square)
            out[state, 0] += lane_sum(total)
            out[state, 1] += lane_sum(linear)
            out[state, 2] += lane_sum(square)


@kernel
def _rebase(old: Floats, new: Floats, statistics: Floats) -> None:
    for state in range(len(new)):
        scale, shift = new[state, 1] / old[state, 1], (old[state, 0] - new[state, 0]) * new[state, 1]
        for index in range(len(statistics)):
            row = statistics[index, state]
            linear = scale * row[1]
            row[1] = linear + shift * row[0]
            row[2] = scale * scale * row[2] + shift * (linear + row[1])


class Gaussian(Emission):
    """Normal observations.

    Parameters
    ----------
    means : (states,) array
    stds : (states,) array, or one number for all states
        Standard deviations, not variances.
    """

    family = "gaussian"
    domains: ClassVar = {"stds": "positive"}

    def __init__(self, means: ArrayLike, stds: ArrayLike) -> None:
        self._means = finite_array("means", means, "states")
        self._stds = finite_array("stds", np.full(len(self._means), stds) if np.isscalar(stds) else stds, "states")
        if self._stds.shape != self._means.shape:
            raise InputError(f"there are {len(self._means)} means but {len(self._stds)} stds")
        require("stds", self._stds, self._stds > 1e-300, "positive")
        # Distances are measured from each state's own mean, in units of sqrt(2) deviations. So are the
        # statistics, which therefore lose no digits to the data's offset and cannot overflow with its unit.
        self._terms = np.empty((len(self._means), 3))
        self._terms[:, 0] = self._means
        self._terms[:, 1] = math.sqrt(0.5) / self._stds
        self._terms[:, 2] = -0.5 * math.log(2 * math.pi) - np.log(self._stds)

    @property
    def means(self) -> Floats:
        return self._means

    @property
    def stds(self) -> Floats:
        return self._stds

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"means": self._means, "stds": self._stds}

    @property
    def expects(self) -> str:
        return "a finite number (NaN marks a missing value)"

    def accepts(self, values: Array) -> Array:
        return ~np.isinf(values)

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        return _fill_log_likelihood(self._terms, values, out)

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        out = np.zeros((len(self._means), 3))
        _add_statistics(self._terms, values, weights, out)
        return out

    def own_statistics(self) -> Floats:
        return np.tile([1.0, 0.0, 0.5], (len(self._means), 1))

    def statistics_by_sample(self, values: Floats) -> Floats:
        seen = ~np.isnan(values[:, None])
        distance = np.where(seen, (values[:, None] - self._means) * self._terms[:, 1], 0.0)
        return np.stack(np.broadcast_arrays(seen, distance, distance * distance), axis=-1)

    def clipped(self, statistics: Floats) -> Floats:
        return np.where(statistics[:, :1] > 0, np.maximum(statistics, [0, -np.inf, 0]), 0.0)

    def rebased(self, statistics: Floats, gatherer: Self) -> Floats:
        out = np.array(statistics, order="C")
        if gatherer is not self:
            _rebase(gatherer._terms, self._terms, out.reshape(-1, len(self._means), 3))
        return out

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        visited = statistics[:, 0] > 1e-200
        shift, square = (statistics[:, 1:] / np.where(visited, statistics[:, 0], np.inf)[:, None]).T
        if "means" in fixed:
            shift = np.zeros_like(shift)
        # Far from the old mean the difference is all rounding. The next step, from the new mean, refines it.
        stds = np.sqrt(np.maximum(square - shift * shift, 1e-14 * np.abs(square))) / self._terms[:, 1]
        stds = np.maximum(stds, np.minimum(NARROWEST * resolution, self._stds))
        stds = self._stds if "stds" in fixed else np.where(visited, stds, self._stds)
        return type(self)(self._means + shift / self._terms[:, 1], stds)

    def collapsed(self, statistics: Floats, resolution: float) -> Ints:
        return np.flatnonzero(self._stds < 10 * NARROWEST * resolution)

    def design(self) -> scipy.sparse.csr_array:
        """Return how each state's mean depends on the levels that learning may move."""
        return scipy.sparse.eye_array(len(self._means), format="csr")

    def moved(self, step: Floats, std: float) -> Self:
        """Return the emission with those levels moved, and one deviation for all states."""
        return type(self)(self._means + step, std)

    def pooled(self, occupancy: Floats) -> Self:
        """Return the emission in which every state has the average variance."""
        widest = self._stds.max()
        variance = np.average((self._stds / widest) ** 2, weights=occupancy + 1e-300)
        return type(self)(self._means, widest * math.sqrt(variance))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        return self._means[states] + self._stds[states] * rng.standard_normal(len(states))

    def moments(self) -> tuple[Floats, Floats]:
        return self._means, self._stds**2

    def overlap(self, first: Ints, second: Ints) -> Floats:
        a, b = self._stds[first], self._stds[second]
        joint = np.hypot(a, b)
        distance = np.minimum(np.abs(self._means[first] - self._means[second]) / joint, 100)
        result: Floats = np.sqrt(2 * (a / joint) * (b / joint)) * np.exp(-0.25 * distance**2)
        return result

    def spreads(self) -> Floats:
        return self._stds

    def levels(self) -> Floats:
        return self._means
