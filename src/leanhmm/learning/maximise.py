"""The M-step, shared by every learner."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leanhmm.compute.arrays import Array, Floats, log_of, normalised_rows
from leanhmm.errors import InputError
from leanhmm.inference.statistics import Statistics
from leanhmm.models.checks import require
from leanhmm.models.emissions import Emission, Gaussian
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions import Transition
from leanhmm.models.transitions.shift import Shift

_PARTS = ("initial", "transition", "emission")


@dataclass(frozen=True, eq=False)
class Prior:
    """Beliefs, as imaginary data that is added to the real data.

    Attributes
    ----------
    initial, transition : number or array
        Imaginary starts in each state, and jumps between each pair. Zeros of the model stay zero.
    emission, weight
        Each state has `weight` imaginary samples from this emission, which is like the model's.
    """

    initial: Any = 0.0
    transition: Any = 0.0
    emission: Emission | None = None
    weight: float = 1.0

    def statistics(self, model: HMM) -> Statistics:
        n, inner, emission = model.n_states, len(model.initial), model.emission
        try:
            initial, jumps = np.broadcast_to(self.initial, inner) * 1.0, np.broadcast_to(self.transition, (n, n)) * 1.0
        except (TypeError, ValueError):
            raise InputError(f"the prior's initial and transition must be numbers, or fit the {n} states") from None
        for name, counts in ("initial", initial), ("transition", jumps), ("weight", np.array([self.weight])):
            require(f"the prior's {name}", counts, (counts >= 0) & (counts < np.inf), "finite and at least 0")
        emitted = np.zeros_like(emission.own_statistics())
        if self.emission:
            if type(self.emission) is not type(emission) or self.emission.own_statistics().shape != emitted.shape:
                raise InputError("the prior's emission must have the model's family and shape")
            emitted = self.weight * emission.rebased(self.emission.own_statistics(), self.emission)
        return Statistics(initial * (model.initial > 0), model.transition.counts_of(jumps), emitted)


class Rules(NamedTuple):
    """What learning may change, and what it believes beforehand."""

    fixed: frozenset[str] = frozenset()
    stationary: bool = False
    shared_std: bool = False
    held: tuple[tuple[str, Array], ...] = ()  # Masks of single entries that keep their values.
    prior: Prior | None = None


Fixed = str | Iterable[str] | Mapping[str, Any] | None


def _values(model: HMM, name: str) -> Floats:
    return (
        model.initial
        if name == "initial"
        else model.transition.toarray()
        if name == "transition"
        else model.emission.parameters[name]
    )


def rules_for(
    fixed: Fixed, start: HMM | None, *, stationary: bool = False, shared_std: bool = False, prior: Prior | None = None
) -> Rules:
    """Check what a user asked to hold: names, or a dict from names to an index or mask of their entries."""
    if not isinstance(prior, Prior | None) or (
        prior and (prior.emission or np.ndim(prior.transition) or np.ndim(prior.initial)) and not start
    ):
        raise InputError("prior must be a Prior. One that tells the states apart needs start=")
    if prior and start:
        prior.statistics(start)
    names, held = frozenset([fixed] if isinstance(fixed, str) else fixed or ()), []
    if names and start is None:
        raise InputError("fixed= needs start=, the model whose values are to be held")
    if names and start:
        known = (*_PARTS, *start.emission.parameters)
        if unknown := sorted(names.difference(known), key=str):
            raise InputError(f"fixed= takes {', '.join(map(repr, known))}, got {unknown[0]!r}")
        for name, index in fixed.items() if isinstance(fixed, Mapping) else ():
            if index is not True:
                if name == "emission" or stationary or start.is_superposed or len(start.initial) != start.n_states:
                    raise InputError(
                        "single entries can be held only of named parameters of a plain model with a free initial law"
                    )
                mask = np.zeros(_values(start, name).shape, bool)
                try:
                    mask[index] = True
                except (IndexError, TypeError):
                    raise InputError(f"fixed[{name!r}] must be an index or a mask for the shape {mask.shape}") from None
                held.append((name, mask))
                names -= {name}
        names |= {"emission"} if names.issuperset(start.emission.parameters) else set()
    return Rules(names, stationary, shared_std, tuple(held), prior)


def _restored(new: Floats, old: Floats, mask: Array, simplex: bool) -> Floats:
    """Put held entries back. In a distribution, the others share what is left."""
    if simplex:
        new = normalised_rows(new * ~mask, normalised_rows(old * ~mask, old)) * (old * ~mask).sum(
            axis=-1, keepdims=True
        )
    return np.where(mask, old, new)


def _emission_step(old: Emission, statistics: Floats, rules: Rules, resolution: float) -> Emission:
    masks = {name: mask for name, mask in rules.held if name in old.parameters}

    def restored(new: Emission) -> Emission:
        values = {
            name: _restored(new.parameters[name], old.parameters[name], mask, old.domains.get(name) == "simplex")
            for name, mask in masks.items()
        }
        return new.with_parameters(**values) if values else new

    new = restored(old.reestimate(statistics, resolution, rules.fixed))
    if "means" in masks:  # The spread must be about the means that were kept.
        new = restored(new.reestimate(new.rebased(statistics, old), resolution, rules.fixed | {"means"}))
    return new.pooled(new.occupancy(statistics)) if rules.shared_std and type(new) is Gaussian else new


def maximise(model: HMM, statistics: Statistics, rules: Rules, resolution: float) -> HMM:
    """Return the likeliest model for statistics that are expressed in `model`'s terms."""
    transition, emission, initial = model.transition, model.emission, model.initial
    if rules.prior:
        statistics += rules.prior.statistics(model)
    if "emission" not in rules.fixed:
        emission = _emission_step(emission, statistics.emission, rules, resolution)
    if not rules.stationary:
        if "transition" not in rules.fixed:
            transition = transition.reestimate(statistics.transition)
        if "initial" not in rules.fixed and statistics.initial.any():
            initial = transition.initial_law(statistics.initial)
    elif isinstance(transition, Shift):
        base, law = _stationary_step(
            model.plain, replace(statistics, initial=transition.present(statistics.initial)), rules
        )
        transition, initial = Shift(base, transition.order), transition.with_any_past(law)
    else:
        transition, initial = _stationary_step(model, statistics, rules)
    for name, mask in rules.held:
        if name == "initial":
            initial = _restored(initial, model.initial, mask, True)
        elif name == "transition":
            transition = transition.reestimate(
                transition.counts_of(_restored(transition.toarray(), model.transition.toarray(), mask, True))
            )
    return HMM.unchecked(transition, emission, initial, model.drift)


