"""Estimates for a live feed that may wait a fixed number of samples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.compute.simd import WIDTH
from leanhmm.errors import ImpossibleDataError, InputError
from leanhmm.inference.bands import Band
from leanhmm.inference.batch import run_smoother
from leanhmm.inference.passes import log_filter, probability_sink
from leanhmm.inference.seams import settle
from leanhmm.inference.sequences import Stream, as_series
from leanhmm.inference.streaming import predicted
from leanhmm.inference.symbols import encoded
from leanhmm.inference.viterbi import extended
from leanhmm.models.checks import whole_number
from leanhmm.models.hmm import HMM, require_steady
from leanhmm.models.transitions.lumped import block_indicator

_NUMBERS_AT_ONCE = 1 << 20
_LONGEST_WAIT = 1_000_000


def _checked_wait(name: str, samples: int) -> int:
    if (samples := whole_number(name, samples, 0)) > _LONGEST_WAIT:
        raise InputError(f"{name} may be up to {_LONGEST_WAIT:,} samples, got {samples:,}")
    return samples


class FixedLagSmoother:
    """Gives the law of each state given the samples up to `lag` later. A sample costs about `lag` filter steps."""

    def __init__(self, model: HMM, lag: int) -> None:
        self.model, self.lag = require_steady(model, "delayed decoding"), _checked_wait("lag", lag)
        self.n_samples = 0
        self._gather = block_indicator(model.transition.blocks)
        self._begin()

    def _begin(self) -> None:
        self._state: Floats | None = None
        # Of the samples that wait.
        self._values, self._log_filtered = (
            np.empty((0, *self.model.emission.shape)),
            np.empty((0, len(self.model.initial))),
        )

    def update(self, chunk: ArrayLike) -> Floats:
        """Return the (samples, n_states) rows whose wait is over. After an error, the smoother is unchanged."""
        new = as_series(encoded(chunk, self.model.symbols), "chunk", self.model.emission.shape)
        if not len(new):
            return np.empty((0, self.model.n_states))
        logs = log_filter(self.model, Stream.of(new, self.n_samples), predicted(self.model, self._state))
        values, logs = np.concatenate((self._values, new)), np.concatenate((self._log_filtered, logs))
        ready = max(len(values) - self.lag, 0)
        smoothed = self._normalised(logs[:ready] + self._futures(values, ready))
        self._state, self._values, self._log_filtered = logs[-1].copy(), values[ready:].copy(), logs[ready:].copy()
        self.n_samples += len(new)
        return smoothed

    def flush(self) -> Floats:
        """End the sequence, and return the rows still waiting. The next sample starts a new one."""
        logs, count = self._log_filtered, len(self._values)
        smoothed = np.empty((count, self.model.n_states))
        if count:
            # From the first one's filtered law, with its sample missing, this is ordinary smoothing.
            values = self._values.copy()
            values[0] = np.nan
            run_smoother(self.model, Stream.of(values), probability_sink(self.model, smoothed), logs[0])
        self._begin()
        return smoothed

    def _futures(self, values: Floats, count: int) -> Floats:
        """Return the log-likelihood of the `lag` samples after each of the first ones, given its state."""
        width, n = self.lag + 1, len(self.model.initial)
        futures, batch = np.zeros((count, n)), max(_NUMBERS_AT_ONCE // (width * n), 1)
        for first in range(0, count if self.lag else 0, batch):
            # Each window is a short sequence, run in reverse. The filter has already counted its own sample.
            windows = (
                sliding_window_view(values, width, axis=0)
                .swapaxes(1, -1)[first : min(first + batch, count), ::-1]
                .copy()
            )
            windows[:, -1] = np.nan
            stream = Stream(windows.reshape(-1, *values.shape[1:]), width * np.arange(len(windows) + 1))
            futures[first : first + batch] = log_filter(self.model, stream, backward=True, last_of=width)
        return futures

    def _normalised(self, logs: Floats) -> Floats:
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        if self.model.n_states < weights.shape[1]:
            weights = weights @ self._gather
        return weights / weights.sum(axis=1, keepdims=True)


@kernel
def _decide(choices: Array, first: int, delay: int, trail: Ints, out: Ints) -> None:
    """For each new row, follow its best state back `delay` rows, or until that joins the row before's trail."""
    for row in range(first, len(choices)):
        state = choices[row, -1]
        for back in range(row, max(row - delay, 0) - 1, -1):
            if back < row and trail[back] == state:
                break
            trail[back], state = state, choices[back, state]
        if row >= delay:
            out[row - delay] = trail[row - delay]


