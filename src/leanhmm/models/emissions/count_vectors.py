"""Vectors of counts: independent Poisson ones, or those of a fixed number of draws."""

import math
from collections.abc import Container
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, aligned_empty, log_of, normalised_rows
from leanhmm.compute.elementary import count_or
from leanhmm.compute.jit import kernel
from leanhmm.compute.products import add_inner_products, multiply
from leanhmm.compute.simd import WIDTH, anywhere, load, pack, store, where
from leanhmm.errors import InputError
from leanhmm.models.checks import finite_array, probability_rows, require, whole_number
from leanhmm.models.emissions.base import Emission, whole_below
from leanhmm.models.emissions.poisson import COUNT_LIMIT, LOG_FACTORIALS, log_factorials

_NEVER = -1e290  # For the logarithm of 0, since a count of 0 times minus infinity is NaN.


@kernel
def _read_counts(values: Floats, together: bool, out: Floats) -> bool:
    """Write the counts, then whether each was seen. If they go `together`, one gap makes all missing."""
    d = values.shape[1]
    for group in range(len(values)):
        complete = pack(1.0)
        for feature in range(d if together else 0):
            value = load(values, (group, feature, 0))
            complete = where(value == value, complete, 0.0)
        for feature in range(d):
            value = load(values, (group, feature, 0))
            count = where(value == value, count_or(value, COUNT_LIMIT, -1.0), 0.0)
            if anywhere(count < 0.0):
                return False
            store(out, (group, feature, 0), count * complete)
            if not together:
                store(out, (group, d + feature, 0), where(value == value, 1.0, 0.0))
    return True


@kernel
def _fill_log_likelihood(terms: Floats, table: Floats, counts: Floats, d: int, row: Floats, out: Floats) -> None:
    for group in range(len(counts)):
        multiply(terms, counts[group], out[group], False)
        shared = total = pack(0.0)
        for feature in range(d):
            total += load(counts, (group, feature, 0))
            shared -= log_factorials(load(counts, (group, feature, 0)), table, row)
        if counts.shape[1] == d:
            shared += log_factorials(total, table, row)
        for state in range(len(terms)):
            density = load(out, (group, state, 0))
            store(out, (group, state, 0), where(density > 0.5 * _NEVER, density + shared, -math.inf))


@kernel
def _add_statistics(weights: Floats, counts: Floats, out: Floats) -> None:
    add_inner_products(weights, counts, out, False)


class _Counts(Emission):
    """The log-likelihood is linear in the counts, and in whether each was seen."""

    _terms: Floats
    _together: ClassVar[bool]

    @property
    def expects(self) -> str:
        return "a count: a whole number from 0"

    def accepts(self, values: Array) -> Array:
        return whole_below(values, COUNT_LIMIT)

    def _counts(self, values: Floats) -> Floats | None:
        counts = aligned_empty(len(values), self._terms.shape[1], WIDTH)
        return counts if _read_counts(values, self._together, counts) else None

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        if (counts := self._counts(values)) is not None:
            _fill_log_likelihood(self._terms, LOG_FACTORIALS, counts, self.shape[0], np.empty(WIDTH), out)
        return counts is not None

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        out, counts = np.zeros(np.add(self._terms.shape, 1)), self._counts(values)
        assert counts is not None
        _add_statistics(weights, counts, out)
        return out[:-1, :-1]


class MultivariatePoisson(_Counts):
    """Counts that are independent given the state, with (states, features) `rates`. Any may be NaN."""

    family = "multivariate_poisson"
    domains: ClassVar = {"rates": "positive"}
    _together = False

    def __init__(self, rates: ArrayLike) -> None:
        self.rates = finite_array("rates", rates, "states", "features")
        require("rates", self.rates, (self.rates >= 0) & (self.rates <= COUNT_LIMIT), "from 0 to 2**53")
        self._terms = np.hstack([np.maximum(log_of(self.rates), _NEVER), -self.rates])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rates.shape[1:]

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"rates": self.rates}

    def own_statistics(self) -> Floats:
        return np.hstack([self.rates, np.ones_like(self.rates)])

    def occupancy(self, statistics: Floats) -> Floats:
        return statistics[:, self.shape[0] :].mean(axis=1)

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        events, seen = np.hsplit(statistics, 2)
        return type(self)(np.divide(events, seen, out=self.rates.copy(), where=seen > 0))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rates[states])

    def moments(self) -> tuple[Floats, Floats]:
        return self.rates, self.rates


class Multinomial(_Counts):
    """How often each category came up, with (states, categories) `probs`. A row with a NaN is missing.

    Each row's total is taken as given. `trials` is the total that `sample` draws.
    """

    family = "multinomial"
    domains: ClassVar = {"probs": "simplex"}
    _together = True

    def __init__(self, probs: ArrayLike, trials: int | None = None) -> None:
        self.probs = probability_rows("probs", probs, "states", "categories")
        self.trials = None if trials is None else whole_number("trials", trials, 1)
        self._terms = np.maximum(log_of(self.probs), _NEVER)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.probs.shape[1:]

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"probs": self.probs}

    @property
    def options(self) -> dict[str, Any]:
        return {"trials": self.trials}

    def own_statistics(self) -> Floats:
        return self.probs * (self.trials or 1)

    def occupancy(self, statistics: Floats) -> Floats:
        return statistics.sum(axis=1) / (self.trials or 1)

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        return self.with_parameters(probs=normalised_rows(statistics, self.probs))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        if self.trials is None:
            raise InputError("sampling a Multinomial needs its trials=")
        return rng.multinomial(self.trials, self.probs[states])

    def moments(self) -> tuple[Floats, Floats]:
        return self.own_statistics(), self.own_statistics() * (1 - self.probs)
