"""`exp` and `log` as straight-line arithmetic, so that they run on packs."""

import math

from leanhmm.compute.jit import inline
from leanhmm.compute.simd import Number, floor, fma, or_bits, shift_bits, where

# Below this, `exp` returns 0. Stopping well short of 1e-308 keeps later products out of slow subnormals.
SMALLEST_EXPONENT = -600.0

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # The high part times an exponent is exact.
_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding it leaves a rounded, biased exponent in the low bits.
# 2**f for f from -1/2 to 1/2: the polynomial through 0 and nine Chebyshev nodes, lowest power first.
_EXP_TERMS = (
    1.0,
    0.6931471805599453,
    0.2402265069581299,
    0.055504108664760424,
    0.009618129159402558,
    0.0013333558179043118,
    0.00015403455852453838,
    1.5252686846263742e-05,
    1.3255224878668817e-06,
    1.0203121064098667e-07,
)
_LOG_TERMS = tuple(2 / k for k in range(17, 0, -2))


@inline
def exp(x: Number) -> Number:
    """exp(x) for x up to 709, to a relative 1e-13; 0 below `SMALLEST_EXPONENT` and for NaN."""
    biased = fma(x, 1 / math.log(2), _ROUNDER)
    rest = fma(x, 1 / math.log(2), _ROUNDER - biased)
    # Even and odd powers apart, so that the processor has two chains of operations to overlap.
    c, square = _EXP_TERMS, rest * rest
    even = fma(fma(fma(fma(square, c[8], c[6]), square, c[4]), square, c[2]), square, c[0])
    odd = fma(fma(fma(fma(square, c[9], c[7]), square, c[5]), square, c[3]), square, c[1])
    return where(x > SMALLEST_EXPONENT, fma(odd, rest, even) * shift_bits(biased, 52), 0.0)


@inline
def log(x: Number) -> Number:
    """log(x) for x from 1e-300 to 1e300, to rounding; minus infinity for 0."""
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
