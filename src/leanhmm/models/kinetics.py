"""A source's behaviour in the terms of the laboratory."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.models.checks import is_real
from leanhmm.models.hmm import HMM, require_model


@dataclass(frozen=True, eq=False)
class Kinetics:
    """Times are in the unit of the sampling interval. A state is closed if it has the level of state 0.

    Attributes
    ----------
    amplitudes : (states,) array
        Each level, less that of state 0.
    rates : (states, states) array
        The generator whose steps give the transition matrix. If there is none, the nearest with no negative rate.
    dwell_times : (states,) array
        The mean stay in each state, by those rates. They allow for visits too brief to be sampled.
    """

    amplitudes: Floats
    open_probability: float
    mean_open_time: float
    mean_closed_time: float
    dwell_times: Floats
    rates: Floats


def kinetics(model: HMM, interval: float = 1.0) -> list[Kinetics]:
    """Describe one copy of each source. `interval` is the time between samples, such as 1e-4 seconds."""
    if not (is_real(interval) and 0 < interval < np.inf):
        raise InputError(f"interval must be a positive time, got {interval!r}")
    return [_of_source(source, interval) for source in require_model("model", model).sources]


def _of_source(source: HMM, interval: float) -> Kinetics:
    matrix, levels = source.transition.toarray(), source.emission.levels()
    if len(levels) != len(matrix):
        raise InputError("a lumped model has no kinetics of its own: use the original")
    values = np.linalg.eigvals(matrix)
    has_logarithm = np.all((np.abs(values.imag) > 1e-12) | (values.real > 1e-12))
    rates = (
        np.maximum((scipy.linalg.logm(matrix).real if has_logarithm else matrix) * (1 - np.eye(len(matrix))), 0)
        / interval
    )
    law = source.initial @ np.linalg.matrix_power(_lazy(matrix), 1 << 34)  # The long run, also if it is not unique.
    law, is_open = law / law.sum(), levels != levels[0]
    closings = law[is_open] @ rates[np.ix_(is_open, ~is_open)].sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        times = law[is_open].sum() / closings, law[~is_open].sum() / closings
        dwells = 1 / rates.sum(axis=1)
    return Kinetics(
        levels - levels[0],
        float(law[is_open].sum()),
        float(times[0]),
        float(times[1]),
        dwells,
        rates - np.diag(rates.sum(axis=1)),
    )


def _lazy(matrix: Floats) -> Floats:
    return (matrix + np.eye(len(matrix))) / 2
