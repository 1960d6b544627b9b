"""Splitter refinement (Valmari and Franceschinis), in O(m log n).

Each block in turn splits the others by their states' weights into it. When a block splits, the weight into its
largest part follows from the others by subtraction, so only those are used. In floating point that can hide a rare
transition. So in a careful run, each block that a splitter touched is *suspect* until its states' rows have been
compared in full. Cheap suspects go first, which keeps a long cascade of rare differences from being quadratic.

In continuous time the weight into a state's own block does not count. A splitter's own states are told apart by
their rate out of it instead, which is the generator's sum without its cancellation.
"""

from typing import Any, NamedTuple

import numpy as np

from leanhmm.compute.arrays import Array, Floats
from leanhmm.compute.jit import inline, kernel, subroutine
from leanhmm.compute.layout import unsigned
from leanhmm.compute.scratch import Scratch
from leanhmm.compute.sorting import sort_pairs
from leanhmm.models.chain import Rows
from leanhmm.reduction.refinement.block_rows import add_exactly, sum_row, take_sum

# Columns of `Work.blocks`. HITS, with the extremes, sums up the weights that one block sends into another.
START, END, HITS, NEXT_SUSPECT = range(4)
# Places in `Work.counts`.
N_BLOCKS, N_WAITING, SUSPECTS, STACK, N_COUNTS = 0, 1, 2, 66, 194
_CLEARED, _NO_BLOCK = -2, -1
_SETTLED = -1.0  # In place of the weight of a state that is alone in its block.
_WORK_AT_ONCE = 1 << 24  # Then Python gets a turn, to notice Ctrl-C.


class Work(NamedTuple):
    block: Array  # Of each state.
    order: Array  # The states, block by block.
    place: Array  # Of each state in `order`.
    waiting: Array  # Splitters.
    touched: Array
    hit: Array
    blocks: Array
    counts: Array
    sums: Floats  # Of each state: its weight into the splitter, and the rounding error of that.
    extremes: Floats  # Of each block.
    totals: Floats  # As `sums`, of each block, for one state's row.
    keys: Floats  # Beside `order`, for sorting.
    careful: bool


@inline
def _record(work: Work, block: int, weight: float, n_hit: int) -> int:
    """Count a weight in a block's summary. Return the new length of the list of blocks that have one."""
    index = unsigned(block)
    if work.blocks[index, HITS] == 0:
        work.hit[unsigned(n_hit)] = block
        work.extremes[index, 0] = work.extremes[index, 1] = weight
        n_hit += 1
    work.blocks[index, HITS] += 1
    work.extremes[index, 0] = min(work.extremes[index, 0], weight)
    work.extremes[index, 1] = max(work.extremes[index, 1], weight)
    return n_hit


@inline
def _suspect(rows: Rows, work: Work, block: int) -> None:
    start = work.blocks[block, START]
    state, size = work.order[start], work.blocks[block, END] - start
    if size == 1:
        work.sums[state, 0] = _SETTLED
    elif work.careful and work.blocks[block, NEXT_SUSPECT] == _CLEARED:
        cost, rank = size * (1 + rows.starts[state + 1] - rows.starts[state]), SUSPECTS
        while cost > 64:
            cost, rank = cost >> 2, rank + 1
        work.blocks[block, NEXT_SUSPECT], work.counts[rank] = work.counts[rank], block


@inline
def _piece_end(work: Work, start: int, weighed: int, end: int, even: bool, rtol: float) -> int:
    if start >= weighed or even:
        return end if start >= weighed else weighed
    stop = start + 1
    while stop < weighed and work.keys[stop] - work.keys[stop - 1] <= rtol * work.keys[stop]:
        stop += 1
    return stop


@inline
def _open_block(rows: Rows, work: Work, start: int, stop: int, waits: bool) -> None:
    block = work.counts[N_BLOCKS]
    work.counts[N_BLOCKS] += 1
    work.blocks[block, START], work.blocks[block, END] = start, stop
    work.blocks[block, HITS], work.blocks[block, NEXT_SUSPECT] = 0, _CLEARED
    if work.careful:
        work.totals[block, 0] = work.totals[block, 1] = 0.0
    for place in range(start, stop):
        work.block[unsigned(work.order[unsigned(place)])] = block
    if waits:
        work.waiting[work.counts[N_WAITING]] = block
        work.counts[N_WAITING] += 1
    _suspect(rows, work, block)


