"""Pictures of models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from leanhmm.errors import InputError
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM
from leanhmm.plot.style import axes_for, colour, legend
from leanhmm.reduction.partitions import checked_partition
from leanhmm.reduction.reduce import ErrorCurve

_MOST_PIXELS = 600


def transitions(model: HMM | MarkovChain, partition: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the transition matrix on a logarithmic scale, with the states of each block together."""
    ax, n = axes_for(ax), model.n_states
    edges = (model.transition.tocsr() if isinstance(model, HMM) else model.rows.tocsr()).tocoo()
    blocks = np.zeros(n, np.int64) if partition is None else checked_partition(partition, n)
    order, size = np.argsort(blocks, kind="stable"), min(n, _MOST_PIXELS)
    pixel, image = np.argsort(order) * size // n, np.zeros((size, size))
    np.maximum.at(image, (pixel[edges.row], pixel[edges.col]), edges.data)
    top = image.max() or 1.0
    norm = LogNorm(float(np.clip(image[image > 0].min(initial=top), 1e-6 * top, 0.1 * top)), top, clip=True)
    shown = ax.imshow(
        np.ma.masked_equal(image, 0), "Blues", norm, extent=(-0.5, n - 0.5, n - 0.5, -0.5), interpolation="nearest"
    )
    ax.figure.colorbar(shown, ax=ax, label="rate" if getattr(model, "continuous", False) else "probability")
    for end in np.cumsum(np.bincount(blocks))[:-1] if blocks.max() < 100 else []:
        ax.axhline(end - 0.5, color="k", linewidth=0.6)
        ax.axvline(end - 0.5, color="k", linewidth=0.6)
    if n <= 20:
        ax.set(xticks=range(n), xticklabels=order, yticks=range(n), yticklabels=order)
    for (row, column), value in np.ndenumerate(image if n <= 6 else np.empty((0, 0))):
        text = f"{value:.4g}" if 0.9 < value < 1 else f"{value:.1g}" if value < 0.01 else f"{value:.2g}"
        text = "~0" if 0 < value < 1e-12 else text
        ax.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            fontsize=9 if n < 5 else 7,
            color="w" if value and norm(value) > 0.6 else "k",
        )
    ax.set(xlabel="to state", ylabel="from state")
    return ax


def error_curve(curve: ErrorCurve, *, ax: Axes | None = None) -> Axes:
    """Draw what `leanhmm.error_curve` found, with two standard errors either way."""
    ax = axes_for(ax)
    ax.errorbar(curve.sizes, curve.errors, 2 * curve.standard_errors, fmt=".-", clip_on=False)
    ax.set(
        xlabel="states kept",
        ylabel="nats lost a step",
        ylim=(0, None),
        xscale="log" if curve.sizes[-1] > 100 else "linear",
    )
    if curve.sizes[-1] <= 100:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def parameters(
    samples: Sequence[float], models: Sequence[HMM], name: str = "levels", *, ax: Axes | None = None
) -> Axes:
    """Draw a learner's snapshots against the samples seen: "levels", "stay", or a parameter such as "stds"."""
    known = "levels", "stay", *(key for key, values in models[0].plain.emission.parameters.items() if values.ndim == 1)
    if name not in known:
        raise InputError(f"name must be one of {', '.join(map(repr, known))}, got {name!r}")

    def values(model: HMM) -> Any:
        emission = model.plain.emission
        return (
            emission.levels()
            if name == "levels"
            else model.transition.tocsr().diagonal()
            if name == "stay"
            else emission.parameters[name]
        )

    ax, rows = axes_for(ax), np.array(list(map(values, models)))
    for state, row in enumerate(rows.T):
        ax.plot(samples, row, color=colour(state, rows.shape[1]), label=f"state {state}")
    ax.set(xlabel="samples seen", ylabel="probability of staying" if name == "stay" else name)
    legend(ax)
    return ax
