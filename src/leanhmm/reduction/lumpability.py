"""Test a given partition."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Ints
from leanhmm.errors import InputError
from leanhmm.inference.sequences import as_series
from leanhmm.inference.symbols import encoded
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.exact import RTOL, checked_rtol
from leanhmm.reduction.moves import Moves, moves_by_likelihood, moves_of
from leanhmm.reduction.partitions import checked_partition
from leanhmm.reduction.result import require_reducible


@dataclass(frozen=True)
class Lumpability:
    """True if the partition is an exact lumping. Otherwise it describes the largest violation.

    Attributes
    ----------
    states : (int, int)
        Two states of one block,
    target : int
        the block into which they move differently,
    weights : (float, float)
        and their probabilities or rates of doing so.
    outcome : str
        In an HMM, what is emitted with that move.
    """

    states: tuple[int, int] | None = None
    target: int | None = None
    weights: tuple[float, float] = (0.0, 0.0)
    outcome: str = ""

    @property
    def difference(self) -> float:
        return self.weights[0] - self.weights[1]

    def __bool__(self) -> bool:
        return self.states is None

    def __repr__(self) -> str:
        if self.states is None:
            return "<lumpable>"
        return (
            f"<not lumpable: states {self.states[0]} and {self.states[1]} move into block {self.target}{self.outcome} "
            f"with {self.weights[0]:.6g} and {self.weights[1]:.6g}, which differ by {self.difference:.3g}>"
        )


def is_lumpable(model: HMM | MarkovChain, partition: ArrayLike, y: Any = None, *, rtol: float = RTOL) -> Lumpability:
    """Test whether merging the blocks of a partition is exact. Labels play no part.

    An HMM is tested for all data or, if `y` is given, for the values in that sequence.
    """
    blocks, rtol = checked_partition(partition, require_reducible(model).n_states), checked_rtol(rtol)
    if y is None:
        batches = moves_of(model, rtol)
    elif isinstance(model, HMM):
        values, times = np.unique(
            y := as_series(encoded(y, model.symbols), "y", model.emission.shape), return_index=True, axis=0
        )
        logs = model.emission.log_density(y)[times]
        shifts = np.nan_to_num(logs.max(axis=1), neginf=0.0)
        batches = moves_by_likelihood(model, np.exp(logs.T - np.where(shifts < -200, shifts, 0.0)))
    else:
        raise InputError("y= is for an HMM: a chain has no observations")
    continuous = isinstance(model, MarkovChain) and model.continuous
    found = (_largest_violation(moves, blocks, continuous, rtol) for moves in batches)
    worst, outcome = max(found, key=lambda pair: pair[0].difference, default=(Lumpability(), 0))
    if worst or isinstance(model, MarkovChain):
        return worst
    if y is not None:
        return replace(worst, outcome=f", emitting the value {values[outcome].tolist()} at index {times[outcome]},")
    emitted = "symbol" if model.emission.family in ("categorical", "bernoulli") else "like state"
    return replace(worst, outcome=f", emitting {emitted} {outcome},")


def _largest_violation(moves: Moves, blocks: Ints, continuous: bool, rtol: float) -> tuple[Lumpability, int]:
    m = int(blocks.max()) + 1
    columns, column_of = np.unique(moves.outcomes * m + blocks[moves.states], return_inverse=True)
    # Long doubles stand in for the compensated sums of `lump`.
    sent = (moves.weights.astype(np.longdouble) @ block_indicator(column_of)).tocoo()
    counted = blocks[sent.row] != columns[sent.col] if continuous else np.s_[:]
    states, targets, weights = sent.row[counted], sent.col[counted], sent.data[counted].astype(np.float64)
    if not len(states):
        return Lumpability(), 0
    order = np.argsort(keys := blocks[states] * len(columns) + targets)
    states, weights, firsts = states[order], weights[order], np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts, highest = np.diff(firsts, append=len(order)), np.maximum.reduceat(weights, firsts)
    lowest = np.minimum.reduceat(weights, firsts) * (counts == np.bincount(blocks)[blocks[states[firsts]]])
    gaps = np.where(highest - lowest > rtol * highest, highest - lowest, 0)
    if not gaps[worst := gaps.argmax()]:
        return Lumpability(), 0
    group = np.s_[firsts[worst] : firsts[worst] + counts[worst]]
    members = np.flatnonzero(blocks == blocks[states[group][0]])
    sends = np.bincount(states[group], weights[group], len(blocks))[members]
    outcome, target = divmod(int(columns[targets[order[firsts[worst]]]]), m)
    pair = int(members[sends.argmax()]), int(members[sends.argmin()])
    return Lumpability(pair, target, (float(sends.max()), float(sends.min()))), outcome
