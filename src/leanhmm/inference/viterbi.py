"""The max-product recursion, and the walk back along its choices."""

import math
import threading

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import constant, get, put, step_of, unsigned
from leanhmm.compute.simd import WIDTH, Number, anywhere, has_flag, maximum, where
from leanhmm.compute.threads import run_together
from leanhmm.inference.bands import FIRST, Band, Tile, layouts, scatter
from leanhmm.inference.passes import impossible
from leanhmm.inference.seams import settle
from leanhmm.inference.sequences import Stream
from leanhmm.inference.sweep import largest
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions.base import Operator, begin_paths, extend_paths

_MOST_CHOICES = 1 << 29


@inline
def _leader(scores: Floats) -> Number:
    leader = constant(scores, 0.0)
    for state in range(len(scores) - 1, -1, -1):
        leader = where(get(scores, state) == 0.0, state, leader)
    return leader


@kernel
def extend_tile(
    operator: Operator,
    steps: int,
    log_start: Floats,
    marks: Array,
    log_likelihood: Floats,
    scores: Floats,
    work: Floats,
    choices: Array,
) -> int:
    """Advance `scores` over a tile, keeping their maximum at 0, and record where each state came from.

    At the start of a sequence every state comes from the best end of the one before. Returns the number of
    steps at which some lane had no path. If `choices` has a spare row, it gets the best state, or the number of
    states where there is no path.
    """
    n, m, dead_ends = len(log_start), len(scores), 0
    emitted, extended, chosen = work[0], work[1], work[2]
    for step in range(steps):
        given = step_of(scores, log_likelihood, step)
        shift = largest(given, n)
        for state in range(n):
            put(emitted, state, get(given, state) - shift)
        extend_paths(operator, scores, emitted, extended, chosen, work[3:])

        restarts = has_flag(get(marks, step), FIRST)
        if anywhere(restarts):
            begin_paths(operator, log_start, emitted, restarts, extended)
            end = _leader(scores)
            for state in range(m):
                put(chosen, state, where(restarts, end, get(chosen, state)))

        best = get(extended, 0)
        for state in range(1, m):
            best = maximum(get(extended, state), best)
        dead_ends += anywhere(best == -math.inf)
        record = step_of(scores, choices, step)
        for state in range(m):
            put(scores, state, where(best > -math.inf, get(extended, state) - best, 0.0))
            put(record, state, get(chosen, state))
        if len(record) > m:
            put(record, m, where(best > -math.inf, _leader(scores), m))
    return dead_ends


@kernel
def _walk_back(choices: Array, first: int, steps: int, states: Ints, strip: Ints, path: Ints) -> None:
    """Follow every lane back from `states`, leaving there the state just before each lane."""
    lanes = len(states)
    for stop in range(steps, 0, -(len(strip) // lanes)):
        start = max(stop - len(strip) // lanes, 0)
        for step in range(stop - 1, start - 1, -1):
            group, slot = unsigned(step * lanes // WIDTH), step * lanes % WIDTH
            for lane in range(lanes):
                state = unsigned(states[unsigned(lane)])
                strip[unsigned((step - start) * lanes + lane)] = state
                states[unsigned(lane)] = choices[group, state, unsigned(slot + lane)]
        scatter(strip, 1, first + start, steps, lanes, stop - start, path)


@kernel
def _join_lanes(choices: Array, first: int, state: int, before: Ints, path: Ints) -> int:
    """Redo the end of each lane from its true last state, until it meets the guessed path."""
    steps = len(choices)
    for lane in range(WIDTH - 1, -1, -1):
        for step in range(steps - 1, -1, -1):
            index = first + lane * steps + step
            if index < 0 or path[index] == state:
                state = before[lane]
                break
            path[index] = state
            state = choices[step, state, lane]
    return state


def extended(model: HMM, band: Band, tile: Tile, entry: Floats, choices: Array) -> tuple[Floats, int]:
    """Return the scores after a tile, and the number of its steps at which there was no path."""
    scores, steps, operator = entry.copy(), tile.stop - tile.start, model.transition.path_operator()
    return scores, extend_tile(
        operator, steps, model.log_initial, tile.marks, tile.log_likelihood, scores, band.work, choices
    )


def _best_path_in_segments(model: HMM, stream: Stream) -> Ints:
    """Hold the choices of one segment at a time. A first pass leaves the scores from which to redo each."""
    m, length = len(model.transition.path_states), len(stream.values)
    band = Band(model, stream, 1, length)
    size = band.longest_tile * math.ceil(math.sqrt(4 * length) / band.longest_tile)
    choices, entries = np.empty((band.groups(size), m, WIDTH), np.min_scalar_type(m - 1)), [np.zeros(m)]

    def run(first: int, scores: Floats) -> Floats:
        for start in range(first, min(first + size, length), band.longest_tile):
            tile = band.tile(start, min(start + band.longest_tile, length))
            scores, dead_ends = extended(model, band, tile, scores, choices[band.groups(start - first) :])
            if dead_ends:
                raise impossible(model, stream)
        return scores

    for first in range(0, length, size):
        entries.append(run(first, entries[-1]))
    path, state = np.empty(length, np.int64), np.array([entries.pop().argmax()])
    for first in reversed(range(0, length, size)):
        run(first, entries.pop())
        _walk_back(choices, first, min(size, length - first), state, np.empty(128 * WIDTH, np.int64), path)
    return path


def _best_path_in(model: HMM, stream: Stream, bands: list[Band]) -> Ints | None:
    m = len(model.transition.path_states)
    choices = {band: np.empty((band.groups(band.steps), m, WIDTH), np.min_scalar_type(m - 1)) for band in bands}

    def advance(band: Band, start: int, stop: int, entry: Floats) -> tuple[Floats, int]:
        return extended(
            model, band, band.tile(start, stop), entry, choices[band][band.groups(start) : band.groups(stop)]
        )

    settled = settle(bands, advance, np.zeros(m))
    if settled is None:
        return None
    if settled.total:
        raise impossible(model, stream)
    path = np.empty(len(stream.values), np.int64)
    states = {band: np.argmax(scores, axis=0).reshape(-1) for band, scores in zip(bands, settled.exits, strict=True)}
    last = int(states[bands[-1]][-1])

    def walk_back(band: Band) -> None:
        _walk_back(choices[band], band.first, band.steps, states[band], np.empty(128 * WIDTH, np.int64), path)

    run_together(walk_back, bands, threading.Event())
    if bands[0].lanes > 1:
        for band in reversed(bands):
            last = _join_lanes(choices[band], band.first, last, states[band], path)
    return path


def best_path(model: HMM, stream: Stream) -> Ints:
    """Return the likeliest states of every sequence in a stream."""
    reported = model.transition.path_states
    if len(reported) > 256 and len(reported) * len(stream.values) > _MOST_CHOICES:
        path = _best_path_in_segments(model, stream)
    else:
        attempts = (_best_path_in(model, stream, bands) for bands in layouts(model, stream))
        path = next(path for path in attempts if path is not None)
    return path if len(reported) == model.n_states else reported[path]
