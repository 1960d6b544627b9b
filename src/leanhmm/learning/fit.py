"""Learn a model from recorded data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.batch import Sequences
from leanhmm.inference.remote import RemotePieces
from leanhmm.inference.sequences import as_streams, is_remote
from leanhmm.inference.symbols import encoded, symbols_in
from leanhmm.learning.data import Data, RemoteData
from leanhmm.learning.em import Climb
from leanhmm.learning.families import has_vectors, proposals_for, recipe_for
from leanhmm.learning.labels import LabelledData
from leanhmm.learning.maximise import Fixed, Prior, Rules, rules_for
from leanhmm.learning.search import QUICK, THOROUGH, Search, checked_state_count
from leanhmm.learning.structured import Structure, StructuredSearch, climb_with_drift
from leanhmm.models.checks import is_real, whole_number
from leanhmm.models.emissions import Emission
from leanhmm.models.hmm import HMM, generator, require_model
from leanhmm.models.printing import Printable
from leanhmm.models.transitions import Lumped


@dataclass(frozen=True, repr=False)
class Fit(Printable):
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
    lengths : tuple of int
        Of the sequences.
    """

    model: HMM
    log_likelihood: float
    converged: bool
    reason: str
    history: tuple[float, ...]
    notices: tuple[str, ...]
    lengths: tuple[int, ...]
    rules: Rules

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    @property
    def n_samples(self) -> int:
        return sum(self.lengths)

    @property
    def n_parameters(self) -> int:
        """How many numbers were free. Those that are exactly 0 in a sparse transition were not."""
        model, fixed, total = self.model, self.rules.fixed, 0
        for source in model.sources:
            counts = source.transition.own_counts()
            total += (counts.size - source.n_states) * ("transition" not in fixed)
            total += (source.n_states - 1) * ("initial" not in fixed and not self.rules.stationary)
        if "emission" not in fixed:
            held = sum(values.size for name, values in model.emission.parameters.items() if name in fixed)
            total += (
                model.emission.n_parameters - held - (model.n_states - 1) * (self.rules.shared_std and model.ar is None)
            )
        return total - sum(int(mask.sum()) for _, mask in self.rules.held)

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(self.n_parameters * np.log(self.n_samples) - 2 * self.log_likelihood)

    def refit(self, y: Any) -> HMM:
        """Return the model that EM reaches from this one on other data, under the same rules."""
        data = Data(as_streams(encoded(y, self.model.symbols), self.model.shape))
        return climb_with_drift(self.model, data, self.rules, 200, 1e-7)[0].model

    def __repr__(self) -> str:
        state = "converged" if self.converged else f"not converged: {self.reason}"
        title = f"Fit to {self.n_samples:,} samples: log-likelihood {self.log_likelihood:,.4f}, {state}."
        return "\n".join([title, *(f"Note: {notice}." for notice in self.notices), repr(self.model)])


