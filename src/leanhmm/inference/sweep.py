"""The sum-product recursion, for any transition, forward or backward, scaled or in logs.

One step pushes the last vector through the transition, restarts it if a sequence begins, and absorbs an
observation. Backward is the same with the transposed matrix, in reverse order, restarting from ones.

Scaled arithmetic drops whatever is below exp(-600) = 1e-260 of the likeliest emission. That is harmless
while the step's normaliser and every component of the next prediction exceed `_SAFE`: each component is
then wrong by less than 1e-20 of itself. Otherwise the sweep gives up, and the tile is run again in logs.
"""

import math

from leanhmm.compute.arrays import Array, Floats
from leanhmm.compute.elementary import exp, log
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import constant, get, put, step_of
from leanhmm.compute.simd import Number, Truth, anywhere, fma, has_flag, lane_sum, maximum, minimum, where
from leanhmm.inference.bands import FIRST, LAST
from leanhmm.models.transitions.base import Operator, push

# What a sweep records. The first two run forward and the others backward.
SCORE, FILTER, SMOOTH, COUNT = 0, 1, 2, 3

_SAFE = 1e-120


@inline
def largest(vector: Floats, n: int) -> Number:
    """Return the largest component, or 0 if all are minus infinity, so that it can be subtracted."""
    peak = get(vector, 0)
    for state in range(1, n):
        peak = maximum(get(vector, state), peak)
    return where(peak > -math.inf, peak, 0.0)


@inline
def _log_sum(vector: Floats, n: int) -> Number:
    peak, total = largest(vector, n), constant(vector, 0.0)
    for state in range(n):
        if anywhere(get(vector, state) > peak - 50.0):
            total += exp(get(vector, state) - peak)
    return peak + log(total)


@inline
def _absorb_scaled(
    predicted: Floats, scale: Number, emitted: Floats, shift: Number, out: Floats
) -> tuple[Number, Number]:
    """Return the total, and the lowest prediction. The next step divides, which takes that off the critical path."""
    total, lowest = constant(out, 0.0), constant(out, math.inf)
    for state in range(len(emitted)):
        joint = get(predicted, state) * (scale * exp(get(emitted, state) - shift))
        total, lowest = total + joint, minimum(get(predicted, state), lowest)
        put(out, state, joint)
    return total, lowest


@inline
def _absorb_in_logs(predicted: Floats, emitted: Floats, shift: Number, out: Floats) -> Number:
    n = len(emitted)
    for state in range(n):
        put(out, state, get(predicted, state) + (get(emitted, state) - shift))
    total = _log_sum(out, n)
    for state in range(n):  # After an impossible sample any law will do, as long as it is not NaN.
        put(out, state, where(total > -math.inf, get(out, state) - total, -math.log(n)))
    return total


@inline
def _smooth_scaled(filtered: Floats, future: Floats, ends: Truth, pairs: bool, smoothed: Floats) -> None:
    total = constant(future, 0.0)
    for state in range(len(filtered)):
        total = fma(get(filtered, state), get(future, state), total)
    scale = 1.0 / total
    for state in range(len(filtered)):
        weight = get(filtered, state) * scale
        put(smoothed, state, weight * get(future, state))
        if pairs:
            put(filtered, state, where(ends, 0.0, weight))


@inline
def _smooth_in_logs(filtered: Floats, future: Floats, ends: Truth, pairs: bool, smoothed: Floats) -> None:
    for state in range(len(filtered)):
        put(smoothed, state, get(filtered, state) + get(future, state))
    total = _log_sum(smoothed, len(filtered))
    for state in range(len(filtered)):
        put(smoothed, state, exp(get(smoothed, state) - total))
        if pairs:
            put(filtered, state, where(ends, -math.inf, get(filtered, state) - total))


@inline
def _copy(source: Floats, scale: Number, out: Floats) -> None:
    for state in range(len(out)):
        put(out, state, get(source, state) * scale)


@kernel
def sweep(
    operator: Operator,
    in_logs: bool,
    task: int,
    steps: int,
    start: Floats,
    marks: Array,
    log_likelihood: Floats,
    entry: Floats,
    leaving: Floats,
    work: Floats,
    evidence: Floats,
    filtered: Floats,
    smoothed: Floats,
    following: Floats,
) -> float:
    """Run over one tile. Return its log-likelihood, or NaN if scaled arithmetic was not safe.

    Parameters
    ----------
    start : (2, states)
        What a sequence starts from, and its logarithm.
    entry, leaving : vectors
        The logarithm of the absorbed vector before the tile, and after it.
    evidence : one number a sample
        Receives the log-likelihood of each sample given the earlier ones. Empty if that is not wanted.
    filtered, smoothed, following : tiles
        FILTER writes `filtered`, in the sweep's arithmetic. SMOOTH reads it and writes `smoothed`, as
        probabilities. COUNT also makes filtered[t, i] * A[i, j] * following[t, j] the probability of a jump.
    """
    n, backward = len(entry), task >= SMOOTH
    current, predicted, scratch = work[0], work[1], work[2]
    for state in range(n):
        put(current, state, get(entry, state) if in_logs else exp(get(entry, state)))
    score = shift = constant(entry, 0.0)
    total = scale = earlier_scale = pending = one = constant(entry, 1.0)  # In logs they stay 1.
    step, restart_floor = 0, 1.0
    for state in range(n if backward else 0):  # Smoothing needs every component of what later samples say.
        restart_floor = min(restart_floor, start[0, state])
    for count in range(steps):
        step = steps - 1 - count if backward else count
        push(operator, current, predicted, scratch)
        restarts = has_flag(get(marks, step), LAST if backward else FIRST)
        if anywhere(restarts):
            for state in range(n):
                put(predicted, state, where(restarts, start[int(in_logs), state] * total, get(predicted, state)))

        if backward:
            past, out = step_of(entry, filtered, step), step_of(entry, smoothed, step)
            if in_logs:
                _smooth_in_logs(past, predicted, restarts, task == COUNT, out)
            else:
                _smooth_scaled(past, predicted, restarts, task == COUNT, out)
            if task == COUNT:
                _copy(current, one, step_of(entry, following, step))

        emitted = step_of(entry, log_likelihood, step)
        shift = largest(emitted, n)
        if in_logs:
            gained = shift + _absorb_in_logs(predicted, emitted, shift, current)
        else:
            (total, lowest), earlier_scale = _absorb_scaled(predicted, scale, emitted, shift, current), scale
            if anywhere(minimum(where(restarts, restart_floor, lowest * scale), total) < _SAFE):
                return math.nan
            scale = 1.0 / total
            if backward:
                continue
            gained, pending = shift, pending * total  # One logarithm serves many steps.
            if len(evidence) or anywhere(pending < _SAFE):
                gained, pending = shift + log(pending), one
        score += gained
        if len(evidence):
            put(evidence, step, gained)
        if task == FILTER:
            _copy(current, scale, step_of(entry, filtered, step))

    if in_logs:
        _copy(current, one, leaving)
    else:  # Rebuilt from the prediction, so that components which were dropped keep their true size.
        restarts = has_flag(get(marks, step), LAST if backward else FIRST)
        emitted = step_of(entry, log_likelihood, step)
        for state in range(n):
            before = where(restarts, start[1, state], log(get(predicted, state) * earlier_scale))
            put(leaving, state, before + (get(emitted, state) - shift) - log(total))
    result: float = lane_sum(score + log(pending))
    return result
