"""Pictures of a signal and its states."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from leanhmm.compute.arrays import Array
from leanhmm.inference import checking
from leanhmm.inference.batch import decode
from leanhmm.inference.sequences import as_series, is_list_of_sequences
from leanhmm.inference.symbols import encoded
from leanhmm.models.emissions import Categorical, Poisson
from leanhmm.models.hmm import HMM, require_model
from leanhmm.plot.style import axes_for, colour, legend, literal

_COLUMNS = 2000


def _sequences(y: Any) -> list[Array]:
    return list(y) if is_list_of_sequences(y) else [y]


def _values(model: HMM, y: Any) -> list[Array]:
    return [as_series(each) for each in _sequences(encoded(y, require_model("model", model).symbols))]


def _outline(values: Array) -> tuple[Array, Array]:
    """Return a line through the extremes of each column of pixels, so that no event is too short to show."""
    if len(values) <= 2 * _COLUMNS:
        return np.arange(len(values)), values
    firsts = np.linspace(0, len(values), _COLUMNS, endpoint=False).astype(np.int64)
    return firsts.repeat(2), np.column_stack([each.reduceat(values, firsts) for each in (np.fmin, np.fmax)]).ravel()


def _bulk(values: Array, levels: Array) -> tuple[float, float]:
    """Return a range that holds all levels, and all values but an artefact so large that it would flatten the rest."""
    low, high = np.nanquantile(values[:: len(values) // 100_000 + 1], [0.005, 0.995])
    low, high = min(low, levels.min()), max(high, levels.max())
    margin, least, most = high - low, np.nanmin(values), np.nanmax(values)
    if margin and (least < low - 2 * margin or most > high + 2 * margin):
        return max(least, low - margin / 2), min(most, high + margin / 2)
    return least, most


def trace(
    model: HMM,
    y: Any,
    states: Any = None,
    *,
    interval: float | None = None,
    start: float = 0,
    name: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw the signal with the level of its state, by default the decoded one. Sequences are drawn end to end.

    For symbols, the states alone are drawn. `start` is the time of the first sample, in samples.
    """
    ax, sequences = axes_for(ax, 11), _values(model, y)
    path, step = np.concatenate(_sequences(decode(model, y) if states is None else states)), interval or 1
    if isinstance(model.emission, Categorical):
        shown, name = path, "state"
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        blocks = model.transition.blocks
        shown = (np.bincount(blocks, model.emission.moments()[0]) / np.bincount(blocks))[path]
        times, values = _outline(np.concatenate(sequences))
        ax.plot((start + times) * step, values, color="0.62", linewidth=0.6, label="signal")
        low, high = _bulk(np.concatenate(sequences), shown)
        if low > np.nanmin(values) or high < np.nanmax(values):
            ax.set_ylim(low, high)
            ax.set_title(
                f"Cut off: the signal runs from {np.nanmin(values):.4g} to {np.nanmax(values):.4g}",
                fontsize="small",
                loc="right",
            )
    times, values = _outline(shown)
    ax.plot((start + times) * step, values, color="#b2182b", linewidth=0.9, drawstyle="steps-mid", label="decoded")
    for index, end in enumerate(np.cumsum([len(each) for each in sequences])[:-1] if len(sequences) <= 100 else []):
        ax.axvline(
            (start + end) * step, color="k", linewidth=0.6, linestyle=":", label=None if index else "new sequence"
        )
    ax.set(xlabel="time" if interval else "sample", ylabel=literal(name or "value"), xmargin=0)
    legend(ax)
    return ax


