"""The forward and backward passes over a stream."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.compute.simd import WIDTH
from leanhmm.errors import ImpossibleDataError
from leanhmm.inference.bands import Band, Tile, layouts
from leanhmm.inference.seams import Advance, Settled, cut_tiles, settle
from leanhmm.inference.sequences import Stream
from leanhmm.inference.sweep import COUNT, FILTER, SCORE, SMOOTH, sweep
from leanhmm.models.hmm import HMM

# Receives a tile's probabilities of the inner states. It may be called again for the same tile.
Sink = Callable[[Band, Tile, Floats], None]

_KEPT_NUMBERS = 1 << 24  # The most filtered probabilities that a band holds for its backward pass.


class Outcome(NamedTuple):
    log_likelihood: float
    log_filtered: Floats  # The law of the inner state at the last sample.
    total: Any = None  # The sum of what a backward pass collected.


class Smoothed(NamedTuple):
    """A tile after the backward pass. `before` and `after` are what `Transition.count` takes."""

    probabilities: Floats
    before: Floats
    after: Floats
    in_logs: bool


class Sweeper:
    """Runs one model over tiles, in scaled arithmetic where that is safe and in logs elsewhere."""

    def __init__(
        self, model: HMM, log_start: Floats | None = None, *, itemised: bool = False, transposed: bool = False
    ) -> None:
        self.model, self._itemised, self._transposed = model, itemised, transposed
        self.starts = np.zeros((2, 2, len(model.initial)))  # Forward and backward; plain and in logs.
        self.starts[0, 1] = model.log_initial if log_start is None else log_start
        np.exp(self.starts[:, 1], out=self.starts[:, 0])

    def sweep(
        self, band: Band, tile: Tile, task: int, in_logs: bool, entry: Floats, filtered: Floats
    ) -> tuple[Floats, float]:
        """Return the message after a tile, and its log-likelihood: NaN if it must be run in logs."""
        groups, backward, leaving = len(tile.values), task >= SMOOTH, np.empty_like(entry)
        score = sweep(
            self.model.transition.operator(backward=backward != self._transposed, in_logs=in_logs),
            in_logs,
            task,
            tile.stop - tile.start,
            self.starts[int(backward)],
            tile.marks,
            tile.log_likelihood,
            entry,
            leaving,
            band.work,
            band.by_step(band.evidence if self._itemised else band.evidence[:0]),
            filtered,
            band.buffer("smoothed", groups) if backward else filtered,
            band.buffer("following", groups) if task == COUNT else filtered,
        )
        return leaving, score

    def forward(self, band: Band, tile: Tile, entry: Floats, filtered: Floats | None) -> tuple[Floats, float, bool]:
        """Return the message after a tile, its log-likelihood, and whether `filtered` was filled in logs."""
        task, out = (SCORE, tile.log_likelihood) if filtered is None else (FILTER, filtered)
        leaving, score = self.sweep(band, tile, task, False, entry, out)
        if not math.isnan(score):
            return leaving, score, False
        return *self.sweep(band, tile, task, True, entry, out), True


def probability_sink(model: HMM, out: Floats) -> Sink:
    """Return a sink that fills the (samples, n_states) array `out`."""
    return lambda band, tile, inner: band.scatter(tile, model.transition.reported(inner), out)


def _outcome(settled: Settled, total: Any = None) -> Outcome:
    last = settled.exits[-1]
    return Outcome(settled.total, last[:, -1].copy() if last.ndim == 2 else last, total)


def _deliver(sink: Sink, band: Band, tile: Tile, filtered: Floats, in_logs: bool) -> None:
    band.fill_unused(tile, filtered, 0.0)
    sink(band, tile, np.exp(filtered) if in_logs else filtered)


def uniform_message(n: int) -> Floats:
    return np.full(n, -math.log(n))


def forward(
    model: HMM,
    stream: Stream,
    *,
    log_start: Floats | None = None,
    sink: Sink | None = None,
    evidence: Floats | None = None,
    transposed: bool = False,
) -> Outcome:
    """Score a stream.

    Parameters
    ----------
    log_start
        Replaces the model's initial law.
    sink
        Receives the filtered probabilities.
    evidence : (samples,)
        Receives each sample's log-likelihood given the earlier ones.
    """
    sweeper = Sweeper(model, log_start, itemised=evidence is not None, transposed=transposed)

    def advance(band: Band, start: int, stop: int, entry: Floats) -> tuple[Floats, float]:
        tile = band.tile(start, stop)
        filtered = band.buffer("filtered", len(tile.values)) if sink else None
        leaving, score, in_logs = sweeper.forward(band, tile, entry, filtered)
        if sink and filtered is not None:
            _deliver(sink, band, tile, filtered, in_logs)
        if evidence is not None:
            band.scatter(tile, band.evidence.reshape(-1, 1, WIDTH), evidence.reshape(-1, 1))
        return leaving, score

    return _outcome(_settled(model, stream, advance))


def _settled(model: HMM, stream: Stream, advance: Advance) -> Settled:
    attempts = (settle(bands, advance, uniform_message(len(model.initial))) for bands in layouts(model, stream))
    return next(filter(None, attempts))


def impossible(model: HMM, stream: Stream, log_start: Floats | None = None) -> ImpossibleDataError:
    """Return the error for a stream of probability zero. It names the first sample that makes it so."""
    evidence = np.empty(len(stream.values))
    forward(model, stream, log_start=log_start, evidence=evidence)
    with np.errstate(over="ignore"):
        index = int(np.argmax(np.cumsum(evidence) == -np.inf))
    return ImpossibleDataError.at(stream.values[index], stream.place(index))


def log_filter(
    model: HMM, stream: Stream, log_start: Floats | None = None, *, backward: bool = False, last_of: int = 1
) -> Floats:
    """Return the log of the filtered law of the inner states, in which no state underflows.

    `backward` uses the transposed matrix and an even start, for a stream that is given in reverse.
    `last_of` returns only the last of every so many rows.
    """
    n = len(model.initial)
    sweeper = Sweeper(model, np.zeros(n) if backward else log_start, transposed=backward)
    laws, in_logs = np.empty((len(stream.values), n)), np.empty((len(stream.values), 1))

    def advance(band: Band, start: int, stop: int, entry: Floats) -> tuple[Floats, float]:
        tile = band.tile(start, stop)
        filtered = band.buffer("filtered", len(tile.values))
        leaving, score, logged = sweeper.forward(band, tile, entry, filtered)
        flags = np.full((len(filtered), 1, WIDTH), float(logged))
        # No later step of this tile vouches for the last row's small components, but the message has them.
        last = np.s_[-1] if band.lanes > 1 else np.s_[-1, :, (stop - start - 1) % WIDTH]
        filtered[last], flags[last] = leaving, 1.0
        band.scatter(tile, filtered, laws)
        band.scatter(tile, flags, in_logs)
        return leaving, score

    if _settled(model, stream, advance).total == -math.inf:
        raise impossible(model, stream, log_start)
    rows = laws[last_of - 1 :: last_of]
    with np.errstate(divide="ignore"):
        return np.log(rows, out=rows, where=in_logs[last_of - 1 :: last_of] == 0)


class _Smoother:
    """The two passes over one layout.

    The forward pass leaves a message before each tile, from which the backward pass filters that tile again.
    With few states, that is quicker than fetching the result from memory.
    """

    def __init__(
        self, sweeper: Sweeper, bands: list[Band], task: int, collect: Callable[..., Any], sink: Sink | None
    ) -> None:
        self._sweeper, self._task, self._collect, self._sink = sweeper, task, collect, sink
        self._entries: dict[tuple[Band, int], Floats] = {}
        self._kept_in_logs: dict[tuple[Band, int], bool] = {}
        n, groups = len(sweeper.model.initial), bands[0].groups(bands[0].steps)
        size = groups * n * WIDTH
        keeps = size <= (
            _KEPT_NUMBERS if sweeper.model.transition.cost > 40 * n or bands[0].lanes == 1 else _KEPT_NUMBERS // 8
        )
        # With very many states, even a message a tile is too much. Then most are dropped, and redone when needed.
        self._cuts = cut_tiles(bands[0], for_both_ways=True)
        self._every = math.isqrt(len(self._cuts)) if len(self._cuts) * n * bands[0].lanes > _KEPT_NUMBERS else 1
        self._kept = {band: band.scratch.take(groups, n, WIDTH) for band in bands} if keeps else {}

    def _room(self, band: Band, tile: Tile) -> Floats:
        if not self._kept:
            return band.buffer("filtered", len(tile.values))
        return self._kept[band][band.groups(tile.start) : band.groups(tile.stop)]

    def forward(self, band: Band, start: int, stop: int, entry: Floats) -> tuple[Floats, float]:
        tile = band.tile(start, stop)
        if self._every == 1 or not self._cuts.index(start) % self._every:
            self._entries[band, start] = entry
        room = self._room(band, tile) if self._kept or self._sink else None
        leaving, score, in_logs = self._sweeper.forward(band, tile, entry, room)
        if self._kept:
            self._kept_in_logs[band, start] = in_logs
        if self._sink and room is not None:
            _deliver(self._sink, band, tile, room, in_logs)
        return leaving, score

    def _entry(self, band: Band, start: int) -> Floats:
        if self._every == 1 or not (skipped := (index := self._cuts.index(start)) % self._every):
            return self._entries[band, start]
        if (band, start) not in self._entries:
            for first, stop in itertools.pairwise(self._cuts[index - skipped : index + 1]):
                self._entries[band, stop] = self._sweeper.forward(
                    band, band.tile(first, stop), self._entries[band, first], None
                )[0]
        return self._entries.pop((band, start))

    def backward(self, band: Band, start: int, stop: int, entry: Floats) -> tuple[Floats, Any]:
        earlier, sweeper = self._entry(band, start), self._sweeper
        filtered = self._room(band, tile := band.tile(start, stop))
        in_logs = self._kept_in_logs.pop((band, start), None)  # This pass overwrites what was kept.
        if in_logs is None:
            in_logs = sweeper.forward(band, tile, earlier, filtered)[2]
        leaving, score = sweeper.sweep(band, tile, self._task, in_logs, entry, filtered)
        if math.isnan(score):
            in_logs = True
            sweeper.sweep(band, tile, FILTER, True, earlier, filtered)
            leaving, _ = sweeper.sweep(band, tile, self._task, True, entry, filtered)
        smoothed = band.buffer("smoothed", len(filtered))
        after = band.buffer("following", len(filtered)) if self._task == COUNT else filtered
        for unused in filtered, after:
            band.fill_unused(tile, unused, -np.inf if in_logs else 0.0)
        band.fill_unused(tile, smoothed, 0.0)
        return leaving, self._collect(band, tile, Smoothed(smoothed, filtered, after, in_logs))


def forward_backward(
    model: HMM,
    stream: Stream,
    collect: Callable[[Band, Tile, Smoothed], Any],
    *,
    pairs: bool = False,
    log_start: Floats | None = None,
    log_end: Floats | None = None,
    filtered_sink: Sink | None = None,
) -> Outcome:
    """Smooth a stream, and sum what `collect` returns for each tile.

    Parameters
    ----------
    pairs
        Whether `collect` needs the tiles from which jumps are counted.
    log_start
        Replaces the model's initial law.
    log_end
        The log-likelihood of later samples, given the last state.
    filtered_sink
        Receives the filtered probabilities.
    """
    sweeper, guess = Sweeper(model, log_start), uniform_message(len(model.initial))
    if log_end is not None:
        sweeper.starts[1] = np.exp(log_end - log_end.max()), log_end - log_end.max()
    for bands in layouts(model, stream, sweeps=3):
        smoother = _Smoother(sweeper, bands, COUNT if pairs else SMOOTH, collect, filtered_sink)
        past = settle(bands, smoother.forward, guess, for_both_ways=True)
        if past is None:
            continue
        if past.total == -np.inf:
            raise impossible(model, stream, log_start)
        if whole := settle(bands, smoother.backward, guess, backward=True, for_both_ways=True):
            return _outcome(past, whole.total)
    raise AssertionError("one lane always settles")
