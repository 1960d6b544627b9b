"""Vectors of independent binary marks."""

from collections.abc import Container
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, log_of
from leanhmm.compute.elementary import count_or
from leanhmm.compute.jit import kernel
from leanhmm.compute.simd import anywhere, lane_sum, load, pack, store, where
from leanhmm.models.checks import finite_array, require
from leanhmm.models.emissions.base import Emission, whole_below


@kernel
def _fill_log_likelihood(logs: Floats, values: Floats, out: Floats) -> bool:
    for group in range(len(values)):
        for mark in range(logs.shape[1]):
            value = load(values, (group, mark, 0))
            if anywhere(where(value == value, count_or(value, 2.0, -1.0), 0.0) < 0.0):
                return False
        for state in range(len(logs)):
            total = pack(0.0)
            for mark in range(logs.shape[1]):
                value = load(values, (group, mark, 0))
                total += where(value == 1.0, logs[state, mark, 1], where(value == 0.0, logs[state, mark, 0], 0.0))
            store(out, (group, state, 0), total)
    return True


@kernel
def _add_statistics(values: Floats, weights: Floats, out: Floats) -> None:
    for first in range(0, len(values), 8):
        for state in range(len(out)):
            for mark in range(out.shape[1]):
                absent = present = pack(0.0)
                for group in range(first, min(first + 8, len(values))):
                    value, weight = load(values, (group, mark, 0)), load(weights, (group, state, 0))
                    absent = where(value == 0.0, absent + weight, absent)
                    present = where(value == 1.0, present + weight, present)
                out[state, mark, 0] += lane_sum(absent)
                out[state, mark, 1] += lane_sum(present)


class Bernoulli(Emission):
    """Rows of 0 and 1, independent given the state. A sequence is (T, marks), and any mark may be NaN.

    Parameters
    ----------
    probs : (states, marks) array
        The probability that each mark is 1.
    """

    family = "bernoulli"
    domains: ClassVar = {"probs": "unit"}

    def __init__(self, probs: ArrayLike) -> None:
        self._probs = finite_array("probs", probs, "states", "marks")
        require("probs", self._probs, (self._probs >= 0) & (self._probs <= 1), "from 0 to 1")
        self._both = np.stack([1 - self._probs, self._probs], axis=-1)
        self._logs = log_of(self._both)

    @property
    def probs(self) -> Floats:
        return self._probs

    @property
    def shape(self) -> tuple[int, ...]:
        return self._probs.shape[1:]

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"probs": self._probs}

    @property
    def expects(self) -> str:
        return "0 or 1"

    def accepts(self, values: Array) -> Array:
        return whole_below(values, 2)

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        return _fill_log_likelihood(self._logs, values, out)

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        out = np.zeros(self._both.shape)
        _add_statistics(values, weights, out)
        return out.reshape(len(out), -1)

    def statistics_by_sample(self, values: Floats) -> Floats:
        return (values[:, :, None] == [0, 1]).reshape(len(values), 1, -1).astype(np.float64)

    def own_statistics(self) -> Floats:
        return self._both.reshape(len(self._both), -1).copy()

    def occupancy(self, statistics: Floats) -> Floats:
        return statistics.sum(axis=1) / self._probs.shape[1]

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        present, seen = statistics[:, 1::2], statistics[:, ::2] + statistics[:, 1::2]
        probs = np.divide(present, seen, out=self._probs.copy(), where=seen > 0)
        # Rounding up to 1 would rule out a value that has been seen.
        return type(self)(np.where(statistics[:, ::2] > 0, np.minimum(probs, 1 - 2.0**-53), probs))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        return (rng.random((len(states), *self.shape)) < self._probs[states]).astype(np.int8)

    def moments(self) -> tuple[Floats, Floats]:
        return self._probs, self._probs * (1 - self._probs)

    def overlap(self, first: Ints, second: Ints) -> Floats:
        return np.sqrt(self._both[first] * self._both[second]).sum(axis=2).prod(axis=1)

    def levels(self) -> Floats:
        return self._probs.sum(axis=1)
