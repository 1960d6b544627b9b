"""Learn a model from a stream in one pass."""

import copy
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats
from leanhmm.compute.simd import WIDTH
from leanhmm.errors import InputError
from leanhmm.inference.conditioning import live, new_context
from leanhmm.inference.forward_only import Carry
from leanhmm.inference.sequences import Stream, as_series
from leanhmm.inference.statistics import Statistics
from leanhmm.inference.symbols import encoded
from leanhmm.learning.blocks import Progress, Settings
from leanhmm.learning.families import has_vectors, proposals_for, recipe_for
from leanhmm.learning.fit import check_start, with_structure
from leanhmm.learning.maximise import Fixed, Prior, rules_for
from leanhmm.learning.methods import Method
from leanhmm.learning.running import Running, Schedule
from leanhmm.learning.search import checked_state_count
from leanhmm.learning.structured import Structure
from leanhmm.learning.warm_up import WarmUp, with_more_symbols
from leanhmm.models.checks import whole_number
from leanhmm.models.emissions import Categorical
from leanhmm.models.hmm import HMM


class OnlineLearner:
    """Learns from a stream in one pass and constant memory, and filters it meanwhile.

    Without `start`, the learner finds its own. Until it has max(128, 32 n_states) samples, `update` returns
    equal probabilities. It then fits all it has seen, and again each time that has doubled, numbering the
    states by ascending mean. After `warm_up` samples the numbers are `settled`, and never change again.

    Parameters
    ----------
    n_states
        Find a start of this size.
    family : "gaussian" (the default), "categorical" or "poisson"
    start
        Begin from this model instead. Its states keep their numbers, and its zeros stay.
    method : "block" (the default), "exact", "iid" or "alpha-beta"
        The last three are Moore and Ford's. "iid" and "alpha-beta" are biased when the noise is high.
    fixed
        With `start`, what to hold: "initial", "transition", "emission", or a parameter such as "stds".
    half_life
        Follow a model that changes: a sample's weight halves after this many more. By default all count.
    step_exponent
        The step at sample k is k**-step_exponent, with averaging. 1 is the paper's plain 1/k, which can stall.
    beta
        For "alpha-beta": how sticky its working chain is. By default that is learned.
    symbols
        The strings that a stream without `start` is made of.
    covariance, components, prior, sources, identical, levels, direction, ar, drift
        As in `fit`. The baseline is tracked from past samples alone.
    warm_up
        The most samples that are held to find the start. Every level should have appeared by then.
    seed
        For the search for the start.
    """

    def __init__(
        self,
        n_states: int | None = None,
        family: str | None = None,
        *,
        start: HMM | None = None,
        method: str = "block",
        covariance: str | None = None,
        components: int | None = None,
        symbols: Iterable[str] | None = None,
        fixed: Fixed = None,
        prior: Prior | None = None,
        half_life: float | None = None,
        step_exponent: float = 0.6,
        beta: float | None = None,
        sources: int | str | None = None,
        identical: bool = False,
        levels: Iterable[int] | None = None,
        direction: str = "up",
        ar: int = 0,
        drift: bool | float = False,
        warm_up: int = 65_536,
        seed: int = 0,
    ) -> None:
        warm_up, seed = whole_number("warm_up", warm_up, 1), whole_number("seed", seed, 0)
        options, structure = (sources, identical, levels, direction, ar, drift), Structure()
        if start is not None:
            check_start(start, n_states, family)
            start = with_structure(start, options)
            n_states, family = start.n_states, start.emission.family
            self.progress = Progress(Running.begin(start), None)
            self.progress.context = new_context(start) if start.needs_conditioning else None
        elif n_states is None:
            raise InputError("give n_states, the number of states to learn, or start, a model to improve")
        else:
            n_states, family = (
                checked_state_count(n_states),
                family or ("gaussian" if symbols is None else "categorical"),
            )
            family = recipe_for(family, covariance, components, vectors=covariance in ("full", "diag", "spherical"))
            structure = Structure.checked(n_states, family, *options)
            if structure.sources == "auto":
                raise InputError("a stream needs a fixed number of sources: choose it with `fit` on a first stretch")
            self.progress = Progress(
                None, WarmUp.begin(warm_up, n_states if structure == Structure() else max(n_states, 32))
            )
            if method != "block" and (structure.ar or structure.drift):
                raise InputError(f"method {method!r} does not take autoregression or drift: use 'block'")
            n_states = structure.joint_states(n_states)
        rules, schedule = (
            rules_for(fixed, start, shared_std=covariance == "tied", prior=prior),
            Schedule(step_exponent, half_life),
        )
        schedule.check()
        names = start.symbols if start else None if symbols is None else tuple(map(str, symbols))
        Method(method, beta).check(n_states, start)
        self.settings = Settings(
            n_states, family, Method(method, beta), rules, schedule, start is None, seed, structure, names
        )
        self.progress.block = np.empty((0, *(start.shape if start else (0,) * len(proposals_for(family).shape))))
        self.progress.open_block(self.settings)

    @property
    def n_samples(self) -> int:
        """How many samples have been seen, missing ones included."""
        return self.progress.n_samples

    @property
    def settled(self) -> bool:
        """Whether the states have their final numbers."""
        return self.progress.warm_up is None

    @property
    def model(self) -> HMM:
        """The best estimate from all samples so far. Asking for it does not affect the learner."""
        snapshot = self.progress.snapshot(self.settings)
        assert snapshot.running
        running, symbols = snapshot.running, self.settings.symbols
        if not symbols or running.model.symbols:
            return running.estimate(self.settings.rules, snapshot.floor)
        model = with_more_symbols(running, len(symbols)).estimate(self.settings.rules, snapshot.floor)
        return HMM(model.transition, model.emission.with_parameters(symbols=symbols), model.initial)

    @property
    def statistics(self) -> Statistics:
        """The expected counts behind `model`. With `step_exponent=1` they are plain sums over the stream."""
        running = self.progress.snapshot(self.settings).running
        assert running
        return running.lasting * 1.0

    def update(self, chunk: ArrayLike) -> Floats:
        """Learn from more samples, and return their (len(chunk), n_states) filtered probabilities.

        No row depends on a later sample. After an error, the learner is as it was before the call.
        """
        if not self.progress.n_samples and self.settings.finds_start and has_vectors(chunk):
            self._expect_vectors()
        progress, chunk = self.progress, encoded(chunk, self.settings.symbols)
        shape = progress.block.shape[1:]
        values = as_series(chunk, "chunk", (-1,) if shape == (0,) else shape)  # The first vectors set their length.
        filled = progress.filled + len(values)
        short = (
            0 < len(values) <= WIDTH and filled < len(progress.block) and progress.running and progress.context is None
        )
        if short and (result := progress.filter().run(progress.state, values)):
            progress.block[progress.filled : filled] = values
            progress.filled, progress.state = filled, result[1]
            progress.n_samples += len(values)
            return result[0]

        progress, out = copy.copy(progress), np.empty((len(values), self.settings.n_states))
        if self.settings.finds_start:
            Stream.of(values, progress.n_samples).check(proposals_for(self.settings.family))
        elif progress.context is not None and progress.running:
            Stream.of(values, progress.n_samples).check(progress.running.model.emission)
        if shape == (0,) and len(values):
            progress.block = np.empty((len(progress.block), values.shape[1]))
        done = 0
        while done < len(values):
            piece = self._next_piece(progress, values[done:])
            self._take(progress, piece, out[done : done + len(piece)])
            done += len(piece)
        self.progress = progress
        return out

    def _expect_vectors(self) -> None:
        settings = self.settings
        if settings.family in ("gaussian", "poisson") and settings.structure == Structure():
            recipe = recipe_for(settings.family, "tied" if settings.rules.shared_std else None, None, vectors=True)
            self.settings, self.progress.block = (
                settings._replace(family=recipe),
                np.empty((len(self.progress.block), 0)),
            )

    def _next_piece(self, progress: Progress, values: Array) -> Array:
        """Return as many values as the block has room for. A new symbol ends the piece, or grows the alphabet."""
        piece = values[: len(progress.block) - progress.filled]
        if progress.running and self.settings.finds_start:
            emission = progress.running.model.emission
            if isinstance(emission, Categorical):
                if piece[0] >= emission.n_symbols:
                    progress.running = with_more_symbols(progress.running, int(piece[0]) + 1)
                    progress.carry = progress.carry and Carry(progress.carry.log_filtered)
                    return piece[:1]
                return piece[: np.argmax(piece >= emission.n_symbols) or None]
        return piece

    def _take(self, progress: Progress, piece: Array, out: Floats) -> None:
        whole_block = len(piece) == len(progress.block) and not progress.breaks and progress.context is None
        if progress.running is None:
            out.fill(1 / self.settings.n_states)
        elif not whole_block:  # Otherwise learning filters the block anyway.
            read = piece
            if progress.context is not None:
                read, progress.context = live(progress.running.model, progress.context, piece)
            out[:], progress.state, _ = progress.filter().filter(progress.state, read, progress.n_samples)
        progress.block[progress.filled : progress.filled + len(piece)] = piece
        progress.filled += len(piece)
        progress.n_samples += len(piece)
        if progress.filled == len(progress.block):
            progress.close_block(self.settings, out if whole_block else None)

    def new_sequence(self) -> None:
        """Mark a break: the next sample does not follow from the last, and starts from the initial law."""
        progress = self.progress
        progress.state = None
        if progress.running and progress.context is not None:
            progress.context = new_context(progress.running.model, progress.context)
        if progress.breaks[-1:] != (progress.filled,):
            progress.breaks += (progress.filled,)
        if not progress.filled:
            progress.entry = progress.carry = None

    def settle(self) -> None:
        """End the warm-up now, with a thorough search. Call it when a short stream has ended."""
        if not self.settled:
            progress = self.progress.caught_up(self.settings)
            progress.search(self.settings, settle=True)
            progress.open_block(self.settings)
            self.progress = progress

    @classmethod
    def restored(cls, settings: Settings, progress: Progress) -> "OnlineLearner":
        """Assemble a learner from the two attributes that are its whole state."""
        learner = cls.__new__(cls)
        learner.settings, learner.progress = settings, progress
        return learner

    def __copy__(self) -> "OnlineLearner":
        progress = copy.copy(self.progress)
        progress.block, progress.stepper = np.empty_like(progress.block), None
        progress.block[: progress.filled] = self.progress.block[: progress.filled]
        return self.restored(self.settings, progress)

    def __repr__(self) -> str:
        n, family = self.settings.n_states, self.settings.family
        return f"<OnlineLearner of {n} {family} states, after {self.n_samples:,} samples>"
