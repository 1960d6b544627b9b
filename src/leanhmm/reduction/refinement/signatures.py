"""Split all blocks at once, for chains whose differences spread in a few steps.

Each block draws a number, and a state's *signature* is the weighted sum of the numbers of its successors. States
that belong together have the same signature to rounding. A round is one pass over the rows, in order.
"""

import functools
from typing import Any

import numpy as np

from leanhmm.compute.arrays import Array, Floats
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import unsigned
from leanhmm.models.chain import Rows
from leanhmm.reduction.refinement.block_rows import over_states

_DROPPED_BITS = 29  # Of a signature's 52, to make it a key.


@inline
def _scrambled(number: Any) -> Any:
    number = unsigned(number) * unsigned(0x9E3779B97F4A7C15)
    return (number ^ (number >> unsigned(32))) * unsigned(0xD6E8FEB86659FD93)


@kernel
def _sign(
    starts: Array,
    targets: Array,
    values: Floats,
    continuous: bool,
    blocks: Array,
    draws: Array,
    rtol: float,
    keys: Array,
    doubtful: Array,
    first: int,
    last: int,
) -> None:
    """Find each state's key. Where rounding could have changed one, mark its block as doubtful."""
    for state in range(first, last):
        own, start, end = blocks[unsigned(state)], starts[unsigned(state)], starts[unsigned(state + 1)]
        ignored, total = own if continuous else -1, 0.0
        for edge in range(start, end):
            block = blocks[unsigned(targets[unsigned(edge)])]
            total += values[unsigned(edge)] * (draws[unsigned(block)] if block != ignored else 0.0)
        slack = 2 * (rtol + 2e-16 * (end - start + 2)) * total + (1e-300 if total else 0.0)
        key = np.float64(total + slack).view(np.int64) >> _DROPPED_BITS
        if key != np.float64(total - slack).view(np.int64) >> _DROPPED_BITS:
            doubtful[own] = True
        keys[unsigned(state)] = key


@kernel
def _regroup(blocks: Array, keys: Array, doubtful: Array, table: Array, new: Array) -> int:
    """Number the distinct pairs of block and key by first state. Return how many; 0 if the table is too small."""
    count, mask = 0, unsigned(len(table) - 1)
    for state in range(len(blocks)):
        block = blocks[state]
        key = 0 if doubtful[unsigned(block)] else keys[state]
        slot = _scrambled(key + np.int64(block) * 0x632BE59BD9B4E019) >> unsigned(32) & mask
        while table[slot, 1] and (table[slot, 0] != key or table[slot, 1] >> 32 != block):
            slot = (slot + unsigned(1)) & mask
        if not table[slot, 1]:
            count += 1
            if 2 * count > len(table):
                return 0
            table[slot, 0], table[slot, 1] = key, np.int64(block) << 32 | count
        new[state] = (table[slot, 1] & 0xFFFFFFFF) - 1
    return count


def _regrouped(blocks: Array, keys: Array, doubtful: Array) -> tuple[Array, int]:
    new, size = np.empty_like(blocks), 1 << min(32 * len(doubtful), 2 * len(blocks)).bit_length()
    while not (count := _regroup(blocks, keys, doubtful, np.zeros((size, 2), np.int64), new)):
        size = min(16 * size, 1 << (2 * len(blocks)).bit_length())
    return new, count


def split_by_signatures(rows: Rows, continuous: bool, colours: Floats, rtol: float) -> tuple[Array, int]:
    """Return a finer partition, and its number of blocks; 0 in place of that if the rounds stopped paying."""
    keys, rng = colours.view(np.int64).copy(), np.random.default_rng(0)
    blocks, count = _regrouped(np.zeros(len(keys), np.int32), keys, np.zeros(1, bool))
    # Splitters take about 10 ns an edge, whatever the depth. Spend up to a third of that on the chance of an early end.
    n, m = len(keys), len(rows.values)
    patience, gained = (3.3 * m + 7 * n) / (0.3 * m + 2 * n + 20_000), 0
    while count < n:
        doubtful = np.zeros(count, bool)
        arguments = *rows, continuous, blocks, 1 + rng.random(count), rtol, keys, doubtful
        over_states(rows, functools.partial(_sign, *arguments))
        before, gained_before = count, gained
        blocks, count = _regrouped(blocks, keys, doubtful)
        if not (gained := count - before):
            break
        if gained < 0.55 * before and gained > 0.5 * gained_before:  # Neither taking off nor dying out.
            patience -= 8 if gained == gained_before else 1  # A steady trickle is the mark of a long path.
            if patience < 0:
                return blocks, 0
    return blocks, count