def histogram(model: HMM, y: Any, states: Any = None, *, name: str = "", ax: Axes | None = None) -> Axes:
    """Draw the distribution of the values, under each state's density times its share of the samples."""
    ax, values, emission = axes_for(ax), np.concatenate(_values(model, y)), model.plain.emission
    path, n, blocks = (
        np.concatenate(_sequences(decode(model, y) if states is None else states)),
        model.n_states,
        model.plain.transition.blocks,
    )
    values, shares = values[~np.isnan(values)], np.bincount(path, minlength=n) / len(path)
    low, high = _bulk(values, emission.levels())
    if isinstance(emission, Categorical | Poisson):
        width = max((high - low) // 60, 1)
        edges = np.arange(np.floor(low), high + width + 1, width) - 0.5
        grid = np.unique(np.linspace(edges[0] + 0.5, edges[-1] - 0.5, 400).round())
    else:
        width = (high - low) / np.clip(np.sqrt(len(values)), 10, 120) or 1.0
        if len(gaps := np.diff(np.unique(values[:20_000]))) and width / 20 < (step := np.median(gaps)) < 2 * width:
            width, low = (
                step * np.ceil(width / step),
                values[0] + step * (np.floor((low - values[0]) / step) - 0.5),
            )  # Whole digitiser steps.
        edges = np.arange(low, high + 1.5 * width, width)
        grid = np.linspace(edges[0], edges[-1], 600)
    heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
    ax.stairs(heights, edges, fill=True, color="0.82", label="data")
    if model.ar is not None:  # The states' densities are as wide as all the noise, and not just its white part.
        means = emission.moments()[0]
        emission = (
            emission.with_parameters(stds=np.nanstd(np.concatenate(_values(model, y)) - means[path]))
            if not model.is_superposed
            else emission
        )
    densities, marker = np.exp(emission.log_density(grid)), "o" if isinstance(emission, Categorical) else ""
    weighted = densities * (shares / np.bincount(blocks))[blocks]
    for state in range(n if n <= 64 else 0):
        if isinstance(emission, Categorical):
            ax.plot(
                grid,
                densities[:, blocks == state].mean(axis=1),
                "o",
                color=colour(state, n),
                label=f"given state {state}",
            )
        else:
            ax.plot(grid, weighted[:, blocks == state].sum(axis=1), color=colour(state, n), label=f"state {state}")
    if not marker:
        ax.plot(grid, weighted.sum(axis=1), "k--", linewidth=1, label="model")
        ax.set_ylim(0, 1.25 * heights.max())
    if model.symbols:
        ax.set_xticks(range(len(model.symbols)), map(literal, model.symbols))
    ax.set(
        xlabel=literal(name or ("symbol" if marker else "value")), ylabel="share of samples" if marker else "density"
    )
    legend(ax)
    return ax


def dwell_times(model: HMM, states: Any, *, interval: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of each state's stays that last at least so long. Dashed lines are what the model implies."""
    ax, n, step = axes_for(ax), require_model("model", model).n_states, interval or 1
    found, stays, fewest = (
        [checking.dwell_times(path) for path in _sequences(states)],
        model.transition.tocsr().diagonal(),
        1.0,
    )
    for state in sorted({state for each in found for state in each})[:64]:
        lengths, counts = np.unique(
            np.concatenate([each[state] for each in found if state in each]), return_counts=True
        )
        lasting, fewest = np.cumsum(counts[::-1])[::-1] / counts.sum(), min(fewest, 1 / counts.sum())
        ax.plot(lengths * step, lasting, ".", markersize=4, color=colour(state, n), label=f"state {state}")
        grid = np.geomspace(1, 2 * lengths[-1], 100)
        ax.plot(grid * step, stays[state] ** (grid - 1), "--", linewidth=1, color=colour(state, n))
    ax.set(
        xscale="log",
        yscale="log",
        ylim=(fewest / 2, 1.3),
        xlabel="length of stay" + " (samples)" * (not interval),
        ylabel="share lasting that long",
    )
    legend(ax)
    return ax


def residuals(values: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the quantiles of pseudo-residuals against those of the normal law, which a right model matches."""
    ax, values = axes_for(ax), np.concatenate(_sequences(values))
    values = np.sort(values[np.isfinite(values)])
    reach = -special.ndtri(0.5 / len(values))
    ranks = np.unique(
        (special.ndtr(np.linspace(-reach, reach, 300)) * len(values)).astype(np.int64).clip(0, len(values) - 1)
    )
    ax.axline((0, 0), slope=1, color="k", linewidth=1, linestyle="--")
    ax.plot(special.ndtri((ranks + 0.5) / len(values)), values[ranks], ".", markersize=4)
    ax.set(xlabel="normal quantile", ylabel="forecast residual")
    return ax
