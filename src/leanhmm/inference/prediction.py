"""What a model expects next."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Floats
from leanhmm.inference.bands import Band, Tile
from leanhmm.inference.passes import forward
from leanhmm.inference.sequences import Stream
from leanhmm.models.checks import whole_number
from leanhmm.models.emissions import Emission
from leanhmm.models.hmm import HMM


@dataclass(frozen=True, eq=False)
class Forecast:
    """Predictions for the coming samples. Row 0 is the next one.

    Attributes
    ----------
    states : (steps, n_states) array
        The probability of each state.
    observations : (steps,) or (steps, n_symbols) array
        The expected observation; for a categorical model, the probability of each symbol.
    stds : array of the same shape
        The standard deviation around that.
    """

    states: Floats
    observations: Floats
    stds: Floats
    _inner: Floats = field(repr=False)
    _emission: Emission = field(repr=False)

    def density(self, values: ArrayLike) -> Floats:
        """Return the (steps, len(values)) density of each value at each step; its probability if discrete."""
        return self._inner @ np.exp(self._emission.log_density(values)).T


def forecast_from(model: HMM, log_start: Floats | None, steps: int) -> Forecast:
    """Forecast from the law of the next inner state. To predict is to filter missing values."""
    steps = whole_number("steps", steps, 1)
    inner, states = np.empty((steps, len(model.initial))), np.empty((steps, model.n_states))

    def sink(band: Band, tile: Tile, probabilities: Floats) -> None:
        band.scatter(tile, probabilities, inner)
        band.scatter(tile, model.transition.reported(probabilities), states)

    forward(model, Stream.of(np.full((steps, *model.emission.shape), np.nan)), log_start=log_start, sink=sink)
    means, variances = model.emission.moments()
    centre = inner[0] @ means  # Squares are taken around a typical value, so that an offset costs no digits.
    shift = inner @ (means - centre)
    variance = inner @ (variances + (means - centre) ** 2) - shift**2
    return Forecast(states, centre + shift, np.sqrt(np.maximum(variance, 0)), inner, model.emission)
