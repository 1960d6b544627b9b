"""Find a learner's start from the first samples of its stream."""

from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.inference.conditioning import BASELINE, LAGS, new_context
from leanhmm.inference.sequences import Stream
from leanhmm.inference.statistics import Statistics, expect
from leanhmm.learning.data import Data, missing_rows
from leanhmm.learning.families import proposals_for
from leanhmm.learning.maximise import Rules
from leanhmm.learning.running import Running
from leanhmm.learning.screening import spikes_among, without
from leanhmm.learning.search import QUICK, THOROUGH, Search
from leanhmm.learning.structured import Structure, StructuredSearch, with_lags
from leanhmm.models.emissions import Categorical
from leanhmm.models.hmm import HMM, generator

_LONGEST_GAP = 8  # A longer one is cut down to this, so that it cannot use up the buffer.


class Start(NamedTuple):
    running: Running
    state: Floats  # Of the filter, after the last sample.
    context: Floats | None = None


class WarmUp(NamedTuple):
    """The samples so far. The start is sought anew each time they have doubled, up to `limit`."""

    limit: int
    due: int  # The length at which the next search runs.
    values: Floats = np.empty(0)
    breaks: tuple[int, ...] = ()  # Where sequences begin.

    @classmethod
    def begin(cls, limit: int, n_states: int) -> "WarmUp":
        first = max(128, 32 * n_states)
        return cls(max(limit, first), first)

    def extended(self, values: Floats, breaks: tuple[int, ...]) -> "WarmUp":
        joined = np.concatenate((self.values.reshape(-1, *values.shape[1:]), values))
        starts = np.array([*self.breaks, *(len(self.values) + place for place in breaks)], np.int64)
        missing = missing_rows(joined)
        if missing.any():
            index = np.arange(len(joined))
            kept = index - np.maximum.accumulate(np.where(missing, -1, index)) <= _LONGEST_GAP
            joined, starts = joined[kept], np.unique(np.cumsum(np.append(0, kept))[starts])
        return self._replace(values=joined, breaks=tuple(starts.tolist()))

    def search(self, n_states: int, family: str, structure: Structure, seed: int, *, thorough: bool) -> Start:
        values = without(self.values, spikes_among(self.values) if family in ("gaussian", "poisson") else None)
        bounds = np.unique([0, *self.breaks, len(values)])
        data = Data([Stream(values, bounds)])
        if structure != Structure():
            n = len(structure.levels) if structure.levels else n_states
            search_all = StructuredSearch(n, family, structure, generator(seed), thorough=thorough)
            climb, baselines = search_all.run(data, Rules(frozenset(["initial"])), 100 if thorough else 10, 1e-7)
            model, context = climb.model, None
            stream = with_lags(data, model.emission.lags, baselines).streams[0]
            if model.needs_conditioning:
                context = new_context(model)
                context[BASELINE] = baselines[-1][-1] if baselines else 0.0
                context[LAGS:] = stream.values[-1, -2::-1] if model.emission.lags else []
                context = new_context(model, context) if len(values) in self.breaks else context
            outcome = expect(model, stream)
            return Start(Running.begin(model, outcome.total), outcome.log_filtered, context)
        search = Search(data, n_states, proposals_for(family), generator(seed))
        found = search.run(THOROUGH if thorough else QUICK, Rules(), 100 if thorough else 10, 1e-7)[0]
        model = search.loosened(found.model)
        outcome = expect(model, data.streams[0])
        return Start(Running.begin(model, outcome.total), outcome.log_filtered)


def with_more_symbols(running: Running, n_symbols: int) -> Running:
    """Return a categorical learner whose alphabet has grown."""
    model = running.model
    probs = model.emission.parameters["probs"]
    padding = (0, 0), (0, n_symbols - probs.shape[1])
    probs = np.pad(probs, padding, constant_values=1e-4 / n_symbols)
    emission = Categorical(probs / probs.sum(axis=1, keepdims=True))

    def padded(part: Statistics, value: float = 0.0) -> Statistics:
        return Statistics(part.initial, part.transition, np.pad(part.emission, padding, constant_values=value))

    return running._replace(
        model=HMM(model.transition, emission, model.initial),
        anchor=padded(running.anchor, 1e-2 / n_symbols),
        recent=padded(running.recent),
        lasting=padded(running.lasting),
    )
