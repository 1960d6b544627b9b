"""Independent sources whose outputs add."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from leanhmm.errors import InputError
from leanhmm.models.checks import whole_number
from leanhmm.models.emissions import Gaussian, Poisson
from leanhmm.models.emissions.sums import summed
from leanhmm.models.hmm import HMM, require_model
from leanhmm.models.transitions import Transition
from leanhmm.models.transitions.copies import Copies, count_states
from leanhmm.models.transitions.kronecker import Kronecker

MOST_JOINT_STATES = 1 << 21  # Smoothing then holds about 2 GB.
_MOST_COUNT_STATES, _MOST_COPIES = 6000, 1000


def checked_sources(sources: Any, copies: Any) -> tuple[list[HMM], list[int]]:
    sources = [sources] if isinstance(sources, HMM) else list(sources) if isinstance(sources, Sequence) else []
    if not sources:
        raise InputError("sources must be a list of at least one HMM")
    for index, source in enumerate(sources):
        emission = require_model(f"source {index}", source).emission
        if not isinstance(emission, Gaussian | Poisson) or emission.family != sources[0].emission.family:
            raise InputError(f"the sources must be all Gaussian or all Poisson, but source {index} is not")
        if source.n_states != emission.n_states or source.drift or source.n_states > _MOST_COUNT_STATES:
            raise InputError(f"source {index} must be a plain HMM of up to {_MOST_COUNT_STATES:,} states")
    given = [1 if copies is None else copies] * len(sources) if np.ndim(copies) == 0 else list(copies)
    if len(given) != len(sources):
        raise InputError(f"there are {len(sources)} sources, but copies has {len(given)} numbers")
    return sources, [whole_number("copies", count, 1) for count in given]


def joint_transition(transitions: Sequence[Transition], copies: Sequence[int]) -> Transition:
    sizes = []
    for one, count in zip(transitions, copies, strict=True):
        if count > _MOST_COPIES or (size := count_states(count, one.n_states)) > _MOST_COUNT_STATES:
            raise InputError(
                f"{count:,} copies of a source of {one.n_states} states are over the limit of {_MOST_COPIES:,} copies "
                f"and {_MOST_COUNT_STATES:,} ways to occupy its states. Pass smaller groups to ApproximateFilter"
            )
        sizes.append(size)
    if (joint := math.prod(sizes)) > MOST_JOINT_STATES:
        raise InputError(
            f"these sources have {joint:,} joint states, over the limit of {MOST_JOINT_STATES:,} for exact inference. "
            "ApproximateFilter(sources) filters them at a cost that grows only with their number"
        )
    factors: list[Transition] = [Copies(one, count) for one, count in zip(transitions, copies, strict=True)]
    return factors[0] if len(factors) == 1 else Kronecker(factors)


def superpose(sources: Sequence[HMM] | HMM, copies: Sequence[int] | int | None = None) -> HMM:
    """Return the HMM of the sum of independent sources, with so many identical `copies` of each.

    Gaussian means and variances add, and so do Poisson rates. Copies are merged into counts: those of a two-state
    source are numbered by how many are in state 1. The joint state runs through the first source slowest.
    """
    sources, counts = checked_sources(sources, copies)
    transition = joint_transition([source.transition for source in sources], counts)
    factors: Any = transition.factors if isinstance(transition, Kronecker) else [transition]
    initial = functools.reduce(
        np.kron, (each.law_of(source.initial) for each, source in zip(factors, sources, strict=True))
    )
    return HMM(transition, summed([source.emission for source in sources], counts), initial)
