"""Keep glitches out of what a stream teaches. A learner cannot go back to undo their harm.

A screened sample counts as missing, for learning only.
"""

from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Array, Floats
from leanhmm.models.emissions import Emission

_WILD = 12.0  # Standard deviations from every state.
_STUCK = 16  # Equal values in a row.


def _if_few(wild: Array) -> Array | None:
    """Many wild values are no spikes but a new level, which must be learned."""
    return wild if 0 < np.count_nonzero(wild) <= max(2, len(wild) // 100) else None


def spikes_under(emission: Emission, values: Floats) -> Array | None:
    """Return where a few values lie far from every state, or None."""
    if (spreads := emission.spreads()) is None:
        return None
    levels = emission.levels()
    lows, highs = np.sort(levels - _WILD * spreads), np.sort(levels + _WILD * spreads)
    wild = (values < lows[0]) | (values > highs[-1])
    if (highs[:-1] < lows[1:]).any():  # There are gaps between the states too.
        wild = np.searchsorted(lows, values) == np.searchsorted(highs, values)
        wild &= ~np.isnan(values)
    return _if_few(wild)


def spikes_among(values: Floats) -> Array | None:
    """Return where a few values lie far outside the range of all the others, or None."""
    ordered = np.sort(values[~np.isnan(values)])
    few = 2 + len(ordered) // 10_000
    if len(ordered) < 10 * few or (low := ordered[few]) == (high := ordered[-1 - few]):
        return None
    return _if_few(np.abs(values - (low + high) / 2) > 3 * (high - low))


class Repeats(NamedTuple):
    """Follows runs of equal values, to tell a stuck sensor from a signal that is coarse by nature."""

    last: float = np.nan
    run: int = 0  # How often `last` has repeated.
    changes: int = 0
    first_repeats: int = 0

    def after(self, values: Floats) -> tuple["Repeats", Array | None]:
        """Return the record after these values, and where they are stuck, or None."""
        same = np.empty(len(values), bool)
        same[0] = values[0] == self.last
        np.equal(values[1:], values[:-1], out=same[1:])
        if not same.any():
            return Repeats(float(values[-1]), 0, self.changes + len(values), self.first_repeats), None
        index = np.arange(len(values))
        run = index - np.maximum.accumulate(np.where(same, -1 - self.run, index))
        changes = self.changes + int(np.count_nonzero(~same & ~np.isnan(values)))
        record = Repeats(float(values[-1]), int(run[-1]), changes, self.first_repeats + int(np.count_nonzero(run == 1)))
        stuck = run >= _STUCK
        return record, stuck if stuck.any() and 3 * record.first_repeats < changes + 3 else None


def without(values: Floats, *masks: Array | None) -> Floats:
    """Return the values with NaN wherever a mask is true; the same array if there is no mask."""
    for mask in masks:
        if mask is not None:
            values = np.where(mask, np.nan, values)
    return values