@subroutine
def _split(rows: Rows, work: Work, block: int, n_weighed: int, even: bool, rtol: float) -> bool:
    """Split a block whose first states have their weights in `keys`, the rest none. The largest piece stays."""
    first, end = work.blocks[block, START], work.blocks[block, END]
    weighed = first + n_weighed
    if not even:
        sort_pairs(work.keys, work.order, first, weighed, work.counts[STACK:])
        for place in range(first, weighed):
            work.place[unsigned(work.order[unsigned(place)])] = place
    start = largest = largest_end = first
    while start < end:
        stop = _piece_end(work, start, weighed, end, even, rtol)
        if stop - start >= largest_end - largest:
            largest, largest_end = start, stop
        start = stop
    work.blocks[block, START], work.blocks[block, END], start = largest, largest_end, first
    while start < end:
        stop = largest_end if start == largest else _piece_end(work, start, weighed, end, even, rtol)
        if start != largest:
            _open_block(rows, work, start, stop, True)
        start = stop
    if largest_end - largest == end - first:
        return False
    if largest < weighed or largest_end - largest == 1:
        _suspect(rows, work, block)
    return True


@inline
def _weigh(columns: Rows, rows: Rows, continuous: bool, work: Work, splitter: int) -> tuple[int, int]:
    """Sum each state's weight into the splitter. Return the number of states that have any, and of edges read."""
    n_touched = n_edges = 0
    for place in range(work.blocks[splitter, START], work.blocks[splitter, END]):
        state = unsigned(work.order[unsigned(place)])
        first, last = columns.starts[state], columns.starts[state + unsigned(1)]
        n_edges += 1 + last - first
        for edge in range(first, last):
            origin = unsigned(columns.targets[unsigned(edge)])
            before = work.sums[origin, 0]
            if before >= 0 and not (continuous and work.block[origin] == splitter):
                work.touched[unsigned(n_touched)] = origin
                n_touched += before == 0
                add_exactly(work.sums, origin, columns.values[unsigned(edge)])
        if continuous and work.sums[state, 0] == 0:
            for edge in range(rows.starts[state], rows.starts[state + unsigned(1)]):
                if work.block[unsigned(rows.targets[edge])] != splitter:
                    add_exactly(work.sums, state, rows.values[edge])
            work.touched[unsigned(n_touched)] = state
            n_touched += work.sums[state, 0] > 0
    return n_touched, n_edges


@inline
def _split_touched(rows: Rows, work: Work, n_touched: int, rtol: float) -> None:
    n_hit = 0
    for index in range(n_touched):
        state = unsigned(work.touched[unsigned(index)])
        block, weight = unsigned(work.block[state]), take_sum(work.sums, state)
        # The touched states gather at the front of their block.
        front, place = unsigned(work.blocks[block, START] + work.blocks[block, HITS]), work.place[state]
        other = work.order[front]
        work.order[unsigned(place)], work.place[unsigned(other)] = other, place
        work.order[front], work.place[state], work.keys[front] = state, front, weight
        work.hit[unsigned(n_hit)] = block
        n_hit += work.blocks[block, HITS] == 0
        work.blocks[block, HITS] += 1
    for index in range(n_hit):
        block = work.hit[unsigned(index)]
        start, count = work.blocks[block, START], work.blocks[block, HITS]
        work.blocks[block, HITS] = 0
        low = high = work.keys[unsigned(start)]
        for place in range(start + 1, start + count):
            low, high = min(low, work.keys[unsigned(place)]), max(high, work.keys[unsigned(place)])
        even = high - low <= rtol * high
        alike = even and count == work.blocks[block, END] - start
        if alike or not _split(rows, work, block, count, even, rtol):
            _suspect(rows, work, block)


@inline
def _examine(rows: Rows, continuous: bool, work: Work, block: int, rtol: float) -> int:
    """Compare the whole rows of a block's states, and split it if they differ. Return the number of edges read."""
    start, end = work.blocks[block, START], work.blocks[block, END]
    n_hit = n_edges = 0
    for place in range(start, end if end - start > 1 else start):
        state = work.order[unsigned(place)]
        n_edges += 1 + rows.starts[state + 1] - rows.starts[state]
        for index in range(sum_row(rows, work.block, state, block if continuous else -1, work.totals, work.touched)):
            target = work.touched[unsigned(index)]
            n_hit = _record(work, target, take_sum(work.totals, target), n_hit)
    has_split = False
    for index in range(n_hit):
        target = work.hit[index]
        low, high = work.extremes[target, 0], work.extremes[target, 1]
        differ = work.blocks[target, HITS] < end - start or high - low > rtol * high
        work.blocks[target, HITS] = 0
        if differ and not has_split:
            for place in range(start, end):
                state = work.order[place]
                for edge in range(rows.starts[state], rows.starts[state + 1]):
                    if work.block[rows.targets[edge]] == target:
                        add_exactly(work.totals, target, rows.values[edge])
                work.keys[place] = take_sum(work.totals, target)
            has_split = _split(rows, work, block, end - start, False, rtol)
    return n_edges


