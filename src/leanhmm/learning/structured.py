"""The search for a model with sources, autoregressive noise or a drifting baseline."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.compute.progress import ProgressLine
from leanhmm.errors import InputError
from leanhmm.inference.conditioning import baseline_of, smoothed_curve, windows
from leanhmm.inference.sequences import Stream
from leanhmm.learning.data import Data
from leanhmm.learning.em import Climb, plain_em
from leanhmm.learning.families import proposals_for
from leanhmm.learning.maximise import Rules
from leanhmm.learning.search import FAVOUR, QUICK, THOROUGH, Search
from leanhmm.learning.source_starts import SourceGuesses
from leanhmm.models.checks import is_real, whole_number
from leanhmm.models.emissions import Gaussian
from leanhmm.models.hmm import HMM
from leanhmm.models.superposition import superpose
from leanhmm.models.transitions.copies import count_states
from leanhmm.models.transitions.shift import check_histories

DRIFT_WINDOW = 2000
_MOST_SEARCHED_STATES, _MOST_AUTO_COPIES = 4096, 32


class Structure(NamedTuple):
    """What a model has besides its states. See `fit`."""

    sources: int | str | None = None
    identical: bool = False
    levels: tuple[int, ...] | None = None
    direction: str = "up"
    ar: int = 0
    drift: float | None = None

    def joint_states(self, n: int) -> int:
        count = self.sources if isinstance(self.sources, int) else 1
        return count_states(count, n) if self.identical else n**count

    @classmethod
    def checked(
        cls, n: int, family: str, sources: Any, identical: bool, levels: Any, direction: str, ar: Any, drift: Any
    ) -> "Structure":
        drift = DRIFT_WINDOW if drift is True else drift or None
        if drift is not None and not (is_real(drift) and 16 <= drift < np.inf):
            raise InputError(f"drift must be True, or a window of at least 16 samples, got {drift!r}")
        if (whole_number("ar", ar, 0) or drift) and family != "gaussian":
            raise InputError(f"ar and drift are for Gaussian models, but the family is {family!r}")
        if direction not in ("up", "down") or (direction == "down" and family != "gaussian"):
            raise InputError(f"direction must be 'up', or for Gaussian sources 'down', got {direction!r}")
        joint = n
        if sources is None:
            if identical or levels is not None or direction != "up":
                raise InputError("identical, levels and direction describe sources: give their number too")
        else:
            if family not in ("gaussian", "poisson") or n < 2:
                raise InputError("sources must be Gaussian or Poisson, with at least 2 states each")
            levels = tuple(range(n)) if levels is None else tuple(whole_number("levels", each, 0) for each in levels)
            if len(levels) != n or levels[0] or set(levels) != set(range(max(max(levels), 1) + 1)):
                raise InputError(
                    f"levels must number the level of each of the {n} states from 0, as in [0, 0, 1]; got {levels}"
                )
            if sources == "auto":
                identical = True
            elif (sources := whole_number("sources", sources, 1)) > 1000 or (
                joint := count_states(sources, n) if identical else n**sources
            ) > _MOST_SEARCHED_STATES:
                raise InputError(
                    f"{sources:,} sources of {n} states are over the search's limit of {_MOST_SEARCHED_STATES:,} joint "
                    "states. If they are alike, say that they are identical; otherwise give a start"
                )
        if ar:
            check_histories(joint, ar)
        return cls(sources, bool(identical), levels, direction, int(ar), drift)


def with_lags(data: Data, lags: int, baselines: list[Floats] | None = None) -> Data:
    """Return the data as an emission with so many lags reads it, less each sequence's baseline."""
    if not (lags or baselines):
        return data
    pieces = [
        values - offset for values, offset in zip(data.sequences(), baselines or itertools.repeat(0.0), strict=False)
    ]
    result = Data(
        [Stream(np.concatenate([windows(piece, lags) for piece in pieces]), np.cumsum([0, *map(len, pieces)]))]
    )
    result.resolution = data.resolution
    return result


