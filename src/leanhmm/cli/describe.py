"""Reductions as plain text."""

import numpy as np

from leanhmm.compute.arrays import Ints
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM
from leanhmm.models.printing import MOST_COLUMNS, MOST_ROWS, table
from leanhmm.models.stationary import ELIMINATION_LIMIT
from leanhmm.reduction.reduce import ErrorCurve
from leanhmm.reduction.result import Reduction


def _members(partition: Ints, block: int) -> str:
    states = np.flatnonzero(partition == block)
    return " ".join(map(str, states[:MOST_COLUMNS])) + (f" ... ({len(states):,})" * (len(states) > MOST_COLUMNS))


def describe_reduction(reduction: Reduction) -> str:
    n, m = reduction.original.n_states, reduction.model.n_states
    before, after = (_multiplications(model) for model in (reduction.original, reduction.model))
    rows = ((block, _members(reduction.partition, block)) for block in range(m))
    return "\n".join(
        [
            f"Reduced {n:,} states to {m:,}." if m < n else f"None of the {n:,} states merge.",
            *([table(["block", "states"], rows, m)] if m < n and m <= MOST_ROWS else []),
            f"Saving: {before:,} multiplications a step become {after:,}.",
            *(_losses(reduction) if reduction.error else ["Error: none."]),
        ]
    )


def _losses(reduction: Reduction) -> list[str]:
    spread = f" +- {reduction.standard_error:.1g}" if reduction.standard_error else ""
    lines = [f"Error: {reduction.error:.3g}{spread} nats a step. Residual: {reduction.residual:.3g}."]
    if reduction.original.n_states <= ELIMINATION_LIMIT:
        before, after = (", ".join(f"{time:.4g}" for time in times[:3]) or "none" for times in reduction.timescales)
        lines.append(f"Slowest timescales: {before} become {after}.")
    return lines + [
        f"Probability of reaching {name}: {p:.6g} becomes {q:.6g}." for name, (p, q) in reduction.reach.items()
    ]


def describe_curve(curve: ErrorCurve) -> str:
    lines = (f"{size:8,}  {error:.4g}" for size, error in zip(curve.sizes, curve.errors, strict=True))
    return "\n".join(["  states  nats lost a step", *lines])


def _multiplications(model: HMM | MarkovChain) -> int:
    return model.transition.inner_rows().nnz if isinstance(model, HMM) else model.n_transitions
