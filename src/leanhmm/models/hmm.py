"""The hidden Markov model, and sampling from it."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints, frozen, log_of
from leanhmm.errors import InputError
from leanhmm.models.checks import is_real, probability_rows, whole_number
from leanhmm.models.emissions import Emission, Gaussian
from leanhmm.models.emissions.autoregressive import Autoregressive
from leanhmm.models.emissions.sums import Sum
from leanhmm.models.printing import Printable
from leanhmm.models.stationary import stationary_law
from leanhmm.models.transitions import Lumped, Transition, as_transition
from leanhmm.models.transitions.copies import Copies
from leanhmm.models.transitions.kronecker import Kronecker
from leanhmm.models.transitions.shift import Shift


class HMM(Printable):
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
        self._drift: float | None = None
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
    def unchecked(
        cls, transition: Transition, emission: Emission, initial: Floats, drift: float | None = None
    ) -> "HMM":
        """Assemble parts that are known to be valid and to fit together. Takes over `initial`."""
        model = cls.__new__(cls)
        model._transition, model._emission, model._initial = transition, emission, frozen(initial)
        model._drift = drift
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

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one observation: () or (features,)."""
        return () if self._emission.lags else self._emission.shape

    @property
    def symbols(self) -> tuple[str, ...] | None:
        """The strings that the model emits, if it does."""
        return self._emission.options.get("symbols")

    @property
    def ar(self) -> Floats | None:
        """The coefficients of autoregressive noise, if there is any."""
        return self._emission.ar if isinstance(self._emission, Autoregressive) else None

    @property
    def drift(self) -> float | None:
        """The samples over which a wandering baseline is estimated, if there is one."""
        return self._drift

    @property
    def needs_conditioning(self) -> bool:
        return bool(self._drift or self._emission.lags)

    @property
    def plain(self) -> "HMM":
        """The model without autoregression or drift."""
        transition, emission = self._transition, self._emission
        if isinstance(transition, Shift) and isinstance(emission, Autoregressive):
            return HMM.unchecked(transition.base, emission.base, transition.present(self._initial))
        return HMM.unchecked(transition, emission, self._initial) if self._drift else self

    def with_noise(self, ar: ArrayLike | None = None, drift: float | None = None) -> "HMM":
        """Return this Gaussian model with autoregressive noise, a baseline that drifts over `drift` samples, or both.

        With `ar`, the states share their average variance, which becomes that of the white part of the noise.
        """
        plain = self.plain
        transition, emission, initial = plain.transition, plain.emission, plain.initial
        if ar is None and drift is None:
            return plain
        if not isinstance(emission, Gaussian) or isinstance(transition, Lumped):
            raise InputError("autoregression and drift are for Gaussian models that are not lumped")
        if drift is not None and not (is_real(drift) and 16 <= drift < np.inf):
            raise InputError(f"drift must be a window of at least 16 samples, got {drift!r}")
        if ar is None:
            return HMM.unchecked(transition, emission, initial, drift)
        if np.ptp(emission.stds) > 1e-12 * emission.stds[0]:
            emission = emission.moved(
                np.zeros(emission.design().shape[1]), math.hypot(*emission.stds) / math.sqrt(len(initial))
            )
        noisy = Autoregressive(emission, ar)
        return HMM.unchecked(shift := Shift(transition, noisy.lags), noisy, shift.with_any_past(initial), drift)

    @property
    def is_superposed(self) -> bool:
        return isinstance(self.plain.emission, Sum) and isinstance(self.plain.transition, Kronecker | Copies)

    @property
    def copies(self) -> tuple[int, ...]:
        """How many identical copies there are of each of `sources`."""
        emission = self.plain.emission
        return emission.copies if isinstance(emission, Sum) and self.is_superposed else (1,)

    @property
    def sources(self) -> tuple["HMM", ...]:
        """The models whose outputs add up to this one's. An ordinary model is its own only source."""
        plain = self.plain
        if not (isinstance(plain.emission, Sum) and self.is_superposed):
            return (plain,)
        joint: Any = plain.transition if isinstance(plain.transition, Kronecker) else Kronecker([plain.transition])
        parts = zip(joint.factors, plain.emission.parts, joint.marginals(plain.initial), strict=True)
        return tuple(HMM(each.one, emission, law @ each.occupations / each.copies) for each, emission, law in parts)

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
            and self._drift == other._drift
            and np.array_equal(self._initial, other._initial)
            and self._transition == other._transition
        )

    def __hash__(self) -> int:
        return hash(self._emission)

    def __reduce__(self) -> tuple[Any, ...]:
        return HMM.unchecked, (self._transition, self._emission, self._initial, self._drift)

    def __repr__(self) -> str:
        from leanhmm.models.describe import describe

        return describe(self)


def require_model(name: str, model: object) -> HMM:
    """Return `model` if it is an HMM. Results that only hold one are a common slip."""
    if not isinstance(model, HMM):
        hint = ": pass its .model" if hasattr(type(model), "model") or hasattr(model, "model") else ""
        raise InputError(f"{name} must be an HMM, got {type(model).__name__}{hint}")
    return model


def require_steady(model: HMM, purpose: str) -> HMM:
    if require_model("model", model).needs_conditioning:
        raise InputError(
            f"{purpose} does not take a model with autoregression or drift: pass its .plain, if that will do"
        )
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
    inner = model.transition.walk(first, length - 1, rng)
    return model.transition.blocks[inner], model.emission.sample(inner, rng)
