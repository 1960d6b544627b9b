"""Learn a model from recorded data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.errors import InputError
from leanhmm.inference.batch import Sequences
from leanhmm.inference.sequences import as_streams
from leanhmm.learning.data import Data
from leanhmm.learning.em import Climb, Point
from leanhmm.learning.maximise import Rules, fixed_parts
from leanhmm.learning.proposals import Proposals, proposals_for
from leanhmm.learning.search import THOROUGH, Search, checked_state_count
from leanhmm.learning.structured import Structure, StructuredSearch, climb_with_drift
from leanhmm.models.checks import is_real, whole_number
from leanhmm.models.hmm import HMM, generator, require_model
from leanhmm.models.transitions import Lumped


@dataclass(frozen=True)
class Fit:
    """The result of `fit`.

    Attributes
    ----------
    model : HMM
    log_likelihood : float
        Of the data under `model`.
    converged : bool
        False if the iterations ran out first.
    reason : str
        Why the iterations ended.
    history : tuple of float
        The log-likelihood before the first iteration and after each. Without a start, that of the last climb.
    notices : tuple of str
        States that the data barely supports.
    """

    model: HMM
    log_likelihood: float
    converged: bool
    reason: str
    history: tuple[float, ...] = field(repr=False)
    notices: tuple[str, ...] = ()

    @property
    def iterations(self) -> int:
        return len(self.history) - 1


def check_start(start: HMM, n_states: int | None, family: str | None) -> None:
    """Refuse a start that contradicts the other arguments."""
    require_model("start", start)
    if n_states not in (None, start.n_states):
        raise InputError(f"n_states is {n_states}, but start has {start.n_states} states")
    if family not in (None, start.emission.family):
        raise InputError(f"family is {family!r}, but start is {start.emission.family!r}")


def with_structure(start: HMM, options: tuple[Any, ...]) -> HMM:
    """Add to a start the autoregression or drift that is asked for and that it lacks."""
    if options == (None, False, None, "up", 0, False):
        return start
    structure = Structure.checked(start.n_states, start.emission.family, *options)
    if structure.sources or (start.ar is not None and structure.ar not in (0, len(start.ar))):
        raise InputError("a start has its own sources and order of autoregression: see `superpose` and `with_noise`")
    return start.with_noise(
        np.zeros(structure.ar) if structure.ar and start.ar is None else start.ar, structure.drift or start.drift
    )


def fit(
    y: ArrayLike | Sequences,
    n_states: int | None = None,
    family: str | None = None,
    *,
    start: HMM | None = None,
    fixed: str | Iterable[str] | None = None,
    stationary: bool = False,
    sources: int | str | None = None,
    identical: bool = False,
    levels: Iterable[int] | None = None,
    direction: str = "up",
    ar: int = 0,
    drift: bool | float = False,
    max_iter: int = 1000,
    tol: float = 1e-9,
    seed: int | np.random.Generator | None = 0,
) -> Fit:
    """Find the likeliest model for one sequence or a list of them.

    Parameters
    ----------
    n_states
        Search for a model of this size. Its states are ordered by ascending mean.
    family : "gaussian" (the default), "categorical", "poisson" or "bernoulli"
    start
        Do not search: take plain Baum-Welch steps from this model. States keep their numbers and zeros stay.
    fixed
        With `start`, what to hold: "initial", "transition", "emission", or a parameter such as "stds".
    stationary
        Tie the initial law to the transition's stationary law, instead of learning it freely.
    sources, identical
        The signal is the sum of so many sources, of `n_states` each. "auto" picks a number of identical ones by BIC.
    levels
        Which of a source's states share a level: [0, 0, 1] is closed, closed, open.
    direction : "up" or "down"
        The way the signal goes when a source leaves state 0.
    ar
        The order of autoregressive noise around the levels.
    drift
        Estimate a slow baseline too: over 2,000 samples for True, or over the number given.
    max_iter, tol
        Stop after this many iterations, or when one gains less than `tol` nats a sample. 0 never stops early.
    seed
        For the search's random starts. The same seed gives the same fit.
    """
    max_iter = whole_number("max_iter", max_iter, 0)
    if not (is_real(tol) and tol >= 0):
        raise InputError(f"tol must be a number from 0, got {tol!r}")
    if start is not None:
        check_start(start, n_states, family)
    shape = proposals_for(family or "gaussian").shape if start is None else start.shape
    rules, data = Rules(fixed_parts(fixed, start), stationary), Data(as_streams(y, shape))
    options = sources, identical, levels, direction, ar, drift
    if stationary and (
        sources or "initial" in rules.fixed or (start and (start.is_superposed or isinstance(start.transition, Lumped)))
    ):
        raise InputError("stationary=True cannot be used with a fixed initial law, a lumped model or sources")
    if start is not None:
        start = with_structure(start, options)
        if stationary:
            start = HMM(start.plain.transition, start.plain.emission).with_noise(start.ar, start.drift)
        for stream in data.streams if start.needs_conditioning else ():
            stream.check(start.emission)
        return _result(climb_with_drift(start, data, rules, max_iter, tol)[0], data, tol)

    if n_states is None:
        raise InputError("give n_states, the number of states to learn, or start, a model to improve")
    n, proposals = checked_state_count(n_states), proposals_for(family or "gaussian")
    for stream in data.streams:
        stream.check(proposals)
    if (structure := Structure.checked(n, family or "gaussian", *options)) != Structure():
        return _result(
            StructuredSearch(n, family or "gaussian", structure, generator(seed)).run(data, rules, max_iter, tol)[0],
            data,
            tol,
        )
    search = Search(data, n, proposals, generator(seed))
    point, climb = search.run(THOROUGH, rules, max_iter, tol)
    return _result(climb, data, tol, _notices(point, search.proposals))


def _notices(point: Point, proposals: Proposals) -> tuple[str, ...]:
    occupancy = point.occupancy
    doubtful = np.union1d(proposals.collapsed(point.model.emission, occupancy), np.flatnonzero(occupancy < 1))
    return tuple(
        f"state {state} holds only {occupancy[state]:.1f} samples: the data may have a spike, or fewer states"
        if occupancy[state] < 4
        else f"state {state} holds a single repeated value, so its spread is nominal"
        for state in doubtful
    )


def _result(climb: Climb, data: Data, tol: float, notices: tuple[str, ...] = ()) -> Fit:
    iterations = len(climb.history) - 1
    if climb.converged:
        reason = f"iteration {iterations} gained less than tol={tol:g} nats a sample"
    else:
        reason = f"stopped at the limit of max_iter={iterations} iterations"
        if iterations:
            reason += f"; the last gained {(climb.history[-1] - climb.history[-2]) / data.length:.2g} nats a sample"
    return Fit(climb.model, climb.history[-1], climb.converged, reason, tuple(climb.history), notices)
