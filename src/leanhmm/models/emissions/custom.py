"""A base for emission families that users write in plain numpy."""

from abc import abstractmethod
from collections.abc import Container
from typing import Any, Self

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.simd import WIDTH
from leanhmm.errors import InputError
from leanhmm.models.emissions.base import FAMILIES, Emission


class CustomEmission(Emission):
    """Give a subclass a `family` name, `parameters`, `logpdf`, `features` and `maximise`; `sample` is optional.

    The methods never see a missing value. The constructor must take `parameters` as keywords.
    """

    def __init_subclass__(cls) -> None:
        cls.family = cls.__dict__.get("family", cls.__name__.lower())
        if issubclass(FAMILIES.get(cls.family, cls), CustomEmission):
            FAMILIES[cls.family] = cls

    @abstractmethod
    def logpdf(self, y: Floats) -> Floats:
        """Return the (len(y), states) log-densities."""

    @abstractmethod
    def features(self, y: Floats) -> Floats:
        """Return the (len(y), k) sufficient statistics."""

    @abstractmethod
    def maximise(self, averages: Floats) -> dict[str, Any]:
        """Return the likeliest parameters for each state's (states, k) average of the features."""

    @property
    def expects(self) -> str:
        return "a finite number (NaN marks a missing value)"

    def accepts(self, values: Array) -> Array:
        return ~np.isinf(values)

    def _rows(self, values: Floats) -> tuple[Floats, Array]:
        rows = values.swapaxes(1, -1).reshape(-1, *self.shape)
        seen = np.flatnonzero(~np.isnan(rows).reshape(len(rows), -1).any(axis=1))
        return rows[seen], seen

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        rows, seen = self._rows(values)
        if not self.accepts(rows).all():
            return False
        logs = np.asarray(self.logpdf(rows))
        if logs.shape != (len(rows), self.n_states) or not np.all(logs < np.inf):
            raise InputError(f"{type(self).__name__}.logpdf must return a (samples, states) array without NaN or +inf")
        out.fill(0)
        out[seen // WIDTH, :, seen % WIDTH] = logs
        return True

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        rows, seen = self._rows(values)
        return weights[seen // WIDTH, :, seen % WIDTH].T @ np.column_stack([np.ones(len(rows)), self.features(rows)])

    def own_statistics(self) -> Floats:
        return np.zeros((self.n_states, 1 + np.shape(self.features(np.empty((0, *self.shape))))[1]))

    def clipped(self, statistics: Floats) -> Floats:
        return np.where(statistics[:, :1] > 0, statistics, 0.0)

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        if not (visited := statistics[:, 0] > 1e-8).any():
            return self
        rows, old = statistics[np.where(visited, np.arange(len(visited)), visited.argmax())], self.parameters
        new = self.maximise(rows[:, 1:] / rows[:, :1]).items()
        return self.with_parameters(
            **{
                name: np.where(visited, np.transpose(values), old[name].T).T
                for name, values in new
                if name not in fixed
            }
        )

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        raise InputError(f"{type(self).__name__} has no sample(states, rng) method")

    def moments(self) -> tuple[Floats, Floats]:
        raise InputError(f"{type(self).__name__} has no moments() method")

    def levels(self) -> Floats:
        return np.arange(self.n_states, dtype=np.float64)

    def overlap(self, first: Ints, second: Ints) -> Floats:
        return np.full(len(first), 0.5)