@inline
def _transpose(rows: Rows, columns: Rows) -> None:
    n = len(rows.starts) - 1
    for state in range(n + 2):
        columns.starts[state] = 0
    for target in rows.targets:
        columns.starts[unsigned(target + 2)] += 1
    for state in range(n):
        columns.starts[state + 2] += columns.starts[state + 1]
    for state in range(n):
        for edge in range(rows.starts[state], rows.starts[state + 1]):
            cursor = unsigned(rows.targets[unsigned(edge)] + 1)
            place = unsigned(columns.starts[cursor])
            columns.starts[cursor] += 1
            columns.targets[place], columns.values[place] = state, rows.values[unsigned(edge)]


@inline
def _begin(rows: Rows, work: Work) -> None:
    """Start from one block, and split it by its keys."""
    n = len(work.keys)
    for index in range(STACK):
        work.counts[index] = 0 if index < SUSPECTS else _NO_BLOCK
    for state in range(n):
        work.order[state] = state
        work.sums[state, 0] = work.sums[state, 1] = 0.0
    _open_block(rows, work, 0, n, False)
    _split(rows, work, 0, n, False, 0.0)


@inline
def _number_by_first_state(work: Work) -> None:
    for block in range(work.counts[N_BLOCKS]):
        work.hit[block] = _NO_BLOCK
    count = 0
    for state in range(len(work.block)):
        block = unsigned(work.block[state])
        if work.hit[block] == _NO_BLOCK:
            work.hit[block], count = count, count + 1
        work.block[state] = work.hit[block]


@kernel
def _refine(
    begins: bool,
    partition: Array,
    starts: Array,
    targets: Array,
    values: Floats,
    continuous: bool,
    careful: bool,
    rtol: float,
    colours: Floats,
    ints: Array,
    blocks: Array,
    pairs: Floats,
    floats: Floats,
) -> int:
    """Work for a while. Return the number of blocks, or 0 if not finished."""
    n, m, rows = len(partition), len(values), Rows(starts, targets, values)
    lists, room = ints[m + N_COUNTS :], n + 2
    work = Work(
        partition,
        lists[:room],
        lists[room : 2 * room],
        lists[2 * room : 3 * room],
        lists[3 * room : 4 * room],
        lists[4 * room : 5 * room],
        blocks,
        ints[m : m + N_COUNTS],
        pairs[0],
        pairs[1],
        pairs[2],
        colours,
        careful,
    )
    columns = Rows(lists[5 * room :], ints[:m], floats)
    if begins:
        _begin(rows, work)
        _transpose(rows, columns)
    done = 0
    while work.counts[N_BLOCKS] < n:
        if done > _WORK_AT_ONCE:
            return 0
        if work.counts[N_WAITING]:
            work.counts[N_WAITING] -= 1
            n_touched, n_edges = _weigh(columns, rows, continuous, work, work.waiting[work.counts[N_WAITING]])
            _split_touched(rows, work, n_touched, rtol)
            done += n_edges
            continue
        rank = SUSPECTS if careful else STACK
        while rank < STACK and work.counts[rank] == _NO_BLOCK:
            rank += 1
        if rank == STACK:
            break
        block = work.counts[rank]
        work.counts[rank], work.blocks[block, NEXT_SUSPECT] = work.blocks[block, NEXT_SUSPECT], _CLEARED
        done += _examine(rows, continuous, work, block, rtol)
    _number_by_first_state(work)
    return work.counts[N_BLOCKS]


def split_by_splitters(
    rows: Rows, continuous: bool, colours: Floats, rtol: float, *, careful: bool
) -> tuple[Array, int]:
    """Return a partition, numbered by first states, and its number of blocks. Overwrites `colours`."""
    n, m = len(colours), len(rows.values)
    # Fresh pages would cost as much as the work. Borrowing them has a price too, but a fixed one.
    scratch, sizes = Scratch(), [(m + N_COUNTS + 6 * (n + 2)) // 2 + 1, 2 * n, 6 * n, m]
    ints, blocks, pairs, floats = map(scratch.take if m > 5000 else np.empty, sizes)
    memory: Any = *rows, continuous, careful, rtol, colours
    memory += ints.view(np.int32), blocks.view(np.int32).reshape(n, 4), pairs.reshape(3, n, 2), floats
    partition, begins = np.empty(n, np.int32), True
    while not (count := _refine(begins, partition, *memory)):
        begins = False
    return partition, count
