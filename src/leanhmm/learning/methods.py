"""How each on-line method gets the statistics of a block. All else about them is the same."""

from typing import Any, NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.forward_only import Carry, count_forward
from leanhmm.inference.sequences import Stream
from leanhmm.inference.statistics import Statistics, expect
from leanhmm.learning.running import Running
from leanhmm.models.checks import is_real
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions import Dense, Lumped

# The most states of each. The last two hold states**3 numbers.
_LIMITS = {"block": np.inf, "iid": 4096, "exact": 256, "alpha-beta": 256}


class Method(NamedTuple):
    name: str = "block"
    beta: float | None = None

    def check(self, n_states: int, start: HMM | None) -> None:
        name: Any = self.name
        if not isinstance(name, str) or name not in _LIMITS:
            raise InputError(f"method must be one of {', '.join(map(repr, _LIMITS))}, got {name!r}")
        if n_states > _LIMITS[name]:
            raise InputError(f"method {name!r} takes up to {_LIMITS[name]} states, got {n_states}: use 'block'")
        if name != "block" and start and (isinstance(start.transition, Lumped) or start.needs_conditioning):
            raise InputError(f"method {name!r} does not take a lumped model, autoregression or drift: use 'block'")
        if self.beta is not None:
            lowest = -1 / max(n_states - 1, 1)
            if name != "alpha-beta":
                raise InputError(f"beta= belongs to method='alpha-beta', but method is {name!r}")
            if not (is_real(self.beta) and lowest <= self.beta < 1):
                raise InputError(f"beta must be from {lowest:.3g} up to but not including 1, got {self.beta!r}")

    def gather(self, running: Running, values: Floats, carry: Carry | None, offset: int) -> tuple[Statistics, Carry]:
        """Return what samples of one sequence add to the statistics, by one of the paper's methods."""
        model, n = running.model, running.model.n_states
        if self.name == "exact":
            new, carry = count_forward(model, values, carry, None, offset)
        elif self.name == "alpha-beta":
            beta = _fitted_beta(running) if self.beta is None else self.beta
            blend = Dense(np.maximum(beta * np.eye(n) + (1 - beta) / n, 0))
            new, carry = count_forward(HMM.unchecked(blend, model.emission, model.initial), values, carry, beta, offset)
        else:
            # Independent states make smoothing the same as filtering, so the ordinary E-step is exact.
            even = HMM.unchecked(Dense(np.full((n, n), 1 / n)), model.emission, np.full(n, 1 / n))
            outcome = expect(even, Stream.of(values, offset))
            new = outcome.total
            if carry:
                jumps = new.transition + np.outer(np.exp(carry.log_filtered), new.initial)
                new = Statistics(np.zeros(n), jumps, new.emission)
            carry = Carry(outcome.log_filtered)
        return Statistics(new.initial, model.transition.counts_of(new.transition), new.emission), carry


def _fitted_beta(running: Running) -> float:
    """Return the beta whose chain stays put as often as the working model does."""
    n = running.model.n_states
    stays = np.average(running.model.transition.toarray().diagonal(), weights=running.visits[:n] + 1)
    return float(np.clip((n * stays - 1) / max(n - 1, 1), 0, 0.999))
