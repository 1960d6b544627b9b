"""Models and results as plain text."""

from collections.abc import Iterable, Sequence

import numpy as np

from leanhmm.compute.arrays import Array, Ints
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions import Lumped
from leanhmm.reduction.reduce import Reduction

_MOST_ROWS, _MOST_COLUMNS = 40, 12


def table(header: Sequence[str], rows: Iterable[Sequence[object]], total: int) -> str:
    """Return right-aligned columns: the first rows of `total`."""
    lines = [list(header), *([str(cell) for cell in row] for row, _ in zip(rows, range(_MOST_ROWS), strict=False))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = "\n".join("".join(cell.rjust(width + 2) for cell, width in zip(line, widths, strict=True)) for line in lines)
    return text + (f"\n  ... and {total - _MOST_ROWS:,} more" if total > _MOST_ROWS else "")


def _numbers(values: Array) -> list[str]:
    """Four digits, and more where the values differ only past those."""
    spread, size = np.ptp(values), np.abs(values).max()
    digits = 4 + int(np.clip(np.log10(size / spread), 0, 11)) if spread else 4
    return [f"{value:.{digits}g}" for value in values[:_MOST_ROWS]]


def describe(model: HMM) -> str:
    transition, emission, n = model.transition, model.emission, model.transition.n_inner
    title = f"{emission.family.capitalize()} HMM of {model.n_states:,} state{'s' * (model.n_states > 1)}"
    columns: dict[str, Iterable[object]] = {"state": range(n)}
    if isinstance(transition, Lumped):
        title += f", lumped from {n:,}"
        columns = {"original state": range(n), "block": transition.partition}
    for name, values in emission.parameters.items():
        if values.ndim == 1:
            columns[name.removesuffix("s")] = _numbers(values)
        else:
            columns |= {f"P({index})": _numbers(column) for index, column in enumerate(values.T[:_MOST_COLUMNS])}
            title += f", {values.shape[1]:,} symbols"
    columns["initial"] = (f"{probability:.3f}" for probability in model.initial)
    matrix = transition.tocsr()
    if n == model.n_states:
        columns["mean stay"] = (f"{1 / (1 - stay):,.1f}" if stay < 1 else "for ever" for stay in matrix.diagonal())
    parts = [title, table(list(columns), zip(*columns.values(), strict=False), n)]
    if (m := model.n_states) <= _MOST_COLUMNS:
        rows = ([state, *(f"{value:.4g}" for value in row)] for state, row in enumerate(matrix.toarray()))
        parts += ["Transitions", table(["from", *(f"to {state}" for state in range(m))], rows, m)]
    else:
        parts.append(f"{matrix.nnz:,} transitions")
    return "\n".join(parts)


def _members(partition: Ints, block: int) -> str:
    states = np.flatnonzero(partition == block)
    return " ".join(map(str, states[:_MOST_COLUMNS])) + (f" ... ({len(states):,})" * (len(states) > _MOST_COLUMNS))


def describe_reduction(original: HMM, reduction: Reduction) -> str:
    n, m = original.n_states, reduction.model.n_states
    before, after = (_multiplications(model) for model in (original, reduction.model))
    return "\n".join(
        [
            f"Reduced {n:,} states to {m:,}.",
            table(["block", "states"], ((block, _members(reduction.partition, block)) for block in range(m)), m),
            f"Saving: {before:,} multiplications a step become {after:,}.",
            f"Error: {reduction.error:.3g} nats a step.",
        ]
    )


def _multiplications(model: HMM) -> int:
    transition = model.transition
    return int((transition.spread if isinstance(transition, Lumped) else transition).tocsr().nnz)
