"""Find a good optimum without being given a start.

EM climbs to the nearest optimum, and in a poor one two states share a level while another covers two. So
several starts are climbed a little way; then the best is repeatedly improved by splitting one state in
two and merging two others.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats, Ints, normalised_rows
from leanhmm.errors import InputError
from leanhmm.learning.data import Data
from leanhmm.learning.em import Climb, Point, accelerated_em
from leanhmm.learning.maximise import Rules
from leanhmm.learning.proposals import Proposals
from leanhmm.models.checks import whole_number
from leanhmm.models.hmm import HMM

MOST_STATES = 1024
_MOST_SAMPLES = 200_000
_FREE = Rules()


class Effort(NamedTuple):
    starts: int
    finalists: int  # How many of the starts are climbed to the top, and of the splits are merged again.
    moves: int  # The most splits tried.


THOROUGH, QUICK = Effort(starts=10, finalists=3, moves=96), Effort(starts=3, finalists=1, moves=0)


def checked_state_count(n_states: object) -> int:
    n = whole_number("n_states", n_states, 1)
    if n > MOST_STATES:
        raise InputError(f"n_states is {n}, but a model of more than {MOST_STATES} states needs start=")
    return n


def reordered(model: HMM, order: Ints) -> HMM:
    return HMM(model.transition.toarray()[np.ix_(order, order)], model.emission.take(order), model.initial[order])


class Search:
    def __init__(self, data: Data, n: int, family: type[Proposals], rng: np.random.Generator) -> None:
        self._all, self._n = data, n
        self._data = data.excerpt(min(_MOST_SAMPLES, max(200_000_000 // n**2, 100 * n)))
        values = self._data.spread_sample(_MOST_SAMPLES)
        if len(values) < n:  # Nearly all is missing.
            self._data, values = data, data.spread_sample(data.length + 1)
        if len(values) < n:
            raise InputError(f"{n} states need at least {n} observed values, but there are {len(values)}")
        self._data.resolution = data.resolution
        self.proposals = family(values, data.extremes[1], data.resolution, rng)
        # Smaller gains are noise, and following them would let rounding choose between equal optima.
        self._margin = 1e-3 + 1e-6 * self._data.length

    def run(self, effort: Effort, rules: Rules, max_iter: int, tol: float) -> tuple[Point, Climb]:
        """Return the best model found, climbed on all the data, with its states in ascending order."""
        n = self._n
        starts = itertools.islice(self.proposals.starts(n), effort.starts if n > 1 else 1)
        models = (HMM(stay * np.eye(n) + (1 - stay) / n, emission, np.full(n, 1 / n)) for emission, stay in starts)
        tried = self._ranked([self._climb(model, 8) for model in models])
        found = self._ranked([self._climb(point.model, 60) for point in tried[: effort.finalists]])
        if n > 1:
            found = self._improve(found, effort)
        # How the first state is treated can change the order of close optima, so each of those is finished.
        close = [point for point in found[: effort.finalists] if self._score(found[0]) - self._score(point) < 5]
        distinct = close[:1] + [b for a, b in itertools.pairwise(close) if self._beats(a, b)]
        results = []
        for point in distinct if self._data is self._all else distinct[:1]:
            model = self._loosened(point.model, stationary=rules.stationary)
            results.append(accelerated_em(model, self._all, rules, max_iter, tol))
        point, climb = max(results, key=lambda result: self._score(result[0]))
        order = np.argsort(climb.model.emission.levels(), kind="stable")
        return point, climb._replace(model=reordered(climb.model, order))

    def _climb(self, model: HMM, iterations: int) -> Point:
        return accelerated_em(model, self._data, _FREE, iterations, 0.1 * self._margin / self._data.length)[0]

    def _score(self, point: Point) -> float:
        emission = point.model.emission
        return point.log_likelihood - self.proposals.unearned(emission, emission.occupancy(point.statistics.emission))

    def _beats(self, one: Point, other: Point) -> bool:
        return self._score(one) > self._score(other) + self._margin

    def _ranked(self, points: list[Point]) -> list[Point]:
        best = max(map(self._score, points))
        return sorted(points, key=lambda point: (best - self._score(point)) // self._margin)

    def _loosened(self, model: HMM, *, stationary: bool = False) -> HMM:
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
            if not self._beats(larger[0], found[0]):
                continue
            larger = [self._climb(point.model, 8) for point in larger[: effort.finalists - 1]]
            merged = (self._climb(model, 2) for point in larger for model in self._merges(point))
            best = self._climb(self._ranked(list(merged))[0].model, 30)
            if self._beats(best, found[0]):
                found = [self._climb(best.model, 60), *found]
                splits = self._splits(found[0])
            else:
                found = [found[0], *self._ranked([*found[1:], best])]
        return found

    def _splits(self, point: Point) -> Iterator[HMM]:
        """Yield models with one state more, which is the last."""
        model, n = self._loosened(point.model), self._n
        emission, matrix = model.emission, model.transition.toarray()
        variances = emission.moments()[1].reshape(n, -1).sum(axis=1)
        widest_first = np.argsort(-variances, kind="stable")
        for kind, state in itertools.product(range(self.proposals.kinds_of_split), widest_first):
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
            yield HMM(transition, type(emission)(**parameters), model.initial[origin] * shares)

    def _merges(self, point: Point) -> Iterator[HMM]:
        """Yield models with one state fewer: those whose merged pair emits most alike, or is least used."""
        emission, statistics, n = point.model.emission, point.statistics, self._n + 1
        occupancy = emission.occupancy(statistics.emission)
        overlap = _overlap(point.model, self.proposals.values)
        with np.errstate(divide="ignore", invalid="ignore"):
            cost = -np.log(overlap + 1e-300) / (1 / occupancy[:, None] + 1 / occupancy)
        pairs = np.transpose(np.triu_indices(n, 1))
        for keep, drop in pairs[np.argsort(cost[tuple(pairs.T)], kind="stable")[:4]]:
            target = np.arange(n)
            target[drop] = keep
            kept = np.delete(np.arange(n), drop)
            gather = (target[:, None] == kept).astype(np.float64)
            pooled = gather.T @ emission.take(target).rebased(statistics.emission, emission)
            counts = gather.T @ statistics.transition @ gather
            transition = normalised_rows(counts, np.full(counts.shape, 1 / len(kept)))
            merged = emission.take(kept).reestimate(pooled, self._data.resolution)
            yield self._loosened(HMM(transition, merged, point.model.initial @ gather))


def _overlap(model: HMM, values: Floats) -> Floats:
    """Return how much each two states explain the same values, from 0 to 1."""
    logs = model.emission.log_density(values[:: len(values) // 2000 + 1])
    roots = np.exp((logs - logs.max(axis=1, keepdims=True)) / 2)
    products = roots.T @ roots + 1e-300
    sizes = np.sqrt(products.diagonal())
    result: Floats = products / sizes / sizes[:, None]
    return result
