"""Run a recursion in many lanes at once, and make the result exact.

A filter forgets its start. So every lane starts from a guess; then each is run again from where its
neighbour ended, until it rejoins its earlier self. That is repeated until both sides of every seam agree.
Messages are compared in logs, so every component must agree relatively, however small it is. The
recursions never expand such a difference, which therefore bounds the error of all that follows.
"""

import functools
import itertools
import math
import operator
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.compute.jit import kernel
from leanhmm.compute.simd import WIDTH, load, maximum, pack, store, where
from leanhmm.compute.threads import run_together
from leanhmm.inference.bands import Band

# Takes a band, the steps start to stop, and a message. Returns the next message and a result that adds.
Advance = Callable[[Band, int, int, Floats], tuple[Floats, Any]]

_TOLERANCE = 1e-11
_MOST_ROUNDS = 8  # About what one lane alone costs.


class Settled(NamedTuple):
    total: Any  # The sum of the tiles' results.
    exits: list[Floats]  # Each band's last message.


@kernel
def _measure_gaps(one: Floats, other: Floats, gaps: Floats) -> float:
    """Find how far apart two messages are in each lane, beyond rounding, and return the widest gap."""
    gap = pack(0.0)
    for state in range(len(one)):
        a, b = load(one, (state, 0)), load(other, (state, 0))
        high = maximum(a, b)
        gap = maximum(where(a == b, 0.0, maximum(a - b, b - a) + 1e-14 * high), gap)
    store(gaps, (0,), gap)
    widest = 0.0
    for lane in range(WIDTH):
        widest = max(widest, gaps[lane])
    return widest


def cut_tiles(band: Band, *, for_both_ways: bool) -> list[int] | range:
    """Return the steps between tiles. Tiles are short where lanes begin, so that little is run twice."""
    if band.lanes == 1:
        return range(0, band.steps + band.longest_tile, band.longest_tile)
    ramp, reach = [0], band.steps // 2 if for_both_ways else band.steps
    size = max(16, min(band.longest_tile // 8, band.steps // 8))
    while size < band.longest_tile and ramp[-1] + size < reach:
        ramp.append(ramp[-1] + size)
        size *= 2
    closing = [band.steps - cut for cut in reversed(ramp)] if for_both_ways else [band.steps]
    return [*ramp[:-1], *range(ramp[-1], closing[0], band.longest_tile), *closing]


def _stage(numbered_tile: tuple[int, Any]) -> int:
    number = numbered_tile[0]
    return min(number, number.bit_length() + 2)


class _Run:
    """One band's progress. It is recorded at stages that double in length, so memory barely grows."""

    def __init__(self, band: Band, entry: Floats) -> None:
        self.band, self.entry = band, entry
        self.exits: dict[int, Floats] = {}
        self.results: dict[int, Any] = {}
        self.gaps = np.empty(WIDTH)

    def travel(self, advance: Advance, tiles: Callable[[], Any], failed: threading.Event) -> None:
        message = self.entry
        for stage, spans in itertools.groupby(enumerate(tiles(), 1), _stage):
            total = None
            for _, (start, stop) in spans:
                if failed.is_set():
                    return
                message, result = advance(self.band, start, stop, message)
                total = result if total is None else total + result
            earlier = self.exits.get(stage)
            self.exits[stage], self.results[stage] = message, total
            if earlier is not None and _measure_gaps(message, earlier, self.gaps) <= _TOLERANCE:
                return

    @property
    def exit(self) -> Floats:
        return self.exits[len(self.exits)]


def settle(
    bands: list[Band], advance: Advance, entry: Floats, *, backward: bool = False, for_both_ways: bool = False
) -> Settled | None:
    """Run `advance` over all tiles from the message `entry`. Return None if the lanes will not agree.

    A tile may be run several times. The last time counts.
    """
    steps, cuts = bands[0].steps, cut_tiles(bands[0], for_both_ways=for_both_ways)

    def tiles() -> Any:
        order = range(len(cuts) - 2, -1, -1) if backward else range(len(cuts) - 1)
        return ((cuts[tile], min(cuts[tile + 1], steps)) for tile in order)

    if bands[0].lanes == 1:
        total = None
        for start, stop in tiles():
            entry, result = advance(bands[0], start, stop, entry)
            total = result if total is None else total + result
        return Settled(total, [entry])

    # The guess rules out no state, so it cannot make possible data look impossible.
    guesses = np.full((len(entry), len(bands) * WIDTH), -math.log(len(entry)))
    guesses[:, -1 if backward else 0] = entry
    pending = runs = [_Run(band, guess) for band, guess in zip(bands, _by_band(guesses), strict=True)]
    typical_gap, failed = math.inf, threading.Event()
    for rounds in range(1, _MOST_ROUNDS + 1):
        run_together(lambda run: run.travel(advance, tiles, failed), pending, failed)
        exits = [run.exit for run in runs]
        if backward:
            entries = np.concatenate([exits[0][:, 1:], *exits[1:], entry[:, None]], axis=1)
        else:
            entries = np.concatenate([entry[:, None], *exits[:-1], exits[-1][:, :-1]], axis=1)
        pending = []
        for run, true_entry in zip(runs, _by_band(entries), strict=True):
            if _measure_gaps(true_entry, run.entry, run.gaps) > _TOLERANCE:
                run.entry = true_entry
                pending.append(run)
        if not pending:
            results = (result for run in runs for result in run.results.values())
            return Settled(functools.reduce(operator.add, results), exits)
        if rounds > 1:
            before, typical_gap = typical_gap, float(np.median([run.gaps for run in runs]))
            if typical_gap > _TOLERANCE and not typical_gap < min(before, 30) / 30:
                break  # Most lanes are not forgetting.
    return None


def _by_band(messages: Floats) -> list[Floats]:
    return [messages[:, lane : lane + WIDTH].copy() for lane in range(0, messages.shape[1], WIDTH)]