def climb_with_drift(
    model: HMM, data: Data, rules: Rules, max_iter: int, tol: float, baselines: list[Floats] | None = None
) -> tuple[Climb, list[Floats] | None]:
    """Take EM steps. With drift, alternate between those and the baselines, which are returned too."""
    if not model.drift:
        return plain_em(model, with_lags(data, model.emission.lags), rules, max_iter, tol), None
    history: list[float] = []
    for stage in range(4):
        known = baselines or itertools.repeat(None)
        baselines = [baseline_of(model, values, each, 2) for values, each in zip(data.sequences(), known, strict=False)]
        if not rules.fixed & {"emission", "means"}:  # The levels take the average.
            middle = np.concatenate(baselines).mean()
            baselines, model = [each - middle for each in baselines], _mapped(model, 1, middle)
        left = max_iter - len(history)
        climb = plain_em(
            model, with_lags(data, model.emission.lags, baselines), rules, left if stage == 3 else min(left, 8), tol
        )
        model, history = climb.model, history + climb.history[:-1]
    return climb._replace(history=history + climb.history[-1:]), baselines


def _mapped(model: HMM, sign: int, offset: float) -> HMM:
    """Return the model of sign * y + offset."""
    plain, total = model.plain, sum(model.copies)
    parts = [(source, source.emission.parameters) for source in plain.sources]
    sources = [
        HMM(source.transition, Gaussian(sign * old["means"] + offset / total, old["stds"]), source.initial)
        for source, old in parts
    ]
    return (superpose(sources, model.copies) if plain.is_superposed else sources[0]).with_noise(model.ar, model.drift)


def _in_order(model: HMM) -> HMM:
    """Put states in ascending order of level, the longer-lived first among equals; and sources by their step."""
    sources = []
    for source in model.sources:
        matrix = source.transition.toarray()
        order = np.lexsort((-matrix.diagonal(), source.emission.levels()))
        sources.append(HMM(matrix[np.ix_(order, order)], source.emission.take(order), source.initial[order]))
    sources.sort(key=lambda source: float(np.ptp(source.emission.levels())))
    return (superpose(sources, model.copies) if model.is_superposed else sources[0]).with_noise(model.ar, model.drift)


def _favour(climb: Climb, data: Data, needed: float) -> float:
    """Favour levels that stand well clear of autoregressive noise, as `Search` does separate peaks.

    Two states that follow the swing of mains hum gain more than one for a rare opening, but their step is small.
    """
    if climb.history[-1] < needed:
        return 0.0
    sources, noise = climb.model.sources, math.sqrt(climb.model.emission.moments()[1][0])
    step = min(np.diff(np.unique(source.emission.levels())).min(initial=np.inf) for source in sources)
    return FAVOUR * data.length * float(np.clip(step / noise - 2, 0, 0.7)) / 0.7


