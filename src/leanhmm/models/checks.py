"""Checks on the numbers that models are made of."""

import operator
from numbers import Real
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, frozen
from leanhmm.errors import InputError

ROW_SUM_TOLERANCE = 1e-6  # Wide enough for float32 and for seven printed digits.


def is_real(value: object) -> TypeGuard[float]:
    return isinstance(value, Real)


def whole_number(name: str, value: Any, minimum: int) -> int:
    """Return `value` as an int, if it is one and is at least `minimum`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value) or value < minimum:
        raise InputError(f"{name} must be a whole number from {minimum}, got {value!r}")
    return operator.index(value)


def require(name: str, values: Array, good: Array, expected: str) -> None:
    """Raise an error that names the first entry of `values` where `good` is false."""
    if not good.all():
        place = np.unravel_index(np.argmin(good), good.shape)
        raise InputError(f"{name}[{', '.join(map(str, place))}] is {values[place]}, but must be {expected}")


def finite_array(name: str, values: ArrayLike, *axes: str, may_be_empty: bool = False) -> Floats:
    """Return a read-only copy of `values`, which must be finite and have the named axes."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it holds complex numbers")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.ndim != len(axes) or not (array.size or may_be_empty):
        raise InputError(f"{name} must have the shape ({', '.join(axes)}) and not be empty, got {array.shape}")
    require(name, array, np.isfinite(array), "finite")
    return frozen(array)


def row_divisors(name: str, totals: Floats) -> Floats:
    """Check that row sums are 1, and return what each row is divided by to make that exact.

    A row that is right to rounding is left alone, so that a model survives saving bit for bit.
    """
    errors = np.abs(totals - 1)
    if errors.max() > ROW_SUM_TOLERANCE:
        row = np.argmax(errors > ROW_SUM_TOLERANCE)
        place = f"row {row} of {name}" if totals.ndim else name
        raise InputError(f"{place} sums to {totals.flat[row]:.9g}, but must sum to 1")
    return np.where(errors > 1e-13, totals, 1.0)


def probability_rows(name: str, values: ArrayLike, *axes: str) -> Floats:
    """Return a read-only copy of `values`, whose last axis must be a probability distribution."""
    array = finite_array(name, values, *axes)
    require(name, array, array >= 0, "at least 0")
    return frozen(array / row_divisors(name, array.sum(axis=-1))[..., None])
