"""Running averages of the statistics, and the models that they give.

Two averages are kept. The *recent* one forgets with step k**-0.6 and steers the working model, which
therefore leaves a poor start quickly but is noisy. The *lasting* one weighs the whole stream, later parts
more, and gives the model that is reported. Each state counts k in its own visits, so a state that is
not visited forgets nothing.
"""

from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.statistics import Statistics
from leanhmm.learning.maximise import Rules, maximise
from leanhmm.models.checks import is_real
from leanhmm.models.hmm import HMM

_LASTING_POWER = 1.5  # Visit k has weight k**1.5: the early transient fades, and 64% of the information is used.
_LEAST_MEMORY = 10  # Visits that a state always remembers, for each state of the model.
_ANCHOR = 2.0  # The weight, in visits, of the start.


class Schedule(NamedTuple):
    """How fast the past is forgotten."""

    exponent: float = 0.6
    half_life: float | None = None

    def check(self) -> None:
        if not (is_real(self.exponent) and 0.5 <= self.exponent <= 1):
            raise InputError(f"step_exponent must be from 0.5 to 1, got {self.exponent!r}")
        if self.half_life is not None and not (is_real(self.half_life) and 1 <= self.half_life < np.inf):
            raise InputError(f"half_life must be a number of samples from 1, got {self.half_life!r}")

    @property
    def averages(self) -> bool:
        return self.half_life is None and self.exponent < 1


class Running(NamedTuple):
    """All statistics are expressed in the terms of `model`."""

    model: HMM
    anchor: Statistics  # Pseudo-counts from the start. They keep whatever it allows from becoming impossible.
    recent: Statistics
    lasting: Statistics
    visits: Floats  # Of the states as emitters, then as the origins of jumps.

    @classmethod
    def begin(cls, model: HMM, statistics: Statistics | None = None) -> "Running":
        """Start from a model, and from the statistics that it was fitted to if there are any."""
        own = Statistics(model.initial.copy(), model.transition.own_counts(), model.emission.own_statistics())
        statistics = statistics or own * 0.0
        return cls(model, own * _ANCHOR, statistics, statistics, _visits(model, statistics))

    def updated(
        self, new: Statistics, samples: int, schedule: Schedule, rules: Rules, resolution: float, *, revises: bool
    ) -> "Running":
        """Absorb the statistics of a block of observed samples, and move the working model.

        If `new` also `revises` earlier statistics, it can take away counts that have since faded.
        """
        old, gained = self.model, np.maximum(_visits(self.model, new), 0)
        visits, least = self.visits + gained, _LEAST_MEMORY * min(old.n_states, 50)
        recent = lasting = self.recent
        if schedule.half_life is not None:
            held = np.maximum(_visits(old, recent), 1e-300)
            recent = _faded(old, recent, np.clip(_LEAST_MEMORY / held, 0.5 ** (samples / schedule.half_life), 1))
        elif schedule.exponent < 1:
            recent = _faded(old, recent, np.exp(-gained / np.maximum(visits**schedule.exponent, least)))
            lasting = _faded(old, self.lasting, ((self.visits + 1) / (visits + 1)) ** _LASTING_POWER)
        recent, lasting = recent + new, lasting + new
        if revises:
            recent, lasting = recent.clipped(old.emission), lasting.clipped(old.emission)
        model = maximise(old, recent + _faded(old, self.anchor, _anchor_weights(visits)), rules, resolution)
        recent, lasting = (
            Statistics(part.initial, part.transition, model.emission.rebased(part.emission, old.emission))
            for part in (recent, lasting)
        )
        return Running(model, self.anchor, recent, lasting if schedule.averages else recent, visits)

    def estimate(self, rules: Rules, resolution: float) -> HMM:
        """Return the model to report."""
        anchor = _faded(self.model, self.anchor, np.minimum(_anchor_weights(self.visits), 0.05))
        return maximise(self.model, self.lasting + anchor, rules, resolution)


def _anchor_weights(visits: Floats) -> Floats:
    """Where EM is slow, even a slight pull towards the start would hold the model far from the truth."""
    return 1 / np.sqrt(1 + 0.25 * visits)


def _visits(model: HMM, statistics: Statistics) -> Floats:
    return np.concatenate(
        (model.emission.occupancy(statistics.emission), model.transition.departures(statistics.transition))
    )


def _faded(model: HMM, statistics: Statistics, factors: Floats) -> Statistics:
    n = len(statistics.initial)
    transition = statistics.transition * model.transition.per_count(factors[n:])
    return Statistics(statistics.initial, transition, statistics.emission * factors[:n, None])
