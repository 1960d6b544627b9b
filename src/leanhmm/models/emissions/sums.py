"""The sum of independent sources' outputs. Learning keeps it a sum.

States of one source that have the same level go on sharing it, and likewise for the noise.
"""

import functools
from collections.abc import Container, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.models.emissions.base import Emission
from leanhmm.models.emissions.gaussian import NARROWEST, Gaussian
from leanhmm.models.emissions.poisson import Poisson
from leanhmm.models.transitions.copies import occupations

_INNER_STEPS = 12


class Sum:
    """What sums of any family share. `parts` are the sources' emissions."""

    parts: tuple[Any, ...]
    copies: tuple[int, ...]

    def _tables(self) -> list[Ints]:
        return [occupations(copies, part.n_states) for part, copies in zip(self.parts, self.copies, strict=True)]

    def totals(self, values: Sequence[Floats]) -> Floats:
        """Return for each joint state the sum over all copies of a number that each source's state has."""
        terms = (table @ each for table, each in zip(self._tables(), values, strict=True))
        return functools.reduce(lambda left, right: np.add.outer(left, right).ravel(), terms)

    def tied(self, values: Sequence[Floats]) -> tuple[scipy.sparse.csr_array, Floats, list[Ints]]:
        """Return how often each joint state holds each distinct value, those values, and each source state's."""
        distinct, groups, columns, used = [], [], [], 0
        sizes = [len(table) for table in self._tables()]
        small = np.prod(sizes) <= 4096  # Then a sparse matrix costs more to make than it saves.
        for axis, (table, each) in enumerate(zip(self._tables(), values, strict=True)):
            unique, group = np.unique(each, return_inverse=True)
            digit = np.arange(np.prod(sizes)) // np.prod(sizes[axis + 1 :], dtype=int) % sizes[axis]
            counts = table @ np.eye(len(unique))[group]
            columns.append((counts if small else scipy.sparse.csr_array(counts))[digit])
            distinct.append(unique)
            groups.append(used + group)
            used += len(unique)
        return np.hstack(columns) if small else scipy.sparse.hstack(columns, "csr"), np.concatenate(distinct), groups

    @property
    def n_parameters(self) -> int:
        return sum(len(np.unique(values)) for part in self.parts for values in part.parameters.values())

    def __reduce__(self) -> Any:
        return type(self), (self.parts, self.copies)


class GaussianSum(Sum, Gaussian):
    def __init__(self, parts: Sequence[Gaussian], copies: Sequence[int]) -> None:
        self.parts, self.copies = tuple(parts), tuple(copies)
        self._unit = max(part.stds.max() for part in parts)  # Variances are kept in its square, to stay in range.
        self._variances = [(part.stds / self._unit) ** 2 for part in parts]
        super().__init__(
            self.totals([part.means for part in parts]), self._unit * np.sqrt(self.totals(self._variances))
        )

    def take(self, states: Ints) -> Any:
        return Gaussian(self.means[states], self.stds[states])

    @functools.cached_property
    def _levels(self) -> tuple[scipy.sparse.csr_array, Floats, list[Ints]]:
        return self.tied([part.means for part in self.parts])

    def design(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self._levels[0])

    def moved(self, step: Floats, std: float) -> Self:
        _, levels, groups = self._levels
        return type(self)(
            [Gaussian((levels + step)[group], std / np.sqrt(sum(self.copies))) for group in groups], self.copies
        )

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        design, levels, groups = self._levels
        total, linear, square = statistics.T
        scales = np.sqrt(2) * self.stds / self._unit  # Of the statistics' distances.
        step = np.zeros(len(levels))
        if "means" not in fixed:  # The least change, which leaves alone what the sum cannot show.
            normal = design.T @ (design * (total / scales**2)[:, None]) @ np.eye(len(levels))  # Dense either way.
            step = np.linalg.lstsq(normal, design.T @ (linear / scales), rcond=1e-12)[0]
        stds = [part.stds for part in self.parts]
        if "stds" not in fixed:
            shift = design @ step
            squares = np.maximum(scales**2 * square - 2 * shift * scales * linear + shift**2 * total, 0)
            shares, variances, owners = self.tied(self._variances)
            floor = np.minimum((NARROWEST * resolution / self._unit) ** 2, variances) + 1e-200
            for _ in range(_INNER_STEPS):  # Each raises the likelihood, and there is no closed form.
                joint = shares @ variances
                expected = shares.T @ (total / joint)
                ratio = np.divide(
                    shares.T @ (squares / joint / joint), expected, out=np.ones_like(expected), where=expected > 0
                )
                variances = np.maximum(variances * np.sqrt(ratio), floor)
            stds = [self._unit * np.sqrt(variances[group]) for group in owners]
        levels = levels + self._unit * step
        return type(self)(
            [Gaussian(levels[group], each) for group, each in zip(groups, stds, strict=True)], self.copies
        )


class PoissonSum(Sum, Poisson):
    def __init__(self, parts: Sequence[Poisson], copies: Sequence[int]) -> None:
        self.parts, self.copies = tuple(parts), tuple(copies)
        super().__init__(self.totals([part.rates for part in parts]))

    def take(self, states: Ints) -> Any:
        return Poisson(self.rates[states])

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        design, rates, groups = self.tied([part.rates for part in self.parts])
        exposure = design.T @ statistics[:, 0]
        for _ in range(_INNER_STEPS):  # Share out each state's events among its sources.
            events = rates * (design.T @ (statistics[:, 1] / np.maximum(design @ rates, 1e-290)))
            rates = np.divide(events, exposure, out=rates, where=exposure > 0)
        return type(self)([Poisson(rates[group]) for group in groups], self.copies)


def summed(parts: Sequence[Emission], copies: Sequence[int]) -> Emission:
    kind: Any = GaussianSum if isinstance(parts[0], Gaussian) else PoissonSum
    return kind(parts, copies)
