"""Sorting inside kernels, which cannot allocate."""

from leanhmm.compute.arrays import Array
from leanhmm.compute.jit import subroutine


@subroutine
def sort_pairs(keys: Array, items: Array, low: int, high: int, stack: Array) -> None:
    """Sort keys[low:high], and `items` along with them. `stack` needs 128 places.

    Three-way quicksort, so that few distinct keys take linear time.
    """
    depth, draw = 0, 12345
    while True:
        while high - low > 12:
            draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF
            pivot = keys[low + ((high - low) * draw >> 31)]
            below, index, above = low, low, high
            while index < above:
                key, other = keys[index], index
                if key < pivot:
                    other, below = below, below + 1
                elif key > pivot:
                    other = above = above - 1
                keys[index], keys[other] = keys[other], key
                items[index], items[other] = items[other], items[index]
                index += not key > pivot
            if below - low < high - above:  # The larger side waits, which bounds the depth.
                stack[depth], stack[depth + 1], high = above, high, below
            else:
                stack[depth], stack[depth + 1], low = low, below, above
            depth += 2
        for index in range(low + 1, high):
            key, item, place = keys[index], items[index], index
            while place > low and keys[place - 1] > key:
                keys[place], items[place] = keys[place - 1], items[place - 1]
                place -= 1
            keys[place], items[place] = key, item
        if not depth:
            return
        depth -= 2
        low, high = stack[depth], stack[depth + 1]
