"""What inference and learning need from an emission family."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Container
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.layout import padded
from leanhmm.compute.simd import WIDTH
from leanhmm.errors import InputError


def whole_below(values: Array, limit: float) -> Array:
    """Return whether each value is missing, or a whole number from 0 up to but not including `limit`."""
    accepted: Array = np.isnan(values) | ((values >= 0) & (values < limit) & (values == np.floor(values)))
    return accepted


def as_tile(rows: Floats, filler: float) -> Floats:
    """Return (samples, *shape) numbers as a (groups, *shape, WIDTH) tile."""
    whole = np.full((padded(len(rows)), *rows.shape[1:]), filler)
    whole[: len(rows)] = rows
    return np.ascontiguousarray(whole.reshape(-1, WIDTH, *rows.shape[1:]).swapaxes(1, -1))


class Emission(ABC):
    """The law of an observation given the state. Immutable.

    Kernels exchange tiles with a family: `values` is (groups, *shape, WIDTH) and per-state arrays are
    (groups, states, WIDTH). NaN in `values` is a missing observation.
    """

    family: ClassVar[str]
    domains: ClassVar[dict[str, str]] = {}  # Of the parameters that are not just real: "positive", "unit" or "simplex".

    @property
    def lags(self) -> int:
        """How many earlier samples an observation is read with."""
        return 0

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one observation: () or (features,)."""
        return ()

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Floats]:
        """The constructor's arguments, by name. The first axis of each is the state."""

    @property
    def n_states(self) -> int:
        return len(next(iter(self.parameters.values())))

    def take(self, states: Ints) -> Self:
        """Return the emission of the given states, in that order."""
        return self.with_parameters(**{name: values[states] for name, values in self.parameters.items()})

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's other arguments."""
        return {}

    def with_parameters(self, **changes: Any) -> Self:
        return type(self)(**(self.parameters | self.options | changes))

    @property
    def n_parameters(self) -> int:
        return sum(
            values.size - len(values) * (self.domains.get(name) == "simplex")
            for name, values in self.parameters.items()
        )

    def collapsed(self, statistics: Floats, resolution: float) -> Ints:
        """Return the states that are as narrow as learning allows."""
        return np.empty(0, np.int64)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Emission):
            return NotImplemented
        alike = (
            self.family == other.family
            and self.parameters.keys() == other.parameters.keys()
            and self.options == other.options
        )
        return alike and all(map(np.array_equal, self.parameters.values(), other.parameters.values()))

    def __hash__(self) -> int:
        return hash((self.family, self.n_states))

    def __reduce__(self) -> Any:
        return functools.partial(type(self), **self.parameters, **self.options), ()

    def __repr__(self) -> str:
        shown = (
            f"{name}={np.array2string(values, precision=4, separator=', ', threshold=40)}"
            for name, values in self.parameters.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def log_density(self, values: ArrayLike) -> Floats:
        """Return the (len(values), states) log-likelihoods of single observations."""
        flat = np.asarray(values, dtype=np.float64).reshape(-1, *self.shape)
        tile = as_tile(flat, np.nan)
        out = np.empty((len(tile), self.n_states, WIDTH))
        if not self.fill_log_likelihood(tile, out):
            place = np.unravel_index(np.argmin(self.accepts(flat)), flat.shape)
            raise InputError(f"the value {flat[place]:g} at index {place[0]} is not {self.expects}")
        return out.transpose(0, 2, 1).reshape(-1, self.n_states)[: len(flat)]

    @property
    @abstractmethod
    def expects(self) -> str:
        """What an observation must be, in words."""

    @abstractmethod
    def accepts(self, values: Array) -> Array:
        """Return whether each value is a possible observation, or missing."""

    @abstractmethod
    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        """Fill a tile with log-likelihoods, 0 for a missing value. Return whether all values were accepted."""

    @abstractmethod
    def statistics(self, values: Floats, weights: Floats) -> Floats:
        """Return the (states, k) weighted sufficient statistics of a tile. They add and scale."""

    def statistics_by_sample(self, values: Floats) -> Floats:
        """Return the (len(values), states or 1, k) statistics of single observations; 0 for a missing one."""
        weights = as_tile(np.ones((1, self.n_states)), 0.0)
        return np.array([self.statistics(as_tile(value[None], np.nan), weights) for value in values])

    def clipped(self, statistics: Floats) -> Floats:
        """Return the nearest statistics that data could have, where a revision took away too much."""
        return np.maximum(statistics, 0)

    @abstractmethod
    def own_statistics(self) -> Floats:
        """Return the statistics that one observation from each state has on average."""

    def occupancy(self, statistics: Floats) -> Floats:
        """Return each state's number of observations."""
        return statistics[:, 0]

    def rebased(self, statistics: Floats, gatherer: Self) -> Floats:
        """Express statistics that another emission gathered as this one would have gathered them. Linear."""
        return statistics

    @abstractmethod
    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        """Return the likeliest emission for the statistics. A state with no weight stays as it is.

        `resolution` is the distance between close but distinct observations; it bounds how narrow a state gets.
        Parameters named in `fixed` keep their values.
        """

    @abstractmethod
    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw one observation for each state given."""

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """Return each state's mean and variance. For symbols, those of each symbol's indicator."""

    def overlap(self, first: Ints, second: Ints) -> Floats:
        """Return the Bhattacharyya coefficient of pairs of states: 1 if they emit alike, 0 if never the same."""
        means, variances = (part.reshape(self.n_states, -1) for part in self.moments())  # As if they were normal.
        return np.exp(
            -0.25 * ((means[first] - means[second]) ** 2 / (variances[first] + variances[second] + 1e-300)).sum(axis=1)
        )

    def spreads(self) -> Floats | None:
        """Return how far from its level each state usually emits; None if values have no distance."""
        return None

    def levels(self) -> Floats:
        """Return the number by which fitted states are put in order."""
        return self.moments()[0].reshape(self.n_states, -1)[:, 0]


FAMILIES: dict[str, type[Emission]] = {}  # By the name that files use.
