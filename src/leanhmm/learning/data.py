"""Training data, and the few facts about it that learning needs."""

import functools

import numpy as np

from leanhmm.compute.arrays import Array, Floats
from leanhmm.inference.sequences import Stream
from leanhmm.models.hmm import HMM

_PIECES = 64


def missing_rows(values: Floats) -> Array:
    """Return whether nothing at all was observed at each time."""
    return np.isnan(values) if values.ndim == 1 else np.asarray(np.isnan(values).all(axis=1))


def resolution_of(values: Floats) -> float:
    """Return the distance between close but distinct values, or 0 if there are not two."""
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    gaps = np.sort(gaps[gaps > 0])
    return float(gaps[len(gaps) // 10]) if len(gaps) else 0.0


class Data:
    def __init__(self, streams: list[Stream]) -> None:
        self.streams = streams
        self.length = sum(len(stream.values) for stream in streams)

    def reading(self, model: HMM) -> HMM:
        """Return the model in the form that reads these streams."""
        return model

    def sequences(self) -> list[Array]:
        return [values for stream in self.streams for values in stream.split(stream.values)]

    def spread_sample(self, size: int) -> Floats:
        """Return about `size` values from all over the data, less the missing ones."""
        stride = self.length // size | 1
        values = np.concatenate([stream.values[::stride] for stream in self.streams], dtype=np.float64)
        return values[~missing_rows(values)]

    @functools.cached_property
    def extremes(self) -> tuple[float, float]:
        """The smallest and largest value; NaN if all are missing."""
        low = np.fmin.reduce([np.fmin.reduce(stream.values, None) for stream in self.streams])
        return float(low), float(np.fmax.reduce([np.fmax.reduce(stream.values, None) for stream in self.streams]))

    @functools.cached_property
    def resolution(self) -> float:
        """A small distance in the data's own unit."""
        if resolution := resolution_of(self.spread_sample(500)):
            return resolution
        low, high = self.extremes
        return 1e-3 * (high - low if high > low else abs(low) if abs(low) > 0 else 1.0)

    def excerpt(self, size: int) -> "Data":
        """Return about `size` samples: evenly spaced pieces, and the stretches around the extreme values."""
        if self.length <= size:
            return self
        piece, offset = size // _PIECES, 0
        starts = np.linspace(0, self.length - piece, _PIECES).astype(np.int64)
        values, firsts = [], []
        for stream in self.streams:
            chosen = np.zeros(len(stream.values), bool)
            for start in (starts - offset).tolist():
                chosen[max(start, 0) : max(start + piece, 0)] = True
            for extreme in self.extremes if stream.values.ndim == 1 else ():
                middle = int(np.argmax(stream.values == extreme))
                if stream.values[middle] == extreme and len(self.streams) <= _PIECES:
                    chosen[max(middle - piece // 2, 0) : middle + piece // 2] = True
            index = np.flatnonzero(chosen)
            values.append(stream.values[index])
            firsts.append((np.diff(index, prepend=-2) > 1) | np.isin(index, stream.bounds))
            offset += len(stream.values)
        bounds = np.flatnonzero(np.concatenate([*firsts, [True]]))
        return Data([Stream(np.concatenate(values, dtype=np.float64), bounds)])
