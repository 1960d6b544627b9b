"""Training data, here or on Dask workers, and the few facts about it that learning needs.

None of them depends on how the data is divided into pieces.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.inference.passes import forward, impossible
from leanhmm.inference.remote import RemotePieces
from leanhmm.inference.sequences import Domain, Stream
from leanhmm.inference.statistics import Statistics, expect
from leanhmm.models.hmm import HMM

_STRETCHES = 64


def missing_rows(values: Floats) -> Array:
    """Return whether nothing at all was observed at each time."""
    return np.isnan(values) if values.ndim == 1 else np.asarray(np.isnan(values).all(axis=1))


def resolution_of(values: Floats) -> float:
    """Return the distance between close but distinct values, or 0 if there are not two."""
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    gaps = np.sort(gaps[gaps > 0])
    return float(gaps[len(gaps) // 10]) if len(gaps) else 0.0


def _located(streams: list[Stream], offset: int) -> Iterator[tuple[Stream, int]]:
    return zip(streams, itertools.accumulate((len(each.values) for each in streams), initial=offset), strict=False)


def _strided(streams: list[Stream], offset: int, stride: int) -> Floats:
    return np.concatenate(
        [each.values[-first % stride :: stride] for each, first in _located(streams, offset)], dtype=np.float64
    )


def _extremes(streams: list[Stream], offset: int) -> list[tuple[float, float, int, int]]:
    """Return each stream's least and greatest value, and where they first occur."""
    found = []
    for stream, first in _located(streams, offset):
        flat, width = stream.values.reshape(-1), stream.values[:1].size
        low, high = float(np.fmin.reduce(flat)), float(np.fmax.reduce(flat))
        if low == low:
            found.append(
                (low, high, first + int((flat == low).argmax()) // width, first + int((flat == high).argmax()) // width)
            )
    return found


def _picked(streams: list[Stream], offset: int, places: Ints) -> Floats:
    parts = (
        each.values[places[(places >= first) & (places < first + len(each.values))] - first]
        for each, first in _located(streams, offset)
    )
    return np.concatenate(list(parts), dtype=np.float64)


def _check(streams: list[Stream], offset: int, domain: Domain) -> None:
    for stream in streams:
        stream.check(domain)


class Data:
    def __init__(self, streams: list[Stream]) -> None:
        self.streams = streams
        self.length = sum(len(stream.values) for stream in streams)

    def _map(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [work(self.streams, 0, *arguments)]

    def reading(self, model: HMM) -> HMM:
        """Return the model in the form that reads these streams."""
        return model

    def expect(self, model: HMM) -> tuple[float, Statistics]:
        outcomes = [expect(self.reading(model), stream) for stream in self.streams]
        return sum(each.log_likelihood for each in outcomes), functools.reduce(
            operator.add, (each.total for each in outcomes)
        )

    def score(self, model: HMM) -> float:
        scores = [forward(self.reading(model), stream).log_likelihood for stream in self.streams]
        if -np.inf in scores:
            raise impossible(self.reading(model), self.streams[scores.index(-np.inf)])
        return sum(scores)

    def check(self, domain: Domain) -> None:
        self._map(_check, domain)

    def sequences(self) -> list[Array]:
        return [values for stream in self.streams for values in stream.split(stream.values)]

    @functools.cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(length for stream in self.streams for length in np.diff(stream.bounds).tolist())

    def spread_sample(self, size: int) -> Floats:
        """Return about `size` values from all over the data, less the missing ones."""
        values = np.concatenate(self._map(_strided, self.length // size | 1))
        return values[~missing_rows(values)]

    @functools.cached_property
    def _extremes(self) -> tuple[float, float, int, int]:
        found = list(itertools.chain.from_iterable(self._map(_extremes))) or [(np.nan, np.nan, 0, 0)]
        lowest, highest = min(found, key=lambda each: each[0]), max(found, key=lambda each: each[1])
        return lowest[0], highest[1], lowest[2], highest[3]

    @property
    def extremes(self) -> tuple[float, float]:
        """The smallest and largest value; NaN if all are missing."""
        return self._extremes[:2]

    @functools.cached_property
    def resolution(self) -> float:
        """A small distance in the data's own unit."""
        if resolution := resolution_of(self.spread_sample(500)):
            return resolution
        low, high = self.extremes
        return 1e-3 * (high - low if high > low else abs(low) if abs(low) > 0 else 1.0)

    def excerpt(self, size: int) -> "Data":
        """Return about `size` samples: evenly spaced stretches, and those around the extreme values."""
        if self.length <= size:
            return self if self.streams else self._gathered(np.arange(self.length))
        stretch = size // _STRETCHES
        starts = [
            *np.linspace(0, self.length - stretch, _STRETCHES).astype(np.int64),
            *(at - stretch // 2 for at in self._extremes[2:]),
        ]
        return self._gathered(np.unique(np.clip(np.add.outer(starts, np.arange(stretch)), 0, self.length - 1)))

    def _gathered(self, places: Ints) -> "Data":
        begins = (np.diff(places, prepend=-2) > 1) | np.isin(places, np.cumsum(self.lengths))
        return Data([Stream(np.concatenate(self._map(_picked, places)), np.flatnonzero(np.append(begins, True)))])


class RemoteData(Data):
    """It has no streams here. Only a search's excerpt, of bounded size, is ever fetched."""

    def __init__(self, pieces: RemotePieces) -> None:
        self._pieces, self.streams, self.length, self.lengths = pieces, [], pieces.offsets[-1], pieces.lengths

    def _map(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._pieces.map(work, *arguments, offsets=True)

    def expect(self, model: HMM) -> tuple[float, Statistics]:
        return self._pieces.expect(model)

    def score(self, model: HMM) -> float:
        total = sum(self._pieces.log_likelihoods(model))
        return total if total > -np.inf else self.expect(model)[0]  # That names the impossible sample.
