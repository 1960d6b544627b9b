"""The stored fields of learners and filters. A restored one continues exactly as the original would."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.conditioning import ELAPSED, LAGS, cell_size, new_context
from leanhmm.inference.forward_only import Carry
from leanhmm.inference.statistics import Statistics
from leanhmm.inference.streaming import Filter
from leanhmm.io.documents import Document
from leanhmm.io.model_fields import Fields, emission_fields, emission_from, hmm_fields, hmm_from
from leanhmm.learning.blocks import Progress, Settings
from leanhmm.learning.families import proposals_for
from leanhmm.learning.fit import check_start
from leanhmm.learning.maximise import Prior, rules_for
from leanhmm.learning.methods import Method
from leanhmm.learning.online import OnlineLearner
from leanhmm.learning.pace import LONGEST_BLOCK, Pace
from leanhmm.learning.running import Running, Schedule
from leanhmm.learning.screening import Repeats
from leanhmm.learning.search import checked_state_count
from leanhmm.learning.structured import Structure
from leanhmm.learning.warm_up import WarmUp
from leanhmm.models.checks import require
from leanhmm.models.hmm import HMM

Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
Size = Annotated[float, msgspec.Meta(ge=0, le=1e300)]


class _Prior(Fields):
    initial: Any
    transition: Any
    emission: dict[str, Any] | None
    weight: float


class _Settings(Fields):
    n_states: Count
    family: str
    method: str
    beta: float | None
    fixed: list[str]
    step_exponent: float
    half_life: float | None
    finds_start: bool
    seed: Count
    structure: Any = None
    symbols: tuple[str, ...] | None = None
    shared_std: bool = False
    held: dict[str, Any] | None = None
    prior: _Prior | None = None


class _Statistics(Fields):
    initial: Any
    transition: Any
    emission: Any


class _Running(Fields):
    working_model: Any
    anchor: _Statistics
    recent: _Statistics
    lasting: _Statistics
    visits: Any


class _WarmUp(Fields):
    limit: Count
    due: Count
    breaks: tuple[Count, ...]
    values: Any


class _Block(Fields):
    size: Annotated[int, msgspec.Meta(ge=1, le=LONGEST_BLOCK)]
    shape: tuple[Annotated[int, msgspec.Meta(ge=0, le=100_000)], ...]
    breaks: tuple[Count, ...]
    entry: Any
    carried_filter: Any
    carried_deviations: Any
    values: Any


class _Learner(Fields):
    settings: _Settings
    n_samples: Count
    resolution: Size
    repeats: tuple[float | None, Count, Count, Count]
    wanted_block: Size
    last_move: Any
    state: Any
    running: _Running | None
    warm_up: _WarmUp | None
    block: _Block
    entry_context: Any = None
    context: Any = None


class _Filter(Fields):
    model: Any
    n_samples: Count
    log_likelihood: float
    state: Any
    context: Any = None


def _array(name: str, values: Any, shape: tuple[int, ...] | None = None, also: float = 0.0) -> Floats:
    """Check stored numbers: of the shape, or else a vector; finite, or else equal to `also`."""
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} is not an array of numbers") from None
    if array.shape != (shape := shape or (array.size,)):
        raise InputError(f"{name} must have the shape {shape}, got {array.shape}")
    require(name, array, np.isfinite(array) | np.isclose(array, also, equal_nan=True), "finite")
    return array


def _log_law(name: str, values: Any, model: HMM) -> Floats | None:
    if values is None:
        return None
    law = _array(name, values, model.initial.shape, -np.inf)
    if not abs(np.logaddexp.reduce(law)) < 1e-6:
        raise InputError(f"{name} is not the logarithm of a probability distribution")
    return law


def _context(values: Any, model: HMM) -> Floats | None:
    if not model.needs_conditioning:
        return None
    context = _array("context", values, new_context(model).shape, np.nan)
    if not (
        np.isfinite(context[:LAGS]).all() and 0 <= context[ELAPSED] < cell_size(model) and context[ELAPSED] % 1 == 0
    ):
        raise InputError("the context of the baseline is damaged")
    return context


def _structure(given: _Settings) -> Structure:
    fields = Structure()._asdict() | msgspec.convert(given.structure or {}, dict[str, Any])
    levels = msgspec.convert(fields["levels"], list[int] | None)
    n = len(levels) if levels else given.n_states
    structure = Structure.checked(n, given.family, *(fields[name] for name in Structure._fields))
    if structure.joint_states(n) != given.n_states:
        raise InputError(f"the sources do not make {given.n_states} states")
    return structure


def _samples(name: str, values: Any, breaks: tuple[int, ...], room: int, shape: tuple[int, ...]) -> Floats:
    samples, width = _array(name, values, also=np.nan), max(math.prod(shape), 1)
    if len(samples) % width or (len(samples) and 0 in shape):
        raise InputError(f"{name} does not hold whole samples of the shape {shape}")
    samples = samples.reshape(len(samples) // width, *shape)
    if len(samples) >= room or max(breaks, default=0) > len(samples):
        raise InputError(f"{name} does not fit its size or its breaks")
    return samples


def _prior_fields(prior: Prior) -> _Prior:
    emission = emission_fields(prior.emission) if prior.emission else None
    return _Prior(np.array(prior.initial).tolist(), np.array(prior.transition).tolist(), emission, prior.weight)


def learner_fields(learner: OnlineLearner) -> Document:
    settings, progress = learner.settings, learner.progress
    running, warm_up, carry = progress.running, progress.warm_up, progress.carry
    method, schedule, prior = settings.method, settings.schedule, settings.rules.prior

    def parts(statistics: Statistics) -> _Statistics:
        return _Statistics(statistics.initial, statistics.transition, statistics.emission)

    stored = _Learner(
        _Settings(
            settings.n_states,
            settings.family,
            method.name,
            method.beta,
            sorted(settings.rules.fixed),
            schedule.exponent,
            schedule.half_life,
            settings.finds_start,
            settings.seed,
            settings.structure._asdict(),
            settings.symbols,
            settings.rules.shared_std,
            dict(settings.rules.held),
            _prior_fields(prior) if prior else None,
        ),
        progress.n_samples,
        progress.resolution,
        progress.repeats,  # A last value of NaN becomes null.
        progress.pace.wanted,
        progress.pace.move,
        progress.state,
        running
        and _Running(
            hmm_fields(running.model),
            parts(running.anchor),
            parts(running.recent),
            parts(running.lasting),
            running.visits,
        ),
        warm_up and _WarmUp(warm_up.limit, warm_up.due, warm_up.breaks, warm_up.values.ravel()),
        _Block(
            len(progress.block),
            progress.block.shape[1:],
            progress.breaks,
            progress.entry,
            carry and carry.log_filtered,
            carry and carry.deviations,
            progress.block[: progress.filled].ravel(),
        ),
        progress.entry_context,
        progress.context,
    )
    return msgspec.structs.asdict(stored)


def _running_from(stored: _Running) -> Running:
    model = hmm_from(stored.working_model)
    own = Running.begin(model)

    def statistics(name: str) -> Statistics:
        parts = msgspec.structs.asdict(getattr(stored, name)).items()
        return Statistics(
            *(_array(f"{name} {part}", values, getattr(own.anchor, part).shape) for part, values in parts)
        )

    visits = _array("visits", stored.visits, own.visits.shape)
    require("visits", visits, visits >= 0, "at least 0")
    return Running(model, statistics("anchor"), statistics("recent"), statistics("lasting"), visits)


def learner_from(fields: Any) -> OnlineLearner:
    stored = msgspec.convert(fields, _Learner)
    given, block, (last, *repeats) = stored.settings, stored.block, stored.repeats
    running = _running_from(stored.running) if stored.running else None
    progress = Progress(running, None, stored.n_samples, stored.resolution)
    model = progress.running.model if progress.running else None
    if model:
        check_start(model, given.n_states, given.family)
        progress.state, progress.entry = _log_law("state", stored.state, model), _log_law("entry", block.entry, model)
        progress.entry_context, progress.context = (
            _context(each, model) for each in (stored.entry_context, stored.context)
        )
        if (law := _log_law("carried_filter", block.carried_filter, model)) is not None:
            n, k = model.emission.own_statistics().shape
            deviations = block.carried_deviations
            if deviations is not None:
                deviations = _array("carried_deviations", deviations, (n, n, n + k + 1))
            progress.carry = Carry(law, deviations)
    fits = model.shape == block.shape if model else len(proposals_for(given.family).shape) == len(block.shape)
    if not fits:
        raise InputError(f"the block's samples cannot have the shape {block.shape}")
    if warm_up := stored.warm_up:
        checked_state_count(given.n_states), proposals_for(given.family)
        values = _samples("the warm-up", warm_up.values, warm_up.breaks, warm_up.limit + LONGEST_BLOCK, block.shape)
        progress.warm_up = WarmUp(warm_up.limit, warm_up.due, values, warm_up.breaks)
    elif not model:
        raise InputError("the learner has neither a model nor a warm-up")
    values = _samples("the block", block.values, block.breaks, block.size, block.shape)
    progress.block, progress.filled, progress.breaks = np.empty((block.size, *block.shape)), len(values), block.breaks
    progress.block[: len(values)] = values
    progress.repeats = Repeats(np.nan if last is None else last, *repeats)
    progress.pace = Pace(stored.wanted_block, _array("last_move", stored.last_move))

    method, schedule = Method(given.method, given.beta), Schedule(given.step_exponent, given.half_life)
    method.check(given.n_states, model)
    schedule.check()
    fixed = dict.fromkeys(given.fixed, True) | {name: np.array(mask, bool) for name, mask in (given.held or {}).items()}
    belief, prior = given.prior, None
    if belief:
        prior = Prior(
            belief.initial,
            belief.transition,
            emission_from(belief.emission) if belief.emission else None,
            belief.weight,
        )
    rules = rules_for(fixed, model, shared_std=given.shared_std, prior=prior)
    settings = Settings(
        given.n_states,
        given.family,
        method,
        rules,
        schedule,
        given.finds_start,
        given.seed,
        _structure(given),
        given.symbols,
    )
    return OnlineLearner.restored(settings, progress)


def filter_fields(live: Filter) -> Document:
    return msgspec.structs.asdict(
        _Filter(hmm_fields(live.model), live.n_samples, live.log_likelihood, live.state, live.context)
    )


def filter_from(fields: Any) -> Filter:
    stored = msgspec.convert(fields, _Filter)
    live = Filter(hmm_from(stored.model))
    live.n_samples, live.log_likelihood = stored.n_samples, stored.log_likelihood
    live.state = _log_law("state", stored.state, live.model)
    live.context = _context(stored.context, live.model)
    return live
