"""An approximate filter for more sources than the joint state can hold.

The joint law is lumped onto each source in turn, and kept as the product of those marginals. A step then needs
the density of the sum given each state of each source. That is a convolution over all the other sources, and so
a product of characteristic functions.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import padded
from leanhmm.compute.simd import WIDTH, Number, lane_sum, load, pack, store
from leanhmm.errors import InputError
from leanhmm.inference.sequences import Stream, as_series
from leanhmm.models.emissions import Gaussian
from leanhmm.models.hmm import HMM
from leanhmm.models.superposition import checked_sources, superpose

_MOST_FREQUENCIES = 1 << 16
_NUMBERS_AT_ONCE = 1 << 18


@inline
def _times(a: Floats, b: Floats, first: int) -> tuple[Number, Number]:
    """Multiply packs of two complex arrays, whose rows are the real and the imaginary part."""
    p, q, r, s = load(a, (0, first)), load(a, (1, first)), load(b, (0, first)), load(b, (1, first))
    return p * r - q * s, p * s + q * r


@inline
def _multiply(a: Floats, b: Floats, out: Floats) -> None:
    for first in range(0, out.shape[1], WIDTH):
        real, imaginary = _times(a, b, first)
        store(out, (0, first), real)
        store(out, (1, first), imaginary)


@kernel
def _advance(
    bounds: Ints, matrices: Floats, waves: Floats, probes: Floats, law: Floats, work: Floats, out: Floats
) -> None:
    """`law` is the prediction for the next sample. `probes` turn a characteristic function into its density there."""
    count = len(bounds) - 1
    mixtures, before = work[:count], work[count:]
    for step in range(len(out)):
        for source in range(count):
            for part in range(2):
                for first in range(0, waves.shape[2], WIDTH):
                    total = pack(0.0)
                    for state in range(bounds[source], bounds[source + 1]):
                        total += load(waves, (state, part, first)) * law[state]
                    store(mixtures, (source, part, first), total)
            if source:
                _multiply(before[source - 1], mixtures[source], before[source])
            else:
                _multiply(before[count], mixtures[0], before[0])
        after, others, entry = probes[step], before[count + 1], len(matrices)
        for source in range(count - 1, -1, -1):
            _multiply(before[source - 1] if source else before[count], after, others)
            _multiply(after, mixtures[source], after)
            low, high, mass = bounds[source], bounds[source + 1], 0.0
            for state in range(low, high):
                density = pack(0.0)
                for first in range(0, waves.shape[2], WIDTH):
                    density += _times(others, waves[state], first)[0]
                out[step, state] = law[state] * max(lane_sum(density), 1e-13)  # Less is rounding.
                mass += out[step, state]
            entry -= (high - low) ** 2
            for state in range(low, high):
                out[step, state] /= mass
                law[state] = 0.0
            for origin in range(high - low):
                for state in range(high - low):
                    law[low + state] += out[step, low + origin] * matrices[entry + origin * (high - low) + state]


class ApproximateFilter:
    """Filters the sum of many sources, at a cost that grows only with their number. It takes what `superpose` does.

    It forgets how the sources depend on each other given the data, so it errs where their levels are easy to confuse.
    """

    def __init__(self, sources: Sequence[HMM] | HMM, copies: Sequence[int] | int | None = None) -> None:
        groups = [superpose(source, count) for source, count in zip(*checked_sources(sources, copies), strict=True)]
        self._emission, self.n_samples = groups[0].emission, 0
        self._bounds = np.cumsum([0, *(group.n_states for group in groups)])
        self._matrices = np.concatenate([group.transition.toarray() for group in groups], axis=None)
        self._initial = np.concatenate([group.initial for group in groups])
        self._levels, variances = np.hstack([group.emission.moments() for group in groups])
        extremes = (np.minimum, np.maximum)
        (low, high), (least, most) = (
            [each.reduceat(values, self._bounds[:-1]).sum() for each in extremes]
            for values in (self._levels, variances)
        )
        self._range = low - 6 * math.sqrt(least), high + 6 * math.sqrt(most) + 6 * (self._emission.family == "poisson")
        period = self._range[1] - self._range[0] + 8 * math.sqrt(most)
        gaussian = isinstance(self._emission, Gaussian)
        count = 8 / math.sqrt(least) * period / (2 * math.pi) if gaussian else period / 2 + 1
        if count > _MOST_FREQUENCIES:
            raise InputError(
                f"the sum ranges over {period:.3g}, which is too wide for its least noise: widen the narrowest states"
            )
        count = padded(math.ceil(count))
        self._frequencies = np.arange(count) * (2 * math.pi / (period if gaussian else 2 * count - 1))
        levels = self._levels[:, None]
        waves = np.exp(
            1j * levels * self._frequencies - variances[:, None] * self._frequencies**2 / 2
            if gaussian
            else levels * np.expm1(1j * self._frequencies)
        )
        self._waves, self._law = np.stack([waves.real, waves.imag], axis=1), self._initial.copy()

    def update(self, chunk: ArrayLike) -> list[Floats]:
        """Return each source's (len(chunk), states) filtered probabilities; for copies, those of their counts."""
        values = as_series(chunk, "chunk")
        Stream.of(values, self.n_samples).check(self._emission)
        out, count = np.empty((len(values), len(self._law))), len(self._frequencies)
        work, size = np.zeros((2 * len(self._bounds), 2, count)), max(_NUMBERS_AT_ONCE // count, 1)
        work[-2, 0] = 1
        for first in range(0, len(values), size):
            piece = np.clip(values[first : first + size], *self._range)
            angles = -np.outer(np.round(piece) if self._emission.family == "poisson" else piece, self._frequencies)
            probes = np.nan_to_num(np.stack([np.cos(angles), np.sin(angles)], axis=1))  # A missing value gives 0.
            probes[:, 0, 0] /= 2
            _advance(self._bounds, self._matrices, self._waves, probes, self._law, work, out[first : first + size])
        self.n_samples += len(values)
        return np.hsplit(out, self._bounds[1:-1])

    def separate(self, chunk: ArrayLike) -> Floats:
        """As `update`, but return the (len(chunk), sources) expected level of each source."""
        levels = np.split(self._levels, self._bounds[1:-1])
        return np.column_stack([law @ each for law, each in zip(self.update(chunk), levels, strict=True)])

    def new_sequence(self) -> None:
        """Mark a break: the next sample starts from the sources' initial laws."""
        self._law = self._initial.copy()
