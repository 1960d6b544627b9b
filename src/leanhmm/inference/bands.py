"""Lay a stream out in lanes, and move tiles of it in and out of that layout.

A *band* is what one thread works on: WIDTH consecutive pieces of the stream side by side, or the whole
stream in one lane. Lanes are equally long; the first is padded in front to make them so.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import padded, unsigned
from leanhmm.compute.scratch import Scratch
from leanhmm.compute.simd import WIDTH
from leanhmm.compute.threads import thread_count
from leanhmm.compute.transpose import turn
from leanhmm.inference.sequences import Stream
from leanhmm.models.hmm import HMM

# Flags that mark a sample.
FIRST, LAST, PADDING = 1, 2, 4

_SHORTEST_LANE = 64
_MOST_WIDE_STATES = 1 << 14  # Past this, one step of a wide band no longer fits any cache.
_WORK_FOR_A_THREAD = 10_000_000  # Multiplications. Less is over before another thread has woken.
_TILE_NUMBERS = 1 << 16


@inline
def _padded_lanes(first: int, stride: int, lanes: int) -> int:
    """Return how many lanes of a tile begin before the stream does."""
    return min(max(-(first // stride), 0), lanes)


@kernel
def _gather(source: Array, columns: int, first: int, stride: int, lanes: int, steps: int, values: Floats) -> None:
    """Copy samples of `columns` numbers into a flat tile: the reverse of `scatter`."""
    padded_lanes, size = _padded_lanes(first, stride, lanes), steps * columns
    for lane in range(padded_lanes):
        origin = (first + lane * stride) * columns
        for row in range(max(0, -origin), size):
            values[unsigned(row * WIDTH + lane)] = source[unsigned(origin + row)]
    for step in range(0, steps, steps if lanes > 1 else WIDTH):
        rows, width = (lanes - padded_lanes, size) if lanes > 1 else (min(WIDTH, steps - step), columns)
        origin, gap = (first + padded_lanes * stride + step) * columns, (stride if lanes > 1 else 1) * columns
        turn(source, origin, gap, rows, width, values, step * columns + padded_lanes, WIDTH)


@inline
def _pad(values: Floats, marks: Array, index: int) -> None:
    columns = len(values) // len(marks)
    marks[index] = FIRST | LAST | PADDING
    for column in range(columns):
        values[(index // WIDTH * columns + column) * WIDTH + index % WIDTH] = math.nan


@kernel
def _mark(bounds: Ints, first: int, stride: int, lanes: int, steps: int, values: Floats, marks: Array) -> None:
    for index in range(len(marks)):
        marks[index] = 0
    for index in range(steps * lanes, len(marks)):
        _pad(values, marks, index)
    for lane in range(lanes):
        origin = first + lane * stride
        for step in range(min(-origin, steps)):
            _pad(values, marks, step * lanes + lane)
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
def scatter(tile: Array, columns: int, first: int, stride: int, lanes: int, steps: int, out: Array) -> None:
    """Copy a flat tile of results into the flat (samples, columns) array of the whole stream."""
    # A wide tile is a (steps x columns, lanes) matrix, and each group of a narrow one is (columns, steps).
    padded_lanes, size = _padded_lanes(first, stride, lanes), steps * columns
    for lane in range(padded_lanes):
        origin = (first + lane * stride) * columns
        for row in range(max(0, -origin), size):
            out[unsigned(origin + row)] = tile[unsigned(row * WIDTH + lane)]
    for step in range(0, steps, steps if lanes > 1 else WIDTH):
        rows, width = (size, lanes - padded_lanes) if lanes > 1 else (columns, min(WIDTH, steps - step))
        origin = (first + padded_lanes * stride + step) * columns
        turn(
            tile, step * columns + padded_lanes, WIDTH, rows, width, out, origin, (stride if lanes > 1 else 1) * columns
        )


class Tile(NamedTuple):
    """The steps `start` to `stop` of a band. Its arrays are reused for the band's next tile."""

    start: int
    stop: int
    values: Floats  # (groups, *shape, WIDTH)
    marks: Array  # (groups, WIDTH) in a wide band, flat in a narrow one
    log_likelihood: Floats  # (groups, states, WIDTH)


