"""Find a good optimum without being given a start.

EM climbs to the nearest optimum, and in a poor one two states share a level while another covers two. So
several starts are climbed a little way; then the best is repeatedly improved by splitting one state in
two and merging two others.

The best is the likeliest, with one exception. Real recordings hum and have hidden kinetics, so a second
state on a common level often gains more than a state on a rare level does. Someone who asks for six states
of a signal with six levels wants those levels. So an optimum whose states are all separate peaks, each of
them needed, is favoured over one that doubles up.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import normalised_rows
from leanhmm.errors import InputError
from leanhmm.inference.statistics import Statistics
from leanhmm.learning.data import Data
from leanhmm.learning.em import Climb, Point, accelerated_em
from leanhmm.learning.maximise import Rules
from leanhmm.learning.proposals import Proposals
from leanhmm.models.checks import whole_number
from leanhmm.models.emissions import Gaussian
from leanhmm.models.hmm import HMM

MOST_STATES = 1024
_MOST_SAMPLES = 200_000
FAVOUR = 0.25  # Nats a sample by which a model of separate levels may trail, and still win.


class Effort(NamedTuple):
    starts: int
    finalists: int  # How many of the starts are climbed to the top, and of the splits are merged again.
    moves: int  # The most splits tried.


THOROUGH, QUICK = Effort(starts=10, finalists=3, moves=64), Effort(starts=3, finalists=1, moves=0)


def checked_state_count(n_states: object) -> int:
    n = whole_number("n_states", n_states, 1)
    if n > MOST_STATES:
        raise InputError(f"n_states is {n}, but a model of more than {MOST_STATES} states needs start=")
    return n


def _in_ascending_order(point: Point) -> Point:
    model, statistics = point.model, point.statistics
    order = np.argsort(model.emission.levels(), kind="stable")
    both = np.ix_(order, order)
    return Point(
        HMM(model.transition.toarray()[both], model.emission.take(order), model.initial[order]),
        point.log_likelihood,
        Statistics(statistics.initial[order], statistics.transition[both], statistics.emission[order]),
    )


class Search:
    def __init__(
        self, data: Data, n: int, family: type[Proposals], rng: np.random.Generator, *, shared_std: bool = False
    ) -> None:
        self._rules = Rules(shared_std=shared_std)
        self._all, self._n = data, n
        self._data = data.excerpt(min(_MOST_SAMPLES, max(10_000_000 // n**2, 500 * n)))
        values = self._data.spread_sample(_MOST_SAMPLES)
        if len(values) < n:  # Nearly all is missing.
            self._data, values = data, data.spread_sample(data.length + 1)
        if len(values) < n:
            raise InputError(f"{n} states need at least {n} observed values, but there are {len(values)}")
        self._data.resolution = data.resolution
        self.proposals = family(values, data.extremes[1], data.resolution, rng)
        # Smaller gains are noise, and following them would let rounding choose between equal optima.
        self._margin = 1e-3 + 1e-6 * self._data.length
        self._separate_levels: list[Point] = []

    def run(self, effort: Effort, rules: Rules, max_iter: int, tol: float) -> tuple[Point, Climb]:
        """Return the best model found, climbed on all the data, with its states in ascending order."""
        n, rules = self._n, rules._replace(shared_std=self._rules.shared_std)
        starts = itertools.islice(self.proposals.starts(n), effort.starts if n > 1 else 1)
        models = [HMM(stay * np.eye(n) + (1 - stay) / n, emission, np.full(n, 1 / n)) for emission, stay in starts]
        tried = self._ranked([self._climb(model, 8) for model in models])[: effort.finalists]
        if isinstance(models[0].emission, Gaussian):
            # Left free from the start, a rare state widens to mop up other states' tails and loses its level.
            steady = [self._climb(model, 12, Rules(shared_std=True)) for model in models[:3]]
            tried += self._distinct(self._ranked([point for point in steady if self._resolved(point)]))
        found = self._ranked([self._summit(point) for point in tried])
        if n > 1:
            found = self._improve(found, effort)
        # How the first state is treated can change the order of close optima, so each of those is finished.
        close = [point for point in found if self._score(found[0]) - self._score(point) < 5]
        results = []
        for point in self._distinct(close)[: effort.finalists if self._data.length == self._all.length else 1]:
            model = self.loosened(point.model, stationary=rules.stationary)
            results.append(accelerated_em(model, self._all, rules, max_iter, tol))
        point, climb = max(results, key=lambda result: self._score(result[0]))
        point = _in_ascending_order(point)
        return point, climb._replace(model=point.model)

    def _summit(self, point: Point) -> Point:
        """Climb to the top, and note whether that is a model of separate levels which the data all needs."""
        point = self._climb(point.model, 60)
        if self._n > 1 and self._resolved(point):
            without_one = max(self._data.score(model) for model in self._merges(point))
            if point.log_likelihood - without_one > 5 + 2 * np.log(self._data.length):
                self._separate_levels.append(point)
        return point

    def _resolved(self, point: Point) -> bool:
        return self.proposals.resolved(point.model.emission, point.occupancy)

    def _has_separate_levels(self, point: Point) -> bool:
        return any(point is known for known in self._separate_levels)

    def _distinct(self, ranked: list[Point]) -> list[Point]:
        return ranked[:1] + [lower for higher, lower in itertools.pairwise(ranked) if self._beats(higher, lower)]

    def _climb(self, model: HMM, iterations: int, rules: Rules | None = None) -> Point:
        return accelerated_em(
            model, self._data, rules or self._rules, iterations, 0.1 * self._margin / self._data.length
        )[0]

    def _score(self, point: Point) -> float:
        unearned = self.proposals.unearned(point.model.emission, point.occupancy)
        favour = FAVOUR * self._data.length if self._has_separate_levels(point) else 0.0
        return point.log_likelihood - unearned + favour

    def _beats(self, one: Point, other: Point) -> bool:
        return self._score(one) > self._score(other) + self._margin

    def _ranked(self, points: list[Point]) -> list[Point]:
        best = max(map(self._score, points), default=0.0)
        return sorted(points, key=lambda point: (best - self._score(point)) // self._margin)

    def loosened(self, model: HMM, *, stationary: bool = False) -> HMM:
        """Return nearly the same model with nothing ruled out, since EM never revives a zero."""
        n = model.n_states
        transition = (1 - 1e-5) * model.transition.toarray() + 1e-5 / n
        initial = None if stationary else 0.5 * model.initial + 0.5 / n
        return HMM(transition, self.proposals.loosened(model.emission), initial)

    def _improve(self, found: list[Point], effort: Effort) -> list[Point]:
        """Try splits in batches, until every kind has failed on every state or the effort is spent."""
        splits = self._splits(found[0])
        budget = effort.moves
        while batch := list(itertools.islice(splits, min(budget, 8))):
            budget -= len(batch)
            larger = self._ranked([self._climb(model, 4) for model in batch])
            chance_gain = min(2 * self._n, self._data.length / 1000)
            if larger[0].log_likelihood < found[0].log_likelihood + chance_gain + self._margin:
                continue
            larger = [self._climb(point.model, 8) for point in larger[: effort.finalists - 1]]
            merged = (self._climb(model, 2) for point in larger for model in self._merges(point))
            best = self._climb(self._ranked(list(merged))[0].model, 20)
            if best.log_likelihood > found[0].log_likelihood + self._margin:
                best = self._summit(best)
            if self._beats(best, found[0]):
                found, splits = [best, *found], self._splits(best)
            else:
                found = [found[0], *self._ranked([*found[1:], best])]
        return found

    def _splits(self, point: Point) -> Iterator[HMM]:
        """Yield models with one state more, which is the last."""
        model, n = self.loosened(point.model), self._n
        emission, matrix = model.emission, model.transition.toarray()
        variances = emission.moments()[1].reshape(n, -1).sum(axis=1)
        widest_first = np.argsort(-variances, kind="stable")
        kinds = 1 if self._has_separate_levels(point) else self.proposals.kinds_of_split
        for kind, state in itertools.product(range(kinds), widest_first):
            halves, share = self.proposals.halves(emission, state, kind)
            origin, pair = np.append(np.arange(n), state), [state, n]
            parameters = {name: values[origin] for name, values in emission.parameters.items()}
            for name, values in halves.items():
                parameters[name][pair] = values
            shares = np.ones(n + 1)
            shares[pair] = share, 1 - share
            transition = matrix[np.ix_(origin, origin)] * shares
            if kind != 2:  # Most halves should each last; some alternate.
                transition[np.ix_(pair, pair)] = matrix[state, state] * (0.9 * np.eye(2) + 0.1 * shares[pair])
            yield HMM(transition, emission.with_parameters(**parameters), model.initial[origin] * shares)

    def _merges(self, point: Point) -> Iterator[HMM]:
        """Yield models with one state fewer: those whose merged pair emits most alike, or is least used."""
        emission, statistics, n = point.model.emission, point.statistics, point.model.n_states
        occupancy = point.occupancy
        first, second = np.triu_indices(n, 1)
        sizes = occupancy + 1e-9
        cost = -np.log(emission.overlap(first, second) + 1e-300) / (1 / sizes[first] + 1 / sizes[second])
        for pair in np.argsort(cost, kind="stable")[:4]:
            keep, drop = first[pair], second[pair]
            target = np.arange(n)
            target[drop] = keep
            kept = np.delete(np.arange(n), drop)
            gather = (target[:, None] == kept).astype(np.float64)
            pooled = gather.T @ emission.take(target).rebased(statistics.emission, emission)
            counts = gather.T @ statistics.transition @ gather
            transition = normalised_rows(counts, np.full(counts.shape, 1 / len(kept)))
            merged = emission.take(kept).reestimate(pooled, self._data.resolution)
            yield self.loosened(HMM(transition, merged, point.model.initial @ gather))
