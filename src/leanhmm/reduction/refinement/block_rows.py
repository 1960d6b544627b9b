"""Rows summed over blocks: the quotient, and the check that every state agrees with it."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from leanhmm.compute.arrays import Array, Floats
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import unsigned
from leanhmm.compute.sorting import sort_pairs
from leanhmm.compute.threads import run_together, thread_count
from leanhmm.models.chain import Rows

_EDGES_FOR_A_THREAD = 100_000


def over_states(rows: Rows, work: Callable[[int, int], Any]) -> list[Any]:
    """Apply `work` to ranges of states with about as many edges each, on as many threads as that repays."""
    n, m = len(rows.starts) - 1, len(rows.values)
    if m < 2 * _EDGES_FOR_A_THREAD:
        return [work(0, n)]
    shares = np.linspace(0, m, min(thread_count(), m // _EDGES_FOR_A_THREAD), endpoint=False).astype(np.int32)
    return run_together(
        lambda span: work(*span),
        list(itertools.pairwise([*rows.starts.searchsorted(shares).tolist(), n])),
        threading.Event(),
    )


@inline
def add_exactly(sums: Floats, index: int, value: float) -> None:
    """Compensated addition, so that neither the number of terms nor their order shows in a sum."""
    index = unsigned(index)
    before = sums[index, 0]
    after = before + value
    part = after - before
    sums[index, 0] = after
    sums[index, 1] += (before - (after - part)) + (value - part)


@inline
def take_sum(sums: Floats, index: int) -> float:
    index = unsigned(index)
    total = sums[index, 0] + sums[index, 1]
    sums[index, 0] = sums[index, 1] = 0.0
    return total


@inline
def sum_row(rows: Rows, block_of: Array, state: int, ignored: int, totals: Floats, targets: Array) -> int:
    """Add a state's weights to the `totals` of the blocks. List those that it reaches, and return how many."""
    count = 0
    for edge in range(rows.starts[unsigned(state)], rows.starts[unsigned(state + 1)]):
        block = block_of[unsigned(rows.targets[unsigned(edge)])]
        if block != ignored:
            targets[unsigned(count)] = block
            count += totals[unsigned(block), 0] == 0
            add_exactly(totals, block, rows.values[unsigned(edge)])
    return count


@kernel
def _fill_rows(
    starts: Array,
    targets: Array,
    values: Floats,
    continuous: bool,
    partition: Array,
    totals: Floats,
    firsts: Array,
    new_starts: Array,
    new_targets: Array,
    new_values: Floats,
) -> int:
    rows, block, used = Rows(starts, targets, values), 0, 0
    for state in range(len(partition)):
        if partition[state] == block:
            firsts[block], new_starts[block] = state, used
            end = used + sum_row(rows, partition, state, block if continuous else -1, totals, new_targets[used:])
            if end - used > 1:
                sort_pairs(new_targets, new_values, used, end, firsts[len(totals) :])
            for edge in range(used, end):
                new_values[unsigned(edge)] = take_sum(totals, new_targets[unsigned(edge)])
            block, used = block + 1, end
    new_starts[block] = used
    return used


def rows_of_first_states(rows: Rows, continuous: bool, partition: Array, count: int) -> tuple[Array, Rows]:
    """Return each block's first state, and that state's weights into the blocks."""
    room, firsts = min(len(rows.values), count * count + 1), np.empty(count + 128, np.int64)  # Its tail is a stack.
    new = np.empty(count + 1, np.int32), np.empty(room, np.int32), np.empty(room)
    used = _fill_rows(*rows, continuous, partition, np.zeros((count, 2)), firsts, *new)
    # Memory that was never written costs nothing, and a view is quicker than giving it back.
    return firsts[:count], Rows(new[0], new[1][:used], new[2][:used])


@kernel
def _agree(
    starts: Array,
    targets: Array,
    values: Floats,
    block_starts: Array,
    block_targets: Array,
    block_values: Floats,
    continuous: bool,
    partition: Array,
    rtol: float,
    totals: Floats,
    first: int,
    last: int,
) -> bool:
    for state in range(first, last):
        own, surplus = partition[unsigned(state)], 0
        for edge in range(starts[unsigned(state)], starts[unsigned(state + 1)]):
            block = unsigned(partition[unsigned(targets[unsigned(edge)])])
            surplus += totals[block] == 0
            totals[block] += values[unsigned(edge)]
        if continuous:
            surplus -= totals[own] > 0
            totals[own] = 0.0
        for edge in range(block_starts[unsigned(own)], block_starts[unsigned(own + 1)]):
            block, expected = unsigned(block_targets[unsigned(edge)]), block_values[unsigned(edge)]
            if not abs(totals[block] - expected) <= rtol * expected:
                return False
            totals[block], surplus = 0.0, surplus - 1
        if surplus:
            return False
    return True


def all_rows_agree(rows: Rows, continuous: bool, partition: Array, quotient: Rows, rtol: float) -> bool:
    """Its sums are plain ones, so a row of very many terms can raise a false alarm."""
    count = len(quotient.starts) - 1
    return all(
        over_states(rows, lambda *span: _agree(*rows, *quotient, continuous, partition, rtol, np.zeros(count), *span))
    )
