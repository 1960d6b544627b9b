"""Lay a stream out in lanes, and move tiles of it in and out of that layout.

A *band* is what one thread works on: WIDTH consecutive pieces of the stream side by side, or the whole
stream in one lane. Lanes are equally long; the first is padded in front to make them so.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints, aligned_empty
from leanhmm.compute.jit import kernel
from leanhmm.compute.layout import padded, unsigned
from leanhmm.compute.simd import WIDTH
from leanhmm.compute.threads import thread_count
from leanhmm.inference.sequences import Stream
from leanhmm.models.hmm import HMM

# Flags that mark a sample.
FIRST, LAST, PADDING = 1, 2, 4

_SHORTEST_LANE = 64
_MOST_WIDE_STATES = 1 << 14  # Past this, one step of a wide band no longer fits any cache.
_WORK_FOR_A_THREAD = 12_000_000  # Multiplications. Less is over before another thread has woken.
_TILE_NUMBERS = 1 << 17
_TURN = 32  # Steps transposed at a time, so that both sides stay in the first cache.


@kernel
def _gather(source: Array, first: int, stride: int, lanes: int, steps: int, values: Floats) -> None:
    for block in range(0, steps, _TURN):
        stop = min(block + _TURN, steps)
        for lane in range(lanes):
            origin = first + lane * stride
            for step in range(max(block, -origin), stop):
                values[unsigned(step * lanes + lane)] = source[unsigned(origin + step)]


@kernel
def _mark(bounds: Ints, first: int, stride: int, lanes: int, steps: int, values: Floats, marks: Array) -> None:
    for index in range(len(marks)):
        marks[index] = 0
    for index in range(steps * lanes, len(marks)):
        values[index], marks[index] = math.nan, FIRST | LAST | PADDING
    for lane in range(lanes):
        origin = first + lane * stride
        for step in range(min(-origin, steps)):
            values[step * lanes + lane], marks[step * lanes + lane] = math.nan, FIRST | LAST | PADDING
        low, high = 0, len(bounds)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if bounds[middle] < origin else (low, middle)
        while low < len(bounds) and bounds[low] <= origin + steps:
            step = bounds[low] - origin
            if step < steps:
                marks[step * lanes + lane] |= FIRST
            if step > 0:
                marks[(step - 1) * lanes + lane] |= LAST
            low += 1


@kernel
def _scatter(tile: Floats, first: int, stride: int, lanes: int, steps: int, out: Floats) -> None:
    columns = out.shape[1]
    turn = max(1, 4 * _TURN // columns)
    for block in range(0, steps, turn):
        for lane in range(lanes):
            origin = first + lane * stride
            for step in range(max(block, -origin), min(block + turn, steps)):
                sample, row = unsigned(step * lanes + lane), unsigned(origin + step)
                group, slot = sample // unsigned(WIDTH), sample % unsigned(WIDTH)
                for column in range(columns):
                    out[row, column] = tile[group, column, slot]


class Tile(NamedTuple):
    """The steps `start` to `stop` of a band. Its arrays are reused for the band's next tile."""

    start: int
    stop: int
    values: Floats  # (groups, WIDTH)
    marks: Array  # (groups, WIDTH) in a wide band, flat in a narrow one
    log_likelihood: Floats  # (groups, states, WIDTH)


class Band:
    """One thread's lanes, and its working memory."""

    def __init__(self, model: HMM, stream: Stream, lanes: int, steps: int, first: int = 0) -> None:
        self.stream, self.lanes, self.steps, self.first = stream, lanes, steps, first
        self._emission = model.emission
        self._n = n = model.transition.n_inner
        # With many states a tile outgrows the cache anyway, and a longer one saves work that is done per tile.
        groups = max(_TILE_NUMBERS // (n * WIDTH), min(32, 8 * _TILE_NUMBERS // (n * WIDTH)), 1)
        self.longest_tile = min(groups * WIDTH // lanes, steps)
        self._groups = self.groups(self.longest_tile)
        self._source = stream.values.view()
        self._source.flags.writeable = False  # One compiled kernel then serves both kinds of array.
        self._values = np.empty(self._groups * WIDTH)
        self._marks = np.empty(self._groups * WIDTH, np.uint8)
        self.evidence = np.empty(self._groups * WIDTH)
        self._buffers: dict[str, Floats] = {}
        self.work = aligned_empty(4, n, WIDTH) if lanes > 1 else aligned_empty(4, padded(n))

    def groups(self, steps: int) -> int:
        return padded(steps * self.lanes) // WIDTH

    def buffer(self, name: str, groups: int) -> Floats:
        """Return the tile-sized scratch array of this name."""
        if name not in self._buffers:
            self._buffers[name] = aligned_empty(self._groups, self._n, WIDTH)
        return self._buffers[name][:groups]

    def by_step(self, flat: Array) -> Array:
        """Shape one number for each sample so that a kernel can index it by step."""
        return flat.reshape(-1, WIDTH) if self.lanes > 1 else flat

    def fill_unused(self, tile: Tile, results: Floats, value: float) -> None:
        """Fill the slots past the last step of a narrow tile, which no recursion writes."""
        if used := (tile.stop - tile.start) * self.lanes % WIDTH:
            results[-1, :, used:] = value

    def tile(self, start: int, stop: int) -> Tile:
        """Read a tile's samples and compute their log-likelihoods."""
        groups = self.groups(stop - start)
        flat, marks = self._values[: groups * WIDTH], self._marks[: groups * WIDTH]
        _gather(self._source, self.first + start, self.steps, self.lanes, stop - start, flat)
        _mark(self.stream.bounds, self.first + start, self.steps, self.lanes, stop - start, flat, marks)
        values, log_likelihood = flat.reshape(groups, WIDTH), self.buffer("log_likelihood", groups)
        if not self._emission.fill_log_likelihood(values, log_likelihood):
            self.stream.check(self._emission)
        return Tile(start, stop, values, self.by_step(marks), log_likelihood)

    def scatter(self, tile: Tile, results: Floats, out: Array) -> None:
        """Copy (groups, columns, WIDTH) results to their rows in the stream's (samples, columns) array."""
        _scatter(results, self.first + tile.start, self.steps, self.lanes, tile.stop - tile.start, out)


def layouts(model: HMM, stream: Stream) -> Iterator[list[Band]]:
    """Yield the ways to lay out a stream, fastest first. The last has no seams, and so always works."""
    length, n = len(stream.values), model.transition.n_inner
    if length >= WIDTH * _SHORTEST_LANE and n <= _MOST_WIDE_STATES:
        work = length * (model.transition.cost + 30 * n)
        count = max(1, min(thread_count(), work // _WORK_FOR_A_THREAD, length // (WIDTH * _SHORTEST_LANE)))
        steps = -(-length // (count * WIDTH)) | 1  # Odd, so that the lanes do not share cache sets.
        padding = count * WIDTH * steps - length
        yield [Band(model, stream, WIDTH, steps, band * WIDTH * steps - padding) for band in range(count)]
    yield [Band(model, stream, 1, length)]