def check_start(start: HMM, n_states: int | None, family: str | None) -> None:
    """Refuse a start that contradicts the other arguments."""
    require_model("start", start)
    if n_states not in (None, start.n_states):
        raise InputError(f"n_states is {n_states}, but start has {start.n_states} states")
    if family is not None and family.partition(":")[0] not in start.emission.family:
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
    covariance: str | None = None,
    components: int | None = None,
    fixed: Fixed = None,
    prior: Prior | None = None,
    states: ArrayLike | Sequences | None = None,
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
    family : "gaussian" (the default), "categorical", "poisson", "bernoulli" or "multinomial"
        Gaussian and Poisson data may be (samples, features). Strings are categorical.
    covariance : "full" (the default), "diag", "spherical" or "tied"
        For one feature, "tied" gives all states one variance.
    components
        Give each state a mixture of so many Gaussians.
    prior : Prior
    states
        Known states, shaped like `y`, with -1 where there is no label.
    start
        Do not search: take plain Baum-Welch steps from this model. States keep their numbers and zeros stay.
    fixed
        With `start`, what to hold: "initial", "transition", "emission", or a parameter such as "stds".
        A dict holds single entries: {"means": [0], "transition": mask}.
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
    options, remote = (sources, identical, levels, direction, ar, drift), is_remote(y)
    if remote and (ar or drift or direction != "up" or states is not None or (start and start.needs_conditioning)):
        raise InputError("data on Dask workers cannot be fitted with ar, drift, direction or states")
    if start is not None:
        check_start(start, n_states, family)
        start = with_structure(start, options)
        n, symbols, shape = start.n_states, start.symbols, start.shape
    elif n_states is None:
        raise InputError("give n_states, the number of states to learn, or start, a model to improve")
    else:
        n, found = (
            checked_state_count(n_states),
            symbols_in(y) if family in (None, "categorical") and not remote else None,
        )
        recipe = recipe_for("categorical" if found else family, covariance, components, vectors=has_vectors(y))
        symbols, shape = tuple(found) if found else None, proposals_for(recipe).shape
        structure = Structure.checked(n, recipe, *options)
    rules = rules_for(fixed, start, stationary=stationary, shared_std=covariance == "tied" and not shape, prior=prior)
    data = RemoteData(RemotePieces(y, shape)) if remote else Data(as_streams(encoded(y, symbols), shape))
    is_plain = (
        start.n_states == len(start.initial) and not (start.is_superposed or start.drift)
        if start
        else structure == Structure()
    )
    if stationary and (
        sources or "initial" in rules.fixed or (start and (start.is_superposed or isinstance(start.transition, Lumped)))
    ):
        raise InputError("stationary=True cannot be used with a fixed initial law, a lumped model or sources")
    if states is not None and not is_plain:
        raise InputError("states= is for plain models: not lumped, and without sources, autoregression or drift")
    if start is None or start.needs_conditioning or states is not None:
        data.check(start.emission if start else proposals_for(recipe))
    labelled = None if states is None else LabelledData(data, states, n)

    if start is None:
        if is_plain:
            search = Search(data, n, proposals_for(recipe), generator(seed), shared_std=rules.shared_std)
            point, climb = search.run(QUICK if labelled else THOROUGH, Rules(stationary=stationary), max_iter, tol)
            climb = climb._replace(last=point)
        else:
            climb = StructuredSearch(n, recipe, structure, generator(seed)).run(
                data, Rules(stationary=stationary), max_iter, tol
            )[0]
        start = climb.model
        if labelled:
            start = labelled.aligned(search.loosened(start))
        if symbols:
            start = HMM(start.transition, start.emission.with_parameters(symbols=symbols), start.initial)
        if not (labelled or prior):
            return _result(climb._replace(model=start), data, rules, tol)
    if stationary:
        start = HMM(start.plain.transition, start.plain.emission).with_noise(start.ar, start.drift)
    return _result(climb_with_drift(start, labelled or data, rules, max_iter, tol)[0], data, rules, tol)


def notices(emission: Emission, statistics: Floats, resolution: float) -> tuple[str, ...]:
    """Name the states that the data barely supports."""
    occupancy, collapsed = emission.occupancy(statistics), emission.collapsed(statistics, resolution)
    return tuple(
        f"state {state} has collapsed onto too few different values, so its spread is nominal"
        if state in collapsed
        else f"state {state} holds only {occupancy[state]:.1f} samples: the data may have a spike, or fewer states"
        for state in np.union1d(collapsed, np.flatnonzero(occupancy < 0.99))[:20]
    )


def _result(climb: Climb, data: Data, rules: Rules, tol: float) -> Fit:
    iterations, model, found = len(climb.history) - 1, climb.model, tuple[str, ...]()
    if climb.converged:
        reason = f"iteration {iterations} gained less than tol={tol:g} nats a sample"
    else:
        reason = f"stopped at the limit of max_iter={iterations} iterations"
        if iterations:
            reason += f"; the last gained {(climb.history[-1] - climb.history[-2]) / data.length:.2g} nats a sample"
    if climb.last and not (model.is_superposed or model.needs_conditioning):
        found = notices(
            model.emission,
            model.emission.rebased(climb.last.statistics.emission, climb.last.model.emission),
            data.resolution,
        )
    return Fit(model, climb.history[-1], climb.converged, reason, tuple(climb.history), found, data.lengths, rules)
