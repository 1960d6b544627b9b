"""Expected statistics without a backward pass: the filters of Moore and Ford.

For every statistic S we carry rho[j] = E[S | the state is j now, the samples so far]. With the backward law
B[j, i] = P(the state was i | it is j now), one step is

    rho[j] <- sum_i B[j, i] rho[i] + what the step adds to S if it ends in j,

and E[S] is rho averaged over the filter. There are N**2 statistics, so a step costs N**4. If the transition is
beta I + (1 - beta) / N, then B is diagonal plus rank one, and a step costs N**3.
"""

from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Array, Floats, aligned_empty
from leanhmm.compute.elementary import exp
from leanhmm.compute.jit import inline, kernel
from leanhmm.compute.layout import get, padded, put
from leanhmm.compute.products import multiply
from leanhmm.compute.simd import WIDTH, fma, load, pack, store, where
from leanhmm.inference.passes import log_filter
from leanhmm.inference.sequences import Stream
from leanhmm.inference.statistics import Statistics
from leanhmm.inference.streaming import predicted
from leanhmm.models.emissions import Emission
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions.base import push
from leanhmm.models.transitions.dense import Dense, LogMatrix

_NUMBERS_AT_ONCE = 1 << 16


class Carry(NamedTuple):
    """What a sequence's samples so far leave to the next ones."""

    log_filtered: Floats
    # rho less its mean, or None for zero: how later samples will revise the statistics already handed out.
    # The axes are the present state, the state that a statistic belongs to, and that state's statistics: the
    # jumps into it from each state, those of its emission, and whether the sequence began there.
    deviations: Floats | None = None

    def rebased(self, emission: Emission, gatherer: Emission) -> "Carry":
        if self.deviations is None:
            return self
        n, deviations = len(self.deviations), self.deviations.copy()
        deviations[:, :, n:-1] = emission.rebased(deviations[:, :, n:-1], gatherer)
        return Carry(self.log_filtered, deviations)


@kernel
def _fill_backward_laws(logs: LogMatrix, log_filtered: Floats, ahead: Floats, laws: Floats) -> None:
    for step in range(len(laws)):
        push(logs, log_filtered[step], ahead, ahead)
        for state in range(laws.shape[1]):
            for column in range(0, laws.shape[2], WIDTH):
                joint = load(logs.by_output, (state, column)) + load(log_filtered, (step, column))
                store(laws, (step, state, column), exp(joint - ahead[state]))


@inline
def _blend(factors: Floats, rho: Floats, out: Floats) -> None:
    mean = pack(0.0)
    for state in range(len(rho)):
        mean = fma(get(rho, state), factors[0, state], mean)
    for state in range(len(rho)):
        put(out, state, fma(get(rho, state), factors[1, state], mean * factors[2, state]))


@kernel
def _advance(laws: Floats, blends: Floats, gains: Floats, owners: Floats, rho: Floats, spare: Floats) -> None:
    """Statistics fill the lanes. One pack of them stays in the first cache for all the steps."""
    for group in range(len(rho)):
        now, following, owner = rho[group], spare, load(owners, (group, 0))
        for step in range(len(laws)):
            if len(blends):
                _blend(blends[step], now, following)
            else:
                multiply(laws[step], now, following, False)
            gain = load(gains, (step, group * WIDTH))
            for state in range(int(owners[group, 0]), int(owners[group, -1]) + 1):
                put(following, state, get(following, state) + where(owner == state, gain, 0.0))
            now, following = following, now
        for state in range(len(now)):
            put(rho[group], state, get(now, state))


def _blend_factors(filtered: Floats, beta: float) -> Floats:
    spread = (1 - beta) / filtered.shape[1]
    ahead = np.maximum(beta * filtered + spread, 1e-300)
    return np.stack([filtered, beta * filtered / ahead, spread / ahead], axis=1)


def count_forward(
    model: HMM, values: Array, carry: Carry | None, beta: float | None = None, offset: int = 0
) -> tuple[Statistics, Carry]:
    """Return what more samples of one sequence add to its statistics, with the jumps as a full matrix.

    `carry` is None at the start of a sequence. Give `beta` if the transition has that special form.
    """
    n, emission = model.n_states, model.emission
    width = n + emission.own_statistics().shape[1] + 1
    size, steps = n * width, max(_NUMBERS_AT_ONCE // (n * padded(width)), 16)
    log_start = predicted(model, carry.log_filtered) if carry else None
    log_filtered = np.full((len(values) + 1, padded(n)), -np.inf)  # Row t is the law before sample t.
    log_filtered[1:, :n] = log_filter(model, Stream.of(values, offset), log_start)
    flat = np.zeros((n, padded(size)))
    if carry:
        log_filtered[0, :n] = carry.log_filtered
        flat[:, :size] = 0 if carry.deviations is None else carry.deviations.reshape(n, size)
    rho, spare = aligned_empty(padded(size) // WIDTH, n, WIDTH), aligned_empty(n, WIDTH)
    rho[:] = flat.reshape(n, -1, WIDTH).swapaxes(0, 1)

    owners = np.minimum(np.arange(padded(size)) // width, n - 1.0).reshape(-1, WIDTH)
    logs = Dense(model.transition.toarray()).logs
    all_laws, all_gains = aligned_empty(steps, n, padded(n)), np.zeros((steps, padded(size)))
    for first in range(0, len(values), steps):
        piece = values[first : first + steps]
        before, laws = log_filtered[first : first + len(piece)], all_laws[: len(piece)]
        _fill_backward_laws(logs, before, np.empty(padded(n)), laws)
        gains = all_gains[: len(piece), :size].reshape(-1, n, width)
        gains[:, :, :n], gains[:, :, n:-1] = laws[:, :, :n], emission.statistics_by_sample(piece)
        gains[0, :, -1] = not (carry or first)
        blends = np.empty((0, 3, n)) if beta is None else _blend_factors(np.exp(before[:, :n]), beta)
        _advance(laws, blends, all_gains, owners, rho, spare)

    by_state, last = rho.swapaxes(0, 1).reshape(n, -1)[:, :size], log_filtered[-1, :n].copy()
    total = np.einsum("j,js->s", np.exp(last), by_state).reshape(n, width)
    statistics = Statistics(total[:, -1], total[:, :n].T, total[:, n:-1])
    return statistics, Carry(last, by_state.reshape(n, n, width) - total)