class StructuredSearch:
    def __init__(
        self, n: int, family: str, structure: Structure, rng: np.random.Generator, *, thorough: bool = True
    ) -> None:
        self._n, self._family, self._structure, self._rng, self._thorough = n, family, structure, rng, thorough
        self._progress = ProgressLine("Fitting")

    def run(self, data: Data, rules: Rules, max_iter: int, tol: float) -> tuple[Climb, list[Floats] | None]:
        structure, down = self._structure, self._structure.direction == "down"
        if down:
            data = Data([stream._replace(values=-stream.values.astype(np.float64)) for stream in data.streams])
        with self._progress:
            baselines = self._first_baselines(data) if structure.drift else None
            model = self._steady(with_lags(data, 0, baselines), rules, self._thorough)
            self._progress("the last climb")
            model = model.plain.with_noise(model.ar, structure.drift)
            climb, baselines = climb_with_drift(model, data, rules, max_iter, tol, baselines)
        model = _in_order(climb.model)
        return climb._replace(model=_mapped(model, -1, 0) if down else model), baselines and [
            (1 - 2 * down) * each for each in baselines
        ]

    def _first_baselines(self, data: Data) -> list[Floats]:
        """Guess a model from the data less its running mean, and from one short stretch. Keep the better baseline."""
        window, sequences, found = self._structure.drift, data.sequences(), []
        assert window
        means = [smoothed_curve(values.astype(np.float64), 3 * window) for values in sequences]
        middle, longest = np.concatenate(means).mean(), max(sequences, key=len)
        seen = longest[~np.isnan(longest)]
        for guess in (
            with_lags(data, 0, [each - middle for each in means]),
            Data([Stream.of(seen[len(seen) // 2 - min(int(window), len(seen) // 2) :][: int(2 * window)])]),
        ):
            self._progress("finding the baseline")
            model = self._steady(guess, Rules(), False)
            climb, baselines = climb_with_drift(model.plain.with_noise(model.ar, window), data, Rules(), 4, 0)
            found.append((climb.history[-1], baselines or []))
        return max(found, key=lambda pair: pair[0])[1]

    def _steady(self, data: Data, rules: Rules, thorough: bool) -> HMM:
        """Search data that has no drift."""
        n, (sources, identical, _, _, order, _) = self._n, self._structure
        if sources == "auto":
            best, least, count = None, math.inf, 0
            while (
                count < min(_MOST_AUTO_COPIES, (best.copies[0] if best else 0) + 2)
                and count_states(count + 1, n) <= _MOST_SEARCHED_STATES
            ):
                model = self._sources(data, count := count + 1, True, rules)
                # The parameters are as many for any number of copies. BIC charges each copy as one more.
                bic = -2 * with_lags(data, order).score(model) + count * math.log(data.length)
                best, least = (model, bic) if bic < least else (best, least)
            assert best
            return best
        if isinstance(sources, int):
            return self._sources(data, sources, identical, rules)
        search = Search(data, n, proposals_for(self._family), self._rng)
        plain = search.loosened(search.run(THOROUGH if thorough and not order else QUICK, Rules(), 100, 1e-7)[0].model)
        if not order:
            return plain
        guesses = itertools.islice(search.proposals.starts(n), 10)
        starts = [plain, *(HMM(stay * np.eye(n) + (1 - stay) / n, emission) for emission, stay in guesses)]
        low, middle, high = np.quantile(search.proposals.values, [0.003, 0.5, 0.997])
        for far in low, high:  # Rare openings from a common level.
            matrix = 0.8 * np.eye(n) + 0.2 * np.append(0.95, np.full(n - 1, 0.05 / max(n - 1, 1))) / (
                0.95 + 0.05 * (n > 1)
            )
            starts.append(HMM(matrix, Gaussian(np.linspace(middle, far, n), (high - low) / (4 * n) + data.resolution)))
        return self._race(starts, data, rules)[1]

    def _sources(self, data: Data, count: int, identical: bool, rules: Rules) -> HMM:
        values = np.concatenate([stream.values for stream in data.excerpt(200_000).streams], dtype=np.float64)
        if len(values := values[~np.isnan(values)]) < self._n:
            raise InputError(f"{self._n} states need at least {self._n} observed values, but there are {len(values)}")
        guesses = SourceGuesses(values, np.array(self._structure.levels), count, self._family, self._rng)
        if identical or count == 1:
            return self._race([superpose(sources, count) for sources in guesses.identical()], data, rules)[1]
        best, model = self._race(list(map(superpose, guesses.distinct())), data, rules)
        for _ in range(4):  # Draw each source afresh in turn, for as long as that helps.
            starts = []
            for index in [*range(count)] * 3:
                sources = list(model.sources)
                sources[index] = guesses.one(count * sources[index].emission.levels().min())
                starts.append(superpose(sources))
            new_score, new = self._race(starts, data, rules)
            if new_score < best + 1:
                break
            best, model = new_score, new
        return model

    def _race(self, starts: list[HMM], data: Data, rules: Rules) -> tuple[float, HMM]:
        """Climb on an excerpt, and drop the laggards as it goes."""
        order = self._structure.ar
        if order:
            values = data.excerpt(20_000).streams[0].values.astype(np.float64)
            values = np.nan_to_num(values - np.nanmedian(values))
            memory = np.eye(order)[0] * float(values[1:] @ values[:-1] / (values @ values + 1e-300))
            starts = [start.with_noise(share * memory) for start in starts for share in (0.0, 0.8)]
        size = int(np.clip(3e7 / (starts[0].transition.cost + 100), 3000, 30_000))
        excerpt = with_lags(data.excerpt(size), order)
        excerpt.resolution, entries = data.resolution, [(0.0, start) for start in starts]
        needed = math.inf
        if order:  # What a model must score to show that there are any states at all.
            alone = HMM(
                [[1]], Gaussian([starts[0].plain.emission.levels().mean()], starts[0].emission.moments()[1][0] ** 0.5)
            )
            needed = (
                plain_em(alone.with_noise(starts[0].ar), excerpt, Rules(), 3, 0).history[-1] + 5 + 2 * math.log(size)
            )
        for steps, kept in (5, 6), (20, 2), (80, 1):
            self._progress(f"climbing from {len(entries)} starts of {starts[0].n_states} states")
            climbs = (
                plain_em(model, excerpt, rules._replace(fixed=frozenset(["initial"])), steps, 1e-6)
                for _, model in entries
            )
            ranks = ((climb.history[-1] + _favour(climb, excerpt, needed), climb.model) for climb in climbs)
            entries = sorted(ranks, key=lambda pair: -pair[0])[:kept]
        return entries[0]
