"""On-line EM, one block of samples at a time.

The working model changes only between blocks, and where blocks end depends on the data alone. So what is
learned does not depend on how the stream was cut into chunks.
"""

import copy
import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.inference.conditioning import live, new_context
from leanhmm.inference.forward_only import Carry
from leanhmm.inference.passes import probability_sink
from leanhmm.inference.sequences import Stream
from leanhmm.inference.statistics import Statistics, expect
from leanhmm.inference.streaming import Stepper, predicted
from leanhmm.learning.data import missing_rows, resolution_of
from leanhmm.learning.maximise import Rules
from leanhmm.learning.methods import Method
from leanhmm.learning.pace import FIRST_BLOCK, LONGEST_BLOCK, Pace
from leanhmm.learning.running import Running, Schedule
from leanhmm.learning.screening import Repeats, spikes_under, without
from leanhmm.learning.structured import Structure
from leanhmm.learning.warm_up import WarmUp
from leanhmm.models.hmm import HMM


class Settings(NamedTuple):
    n_states: int
    family: str
    method: Method
    rules: Rules
    schedule: Schedule
    finds_start: bool
    seed: int
    structure: Structure
    symbols: tuple[str, ...] | None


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
    carry: Carry | None = None  # Of the paper's methods, before the block.
    entry_context: Floats | None = None  # For autoregression or drift: before the block,
    context: Floats | None = None  # and after the latest sample.
    pace: Pace = field(default_factory=Pace)
    stepper: Stepper | None = None

    def filter(self) -> Stepper:
        """Return the filter of the working model."""
        assert self.running
        if self.stepper is None or self.stepper.model is not self.running.model:
            self.stepper = Stepper(self.running.model)
        return self.stepper

    def open_block(self, settings: Settings) -> None:
        size = LONGEST_BLOCK
        if self.running:
            size = self.pace.block_size(self.running, settings.schedule, per_sample=settings.method.name != "block")
        if self.warm_up:
            size = min(size, max(self.warm_up.due - len(self.warm_up.values), FIRST_BLOCK))
        self.block, self.filled, self.breaks, self.entry = np.empty((size, *self.block.shape[1:])), 0, (), self.state

        self.entry_context = self.context

    def close_block(self, settings: Settings, out: Floats | None = None, *, may_search: bool = True) -> None:
        """Learn from the samples in the block. If given, `out` receives their filtered probabilities."""
        values = self.block[: self.filled]
        screened = values
        if settings.family == "gaussian" and not settings.rules.fixed >= {"transition", "emission"}:
            self.repeats, stuck = self.repeats.after(values)
            screened = without(values, stuck)
            self.resolution = min(filter(None, (self.resolution, resolution_of(values[:256]))), default=0.0)
        if self.warm_up:
            self.warm_up = self.warm_up.extended(screened, self.breaks)
        if self.running:
            if self.entry_context is not None:
                screened = self._conditioned(screened)
            elif "emission" not in settings.rules.fixed:
                screened = without(screened, spikes_under(self.running.model.emission, screened))
            if out is not None and (screened is not values or settings.method.name != "block"):
                out[:], self.state, _ = self.filter().filter(self.entry, values, self.n_samples - self.filled)
                out = None
            self._learn(screened, settings, out)
        if may_search and self.warm_up and len(self.warm_up.values) >= self.warm_up.due:
            self.search(settings, settle=self.warm_up.due == self.warm_up.limit)
        self.open_block(settings)

    def _conditioned(self, values: Floats) -> Floats:
        """Condition the block's samples again, as was done when they arrived."""
        assert self.running
        assert self.entry_context is not None
        model, context, pieces = self.running.model, self.entry_context, []
        for start, stop in itertools.pairwise(sorted({0, *self.breaks, len(values)})):
            piece, context = live(
                model, new_context(model, context) if start in self.breaks else context, values[start:stop]
            )
            pieces.append(piece)
        return np.concatenate(pieces)

    def _learn(self, values: Floats, settings: Settings, out: Floats | None) -> None:
        assert self.running
        old, by_blocks = self.running.model, settings.method.name == "block"
        bounds = np.unique([0, *self.breaks, len(values)]) if self.breaks else np.array([0, len(values)])
        new = self._smooth(old, values, bounds, out) if by_blocks else self._gather(values, bounds, settings.method)
        if self.filled in self.breaks:
            self.state = self.carry = None
        if observed := len(values) - int(np.count_nonzero(missing_rows(values))):
            if observed < len(values) and "transition" not in settings.rules.fixed:
                # Jumps inside a gap only echo the working model, and would crowd out what was really seen.
                new = Statistics(new.initial, new.transition * (observed / len(values)), new.emission)
            schedule, rules = settings.schedule, settings.rules
            self.running = self.running.updated(new, observed, schedule, rules, self.floor, revises=not by_blocks)
            self.pace = self.pace.after(old, self.running, len(values))
            self.carry = self.carry and self.carry.rebased(self.running.model.emission, old.emission)

    def _smooth(self, model: HMM, values: Floats, bounds: Ints, out: Floats | None) -> Statistics:
        """Smooth the block on its own. A later sample would make its statistics sharper, but not less biased."""
        offset = self.n_samples - self.filled
        # The first piece may continue a sequence, and the others each begin one.
        log_start = None if self.entry is None else predicted(model, self.entry)
        sink = None if out is None else probability_sink(model, out)
        outcome = expect(model, Stream.of(values[: bounds[1]], offset), log_start, sink)
        new: Statistics = outcome.total
        if self.entry is not None:
            new = Statistics(np.zeros(len(new.initial)), new.transition, new.emission)
        if len(bounds) > 2:
            outcome = expect(model, Stream(values[bounds[1] :], bounds[1:] - bounds[1], None, offset + bounds[1]))
            new += outcome.total
        self.state = outcome.log_filtered
        return new

    def _gather(self, values: Floats, bounds: Ints, method: Method) -> Statistics:
        assert self.running
        total = self.running.anchor * 0.0
        for start, stop in itertools.pairwise(bounds.tolist()):
            carry, offset = None if start in self.breaks else self.carry, self.n_samples - self.filled + start
            new, self.carry = method.gather(self.running, values[start:stop], carry, offset)
            total += new
        return total

    @property
    def floor(self) -> float:
        # Coarser than in batch learning: a state that collapsed on a stream would never widen again.
        return 100 * self.resolution

    def search(self, settings: Settings, *, settle: bool) -> None:
        assert self.warm_up
        warm_up = self.warm_up
        n, family, structure = settings.n_states, settings.family, settings.structure
        self.running, state, self.context = warm_up.search(n, family, structure, settings.seed, thorough=settle)
        self.state = None if len(warm_up.values) in warm_up.breaks else state
        self.pace = Pace(len(warm_up.values) / 4)
        self.carry = None if self.state is None else Carry(self.state)
        self.warm_up = None if settle else warm_up._replace(due=min(2 * warm_up.due, warm_up.limit))

    def caught_up(self, settings: Settings) -> "Progress":
        """Return a copy that has learned from the unfinished block too."""
        other = copy.copy(self)
        other.stepper = None  # Its buffers are not ours to use: another thread may be updating.
        if other.filled:
            other.close_block(settings, may_search=False)
        return other

    def snapshot(self, settings: Settings) -> "Progress":
        """As `caught_up`, and sure to have a model."""
        other = self.caught_up(settings)
        if other.running is None:
            other.search(settings, settle=False)
        return other
