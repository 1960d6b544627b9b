"""The expected statistics of a stream: the E-step of every learner."""

from dataclasses import dataclass

import numpy as np

from leanhmm.compute.arrays import Array, Floats
from leanhmm.compute.jit import kernel
from leanhmm.compute.simd import WIDTH, anywhere, has_flag, lane_sum, load, where
from leanhmm.inference.bands import FIRST, PADDING, Band, Tile
from leanhmm.inference.passes import Outcome, Sink, Smoothed, forward_backward
from leanhmm.inference.sequences import Stream
from leanhmm.models.emissions import Emission
from leanhmm.models.hmm import HMM


@dataclass(frozen=True, slots=True)
class Statistics:
    """Expected counts, in the forms that the transition and the emission chose. They add and scale."""

    initial: Floats
    transition: Floats
    emission: Floats

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.initial + other.initial, self.transition + other.transition, self.emission + other.emission
        )

    def clipped(self, emission: Emission) -> "Statistics":
        return Statistics(np.maximum(self.initial, 0), np.maximum(self.transition, 0), emission.clipped(self.emission))

    def __mul__(self, factor: float) -> "Statistics":
        return Statistics(self.initial * factor, self.transition * factor, self.emission * factor)


@kernel
def _sum_first_samples(marks: Array, probabilities: Floats, out: Floats) -> None:
    for group in range(len(marks)):
        mark = load(marks, (group, 0))
        starts = has_flag(where(has_flag(mark, PADDING), 0.0, mark), FIRST)
        if anywhere(starts):
            for state in range(len(out)):
                out[state] += lane_sum(where(starts, load(probabilities, (group, state, 0)), 0.0))


def expect(
    model: HMM,
    stream: Stream,
    log_start: Floats | None = None,
    filtered_sink: Sink | None = None,
    *,
    log_end: Floats | None = None,
) -> Outcome:
    """Return an outcome whose `total` is the stream's `Statistics`. See `forward_backward` for the options."""

    def collect(band: Band, tile: Tile, smoothed: Smoothed) -> Statistics:
        initial = np.zeros(len(model.initial))
        _sum_first_samples(tile.marks.reshape(-1, WIDTH), smoothed.probabilities, initial)
        return Statistics(
            initial,
            model.transition.count(smoothed.before, smoothed.after, in_logs=smoothed.in_logs),
            model.emission.statistics(tile.values, smoothed.probabilities),
        )

    return forward_backward(
        model, stream, collect, pairs=True, log_start=log_start, log_end=log_end, filtered_sink=filtered_sink
    )
