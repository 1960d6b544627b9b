"""Array types, and the allocation that vector code wants."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Array = NDArray[Any]

_CACHE_LINE = 64
_A = TypeVar("_A", bound=Array)


def aligned_empty(*shape: int) -> Floats:
    """Return an unfilled array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    raw = np.empty(size + _CACHE_LINE // 8)
    skip = -raw.ctypes.data % _CACHE_LINE // 8
    return raw[skip : skip + size].reshape(shape)


def frozen(array: _A) -> _A:
    """Make `array` read-only and return it."""
    array.flags.writeable = False
    return array


def log_of(probabilities: Floats) -> Floats:
    """Return the logarithm, where zero quietly gives minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def normalised_rows(weights: Floats, otherwise: Floats) -> Floats:
    """Scale each row to sum to 1. A row with no weight is taken from `otherwise`."""
    totals = weights.sum(axis=-1, keepdims=True)
    result: Floats = np.divide(weights, totals, out=np.array(otherwise), where=totals > 0)
    return result
