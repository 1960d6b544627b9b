"""The filter of a lumped model with a finite alphabet, at blocks x blocks a step.

Each symbol has one matrix, Q[I, J] = P(block J and this symbol next | block I), so a step is a single product.
"""

import math

import numpy as np

from leanhmm.compute.arrays import Array, Floats, aligned_empty, log_of
from leanhmm.compute.jit import kernel
from leanhmm.compute.layout import padded
from leanhmm.compute.simd import WIDTH, anywhere, fma, lane_sum, load, pack, store, where
from leanhmm.errors import InputError
from leanhmm.inference.passes import Outcome, forward, probability_sink
from leanhmm.inference.sequences import Stream
from leanhmm.models.emissions import Categorical
from leanhmm.models.hmm import HMM, require_model
from leanhmm.models.transitions.lumped import block_indicator

_MOST_NUMBERS = 1 << 22
_SAFE = 1e-140  # Products of numbers above this do not underflow. The general recursion takes over below it.
_PIECE = 1 << 18


def symbol_matrices(model: HMM) -> Floats:
    """Return for a categorical model the (symbols, n_states, n_states) probabilities of the next state and symbol."""
    emission, transition = require_model("model", model).emission, model.transition
    if not isinstance(emission, Categorical):
        raise InputError(f"the model's emission is {emission.family}, not categorical: see `discretize`")
    rows, gather = transition.inner_rows(), block_indicator(transition.blocks)
    return np.array([(rows @ gather.multiply(column[:, None]).tocsr()).toarray() for column in emission.probs.T])


def table_of(model: HMM, samples: int) -> Floats | None:
    """Return the padded matrices, with one more for a missing value, if they will repay making them."""
    emission, m, n = model.emission, model.n_states, len(model.initial)
    if n < max(64, 2 * padded(m)) or not isinstance(emission, Categorical):
        return None
    if "table" not in model.derived:
        if emission.n_symbols * m * padded(m) > _MOST_NUMBERS or samples < 200 * emission.n_symbols:
            return None
        table = aligned_empty(emission.n_symbols + 1, m, padded(m))
        table.fill(0)
        table[:-1, :, :m], table[-1, :, :m] = symbol_matrices(model), model.transition.toarray()
        factors = model.transition.inner_rows().data, emission.probs
        model.derived["table"] = table if math.prod(part[part > 0].min() for part in factors) > _SAFE else None
    return model.derived["table"]


@kernel
def _advance(table: Floats, symbols: Floats, work: Floats, out: Floats) -> float:
    """Move the law in `work[0]` on. Return the log-likelihood, or NaN to leave it to the general recursion."""
    m, score, pending = table.shape[1], 0.0, 1.0
    for step in range(len(symbols)):
        symbol = symbols[step]
        if symbol == symbol and not (0 <= symbol < len(table) - 1 and symbol == int(symbol)):
            return math.nan
        matrix, mass = table[int(symbol) if symbol == symbol else len(table) - 1], pack(0.0)
        for column in range(0, table.shape[2], WIDTH):
            even = odd = pack(0.0)  # Two chains of additions, for the processor to overlap.
            for block in range(0, m - 1, 2):
                even = fma(load(matrix, (block, column)), work[0, block], even)
                odd = fma(load(matrix, (block + 1, column)), work[0, block + 1], odd)
            if m % 2:
                even = fma(load(matrix, (m - 1, column)), work[0, m - 1], even)
            store(work, (1, column), even + odd)
            mass += even + odd
        total = lane_sum(mass)
        for column in range(0, table.shape[2], WIDTH):
            law = load(work, (1, column)) * (1 / total)
            if not total > _SAFE or anywhere(where(law > 0.0, law, 1.0) < _SAFE):
                return math.nan
            store(work, (0, column), law)
        for block in range(m if len(out) else 0):
            out[step, block] = work[0, block]
        pending *= total
        if pending < _SAFE:
            score, pending = score + math.log(pending), 1.0
    return score + math.log(pending)


def _by_table(model: HMM, table: Floats, stream: Stream, log_start: Floats | None, out: Array) -> Outcome | None:
    m, blocks, work = model.n_states, model.transition.blocks, np.zeros((2, table.shape[2]))
    # The first sample starts from a law of the inner states, which no table covers.
    head = stream._replace(values=stream.values[:1], bounds=np.array([0, 1]))
    score, logs, _ = forward(
        model, head, log_start=log_start, sink=probability_sink(model, out[:1]) if len(out) else None
    )
    if score == -np.inf or np.any((logs > -np.inf) & (logs < math.log(_SAFE))):
        return None
    work[0, :m] = np.bincount(blocks, np.exp(logs))
    for first in range(1, len(stream.values), _PIECE):
        score += _advance(table, stream.values[first : first + _PIECE].astype(np.float64), work, out[first:])
        if math.isnan(score):
            return None
    # What follows depends only on each block's total, however that is shared among its states.
    return Outcome(score, log_of((work[0, :m] / np.bincount(blocks))[blocks]))


def filter_into(model: HMM, stream: Stream, log_start: Floats | None, out: Floats | None) -> Outcome:
    """Score a stream in the quickest way, and fill `out`, if given, with its (samples, n_states) filter."""
    table = table_of(model, len(stream.values)) if len(stream.bounds) == 2 else None
    outcome = table is not None and _by_table(model, table, stream, log_start, np.empty((0, 0)) if out is None else out)
    return outcome or forward(
        model, stream, log_start=log_start, sink=None if out is None else probability_sink(model, out)
    )