def _stationary_step(model: HMM, statistics: Statistics, rules: Rules) -> tuple[Transition, Floats]:
    """Improve the transition when the initial law is tied to it, which has no closed form.

    The first samples then pull on the transition too. Their gradient, shifted to be positive, acts as extra
    jump counts; a further shift, which adds counts in proportion to the present matrix, shortens the step.
    """
    transition, law, starts = model.transition, model.initial, statistics.initial
    if "transition" in rules.fixed:
        return transition, law
    matrix = transition.toarray()
    ratio = np.divide(starts, law, out=np.zeros_like(law), where=law > 0)
    pull = np.linalg.lstsq(np.eye(len(law)) - matrix + law, ratio)[0]
    present = transition.own_counts()
    extra = present * transition.counts_of(np.outer(law, pull - pull.min()))

    def objective(candidate: Transition, initial: Floats) -> float:
        pairs = (statistics.transition, candidate.own_counts()), (starts, initial)
        return sum(float(counts[counts > 0] @ log_of(probs[counts > 0])) for counts, probs in pairs)

    before = objective(transition, law)
    damping = present * transition.per_count(transition.departures(statistics.transition + extra))
    for shift in 0, 1, 10, 100:
        candidate = transition.reestimate(statistics.transition + extra + shift * damping)
        try:
            initial = HMM(candidate, model.emission).initial
        except InputError:  # The step cut the chain in two.
            continue
        if objective(candidate, initial) >= before:
            return candidate, initial
    return transition, law
