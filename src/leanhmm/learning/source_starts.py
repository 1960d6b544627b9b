"""Guesses at superposed sources, from their sum alone. Levels rise from state 0; the caller flips the signal."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.models.emissions import Gaussian, Poisson
from leanhmm.models.hmm import HMM


class SourceGuesses:
    """`levels` gives each state of a source the number of its level."""

    def __init__(self, values: Floats, levels: Ints, count: int, family: str, rng: np.random.Generator) -> None:
        self._values, self._levels, self._count, self._family, self._rng = values, levels, count, family, rng
        self._low, self._high = np.quantile(values, [5e-4, 1 - 5e-4])
        self._steps = np.abs(np.diff(values))
        self._span = float(self._high - self._low) or float(np.ptp(values)) or 1.0
        self._noise = max(float(np.median(self._steps)) / 0.95 if len(values) > 1 else 0.0, 1e-3 * self._span)

    def source(self, base: float, amplitude: float, share: float, noise: float) -> HMM:
        """Return a source that is open for `share` of the time. `base` and `noise` are the whole signal's."""
        levels, k = self._levels, len(self._levels)
        law = np.where(levels > 0, share, 1 - share) / np.bincount(levels > 0)[(levels > 0) * 1]
        # States of one level can be told apart only by their pace.
        pace = 0.15 * 0.15 ** np.array(
            [np.count_nonzero(levels[state + 1 :] == level) for state, level in enumerate(levels)]
        )
        matrix = np.outer(pace, law) * self._rng.uniform(0.9, 1.1, (k, k)) * (1 - np.eye(k))
        means = base / self._count + amplitude * levels
        emission = (
            Gaussian(means, noise / math.sqrt(self._count))
            if self._family == "gaussian"
            else Poisson(np.maximum(means, 0.02 * amplitude))
        )
        return HMM(matrix + np.diag(1 - matrix.sum(axis=1)), emission, law)

    def identical(self) -> Iterator[list[HMM]]:
        """Try spacings at which the histogram repeats, and those that fit some number of levels into its range."""
        top, values = self._count * int(self._levels.max()), self._values[:: len(self._values) // 4000 + 1]
        spacings = np.geomspace(self._span / (top + 6), self._span, 300)
        repeats = np.abs(np.exp(2j * np.pi * (values - self._low) / spacings[:, None]).mean(axis=1))
        peaks = np.flatnonzero((repeats[1:-1] > repeats[:-2]) & (repeats[1:-1] >= repeats[2:])) + 1
        seen = np.unique(np.geomspace(1, top, 7).round())
        guesses = [
            *spacings[peaks[np.argsort(-repeats[peaks])[:3]]],
            *(self._span / (seen + 1.3)),
            *(self._span / seen[-2:]),
        ]
        opens = np.arange(top + 1)
        for spacing in guesses:
            phase = np.angle(np.exp(2j * np.pi * (values - self._low) / spacing).mean()) / (2 * np.pi)
            first = self._low + spacing * phase
            bases = first + spacing * np.arange(
                np.ceil((values.mean() - first) / spacing) - top, (values.mean() - first) / spacing
            )
            noise, scored = min(self._noise, spacing / 3), []
            for base in bases[:: len(bases) // 30 + 1]:
                share = float(np.clip((values.mean() - base) / (top * spacing), 1e-3, 1 - 1e-3))
                logs = (
                    opens * math.log(share)
                    + (top - opens) * math.log1p(-share)
                    - gammaln(opens + 1)
                    - gammaln(top - opens + 1)
                )
                fits = logs - 0.5 * ((values[::4, None] - base - spacing * opens) / (spacing / 3)) ** 2
                scored.append((fits.max(axis=1).sum(), base, share))
            for _, base, share in sorted(scored, reverse=True)[:2]:
                yield [self.source(base, spacing, share, noise)]

    def one(self, base: float | None = None) -> HMM:
        """Return a random source whose step is one of the signal's larger jumps."""
        jumps = self._steps[self._steps > 3 * self._noise]
        amplitude = (
            self._rng.choice(jumps)
            if len(jumps) and self._rng.random() < 0.7
            else self._span * self._rng.uniform(0.1, 1.5) / self._count
        )
        base = self._low + self._noise if base is None else base
        share = float(np.clip((self._values.mean() - base) / self._span, 0.05, 0.6))
        return self.source(
            base, min(amplitude, self._span) / math.sqrt(self._levels.max()), share, self._noise + 0.03 * self._span
        )

    def distinct(self) -> Iterator[list[HMM]]:
        for _ in range(8 + 4 * self._count):
            yield [self.one() for _ in range(self._count)]
