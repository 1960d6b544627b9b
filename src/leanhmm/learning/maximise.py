"""The M-step, shared by every learner."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats, log_of
from leanhmm.errors import InputError
from leanhmm.inference.statistics import Statistics
from leanhmm.models.emissions import Gaussian
from leanhmm.models.hmm import HMM
from leanhmm.models.transitions import Transition
from leanhmm.models.transitions.shift import Shift

_PARTS = ("initial", "transition", "emission")


class Rules(NamedTuple):
    """What learning may change."""

    fixed: frozenset[str] = frozenset()
    stationary: bool = False
    shared_std: bool = False


def fixed_parts(fixed: str | Iterable[str] | None, start: HMM | None) -> frozenset[str]:
    """Check the names that a user asked to hold."""
    names = frozenset([fixed] if isinstance(fixed, str) else fixed or ())
    if not names:
        return names
    if start is None:
        raise InputError("fixed= needs start=, the model whose values are to be held")
    known = (*_PARTS, *start.emission.parameters)
    if unknown := sorted(names.difference(known), key=str):
        raise InputError(f"fixed= takes {', '.join(map(repr, known))}, got {unknown[0]!r}")
    return names | {"emission"} if names.issuperset(start.emission.parameters) else names


def maximise(model: HMM, statistics: Statistics, rules: Rules, resolution: float) -> HMM:
    """Return the likeliest model for statistics that are expressed in `model`'s terms."""
    transition, emission, initial = model.transition, model.emission, model.initial
    if "emission" not in rules.fixed:
        emission = emission.reestimate(statistics.emission, resolution, rules.fixed)
        if rules.shared_std and isinstance(emission, Gaussian):
            emission = emission.pooled(emission.occupancy(statistics.emission))
    if rules.stationary:
        if isinstance(transition, Shift):
            base, law = _stationary_step(
                model.plain, replace(statistics, initial=transition.present(statistics.initial)), rules
            )
            transition, initial = Shift(base, transition.order), transition.with_any_past(law)
        else:
            transition, initial = _stationary_step(model, statistics, rules)
    else:
        if "transition" not in rules.fixed:
            transition = transition.reestimate(statistics.transition)
        if "initial" not in rules.fixed and statistics.initial.any():
            initial = transition.initial_law(statistics.initial)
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
