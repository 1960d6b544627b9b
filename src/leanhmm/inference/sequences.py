"""Turn what users pass as data into streams.

A *stream* is one array holding one or more sequences end to end. The recursions restart at each boundary,
so many short sequences fill the lanes as well as one long one does.
"""

import itertools
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from leanhmm.compute.arrays import Array, Ints
from leanhmm.errors import InputError

Shape = tuple[int, ...]

_JOINED_SAMPLES = 1 << 20  # Short sequences are copied into streams of about this size. Long ones never are.
_READ_AS_THEY_ARE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u1")))
_PIECE = 1 << 16


class Domain(Protocol):
    """Something that says which values are observations, as an emission does."""

    @property
    def expects(self) -> str: ...

    def accepts(self, values: Array, /) -> Array: ...


class Stream(NamedTuple):
    values: Array
    bounds: Ints  # Where each sequence starts, then the length of the stream.
    first_sequence: int | None = None  # Its place in the user's list; None if there was no list.
    offset: int = 0  # How many samples of a live feed came before.

    @classmethod
    def of(cls, values: Array, offset: int = 0) -> "Stream":
        return cls(values, np.array((0, len(values))), None, offset)

    def place(self, index: int) -> str:
        """Say where a sample is, in the user's terms."""
        if self.first_sequence is None:
            return f"index {self.offset + index}"
        sequence = int(np.searchsorted(self.bounds, index, "right")) - 1
        return f"index {index - self.bounds[sequence]} of sequence {self.first_sequence + sequence}"

    def check(self, emission: Domain) -> None:
        """Raise an error that names the first value which the emission cannot have."""
        for start in range(0, len(self.values), _PIECE):
            accepted = emission.accepts(self.values[start : start + _PIECE].astype(np.float64, copy=False))
            if not accepted.all():
                row, *column = np.unravel_index(np.argmin(accepted), accepted.shape)
                value = f"{self.values[start + row, *column]:.15g}" + "".join(f" in column {at}" for at in column)
                raise InputError(f"the value {value} at {self.place(start + int(row))} is not {emission.expects}")

    def split(self, results: Array) -> list[Array]:
        """Cut one result for each sample into one array for each sequence."""
        count = len(self.bounds) - 1
        if count > 100 and not np.diff(self.bounds, 2).any():  # Iterating is three times as fast as slicing.
            return list(results.reshape(count, -1, *results.shape[1:]))
        return [results[start:stop] for start, stop in itertools.pairwise(self.bounds.tolist())]


def as_series(y: Any, name: str = "y", shape: Shape = ()) -> Array:
    """Return one sequence as a (T, *shape) array of numbers, without copying it if possible. It may be empty.

    The shape (-1,) stands for vectors of any length.
    """
    if type(y) is np.ndarray and y.ndim == 1 and not shape and y.dtype in _READ_AS_THEY_ARE:
        return y
    try:
        if hasattr(y, "isna") and np.asarray(y).dtype == object:  # pandas has a missing value of its own.
            y = y.astype("Float64").to_numpy(np.float64, na_value=np.nan)
        values: Array = np.ma.filled(y.astype(np.float64), np.nan) if np.ma.isMaskedArray(y) else np.asarray(y)
        if values.dtype.kind not in "biufO":
            raise TypeError(f"it holds {'text' if values.dtype.kind in 'US' else values.dtype}")
        if values.dtype not in _READ_AS_THEY_ARE:
            values = values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a sequence of real numbers: {error}") from None
    if shape:
        if values.ndim < 2 and (shape == (1,) or shape == (values.size,) or not values.size):
            values = values.reshape(-1, max(shape[0], 1))
        if values.ndim != 2 or shape[0] not in (-1, values.shape[1]) or not values.shape[1]:
            width = "features" if shape[0] < 0 else shape[0]
            raise InputError(f"{name} must have the shape (samples, {width}), got {values.shape}")
        return np.ascontiguousarray(values)
    if values.ndim > 2 or (values.ndim == 2 and values.shape[1] != 1):
        raise InputError(
            f"{name} has the shape {values.shape}, which is ambiguous: pass one sequence as a 1-D array, "
            "and several as a list of arrays"
        )
    return values.reshape(-1)


def is_remote(y: Any) -> bool:
    return hasattr(y, "__dask_graph__")


def is_list_of_sequences(y: Any, shape: Shape = ()) -> bool:
    return isinstance(y, list | tuple) and len(y) > 0 and np.ndim(y[0]) > len(shape)


def _refuse_empty(name: str) -> NoReturn:
    raise InputError(f"{name} is empty: there must be at least one sample")


def as_streams(y: Any, shape: Shape = ()) -> list[Stream]:
    """Return one sequence, or a list of them, as streams. Each sequence must have a sample."""
    return list(iter_streams(y, shape))


def iter_streams(y: Any, shape: Shape = ()) -> Iterator[Stream]:
    """As `as_streams`, holding one copy of bounded size at a time."""
    if not is_list_of_sequences(y, shape):
        values = as_series(y, "y", shape)
        yield Stream.of(values) if len(values) else _refuse_empty("y")
        return
    shape = shape and as_series(y[0], "sequence 0", shape).shape[1:]
    sequences = (
        y
        if not shape and _are_plain(y)
        else [as_series(one, f"sequence {index}", shape) for index, one in enumerate(y)]
    )
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    if not lengths.all():
        _refuse_empty(f"sequence {np.argmin(lengths)}")
    bounds = np.concatenate(([0], np.cumsum(lengths)))
    first = 0
    while first < len(sequences):
        last = max(first + 1, int(np.searchsorted(bounds, bounds[first] + _JOINED_SAMPLES, "right")) - 1)
        joined = sequences[first] if last == first + 1 else np.concatenate(sequences[first:last])
        yield Stream(as_series(joined, "y", shape), bounds[first : last + 1] - bounds[first], first)
        first = last


def _are_plain(sequences: Any) -> bool:
    """Whether all are 1-D arrays. With many short ones, a Python loop would dominate."""
    return set(map(type, sequences)) == {np.ndarray} and set(map(attrgetter("ndim"), sequences)) == {1}
