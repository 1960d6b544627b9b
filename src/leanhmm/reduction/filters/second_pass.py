"""The filter of the original states, within the blocks that a first pass found likely."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import unsigned
from leanhmm.models.chain import Rows
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions.lumped import Lumped

_NUMBERS_AT_ONCE = 1 << 23


class _Matrix(NamedTuple):
    """A matrix whose columns are the states in block order. It is dense, or else has rows."""

    dense: Floats
    rows: Rows

    @classmethod
    def of(cls, matrix: csr_array) -> "_Matrix":
        if 4 * matrix.nnz < math.prod(matrix.shape):
            return cls(np.empty((0, 0)), Rows.of(matrix))
        return cls(matrix.toarray(), Rows.of(csr_array((1, 1))))


@inline
def _spread(matrix: _Matrix, row: int, weight: float, bounds: Ints, kept: Ints, wanted: Array, law: Floats) -> None:
    """Add a row's share to the states of the kept blocks, and read no other part of a dense row."""
    if len(matrix.dense):
        for block in kept:
            for state in range(bounds[block], bounds[block + 1]):
                law[unsigned(state)] += weight * matrix.dense[unsigned(row), unsigned(state)]
    else:
        for edge in range(matrix.rows.starts[row], matrix.rows.starts[row + 1]):
            if wanted[matrix.rows.targets[edge]]:
                law[matrix.rows.targets[edge]] += weight * matrix.rows.values[edge]


@kernel
def _second_pass(
    moves: _Matrix,
    restarts: _Matrix,
    bounds: Ints,
    order: Ints,
    firsts: Ints,
    kept: Ints,
    places: Ints,
    likelihoods: Floats,
    blocks: Floats,
    work: Floats,
    wanted: Array,
    collapsed: Array,
    out: Floats,
) -> None:
    """Step t keeps kept[firsts[t + 1]:firsts[t + 2]], whose likelihoods begin at the same entries of `places`.

    `firsts` and `blocks` begin one step early. The last column of `blocks` stands for the start of a sequence.
    """
    before, law = work[0], work[1]
    for step in range(len(out)):
        earlier, now = kept[firsts[step] : firsts[step + 1]], kept[firsts[step + 1] : firsts[step + 2]]
        for block in now:
            for state in range(bounds[block], bounds[block + 1]):
                wanted[state] = True
        total = 0.0
        for attempt in range(3):
            for block in now:
                for state in range(bounds[block], bounds[block + 1]):
                    law[state] = attempt == 2  # Only if even the first pass has underflowed there.
            for block in earlier[: 0 if attempt else len(earlier)]:
                for state in range(bounds[block], bounds[block + 1]):
                    if before[state] > 0:
                        _spread(moves, state, before[state], bounds, now, wanted, law)
            for block in range(blocks.shape[1] if attempt == 1 else 0):
                if blocks[step, block] > 0:
                    _spread(restarts, block, blocks[step, block], bounds, now, wanted, law)
            for index in range(len(now)):
                start = places[firsts[step + 1] + index] - bounds[now[index]]
                for state in range(bounds[now[index]], bounds[now[index] + 1]):
                    law[state] *= likelihoods[start + state]
                    total += law[state]
            if total > 1e-280:
                break
            total, collapsed[step] = 0.0, len(earlier) > 0
        for block in now:
            for state in range(bounds[block], bounds[block + 1]):
                out[step, order[state]] = before[state] = law[state] / total
                wanted[state] = False


class SecondPass:
    def __init__(self, original: HMM, lumped: Lumped, mass: float) -> None:
        self._order, self._mass = np.argsort(lumped.partition, kind="stable"), mass
        self._bounds = np.append(0, np.cumsum(np.bincount(lumped.partition)))
        self._emissions = [original.emission.take(states) for states in np.split(self._order, self._bounds[1:-1])]
        self._moves = _Matrix.of(original.transition.tocsr()[self._order][:, self._order])
        restarts = lumped.inner_rows()
        restarts.resize(lumped.n_states + 1, original.n_states)
        restarts += csr_array(
            (original.initial, (np.full(original.n_states, lumped.n_states), np.arange(original.n_states)))
        )
        self._restarts = _Matrix.of(restarts[:, self._order])
        self._work, self._wanted = np.zeros((2, original.n_states)), np.zeros(original.n_states, bool)
        self.previous = np.zeros(lumped.n_states)  # The first pass's last law; all 0 at the start of a sequence.

    def run(self, values: Array, blocks: Floats, collapsed: Array) -> Floats:
        out, size = np.zeros((len(values), len(self._order))), max(_NUMBERS_AT_ONCE // len(self._order), 1)
        for first in range(0, len(values), size):
            self._run_piece(*(part[first : first + size] for part in (values, blocks, collapsed, out)))
        return out

    def _kept(self, laws: Floats) -> tuple[Array, Array]:
        """Return the steps and the blocks kept at them, in order of step."""
        if not self._mass:
            return (steps := np.flatnonzero(laws.any(axis=1))), laws.argmax(axis=1)[steps]
        ranked = np.argsort(-laws, axis=1, kind="stable")
        shares = np.take_along_axis(laws, ranked, axis=1)
        steps, ranks = np.nonzero(
            (shares > 0) & ((np.cumsum(shares, axis=1) - shares < self._mass) | (self._mass == 1))
        )
        return steps, ranked[steps, ranks]

    def _run_piece(self, values: Array, blocks: Floats, collapsed: Array, out: Floats) -> None:
        laws = np.vstack([self.previous, blocks])
        steps, kept = self._kept(laws)
        places, peaks, pieces, used = np.zeros(len(kept), np.int64), np.full(len(laws), -np.inf), [], 0
        for block in np.unique(kept[steps > 0]):
            entries = np.flatnonzero((kept == block) & (steps > 0))
            logs = self._emissions[block].log_density(values[steps[entries] - 1])
            places[entries], used = used + logs.shape[1] * np.arange(len(entries)), used + logs.size
            peaks[steps[entries]] = np.maximum(peaks[steps[entries]], logs.max(axis=1))
            pieces.append((logs, steps[entries]))
        likelihoods = np.exp(np.concatenate([(logs - peaks[times, None]).ravel() for logs, times in pieces]))
        sources, firsts = np.column_stack([laws, ~laws.any(axis=1)]), np.searchsorted(steps, np.arange(len(laws) + 1))
        lists = self._bounds, self._order, firsts, kept, places
        _second_pass(
            self._moves, self._restarts, *lists, likelihoods, sources, self._work, self._wanted, collapsed, out
        )
        self.previous = blocks[-1].copy()
