"""Learning when some of the states are known."""

from collections.abc import Container
from typing import Any, Self

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.errors import InputError
from leanhmm.inference.batch import smooth
from leanhmm.inference.sequences import Stream, as_streams
from leanhmm.learning.data import Data
from leanhmm.learning.em import evaluate
from leanhmm.models.checks import require
from leanhmm.models.emissions import Emission
from leanhmm.models.hmm import HMM


class Labelled(Emission):
    """An emission whose observations end in the state's number, where that is known."""

    family = "labelled"

    def __init__(self, base: Emission) -> None:
        self.base = base

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(self.base.shape or [1]) + 1,)

    @property
    def parameters(self) -> dict[str, Floats]:
        return self.base.parameters

    def _observed(self, values: Floats) -> Floats:
        return np.ascontiguousarray(values[:, :-1] if self.base.shape else values[:, 0])

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        accepted, labels = self.base.fill_log_likelihood(self._observed(values), out), values[:, -1:]
        out[(labels >= 0) & (labels != np.arange(self.n_states)[:, None])] = -np.inf
        return accepted

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        return self.base.statistics(self._observed(values), weights)

    @property
    def expects(self) -> str:
        return self.base.expects

    def accepts(self, values: Array) -> Array:
        return np.column_stack([self.base.accepts(values[:, :-1]), np.ones(len(values), bool)])

    def own_statistics(self) -> Floats:
        return self.base.own_statistics()

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        return type(self)(self.base.reestimate(statistics, resolution, fixed))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        return np.column_stack([self.base.sample(states, rng), states])

    def moments(self) -> tuple[Floats, Floats]:
        return self.base.moments()


class LabelledData(Data):
    """Data whose streams carry labels. `plain` is the same without them."""

    def __init__(self, plain: Data, states: Any, n: int) -> None:
        given, self.plain = as_streams(states), plain
        if [len(each) for each in plain.sequences()] != [len(each) for each in Data(given).sequences()]:
            raise InputError("states must have one label for each sample: a state's number, or -1 or NaN if unknown")
        self.labels = [np.nan_to_num(stream.values.astype(np.float64), nan=-1) for stream in given]
        for labels in self.labels:
            require("states", labels, np.isin(labels, np.arange(-1, n)), f"from 0 to {n - 1}, or -1 if unknown")
        pairs = zip(plain.streams, self.labels, strict=True)
        super().__init__([stream._replace(values=np.column_stack([stream.values, labels])) for stream, labels in pairs])
        self.resolution = plain.resolution

    def reading(self, model: HMM) -> HMM:
        return HMM.unchecked(model.transition, Labelled(model.emission), model.initial)

    def aligned(self, model: HMM) -> HMM:
        """Return a start whose states have the labels' numbers, from a model that was found without them."""
        from scipy.optimize import linear_sum_assignment  # Slow to import.

        n, labels = model.n_states, np.concatenate(self.labels)
        known = labels >= 0
        agreement = np.eye(n)[labels[known].astype(int)].T @ np.vstack(smooth(model, self.plain.sequences()))[known]
        emission = model.emission.take(linear_sum_assignment(-agreement)[1])
        start = HMM(0.5 * np.eye(n) + 0.5 / n, emission)
        # A state with enough labels starts from those alone.
        only = [
            Stream.of(stream.values[stream.values[:, -1] >= 0])
            for stream in self.streams
            if stream.values[:, -1].max() >= 0
        ]
        if not only:
            return start
        statistics = evaluate(self.reading(start), Data(only)).statistics.emission
        own = emission.own_statistics()
        return HMM(
            start.transition,
            emission.reestimate(statistics * (agreement.sum(axis=1) >= 5)[:, None] + 0.1 * own, self.resolution),
        )