class StreamingViterbi:
    """Gives each sample's state on the path that is likeliest `delay` samples later.

    That is its state on the overall likeliest path whenever the rival paths have merged by then. Where they have
    not, successive answers come from different paths, and may show a jump that the model forbids.
    """

    def __init__(self, model: HMM, delay: int) -> None:
        self.model, self.delay = require_steady(model, "delayed decoding"), _checked_wait("delay", delay)
        self.n_samples = 0
        self._begin()

    def _begin(self) -> None:
        self._scores: Floats | None = None
        # Of the samples that wait: where each state came from, then the best state; and the best path.
        self._choices, self._trail = np.empty((0, self.model.n_states + 1), np.int32), np.empty(0, np.int64)

    def update(self, chunk: ArrayLike) -> Ints:
        """Return the states whose wait is over. After an error, the decoder is unchanged."""
        values, decided = (
            as_series(encoded(chunk, self.model.symbols), "chunk", self.model.emission.shape),
            [np.empty(0, np.int64)],
        )
        scores, choices, trail = self._scores, self._choices, self._trail
        done, longest = 0, max(_NUMBERS_AT_ONCE // choices.shape[1], WIDTH)
        while done < len(values):
            new, scores = self._extend(values[done : done + longest], scores, self.n_samples + done)
            waiting, done = len(choices), done + len(new)
            choices, trail = np.concatenate((choices, new)), np.append(trail, np.zeros(len(new), np.int64))
            decided.append(np.empty(ready := max(len(choices) - self.delay, 0), np.int64))
            _decide(choices, waiting, self.delay, trail, decided[-1])
            choices, trail = choices[ready:].copy(), trail[ready:].copy()
        self._scores, self._choices, self._trail = scores, choices, trail
        self.n_samples += len(values)
        return np.concatenate(decided)

    def flush(self) -> Ints:
        """End the sequence, and return the states still waiting. The next sample starts a new one."""
        trail = self._trail
        self._begin()
        return trail

    def _extend(self, values: Array, scores: Floats | None, offset: int) -> tuple[Array, Floats]:
        """Return the choices for as many values as fill whole lanes, and the scores after them."""
        model, m = self.model, self.model.n_states
        for lanes in (WIDTH, 1) if len(values) >= 64 * WIDTH else (1,):
            piece = values[: len(values) - len(values) % lanes]
            stream = Stream(piece, np.array([0, len(piece)][scores is not None :]), None, offset)
            choices = np.empty((len(piece), m + 1), np.int32)

            def advance(band: Band, start: int, stop: int, entry: Floats, out: Array = choices) -> tuple[Floats, int]:
                tile = band.tile(start, stop)
                record = np.zeros((len(tile.values), m + 1, WIDTH))
                leaving, dead_ends = extended(model, band, tile, entry, record)
                band.scatter(tile, record, out)
                return leaving, dead_ends

            band = Band(model, stream, lanes, len(piece) // lanes)
            if settled := settle([band], advance, np.zeros(m) if scores is None else scores):
                break
        assert settled
        if settled.total:
            index = int(np.argmax(choices[:, -1] == m))
            raise ImpossibleDataError.at(values[index], stream.place(index))
        return choices, settled.exits[0].reshape(m, -1)[:, -1].copy()
