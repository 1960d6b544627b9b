"""Turn a recording into what a model's emission reads: take off a drifting baseline, and attach earlier samples."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view

from leanhmm.compute.arrays import Array, Floats
from leanhmm.inference.bands import Band, Tile
from leanhmm.inference.passes import Smoothed, forward_backward
from leanhmm.inference.sequences import Stream, iter_streams
from leanhmm.inference.symbols import encoded
from leanhmm.models.hmm import HMM

# A *context* is what a live feed's past leaves to its next samples. These come first, then the last samples.
BASELINE, SLOPE, RESIDUAL, OBSERVED, ELAPSED, LAGS = range(6)
_CELLS = 8  # To a drift window. The baseline is worked out cell by cell.
_MOST_OFFSETS = 600


def windows(values: Array, lags: int, before: Floats | None = None) -> Array:
    """Return each sample with those before it, latest first."""
    if not lags:
        return values
    joined = np.concatenate((np.full(lags, np.nan) if before is None else before, values))
    return np.ascontiguousarray(sliding_window_view(joined, lags + 1)[:, ::-1])


def cell_size(model: HMM) -> int:
    return max(round((model.drift or 0) / _CELLS), 1)


def _mixture(model: HMM) -> tuple[Floats, Floats]:
    """Return at most a few hundred of the distinct levels, and their spreads."""
    levels, firsts = np.unique(model.emission.moments()[0], return_index=True)
    stride = len(levels) // 256 + 1
    return levels[::stride], np.sqrt(model.emission.moments()[1][firsts][::stride])


def _log_mixture(values: Floats, levels: Floats, spreads: Floats) -> Floats:
    return -0.5 * np.minimum(np.abs((values[..., None] - levels) / spreads), 1e100) ** 2 - np.log(spreads)


def new_context(model: HMM, earlier: Floats | None = None) -> Floats:
    """Return the context at the start of a sequence. Only the baseline carries over."""
    context = np.append(np.zeros(LAGS), np.full(model.emission.lags, np.nan))
    context[BASELINE] = 0.0 if earlier is None else earlier[BASELINE]
    return context


def live(model: HMM, context: Floats, values: Array) -> tuple[Array, Floats]:
    """Condition the next samples from the past alone. Return them, and the new context."""
    context = context.copy()
    if model.drift:
        values, (levels, spreads), cell, done = values.astype(np.float64), _mixture(model), cell_size(model), 0
        while done < len(values):
            piece = values[done : done + cell - int(context[ELAPSED])]
            piece -= context[BASELINE]
            logs = _log_mixture(seen := piece[np.isfinite(piece)], levels, spreads)
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
            residuals = np.clip(
                seen - (weights * levels).sum(axis=1) / weights.sum(axis=1), -4 * spreads.max(), 4 * spreads.max()
            )
            context[RESIDUAL] = np.cumsum(np.append(context[RESIDUAL], residuals))[-1]  # In order, for any chunks.
            context[OBSERVED:LAGS] += len(seen), len(piece)
            done += len(piece)
            if context[ELAPSED] == cell:  # A tracker of level and slope, which a steady drift leaves without lag.
                error = context[RESIDUAL] / cell
                context[SLOPE] = (context[SLOPE] + 0.04 * error) * bool(context[OBSERVED])
                context[BASELINE] += context[SLOPE] + 0.4 * error
                context[RESIDUAL:LAGS] = 0
    if lags := model.emission.lags:
        values = windows(values, lags, context[LAGS:])
        context[LAGS:] = values[-1, -2::-1]
    return values, context


def expected_outputs(model: HMM, stream: Stream, outputs: Floats) -> Floats:
    """Return the (samples, len(outputs)) smoothed expectations of numbers that the inner states have."""
    out = np.empty((len(stream.values), len(outputs)))

    def collect(band: Band, tile: Tile, smoothed: Smoothed) -> int:
        band.scatter(tile, outputs @ smoothed.probabilities, out)
        return 0

    forward_backward(model, stream, collect)
    return out


def _rough_baseline(model: HMM, values: Floats, size: int) -> Floats:
    """Return one offset for each stretch of `size` samples: a smooth path on which the levels fit the values."""
    levels, spreads = _mixture(model)
    rows = np.append(values, np.full(-len(values) % size, np.nan)).reshape(-1, size)[:, :: max(size // 200, 1)]
    means = np.nansum(rows, axis=1) / np.maximum(seen := np.isfinite(rows).sum(axis=1), 1)
    centres = np.quantile(means[seen > 0], [0.01, 0.99]) if seen.any() else levels[[0, -1]]
    low, high = centres[0] - levels[-1] - spreads.max(), centres[1] - levels[0] + spreads.max()
    step = max(float(np.median(spreads)) / 3, (high - low) / _MOST_OFFSETS)
    offsets = step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)
    margin = math.ceil(min((np.ptp(levels) + 8 * spreads.max()) / step, 4 * _MOST_OFFSETS))
    grid = offsets[0] + levels[0] - 4 * spreads.max() + step * np.arange(len(offsets) + margin)
    distances = grid[0] - offsets[-1] + step * np.arange(len(grid) + len(offsets) - 1)
    fits = np.logaddexp.reduce(_log_mixture(distances, levels, np.maximum(spreads, step)), axis=1)
    table = sliding_window_view(np.maximum(fits, fits.max() - 12), len(offsets))[:, ::-1].copy()
    moves, best, choices = np.arange(-4, 5), -1e-3 * np.abs(offsets) / step, []
    for row in rows:
        bins = np.clip(np.rint((row[np.isfinite(row)] - grid[0]) / step), 0, len(grid) - 1).astype(np.int64)
        options = sliding_window_view(np.pad(best, 4, constant_values=-np.inf), 9) - 3.0 * moves**2
        choices.append(options.argmax(axis=1).astype(np.int8))
        best = options.max(axis=1) + np.bincount(bins, minlength=len(grid)) @ table
    path = [int(best.argmax())]
    for choice in choices[:0:-1]:
        path.append(path[-1] + int(moves[choice[path[-1]]]))
    return offsets[path[::-1]]


def smoothed_curve(values: Floats, window: float) -> Floats:
    """Return the smooth curve through the values, by penalised least squares on cells. NaN is skipped."""
    cell = max(round(window / _CELLS), 1)
    cells = np.append(values, np.full(-len(values) % cell, np.nan)).reshape(-1, cell)
    weights, sums, n = np.isfinite(cells).sum(axis=1) / cell + 1e-9, np.nansum(cells, axis=1) / cell, len(cells)
    if n < 4:
        return np.full(len(values), sums.sum() / weights.sum())
    stiffness, bend = (_CELLS / math.pi) ** 4, np.ones(n - 2)  # Halves a wave that is two windows long.
    bands = [
        np.append([0, 0], bend),
        np.append(0, np.convolve(bend, [-2, -2])),
        np.convolve(bend, [1, 4, 1]) + weights / stiffness,
    ]
    return np.interp(
        np.arange(len(values)), cell * (np.arange(n) + 0.5) - 0.5, scipy.linalg.solveh_banded(bands, sums / stiffness)
    )


def baseline_of(model: HMM, values: Array, baseline: Floats | None = None, rounds: int = 4) -> Floats:
    """Return one sequence's baseline, estimated together with its states; from `baseline` if that is given."""
    assert model.drift
    values, levels = values.astype(np.float64), model.emission.moments()[0]
    if baseline is None:
        size = 2 * cell_size(model)
        baseline = smoothed_curve(np.repeat(_rough_baseline(model, values, size), size)[: len(values)], model.drift)
    reach = 6 * np.sqrt(model.emission.moments()[1].max())
    for _ in range(rounds):
        expected = expected_outputs(model, Stream.of(windows(values - baseline, model.emission.lags)), levels[None])
        baseline = smoothed_curve(baseline + np.clip(values - baseline - expected[:, 0], -reach, reach), model.drift)
    return baseline


def conditioned(model: HMM, stream: Stream, *, causal: bool = False) -> Stream:
    if not model.needs_conditioning:
        return stream
    stream.check(model.emission)
    pieces = []
    for start, stop in itertools.pairwise(stream.bounds):
        values = stream.values[start:stop]
        if causal or not model.drift:
            pieces.append(live(model, new_context(model), values)[0])
        else:
            pieces.append(windows(values - baseline_of(model, values), model.emission.lags))
    return stream._replace(values=np.concatenate(pieces))


def streams_for(model: HMM, y: Any, *, causal: bool = False) -> Iterator[Stream]:
    return (
        conditioned(model, stream, causal=causal) for stream in iter_streams(encoded(y, model.symbols), model.shape)
    )
