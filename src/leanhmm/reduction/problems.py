"""The search for a partition, as it differs between chains and HMMs."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.compute.clusters import clusters
from leanhmm.compute.progress import ProgressLine
from leanhmm.inference.symbols import encoded
from leanhmm.models.chain import MarkovChain, Rows
from leanhmm.models.dynamics import slow_modes
from leanhmm.models.emissions import Categorical
from leanhmm.models.hmm import HMM
from leanhmm.models.matrices import off_diagonal
from leanhmm.models.transitions.lumped import block_indicator
from leanhmm.reduction.keeping import Kept, jointly
from leanhmm.reduction.losses import Trial, flows_of, information_lost
from leanhmm.reduction.partitions import by_first_state
from leanhmm.reduction.quotient import chain_of_blocks, factored_hmm, simplified
from leanhmm.reduction.result import Reduction
from leanhmm.reduction.search import Search
from leanhmm.reduction.weights import occupancy, step_matrix, within_blocks

_POLISH_WORK = 1.5e9  # About a nanosecond each.
_OUTPUTS = 64  # Typical outputs by which states' predictions are compared.


class Options(NamedTuple):
    kept: Kept
    uniform: bool
    separately: bool
    keeps_timescales: bool
    seed: int
    progress: ProgressLine


class Problem(ABC):
    def __init__(self, model: Any, options: Options) -> None:
        self.model, self.options, n = model, options, model.n_states
        options.progress("weighing the states")
        self.matrix, self.occupancy = step_matrix(model)[0], occupancy(model)
        self.shares = np.ones(n) if options.uniform else self.occupancy.weights
        self.colours = np.unique(options.kept.colours, return_inverse=True)[1]
        # A state of no weight still goes where it fits best.
        self.weights = self.occupancy.weights + 1e-12 / n
        self._searches: dict[bool, list[Search]] = {}

    @abstractmethod
    def reduction(self, partition: Ints) -> Reduction: ...

    @abstractmethod
    def _flows(self) -> list[csr_array]:
        """Return the flows whose information is a guide to a good partition."""

    @abstractmethod
    def _loss(self, partition: Ints) -> tuple[float, float]:
        """Return what the search should make small, and the work that it took to find out."""

    def _colours_at(self, size: int) -> Ints:
        """A chain that leaks out of a block it should never leave reaches the wrong labels."""
        return finer if (finer := jointly(self.colours, self.occupancy.recurrent * 1)).max() < size else self.colours

    def best(self, size: int, effort: float = 1.0, smaller: Ints | None = None) -> Ints:
        colours, options = self._colours_at(size), self.options
        if (plain := colours is self.colours) not in self._searches:
            self._searches[plain] = [Search(flows, colours, options.seed, options.progress) for flows in self._flows()]
        if smaller is not None and jointly(smaller, colours).max() > smaller.max():
            smaller = None
        searches = self._searches[plain]
        found = [search.best(size, effort / len(searches), smaller) for search in searches]
        if options.keeps_timescales:
            found += [searches[0].resized(jointly(start, colours), size) for start in self._by_slow_modes(size)]
            return by_first_state(_polished(found, self._timescale_loss, colours, effort, options.progress))
        if len(found) == 1 or size in (len(colours), colours.max() + 1):
            return found[0]
        found += [] if smaller is None else [searches[0].resized(smaller, size)]
        return by_first_state(_polished(found, self._loss, colours, effort, options.progress))

    @functools.cached_property
    def _modes(self) -> tuple[Floats, Floats]:
        times, functions = slow_modes(self.matrix, False, min(5, len(self.colours) - 1))
        return np.minimum(times, 1e12), functions

    def _by_slow_modes(self, size: int) -> list[Ints]:
        """Cluster on the modes, each scaled by its timescale: mildly, then so that the slowest dominates."""
        times, functions = (part[..., : size - 1] for part in self._modes)
        points = functions / np.sqrt(self.weights @ np.abs(functions) ** 2 + 1e-300)
        rng = np.random.default_rng(self.options.seed)
        scaled = (points * (times / (times.max(initial=0) or 1)) ** power for power in (0.5, 1, 2, 4))
        return [clusters(np.hstack([each.real, each.imag]), self.weights, size, rng) for each in scaled]

    def _timescale_loss(self, partition: Ints) -> tuple[float, float]:
        m, edges = int(partition.max()) + 1, self._edges
        between = np.bincount(partition[edges.row] * m + partition[edges.col], edges.data, m * m).reshape(m, m)
        times = self._modes[0][: m - 1]
        kept = slow_modes(between / between.sum(axis=1, keepdims=True), False, len(times), functions=False)[0]
        # Each mode counts a tenth as much as the one before.
        loss = 0.1 ** np.arange(len(times)) @ np.abs(np.minimum(kept, 1e12) - times)
        return float(loss), 1e5 + 10 * edges.nnz + 10 * m**3

    @functools.cached_property
    def _edges(self) -> scipy.sparse.coo_array:
        return flows_of(self.matrix, self.shares + 1e-300).tocoo()


def _polished(
    starts: list[Ints],
    loss: Callable[[Ints], tuple[float, float]],
    colours: Ints,
    effort: float,
    progress: ProgressLine,
) -> Ints:
    """Take the best start, then move single states by the loss itself, if there are few enough moves to try."""
    (least, cost), best = min(((loss(start), start) for start in starts), key=lambda pair: pair[0][0])
    n, m, left = len(best), int(best.max()) + 1, int(effort * _POLISH_WORK / cost)
    unchanged = 0
    for state, block in itertools.cycle(itertools.product(range(n), range(m)) if n * m <= 2 * left else []):
        if (unchanged := unchanged + 1) > n * m or not left:
            break
        if block != best[state] and colours[best == block][0] == colours[state] and np.sum(best == best[state]) > 1:
            progress(f"polishing {m} blocks")
            moved, left = np.where(np.arange(n) == state, block, best), left - 1
            if (value := loss(moved)[0]) < least - 1e-12:
                least, best, unchanged = value, moved, 0
    return best


class ChainProblem(Problem):
    def _flows(self) -> list[csr_array]:
        return [flows_of(self.matrix, self.weights)]

    def _loss(self, partition: Ints) -> tuple[float, float]:
        return information_lost(
            self.matrix, self.occupancy.weights, partition, self.shares
        ), 1e6 + 100 * self.matrix.nnz

    def reduction(self, partition: Ints) -> Reduction:
        chain: MarkovChain = self.model
        matrix = within_blocks(self.shares, partition) @ chain.rows.tocsr() @ block_indicator(partition)
        matrix = off_diagonal(matrix) if chain.continuous else matrix
        matrix.eliminate_zeros()
        matrix.sort_indices()
        firsts = np.unique(partition, return_index=True)[1]
        small = chain_of_blocks(chain, Rows.of(matrix), partition, firsts, self.options.kept)
        return Reduction(small, partition, self._loss(partition)[0], chain, shares=self.shares)


class HmmProblem(Problem):
    def _trial(self, work: float, most: int, seed: int) -> Trial:
        step = self.model.transition.cost / 50 + 2 * len(self.model.initial)
        return Trial(self.model, self.occupancy, int(np.clip(work / step, 640, most)), seed)

    @functools.cached_property
    def _for_search(self) -> Trial:
        return self._trial(2e8, 50_000, 2 * self.options.seed)

    @functools.cached_property
    def _for_report(self) -> Trial:
        """A fresh sample, since the search flatters its own."""
        return self._trial(1e9, 400_000, 2 * self.options.seed + 1)

    def _flows(self) -> list[csr_array]:
        """The next block with the next output bounds the loss. The next state, or output, alone is often closer."""
        model: HMM = self.model
        emission, n, rows = model.emission, model.n_states, model.transition.inner_rows()
        if isinstance(emission, Categorical) and emission.n_symbols <= 4 * _OUTPUTS:
            outputs = emission.probs
        else:
            values = encoded(np.concatenate(self._for_search.sequences), model.symbols)
            logs = emission.log_density(values[:: len(values) // min(max(_OUTPUTS, 2 * n), 256, 4_000_000 // n + 8)])
            outputs = np.exp(logs - logs.max(axis=1, keepdims=True)).T + 1e-100
            outputs /= (self.weights @ rows) @ outputs
            outputs /= outputs.sum(axis=1, keepdims=True)
        predicted, nothing = rows @ outputs, csr_array((n, n))
        predicted = csr_array(np.where(predicted > 1e-6, predicted, 0))
        guides = [self.matrix, predicted], [nothing, rows], [nothing, predicted]
        return [flows_of(scipy.sparse.hstack(parts, "csr"), self.weights) for parts in guides]

    def _factored(self, partition: Ints) -> HMM:
        return factored_hmm(self.model, partition, self.shares, separately=self.options.separately)

    def _loss(self, partition: Ints) -> tuple[float, float]:
        small, trial = self._factored(partition), self._for_search
        samples = len(trial.sequences) * len(trial.sequences[0])
        return trial.loss(small)[0], 1e6 + samples * (small.transition.cost / 50 + 2 * len(small.initial))

    def reduction(self, partition: Ints) -> Reduction:
        self.options.progress("measuring the error")
        small = self._factored(partition)
        error, standard_error = self._for_report.loss(small)
        return Reduction(simplified(small), partition, max(error, 0.0), self.model, standard_error, self.shares, small)
