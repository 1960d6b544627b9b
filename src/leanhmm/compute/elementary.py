"""`exp` and `log` as straight-line arithmetic, so that they run on packs. Both are good to about 2 ulp."""

import math

from leanhmm.compute.jit import inline
from leanhmm.compute.simd import Number, floor, fma, or_bits, shift_bits, where

# Below this, `exp` returns 0. Stopping well short of 1e-308 keeps later products out of slow subnormals.
SMALLEST_EXPONENT = -600.0

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # The high part times an exponent is exact.
_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding it leaves a rounded, biased exponent in the low bits.
_EXP_TERMS = tuple(1 / math.factorial(k) for k in range(11, -1, -1))
_EXP_LEADING = 1 / math.factorial(12)
_LOG_TERMS = tuple(2 / k for k in range(17, 0, -2))


@inline
def exp(x: Number) -> Number:
    """exp(x) for x up to 709; 0 below `SMALLEST_EXPONENT` and for NaN."""
    biased = fma(x, 1 / math.log(2), _ROUNDER)
    power = biased - _ROUNDER
    rest = fma(power, -_LN2_LOW, fma(power, -_LN2_HIGH, x))
    series = fma(rest, _EXP_LEADING, _EXP_TERMS[0])
    for term in _EXP_TERMS[1:]:
        series = fma(series, rest, term)
    return where(x > SMALLEST_EXPONENT, series * shift_bits(biased, 52), 0.0)


@inline
def log(x: Number) -> Number:
    """log(x) for x from 1e-300 to 1e300; minus infinity for 0."""
    # Split x into 2**power * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    power = or_bits(shift_bits(x * math.sqrt(2), -52), 2.0**52) - (2.0**52 + 1023)
    mantissa = x * shift_bits(_ROUNDER - power, 52)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(square, 2 / 19, _LOG_TERMS[0])
    for term in _LOG_TERMS[1:]:
        series = fma(series, square, term)
    return where(x > 0.0, fma(power, _LN2_HIGH, fma(power, _LN2_LOW, series * ratio)), -math.inf)


@inline
def count_or(x: Number, limit: float, otherwise: float) -> Number:
    """x where it is a whole number from 0 up to but not including `limit`, else `otherwise`."""
    return where(floor(x) == x, where(x < 0.0, otherwise, where(x < limit, x, otherwise)), otherwise)
