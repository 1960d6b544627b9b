"""What the pictures share."""

from typing import Any

import matplotlib
from matplotlib.axes import Axes

MOST_IN_LEGEND = 10


def axes_for(ax: Axes | None, width: float = 6.0) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, 3.6), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(state: int, n: int) -> Any:
    """A state has one colour in every picture."""
    return (
        f"C{[0, 1, 2, 3, 4, 5, 6, 9, 8, 7][state]}"
        if n <= MOST_IN_LEGEND
        else matplotlib.colormaps["turbo"](state / (n - 1))
    )


def literal(text: str) -> str:
    """Keep users' text from being read as mathematics."""
    return text.replace("$", r"\$")


def legend(ax: Axes) -> None:
    if 0 < len(ax.get_legend_handles_labels()[0]) <= MOST_IN_LEGEND + 2:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
