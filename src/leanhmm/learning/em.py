"""Expectation-maximisation from a given model: plain, and accelerated."""

from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.statistics import Statistics
from leanhmm.learning.data import Data
from leanhmm.learning.maximise import Rules, maximise
from leanhmm.models.hmm import HMM


class Point(NamedTuple):
    """A model, with its score and statistics on the data."""

    model: HMM
    log_likelihood: float
    statistics: Statistics

    @property
    def occupancy(self) -> Floats:
        return self.model.emission.occupancy(self.statistics.emission)


class Climb(NamedTuple):
    model: HMM
    history: list[float]  # The log-likelihood of the start and after each iteration.
    converged: bool
    last: "Point | None" = None  # The last model whose statistics were gathered.


def evaluate(model: HMM, data: Data) -> Point:
    return Point(model, *data.expect(model))


def _has_converged(history: list[float], data: Data, tol: float) -> bool:
    return tol > 0 and len(history) > 1 and abs(history[-1] - history[-2]) < tol * data.length


def plain_em(model: HMM, data: Data, rules: Rules, max_iter: int, tol: float) -> Climb:
    """Take Baum-Welch steps until one gains less than `tol` nats a sample."""
    history, point = [], None
    for _ in range(max_iter):
        point = evaluate(model, data)
        history.append(point.log_likelihood)
        if _has_converged(history, data, tol):
            return Climb(model, history, True, point)
        model = maximise(model, point.statistics, rules, data.resolution)
    history.append(data.score(model))
    return Climb(model, history, _has_converged(history, data, tol), point)


def accelerated_em(model: HMM, data: Data, rules: Rules, max_iter: int, tol: float) -> tuple[Point, Climb]:
    """As `plain_em` for a dense model, but every third iteration leaps along the path of the two before.

    This is SQUAREM (Varadhan and Roland). A leap that lowers the likelihood is dropped.
    """
    point = evaluate(model, data)
    history, longest = [point.log_likelihood], 4.0
    while len(history) <= max_iter:
        start, origin = point.log_likelihood, point.model
        point = evaluate(maximise(point.model, point.statistics, rules, data.resolution), data)
        history.append(point.log_likelihood)
        if len(history) >= max_iter:
            continue
        second = maximise(point.model, point.statistics, rules, data.resolution)
        trail = [origin, point.model, second]
        stride = min(_stride(trail), longest)
        landing = _leap(trail, stride, data, rules) if stride > 1.2 else None
        if landing and landing.log_likelihood >= point.log_likelihood:
            point, longest = landing, longest * (3 if stride == longest else 1)
        else:
            point, longest = evaluate(second, data), max(min(longest, stride) / 3, 2.0) if stride > 1.2 else longest
        history.append(point.log_likelihood)
        if _has_converged([start, point.log_likelihood], data, tol):
            return point, Climb(point.model, history, True)
    return point, Climb(point.model, history, False)


def _stride(trail: list[HMM]) -> float:
    """Return the ratio of speed to curvature, measured on the transition because that has no unit."""
    first, second, third = (np.sqrt(model.transition.toarray()) for model in trail)
    curvature = float(np.linalg.norm(third - 2 * second + first))
    return float(np.linalg.norm(second - first)) / curvature if curvature > 1e-13 else 1.0


def _leap(trail: list[HMM], stride: float, data: Data, rules: Rules) -> Point | None:
    """Extrapolate, then take one plain step, which brings the model back within the M-step's bounds."""

    def extrapolate(domain: str | None, values: list[Floats]) -> Floats:
        if domain == "unit":
            return extrapolate("simplex", [np.stack([1 - each, each], axis=-1) for each in values])[..., 1]
        first, second, third = np.log(np.maximum(values, 1e-300)) if domain else values
        change: Floats = (2 * stride - 2) * (second - first) + (stride**2 - 1) * (third - 2 * second + first)
        result = values[2] * np.exp(np.clip(change, -3, 3)) if domain else third + change
        return result / result.sum(axis=-1, keepdims=True) if domain == "simplex" else result

    last = trail[-1]
    emission = {
        name: extrapolate(last.emission.domains.get(name), [model.emission.parameters[name] for model in trail])
        for name in last.emission.parameters
    }
    try:
        transition = extrapolate("simplex", [model.transition.toarray() for model in trail])
        far = HMM(transition, last.emission.with_parameters(**emission), None if rules.stationary else last.initial)
        statistics = evaluate(far, data).statistics
    except InputError:
        return None
    statistics = Statistics(
        statistics.initial, statistics.transition, last.emission.rebased(statistics.emission, far.emission)
    )
    base = HMM.unchecked(far.transition, last.emission, far.initial)
    return evaluate(maximise(base, statistics, rules, data.resolution), data)
