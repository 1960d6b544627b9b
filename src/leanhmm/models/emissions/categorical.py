"""Symbols from a finite alphabet."""

from collections.abc import Container, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, log_of, normalised_rows
from leanhmm.compute.elementary import count_or
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.simd import WIDTH, anywhere, load, store, where
from leanhmm.compute.transpose import turn_picked
from leanhmm.errors import InputError
from leanhmm.models.checks import probability_rows
from leanhmm.models.emissions.base import Emission, whole_below


@inline
def _read_symbols(values: Floats, group: int, n_symbols: int, symbols: Array) -> bool:
    """Turn a group of values into table rows. Missing values get the row after the last symbol."""
    value = load(values, (group, 0))
    symbol = where(value == value, count_or(value, n_symbols, -1.0), n_symbols)
    store(symbols, (0,), where(symbol < 0.0, n_symbols, symbol))
    return not anywhere(symbol < 0.0)


@kernel
def _fill_log_likelihood(table: Floats, n: int, values: Floats, symbols: Array, out: Floats) -> bool:
    """`table` is (symbols, states) and `out` a tile, both flat."""
    for group in range(len(values)):
        if not _read_symbols(values, group, len(table) // n - 1, symbols):
            return False
        for lane in range(WIDTH):
            symbols[lane] *= n
        turn_picked(table, symbols, n, out, group * n * WIDTH)
    return True


@kernel
def _add_statistics(values: Floats, weights: Floats, symbols: Array, out: Floats) -> None:
    for group in range(len(values)):
        _read_symbols(values, group, len(out) - 1, symbols)
        for lane in range(WIDTH):
            for state in range(out.shape[1]):
                out[symbols[lane], state] += weights[group, state, lane]


class Categorical(Emission):
    """Symbols 0, 1, ..., n_symbols - 1.

    Parameters
    ----------
    probs : (states, symbols) array
        Each row is one state's distribution.
    symbols : list of str, optional
        Their names. Data is then given as these strings, with None or "" for a missing value.
    """

    family = "categorical"
    domains: ClassVar = {"probs": "simplex"}

    def __init__(self, probs: ArrayLike, symbols: Iterable[str] | None = None) -> None:
        self._probs = probability_rows("probs", probs, "states", "symbols")
        self.symbols = None if symbols is None else tuple(map(str, symbols))
        if self.symbols is not None and not len(set(self.symbols) - {""}) == len(self.symbols) == self.n_symbols:
            raise InputError(
                f"symbols must be {self.n_symbols} different strings, none empty, got {list(self.symbols)}"
            )
        self._table = np.zeros((self.n_symbols + 1, len(self._probs)))
        self._table[:-1] = log_of(self._probs).T

    @property
    def probs(self) -> Floats:
        return self._probs

    @property
    def n_symbols(self) -> int:
        return int(self._probs.shape[1])

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"probs": self._probs}

    @property
    def options(self) -> dict[str, Any]:
        return {} if self.symbols is None else {"symbols": self.symbols}

    @property
    def expects(self) -> str:
        return f"a symbol of this model, which has the symbols 0 to {self.n_symbols - 1}"

    def accepts(self, values: Array) -> Array:
        return whole_below(values, self.n_symbols)

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        return _fill_log_likelihood(
            self._table.ravel(), len(self._probs), values, np.empty(WIDTH, np.int64), out.ravel()
        )

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        out = np.zeros(self._table.shape)
        _add_statistics(values, weights, np.empty(WIDTH, np.int64), out)
        return out[:-1].T

    def statistics_by_sample(self, values: Floats) -> Floats:
        return (values[:, None, None] == np.arange(self.n_symbols)).astype(np.float64)

    def own_statistics(self) -> Floats:
        return self._probs

    def occupancy(self, statistics: Floats) -> Floats:
        totals: Floats = statistics.sum(axis=1)
        return totals

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        return self.with_parameters(probs=normalised_rows(statistics, self._probs))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        symbols = np.empty(len(states), np.int64)
        by_state = np.split(np.argsort(states, kind="stable"), np.cumsum(np.bincount(states))[:-1])
        for probs, times in zip(self._probs, by_state, strict=False):
            symbols[times] = rng.choice(self.n_symbols, len(times), p=probs)
        return symbols if self.symbols is None else np.array(self.symbols)[symbols]

    def moments(self) -> tuple[Floats, Floats]:
        return self._probs, self._probs * (1 - self._probs)

    def overlap(self, first: Ints, second: Ints) -> Floats:
        result: Floats = np.sqrt(self._probs[first] * self._probs[second]).sum(axis=1)
        return result

    def levels(self) -> Floats:
        return self._probs @ np.arange(self.n_symbols)
