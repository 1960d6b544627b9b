"""On-line EM, one block of samples at a time.

The working model changes only between blocks, and where blocks end depends on the data alone. So what is
learned does not depend on how the stream was cut into chunks.
"""

import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.inference.batch import probability_sink
from leanhmm.inference.sequences import Stream
from leanhmm.inference.statistics import Statistics, expect
from leanhmm.inference.streaming import Stepper
from leanhmm.learning.data import resolution_of
from leanhmm.learning.maximise import Rules
from leanhmm.learning.running import Running, Schedule
from leanhmm.learning.screening import Repeats, spikes_under, without
from leanhmm.learning.warm_up import WarmUp
from leanhmm.models.hmm import HMM

LONGEST_BLOCK = 1 << 16
_SHORTEST_BLOCK = 50  # A first update from fewer samples tends to merge the states for good.


class Settings(NamedTuple):
    n_states: int
    family: str
    rules: Rules
    schedule: Schedule
    finds_start: bool
    seed: int


@dataclass(slots=True)
class Progress:
    """All that changes in a learner. Only `block` is written in place, and only past `filled`.

    A shallow copy is therefore a snapshot, from which a failed update is undone.
    """

    running: Running | None  # None until there is a start.
    warm_up: WarmUp | None  # None once the state numbers have settled.
    n_samples: int = 0
    resolution: float = 0.0
    repeats: Repeats = field(default_factory=Repeats)
    block: Floats = field(default_factory=lambda: np.empty(0))
    filled: int = 0
    breaks: tuple[int, ...] = ()  # Where sequences begin inside the block.
    entry: Floats | None = None  # The filter's state before the block,
    state: Floats | None = None  # and after the latest sample. None at the start of a sequence.
    stepper: Stepper | None = None

    def filter(self) -> Stepper:
        """Return the filter of the working model."""
        assert self.running
        if self.stepper is None or self.stepper.model is not self.running.model:
            self.stepper = Stepper(self.running.model)
        return self.stepper

    def open_block(self, settings: Settings) -> None:
        size = LONGEST_BLOCK if self.running is None else _block_size(self.running, settings)
        if self.warm_up:
            size = min(size, max(self.warm_up.due - len(self.warm_up.values), _SHORTEST_BLOCK))
        self.block, self.filled, self.breaks, self.entry = np.empty(size), 0, (), self.state

    def close_block(self, settings: Settings, out: Floats | None = None, *, may_search: bool = True) -> None:
        """Learn from the samples in the block. If given, `out` receives their filtered probabilities."""
        values = self.block[: self.filled]
        screened = values
        if settings.family == "gaussian":
            self.repeats, stuck = self.repeats.after(values)
            screened = without(values, stuck)
            self.resolution = min(filter(None, (self.resolution, resolution_of(values[:256]))), default=0.0)
        if self.warm_up:
            self.warm_up = self.warm_up.extended(screened, self.breaks)
        if self.running:
            if "emission" not in settings.rules.fixed:
                screened = without(screened, spikes_under(self.running.model.emission, screened))
            if out is not None and screened is not values:
                out[:], out = self.filter().filter(self.entry, values, self.n_samples - self.filled)[0], None
            self._learn(screened, settings, out)
        if may_search and self.warm_up and len(self.warm_up.values) >= self.warm_up.due:
            self.search(settings, settle=self.warm_up.due == self.warm_up.limit)
        self.open_block(settings)

    def _learn(self, values: Floats, settings: Settings, out: Floats | None) -> None:
        assert self.running
        model, offset = self.running.model, self.n_samples - self.filled
        bounds = np.unique([0, *self.breaks, len(values)]) if self.breaks else np.array([0, len(values)])
        # The first piece may continue a sequence, and the others each begin one.
        outcome = expect(
            model,
            Stream.of(values[: bounds[1]], offset),
            self.filter().log_start(self.entry),
            None if out is None else probability_sink(model, out),
        )
        new: Statistics = outcome.total
        if self.entry is not None:
            new = Statistics(np.zeros_like(new.initial), new.transition, new.emission)
        if len(bounds) > 2:
            outcome = expect(model, Stream(values[bounds[1] :], bounds[1:] - bounds[1], None, offset + bounds[1]))
            new += outcome.total
        self.state = None if self.filled in self.breaks else outcome.log_filtered
        # Jumps inside a gap only echo the working model, and would crowd out what was really seen.
        if observed := len(values) - int(np.count_nonzero(np.isnan(values))):
            new = Statistics(new.initial, new.transition * (observed / len(values)), new.emission)
            self.running = self.running.updated(new, observed, settings.schedule, settings.rules, self.floor)

    @property
    def floor(self) -> float:
        # Coarser than in batch learning: a state that collapsed on a stream would never widen again.
        return 100 * self.resolution

    def search(self, settings: Settings, *, settle: bool) -> None:
        assert self.warm_up
        warm_up = self.warm_up
        self.running, state = warm_up.search(settings.n_states, settings.family, settings.seed, thorough=settle)
        self.state = None if len(warm_up.values) in warm_up.breaks else state
        self.warm_up = None if settle else warm_up._replace(due=min(2 * warm_up.due, warm_up.limit))

    def caught_up(self, settings: Settings) -> "Progress":
        """Return a copy that has learned from the unfinished block too."""
        other = copy.copy(self)
        if other.filled:
            other.close_block(settings, may_search=False)
        return other

    def snapshot(self, settings: Settings) -> HMM:
        other = self.caught_up(settings)
        if other.running is None:
            other.search(settings, settle=False)
        assert other.running
        return other.running.estimate(settings.rules, other.floor)


def _block_size(running: Running, settings: Settings) -> int:
    """Return a share of the samples seen. The more the states overlap, the more updates EM needs."""
    emission, n = running.model.emission, len(running.model.initial)
    order = np.argsort(emission.levels())
    overlap = emission.overlap(order[:-1], order[1:]).max(initial=0.0)
    size = min(max(0.9 * (1 - overlap) ** 2, 1 / 64), 1 / 4) * running.visits[:n].sum()
    if settings.schedule.half_life is not None:
        size = min(size, settings.schedule.half_life / 8)
    return int(min(max(size, _SHORTEST_BLOCK), LONGEST_BLOCK))
