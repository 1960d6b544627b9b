"""Working memory that is kept between calls. Fresh pages can cost more than the work done in them."""

import collections
import math

from leanhmm.compute.arrays import Floats, aligned_empty

_MOST_IDLE_NUMBERS = 1 << 23  # 64 MB

_idle: collections.defaultdict[int, list[Floats]] = collections.defaultdict(list)


class Scratch:
    """Lends unfilled arrays, and takes them back when it is itself dropped. They must not outlive it."""

    def __init__(self) -> None:
        self._lent: list[Floats] = []

    def take(self, *shape: int) -> Floats:
        size = math.prod(shape)
        capacity = 1 << max(size - 1, 511).bit_length()
        try:
            block = _idle[capacity].pop()
        except IndexError:
            block = aligned_empty(capacity)
        self._lent.append(block)
        return block[:size].reshape(shape)

    def __del__(self, idle: dict[int, list[Floats]] = _idle, most: int = _MOST_IDLE_NUMBERS) -> None:
        for block in self._lent:
            size = len(block)
            if size <= 1 << 15 or size + sum(key * len(blocks) for key, blocks in tuple(idle.items())) <= most:
                idle[size].append(block)
