"""Move single states to the block where they add the most information."""

import numpy as np
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.elementary import log
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import padded
from leanhmm.compute.simd import WIDTH, Number, load, maximum, store, where
from leanhmm.models.chain import Rows
from leanhmm.reduction.search.flows import contracted

_MOST_NUMBERS = 1 << 23  # In the dense matrix of flows between blocks.
# Rows of `vectors`: each block's flow out, in and to itself; one state's flow to and from it; its gain there.
OUT, IN, INSIDE, SENT, RECEIVED, GAIN = range(6)


@inline
def _growth(x: Number, added: Number) -> Number:
    """Return f(x + added) - f(x) for f(x) = x log x, also where little is added."""
    x = maximum(x, 1e-150)
    return added * log(x + added) + where(added < 1e-7 * x, added, x * log(1.0 + added / x))


@inline
def _sum_by_block(rows: Rows, state: int, block_of: Ints, totals: Floats, blocks: Ints) -> tuple[int, float, float]:
    """Return the number of blocks reached, which are listed, the total flow, and the state's flow to itself."""
    count, total, loop = 0, 0.0, 0.0
    for edge in range(rows.starts[state], rows.starts[state + 1]):
        other, value = rows.targets[edge], rows.values[edge]
        total += value
        if other == state:
            loop = value
        else:
            blocks[count] = block_of[other]
            count += totals[block_of[other]] == 0
            totals[block_of[other]] += value
    return count, total, loop


@inline
def _add(
    flows: Floats, turned: Floats, vectors: Floats, lists: Ints, counts: tuple[int, int], block: int, sign: float
) -> None:
    """Put one state's flows into a block, or take them out."""
    for other in lists[0, : counts[0]]:
        turned[other, block] = flows[block, other] = flows[block, other] + sign * vectors[SENT, other]
    for other in lists[1, : counts[1]]:
        turned[block, other] = flows[other, block] = flows[other, block] + sign * vectors[RECEIVED, other]


@kernel
def _sweep(
    rows: Rows,
    columns: Rows,
    order: Ints,
    block_of: Ints,
    colours: Ints,
    sizes: Ints,
    flows: Floats,
    turned: Floats,
    vectors: Floats,
    lists: Ints,
) -> float:
    """Offer each state every block of its colour, a pack of blocks at a time. Return the information gained."""
    gained = 0.0
    for state in order:
        block = own = block_of[state]
        if sizes[own] == 1:
            continue
        n_sent, sent, loop = _sum_by_block(rows, state, block_of, vectors[SENT], lists[0])
        n_received, received, _ = _sum_by_block(columns, state, block_of, vectors[RECEIVED], lists[1])
        for sign in -1.0, 1.0:
            _add(flows, turned, vectors, lists, (n_sent, n_received), block, sign)
            vectors[INSIDE, block] = turned[block, block] = flows[block, block] = flows[block, block] + sign * loop
            vectors[OUT, block] += sign * sent
            vectors[IN, block] += sign * received
            sizes[block] += int(sign)
            if sign > 0:
                break
            for first in range(0, len(sizes), WIDTH):
                inside, to, back = (
                    load(vectors, (INSIDE, first)),
                    load(vectors, (SENT, first)),
                    load(vectors, (RECEIVED, first)),
                )
                gain = _growth(inside, to + back + loop) - _growth(inside, to) - _growth(inside, back)
                gain -= _growth(load(vectors, (OUT, first)), sent) + _growth(load(vectors, (IN, first)), received)
                for other in lists[0, :n_sent]:
                    gain += _growth(load(turned, (other, first)), vectors[SENT, other])
                for other in lists[1, :n_received]:
                    gain += _growth(load(flows, (other, first)), vectors[RECEIVED, other])
                store(vectors, (GAIN, first), gain)
            best = vectors[GAIN, own] + 1e-8 * (sent + received)
            for other in range(len(sizes)):
                if vectors[GAIN, other] > best and colours[other] == colours[own]:
                    block, best = other, vectors[GAIN, other]
            gained += vectors[GAIN, block] - vectors[GAIN, own]
        block_of[state] = block
        for other in lists[0, :n_sent]:
            vectors[SENT, other] = 0.0
        for other in lists[1, :n_received]:
            vectors[RECEIVED, other] = 0.0
    return gained


class Mover:
    def __init__(self, flows: csr_array, colours: Ints) -> None:
        self._flows, self._colours = flows, colours
        self._rows, self._columns = Rows.of(flows), Rows.of(flows.T.tocsr())

    def sweep_cost(self, size: int) -> float:
        """Return roughly the nanoseconds that one pass over the states takes."""
        n, width = self._flows.shape
        if size * (size + width - n) > _MOST_NUMBERS:
            return np.inf
        return 0.7 * padded(size) * (min(2 * self._flows.nnz, n * (2 * size + width - n)) + 6 * n) + 4 * self._flows.nnz

    def improved(self, partition: Ints, sweeps: int, rng: np.random.Generator) -> Ints:
        """Return a partition of the same size that is no worse."""
        n, m = len(partition), int(partition.max()) + 1
        if not sweeps or self.sweep_cost(m) == np.inf:
            return partition
        between = contracted(self._flows, partition).toarray()
        width = between.shape[1]
        flows, turned, vectors = (
            np.zeros((m, padded(width))),
            np.zeros((width, padded(m))),
            np.zeros((6, padded(width))),
        )
        flows[:, :width], turned[:, :m] = between, between.T
        vectors[:3, :m] = between.sum(axis=1), between.sum(axis=0)[:m], between.diagonal()
        block_of, colours = np.append(partition, np.arange(m, width)), np.empty(m, np.int64)
        colours[partition] = self._colours
        arrays: tuple[Array, ...] = (
            block_of,
            colours,
            np.bincount(partition),
            flows,
            turned,
            vectors,
            np.empty((2, width + 1), np.int64),
        )
        for _ in range(sweeps):
            if _sweep(self._rows, self._columns, rng.permutation(n), *arrays) < 1e-7:
                break
        return block_of[:n]
