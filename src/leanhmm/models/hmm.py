"""The hidden Markov model, and sampling from it."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, frozen, log_of
from leanhmm.errors import InputError
from leanhmm.models.checks import probability_rows, whole_number
from leanhmm.models.emissions import Emission
from leanhmm.models.stationary import stationary_law
from leanhmm.models.transitions import Lumped, Transition, as_transition


class HMM:
    """A hidden Markov model. It is an immutable value: the arguments are copied.

    Parameters
    ----------
    transition : (states, states) array or scipy.sparse matrix
        Row i is the law of the state after state i.
    emission : Gaussian, Categorical, Poisson or another Emission
        The law of y[t] given the state at t.
    initial : (states,) array, optional
        The law of the state that emits y[0]. By default the stationary law, which must then be unique.
    """

    def __init__(self, transition: Any, emission: Emission, initial: ArrayLike | None = None) -> None:
        self._transition = as_transition(transition)
        if not isinstance(emission, Emission):
            kind = type(emission).__name__
            raise InputError(f"emission must be a family such as Gaussian or Categorical, got {kind}")
        self._emission = emission
        n = self._transition.n_inner
        if emission.n_states != n:
            raise InputError(f"the transition has {n} states, but the emission has {emission.n_states}")
        if initial is None:
            initial = stationary_law(self._transition.tocsr(), remedy=": give the initial law")
            if isinstance(self._transition, Lumped):
                initial = initial @ self._transition.spread.tocsr()
        self._initial = probability_rows("initial", initial, "states")
        if len(self._initial) != n:
            raise InputError(f"the transition has {n} states, but initial has {len(self._initial)}")

    @classmethod
    def unchecked(cls, transition: Transition, emission: Emission, initial: Floats) -> "HMM":
        """Assemble parts that are known to be valid and to fit together. Takes over `initial`."""
        model = cls.__new__(cls)
        model._transition, model._emission, model._initial = transition, emission, frozen(initial)
        return model

    @property
    def transition(self) -> Transition:
        return self._transition

    @property
    def emission(self) -> Emission:
        return self._emission

    @property
    def initial(self) -> Floats:
        return self._initial

    @property
    def n_states(self) -> int:
        return self._transition.n_states

    @functools.cached_property
    def log_initial(self) -> Floats:
        return frozen(log_of(self._initial))

    @functools.cached_property
    def derived(self) -> dict[str, Any]:
        """Where higher layers keep what they have worked out from this model."""
        return {}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, HMM):
            return NotImplemented
        return (
            self._emission == other._emission
            and np.array_equal(self._initial, other._initial)
            and self._transition == other._transition
        )

    def __hash__(self) -> int:
        return hash(self._emission)

    def __reduce__(self) -> tuple[Any, ...]:
        return HMM, (self._transition, self._emission, self._initial)

    def __repr__(self) -> str:
        return f"HMM({self._transition!r}, {self._emission!r})"


def require_model(name: str, model: object) -> HMM:
    """Return `model` if it is an HMM. Results that only hold one are a common slip."""
    if not isinstance(model, HMM):
        hint = ": pass its .model" if hasattr(type(model), "model") or hasattr(model, "model") else ""
        raise InputError(f"{name} must be an HMM, got {type(model).__name__}{hint}")
    return model


def generator(seed: Any) -> np.random.Generator:
    """Return the random generator for a user's seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number from 0, a numpy Generator or None, got {seed!r}") from None


def sample(model: HMM, length: int, seed: int | np.random.Generator | None = None) -> tuple[Ints, Array]:
    """Simulate the model, and return the (length,) states and the (length,) observations."""
    require_model("model", model)
    length, rng = whole_number("length", length, 1), generator(seed)
    first = int(rng.choice(len(model.initial), p=model.initial))
    inner = model.transition.walk(first, rng.random(length - 1))
    return model.transition.blocks[inner], model.emission.sample(inner, rng)