class Band:
    """One thread's lanes, and its working memory."""

    def __init__(self, model: HMM, stream: Stream, lanes: int, steps: int, first: int = 0) -> None:
        self.stream, self.lanes, self.steps, self.first = stream, lanes, steps, first
        self._emission = model.emission
        self._n = n = model.transition.n_inner
        # With many states a tile outgrows the cache anyway, and a longer one saves work that is done per tile.
        self._columns = columns = math.prod(model.emission.shape)
        size = max(n, columns) * WIDTH
        groups = max(_TILE_NUMBERS // size, min(32, model.transition.cost // (4 * n), 16 * _TILE_NUMBERS // size), 1)
        self.longest_tile = min(groups * WIDTH // lanes, steps)
        self._groups = self.groups(self.longest_tile)
        self._source = stream.values.reshape(-1) if model.emission.shape else stream.values.view()
        self._source.flags.writeable = False  # One compiled kernel then serves both kinds of array.
        self.scratch = Scratch()
        room = self.scratch.take((columns + 1) * self._groups * WIDTH)
        self.evidence, self._values = room[: self._groups * WIDTH], room[self._groups * WIDTH :]
        self._marks = np.empty(self._groups * WIDTH, np.uint8)
        self._buffers: dict[str, Floats] = {}
        self.work = self.scratch.take(5, n, WIDTH) if lanes > 1 else self.scratch.take(5, padded(n))

    def groups(self, steps: int) -> int:
        return padded(steps * self.lanes) // WIDTH

    def buffer(self, name: str, groups: int) -> Floats:
        """Return the tile-sized scratch array of this name."""
        if name not in self._buffers:
            self._buffers[name] = self.scratch.take(self._groups, self._n, WIDTH)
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
        flat, marks = self._values[: groups * WIDTH * self._columns], self._marks[: groups * WIDTH]
        _gather(self._source, self._columns, self.first + start, self.steps, self.lanes, stop - start, flat)
        _mark(self.stream.bounds, self.first + start, self.steps, self.lanes, stop - start, flat, marks)
        values, log_likelihood = (
            flat.reshape(groups, *self._emission.shape, WIDTH),
            self.buffer("log_likelihood", groups),
        )
        if not self._emission.fill_log_likelihood(values, log_likelihood):
            self.stream.check(self._emission)
        return Tile(start, stop, values, self.by_step(marks), log_likelihood)

    def scatter(self, tile: Tile, results: Floats, out: Array) -> None:
        """Copy (groups, columns, WIDTH) results to their rows in the stream's (samples, columns) array."""
        first, steps = self.first + tile.start, tile.stop - tile.start
        scatter(results.ravel(), results.shape[1], first, self.steps, self.lanes, steps, out.ravel())


def layouts(model: HMM, stream: Stream, sweeps: int = 1) -> Iterator[list[Band]]:
    """Yield the ways to lay out a stream, fastest first. The last has no seams, and so always works."""
    length, n = len(stream.values), model.transition.n_inner
    if length >= WIDTH * _SHORTEST_LANE and n <= _MOST_WIDE_STATES:
        work = sweeps * length * (model.transition.cost + n * (20 + 10 * math.prod(model.emission.shape)))
        count = max(1, min(thread_count(), work // _WORK_FOR_A_THREAD, length // (WIDTH * _SHORTEST_LANE)))
        steps = -(-length // (count * WIDTH)) | 1  # Odd, so that the lanes do not share cache sets.
        padding = count * WIDTH * steps - length
        yield [Band(model, stream, WIDTH, steps, band * WIDTH * steps - padding) for band in range(count)]
    yield [Band(model, stream, 1, length)]
