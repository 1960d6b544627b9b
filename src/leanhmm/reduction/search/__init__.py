"""Find a partition of a given size that keeps as much mutual information as it can.

The input is a matrix of *flows*: the joint weight of a state and what follows it. Its first columns are the
states, which merge along with the rows. Any further columns stand for things that stay apart, such as outputs.
"""

import numpy as np
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Ints
from leanhmm.compute.clusters import clusters
from leanhmm.compute.progress import ProgressLine
from leanhmm.reduction.keeping import jointly
from leanhmm.reduction.partitions import by_first_state
from leanhmm.reduction.search.flows import contracted, information
from leanhmm.reduction.search.merging import merged
from leanhmm.reduction.search.moving import Mover
from leanhmm.reduction.search.slow_functions import slow_functions

_MOST_CLUSTERS = 512
_WORK = 2e9  # About a nanosecond each. Work is counted, not timed, so that the search is repeatable.


class Search:
    """States of different `colours` never merge."""

    def __init__(self, flows: csr_array, colours: Ints, seed: int, progress: ProgressLine) -> None:
        self._flows, self._colours, self._seed, self._progress = flows, colours, seed, progress
        self._mover, self._rng = Mover(flows, colours), np.random.default_rng(seed)
        self._levels = [np.arange(len(colours))]  # Ever coarser partitions, shared by the searches for all sizes.
        self._functions: np.ndarray | None = None

    def best(self, size: int, effort: float = 1.0, smaller: Ints | None = None) -> Ints:
        """Return a partition into `size` blocks. It is no worse than the given `smaller` one."""
        n, rng = len(self._colours), np.random.default_rng([self._seed, size])
        if size in (n, self._colours.max() + 1):
            return np.arange(n) if size == n else by_first_state(self._colours)
        while self._levels[-1].max() >= size:
            self._levels.append(self._coarser(self._levels[-1], self._colours.max() + 1, self._rng))
        starts = [next(level for level in reversed(self._levels) if level.max() + 1 >= size)]
        if size <= _MOST_CLUSTERS // 2 and self._flows[:, :n].nnz and n > 50:
            if self._functions is None or self._functions.shape[1] < min(size + 4, 48, n):
                self._progress("finding the slow modes")
                self._functions = slow_functions(self._flows, min(max(size + 4, 12), 48, n), rng)
            found = clusters(self._functions[:, : size + 4], self._flows.sum(axis=1), min(2 * size, n), rng)
            starts.append(jointly(found, self._colours))
        starts += [] if smaller is None else [smaller]
        score, best = max((self._finished(start, size, rng) for start in starts), key=lambda pair: pair[0])

        # Leave the local optimum: cut some blocks in two, let the states move, and merge back.
        one_try = 4e6 + 200 * self._flows.nnz + 20 * self._mover.sweep_cost(size)
        for attempt in range(tries := min(int(effort * _WORK / one_try), int(effort * 4 * n), 150)):
            self._progress(f"improving {size:,} blocks, try {attempt + 1} of {tries}")
            wider = self._mover.improved(_cut(best, min(size + 1 + attempt % 3 * (size // 8 + 1), n), rng), 4, rng)
            new_score, new = self._finished(wider, size, rng)
            if new_score > score + 1e-12:
                score, best = new_score, new
        return by_first_state(best)

    def resized(self, partition: Ints, size: int) -> Ints:
        """Return a partition of `size` blocks that is close to the given one."""
        partition = _cut(partition, size, self._rng)
        while partition.max() >= size:
            partition = self._coarser(partition, size, self._rng)
        return partition

    def _coarser(self, partition: Ints, size: int, rng: np.random.Generator) -> Ints:
        m = int(partition.max()) + 1
        self._progress(f"merging, {m:,} blocks left")
        colours = np.empty(m, np.int64)
        colours[partition] = self._colours
        count = min(max(m // (4 if m > 200 else 8), 1), m - size)
        partition = merged(contracted(self._flows, partition), colours, count, rng)[partition]
        return self._mover.improved(partition, 1, rng) if self._mover.sweep_cost(m) < _WORK / 10 else partition

    def _finished(self, partition: Ints, size: int, rng: np.random.Generator) -> tuple[float, Ints]:
        partition = self.resized(partition, size)
        self._progress(f"moving states among {size:,} blocks")
        partition = self._mover.improved(partition, min(50, int(5 * _WORK / self._mover.sweep_cost(size))), rng)
        return information(contracted(self._flows, partition)), partition


def _cut(partition: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Cut blocks in two at random, the large ones more often, until there are `size`."""
    partition = partition.copy()
    for new in range(partition.max() + 1, size):
        spare = np.sqrt(np.bincount(partition) - 1)
        members = rng.permutation(np.flatnonzero(partition == rng.choice(new, p=spare / spare.sum())))
        partition[members[: rng.integers(1, len(members) // 2 + 1)]] = new
    return partition
