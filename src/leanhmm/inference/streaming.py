"""The filter for live feeds."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, aligned_empty
from leanhmm.compute.jit import kernel
from leanhmm.compute.layout import padded
from leanhmm.compute.simd import WIDTH
from leanhmm.inference.bands import FIRST
from leanhmm.inference.batch import Sequences
from leanhmm.inference.conditioning import live, new_context
from leanhmm.inference.passes import Sweeper, forward, impossible
from leanhmm.inference.prediction import Forecast, forecast_from
from leanhmm.inference.sequences import Stream, as_series, is_list_of_sequences, iter_streams
from leanhmm.inference.sweep import FILTER, sweep
from leanhmm.inference.symbols import encoded
from leanhmm.inference.tables import filter_into
from leanhmm.models.hmm import HMM, require_model, require_steady
from leanhmm.models.transitions.base import Operator, push


@kernel
def _push_once(operator: Operator, work: Floats) -> None:
    push(operator, work[0], work[1], work[2])


def predicted(model: HMM, state: Floats | None, *, backward: bool = False) -> Floats:
    """Return the log of the law of the next inner state, from that of the last; None before the first."""
    if state is None:
        return model.log_initial
    work = np.empty((3, padded(len(state))))
    work[0, : len(state)] = state
    _push_once(model.transition.operator(backward=backward, in_logs=True), work)
    return work[1, : len(state)]


class Stepper:
    """Filters up to WIDTH samples with everything laid out beforehand, since overhead is all they cost.

    A *state* is the log of the filtered law of the inner states, or None before a sequence's first sample.
    """

    def __init__(self, model: HMM) -> None:
        self.model, n = model, len(model.initial)
        self._values, self._marks = np.full((1, *model.emission.shape, WIDTH), np.nan), np.zeros(WIDTH, np.uint8)
        self._flat_values = self._values[0].T
        self._log_likelihood, self._filtered = np.zeros((2, 1, n, WIDTH))
        self._by_sample = self._filtered[0].T if n == model.n_states else None
        self._fill = model.emission.fill_log_likelihood
        self._operator = model.transition.operator(backward=False, in_logs=False)
        self._inputs = Sweeper(model).starts[0], self._marks, self._log_likelihood
        self._outputs = aligned_empty(3, padded(n)), np.empty(0), self._filtered, self._filtered, self._filtered
        self._no_state = np.zeros(n)

    def run(self, state: Floats | None, values: Array) -> tuple[Floats, Floats, float] | None:
        """Return the probabilities, the new state and the log-likelihood; None for a bad or impossible value."""
        steps = len(values)
        self._flat_values[:steps] = values
        if not self._fill(self._values, self._log_likelihood):
            self._values.fill(np.nan)
            return None
        self._marks[0] = FIRST if state is None else 0
        entry = self._no_state if state is None else state
        leaving = entry.copy()
        score = sweep(self._operator, False, FILTER, steps, *self._inputs, entry, leaving, *self._outputs)
        if score != score:
            operator = self.model.transition.operator(backward=False, in_logs=True)
            score = sweep(operator, True, FILTER, steps, *self._inputs, entry, leaving, *self._outputs)
            if score == -math.inf:
                return None
            np.exp(self._filtered[0, :, :steps], out=self._filtered[0, :, :steps])
        by_sample = self.model.transition.reported(self._filtered)[0].T if self._by_sample is None else self._by_sample
        return by_sample[:steps].copy(), leaving, score

    def filter(self, state: Floats | None, values: Array, offset: int) -> tuple[Floats, Floats, float]:
        """As `run` for any number of samples from 1, with an error that counts samples from `offset`."""
        if len(values) <= WIDTH and (result := self.run(state, values)):
            return result
        model, stream, log_start = self.model, Stream.of(values, offset), predicted(self.model, state)
        out = np.empty((len(values), model.n_states))
        outcome = filter_into(model, stream, log_start, out)
        if outcome.log_likelihood == -math.inf:
            raise impossible(model, stream, log_start)
        return out, outcome.log_filtered, outcome.log_likelihood

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper, (self.model,)  # A copy of the views would no longer look into the buffers.


class Filter:
    """Filters a stream in pieces of any size, in constant memory.

    Attributes
    ----------
    n_samples : int
        How many samples have been seen.
    log_likelihood : float
        Of those samples.
    state : array or None
        The log of the filtered law, which is all that the filter of a plain model remembers.
    """

    def __init__(self, model: HMM) -> None:
        self._stepper = Stepper(require_model("model", model))
        self.state: Floats | None = None
        self.context = new_context(model) if model.needs_conditioning else None
        self.n_samples, self.log_likelihood = 0, 0.0

    @property
    def model(self) -> HMM:
        return self._stepper.model

    def update(self, chunk: ArrayLike) -> Floats:
        """Return the (len(chunk), n_states) filtered probabilities. After an error, the filter is unchanged."""
        values = as_series(encoded(chunk, self.model.symbols), "chunk", self.model.shape)
        if not len(values):
            return np.empty((0, self.model.n_states))
        context = self.context
        if context is not None:
            Stream.of(values, self.n_samples).check(self.model.emission)
            values, context = live(self.model, context, values)
        probabilities, self.state, score = self._stepper.filter(self.state, values, self.n_samples)
        self.context = context
        self.n_samples += len(values)
        self.log_likelihood += score
        return probabilities

    def new_sequence(self) -> None:
        """Mark a break: the next sample starts from the model's initial law."""
        self.state = None
        self.context = None if self.context is None else new_context(self.model, self.context)

    def forecast(self, steps: int = 1) -> Forecast:
        """Predict the states and observations of the next `steps` samples."""
        return forecast_from(require_steady(self.model, "forecasting"), predicted(self.model, self.state), steps)

    def __repr__(self) -> str:
        return f"<Filter of {self.model.n_states} states, after {self.n_samples:,} samples>"


def forecast(model: HMM, y: ArrayLike | Sequences, steps: int = 1) -> Any:
    """Predict the states and observations of the `steps` samples that follow `y`.

    Returns a `Forecast`, or a list of them for a list of sequences.
    """
    require_steady(model, "forecasting")
    forecasts = []
    for stream in iter_streams(encoded(y, model.symbols), model.emission.shape):
        for index, values in enumerate(stream.split(stream.values)):
            one = Stream.of(values)
            one = one if stream.first_sequence is None else one._replace(first_sequence=stream.first_sequence + index)
            outcome = forward(model, one)
            if outcome.log_likelihood == -math.inf:
                raise impossible(model, one)
            forecasts.append(forecast_from(model, predicted(model, outcome.log_filtered), steps))
    return forecasts if is_list_of_sequences(y, model.emission.shape) else forecasts[0]
