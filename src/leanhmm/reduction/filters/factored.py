"""The reduced model's own filter, reporting the original states."""

import threading

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints, aligned_empty
from leanhmm.compute.jit import kernel
from leanhmm.compute.products import multiply
from leanhmm.compute.simd import WIDTH, lane_sum, load, pack, store
from leanhmm.compute.threads import run_together, thread_count
from leanhmm.inference.streaming import Stepper
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions.dense import Matrix
from leanhmm.models.transitions.lumped import Factored, Lumped


class Readout:
    """The factored filter of a model with symbols. The tabulated block filter runs ahead of it."""

    def __init__(self, small: HMM) -> None:
        self._factored = Stepper(reporting_states(small))
        self._spread = Matrix.of(small.transition.inner_rows().toarray()).by_input
        self._likelihoods = Matrix.of(
            np.vstack([small.emission.parameters["probs"].T, np.ones(len(small.initial))])
        ).by_input

    def run(self, state: Floats | None, values: Array, blocks: Floats) -> Floats:
        out = np.empty((len(values), self._factored.model.n_states))
        if not len(values):
            return out
        out[:1] = self._factored.filter(state, values[:1], 0)[0]
        symbols = np.nan_to_num(values[1:], nan=len(self._likelihoods) - 1).astype(np.int64)

        def work(span: slice) -> bool:
            buffer = aligned_empty(8, self._spread.shape[1])
            return _read_out(blocks[:-1][span], self._spread, self._likelihoods, symbols[span], buffer, out[1:][span])

        size = -(-len(values) // (thread_count() if out.size > 200_000 else 1))
        safe = run_together(
            work, [slice(first, first + size) for first in range(0, len(values), size)], threading.Event()
        )
        return out if all(safe) else self._factored.filter(state, values, 0)[0]


@kernel
def _read_out(blocks: Floats, spread: Floats, likelihoods: Floats, symbols: Ints, buffer: Floats, out: Floats) -> bool:
    """Spread each law of blocks over the states, and weigh by the next symbol. Return whether nothing underflowed."""
    for first in range(0, len(out), len(buffer)):
        multiply(blocks[first : first + len(buffer)], spread, buffer, False)
        for row in range(min(len(buffer), len(out) - first)):
            mass = pack(0.0)
            for column in range(0, buffer.shape[1], WIDTH):
                joint = load(buffer, (row, column)) * load(likelihoods, (symbols[first + row], column))
                store(buffer, (row, column), joint)
                mass += joint
            scale = 1 / lane_sum(mass)
            if scale > 1e200:
                return False
            for state in range(out.shape[1]):
                out[first + row, state] = buffer[row, state] * scale
    return True


def reporting_states(small: HMM) -> HMM:
    assert isinstance(small.transition, Lumped)
    return HMM.unchecked(Factored(small.transition), small.emission, small.initial)
