"""Counts: a Poisson rate for each state."""

import math
from collections.abc import Container
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, log_of
from leanhmm.compute.elementary import count_or
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.simd import WIDTH, Number, anywhere, fma, lane_sum, load, pack, store, where
from leanhmm.models.checks import finite_array, require
from leanhmm.models.emissions.base import Emission, whole_below

COUNT_LIMIT = 2.0**53  # Past it, floats no longer tell whole numbers apart.
LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(1024)])


@inline
def log_factorials(counts: Number, table: Floats, row: Floats) -> Number:
    """`row` is scratch space for one pack."""
    store(row, (0,), counts)
    if anywhere(counts > len(table) - 1.0):
        for lane in range(WIDTH):
            row[lane] = math.lgamma(row[lane] + 1)
    else:
        for lane in range(WIDTH):
            row[lane] = table[np.uint32(row[lane])]
    return load(row, (0,))


@kernel
def _fill_log_likelihood(rates: Floats, log_rates: Floats, table: Floats, values: Floats, out: Floats) -> bool:
    for group in range(len(values)):
        value = load(values, (group, 0))
        count = where(value == value, count_or(value, COUNT_LIMIT, -1.0), 0.0)
        if anywhere(count < 0.0):
            return False
        log_factorial = log_factorials(count, table, out[group, 0])
        for state in range(len(rates)):
            density = where(count > 0.0, count * log_rates[state], 0.0) - rates[state] - log_factorial
            store(out, (group, state, 0), where(value == value, density, 0.0))
    return True


@kernel
def _add_statistics(values: Floats, weights: Floats, out: Floats) -> None:
    for state in range(len(out)):
        total = events = pack(0.0)
        for group in range(len(values)):
            value, weight = load(values, (group, 0)), load(weights, (group, state, 0))
            total = where(value == value, total + weight, total)
            events = where(value == value, fma(weight, value, events), events)
        out[state, 0], out[state, 1] = lane_sum(total), lane_sum(events)


class Poisson(Emission):
    """Counts 0, 1, 2, ...

    Parameters
    ----------
    rates : (states,) array
        The mean count in each state. A rate of 0 gives only zeros.
    """

    family = "poisson"
    domains: ClassVar = {"rates": "positive"}

    def __init__(self, rates: ArrayLike) -> None:
        self._rates = finite_array("rates", rates, "states")
        require("rates", self._rates, (self._rates >= 0) & (self._rates <= COUNT_LIMIT), "from 0 to 2**53")
        self._log_rates = log_of(self._rates)

    @property
    def rates(self) -> Floats:
        return self._rates

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"rates": self._rates}

    @property
    def expects(self) -> str:
        return "a count: a whole number from 0"

    def accepts(self, values: Array) -> Array:
        return whole_below(values, COUNT_LIMIT)

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        return _fill_log_likelihood(self._rates, self._log_rates, LOG_FACTORIALS, values, out)

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        out = np.empty((len(self._rates), 2))
        _add_statistics(values, weights, out)
        return out

    def statistics_by_sample(self, values: Floats) -> Floats:
        return np.column_stack([~np.isnan(values), np.nan_to_num(values)])[:, None]

    def own_statistics(self) -> Floats:
        return np.column_stack([np.ones_like(self._rates), self._rates])

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        total, events = statistics.T
        return type(self)(np.divide(events, total, out=self._rates.copy(), where=total > 0))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        return rng.poisson(self._rates[states])

    def moments(self) -> tuple[Floats, Floats]:
        return self._rates, self._rates

    def spreads(self) -> Floats:
        return np.sqrt(self._rates + 1)

    def overlap(self, first: Ints, second: Ints) -> Floats:
        result: Floats = np.exp(-0.5 * (np.sqrt(self._rates[first]) - np.sqrt(self._rates[second])) ** 2)
        return result
