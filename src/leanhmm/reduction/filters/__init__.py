"""Filters that give probabilities of the original states at the cost of the reduced model."""

import sys

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.sequences import as_series
from leanhmm.inference.streaming import Filter
from leanhmm.inference.symbols import encoded
from leanhmm.inference.tables import table_of
from leanhmm.models.checks import is_real
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions.lumped import Lumped
from leanhmm.reduction.filters.factored import Readout, reporting_states
from leanhmm.reduction.filters.second_pass import SecondPass
from leanhmm.reduction.result import Reduction

_METHODS = "factored", "two-pass", "mass"


class ReducedFilter:
    """Filters a stream with a reduced HMM, and reports the states of the original.

    Parameters
    ----------
    method
        "factored", the default, is the reduced model's own filter, which weighs every state on its way. The other
        two filter the blocks first, and then the original states of the likeliest: of one block for "two-pass",
        and of as many as hold the probability `mass` for "mass". All other states get 0.

    Attributes
    ----------
    collapses : int
        The steps at which the second pass had lost every state, and started again from the first.
    last_collapses : (len(chunk),) array
        Whether each step of the latest chunk was one of them.
    """

    def __init__(self, reduction: Reduction, method: str = "factored", *, mass: float = 0.99) -> None:
        original = getattr(reduction, "original", None)
        if not isinstance(original, HMM) or original.n_states < len(original.initial):
            raise InputError("ReducedFilter takes what `reduce` or `lump` returned for a plain HMM")
        if method not in _METHODS:
            raise InputError(f"method must be one of {', '.join(map(repr, _METHODS))}, got {method!r}")
        if not (is_real(mass) and 0 < mass <= 1):
            raise InputError(f"mass must be above 0 and at most 1, got {mass!r}")
        small, self._second = reduction.factored(), None
        assert isinstance(small.transition, Lumped)
        self._readout: Readout | None = None
        if (
            method == "factored"
            and table_of(small, sys.maxsize) is not None
            and small.transition.cost > 20 * len(small.initial)
        ):
            self._first, self._readout = Filter(small), Readout(small)
        elif method == "factored":
            self._first = Filter(reporting_states(small))
        else:
            self._first = Filter(reduction.model)
            self._second = SecondPass(original, small.transition, mass if method == "mass" else 0.0)
        self.collapses, self.last_collapses = 0, np.zeros(0, bool)

    @property
    def n_samples(self) -> int:
        return self._first.n_samples

    def update(self, chunk: ArrayLike) -> Floats:
        """Return the (len(chunk), original states) probabilities. After an error, the filter is unchanged."""
        values = as_series(encoded(chunk, self._first.model.symbols), "chunk", self._first.model.emission.shape)
        state = self._first.state
        laws, self.last_collapses = self._first.update(values), np.zeros(len(values), bool)
        if self._readout:
            laws = self._readout.run(state, values, laws)
        if self._second:
            laws = self._second.run(values, laws, self.last_collapses)
            self.collapses += int(np.count_nonzero(self.last_collapses))
        return laws

    def new_sequence(self) -> None:
        """Mark a break: the next sample starts from the initial law."""
        self._first.new_sequence()
        if self._second:
            self._second.previous.fill(0)
