"""Shrink a model by merging its states, with a stated error."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.compute.progress import ProgressLine
from leanhmm.errors import InputError
from leanhmm.models.chain import MarkovChain
from leanhmm.models.checks import is_real, whole_number
from leanhmm.models.hmm import HMM
from leanhmm.reduction.exact import RTOL
from leanhmm.reduction.keeping import kept_by, kept_within
from leanhmm.reduction.partitions import checked_partition
from leanhmm.reduction.problems import ChainProblem, HmmProblem, Options, Problem
from leanhmm.reduction.result import Reduction, require_reducible


def _problem(
    model: Any,
    keep: Any,
    weights: str,
    separately: bool,
    objective: str,
    seed: int,
    progress: ProgressLine,
    blocks: Ints | None = None,
) -> Problem:
    if weights not in ("stationary", "uniform"):
        raise InputError(f"weights must be 'stationary' or 'uniform', got {weights!r}")
    if objective not in ("information", "timescales"):
        raise InputError(f"objective must be 'information' or 'timescales', got {objective!r}")
    if separately and isinstance(model, MarkovChain):
        raise InputError("separately= is for an HMM: a chain has no emission")
    kept = kept_by(model, keep, RTOL) if blocks is None else kept_within(model, keep, blocks, RTOL)
    options = Options(
        kept, weights == "uniform", separately, objective == "timescales", whole_number("seed", seed, 0), progress
    )
    return (HmmProblem if isinstance(model, HMM) else ChainProblem)(model, options)


def _checked_size(problem: Problem, n_states: Any) -> int:
    size, n, least = whole_number("n_states", n_states, 1), len(problem.colours), problem.colours.max() + 1
    if size > n:
        raise InputError(f"n_states is {size}, but the model has only {n} states")
    if size < least:
        raise InputError(f"n_states is {size}, but what is kept tells {least} kinds of state apart: keep less")
    return size


def reduce(
    model: HMM | MarkovChain,
    n_states: int | None = None,
    *,
    tolerance: float | None = None,
    partition: ArrayLike | None = None,
    keep: Any = None,
    weights: str = "stationary",
    separately: bool = False,
    objective: str = "information",
    seed: int = 0,
) -> Reduction:
    """Merge the states of a model into blocks. Give one of `n_states`, `tolerance` and `partition`.

    Parameters
    ----------
    n_states
        Find the best partition of this size.
    tolerance
        Find the smallest partition whose `error` is at most this, in nats a step.
    partition : (states,) array
        Use this one: each state's block, from 0.
    keep
        What must not merge, as in `lump`.
    weights : "stationary" or "uniform"
        How a block averages its states. Uniform weights give the least-squares fit.
    separately
        Average an HMM's transition and emission each on its own, instead of their product.
    objective : "information" or "timescales"
        What the search tries to keep: a small `error`, or the slowest timescales.
    seed
        For the search, and for the sample on which an HMM's error is measured.
    """
    n = require_reducible(model).n_states
    if sum(given is not None for given in (n_states, tolerance, partition)) != 1:
        raise InputError("give one of n_states, tolerance and partition. For an exact reduction, use `lump`")
    if tolerance is not None and not (is_real(tolerance) and tolerance >= 0):
        raise InputError(f"tolerance must be a number of nats from 0, got {tolerance!r}")
    blocks = None if partition is None else checked_partition(partition, n)
    with ProgressLine("Reducing") as progress:
        problem = _problem(model, keep, weights, separately, objective, seed, progress, blocks)
        if tolerance is not None:
            return _smallest_within(problem, tolerance + 1e-13)
        return problem.reduction(problem.best(_checked_size(problem, n_states)) if blocks is None else blocks)


def _smallest_within(problem: Problem, tolerance: float) -> Reduction:
    """Double the size until it is enough, bisect with quick searches, then step down with thorough ones."""
    least, n = int(problem.colours.max()) + 1, len(problem.colours)
    failing, size = least - 1, least
    while (best := problem.reduction(problem.best(size, 0))).error > tolerance and size < n:
        failing, size = size, min(2 * size, n)
    while size - failing > 1 + size // 200:
        trial = problem.reduction(problem.best(middle := (size + failing) // 2, 0))
        failing, size, best = (failing, middle, trial) if trial.error <= tolerance else (middle, size, best)
    while least < size <= 200 and (trial := problem.reduction(problem.best(size - 1))).error <= tolerance:
        size, best = size - 1, trial
    return best


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The error at each size. Pass one of `partitions` to `reduce` to get its model."""

    sizes: Ints
    errors: Floats
    standard_errors: Floats
    partitions: list[Ints] = field(repr=False)


def error_curve(
    model: HMM | MarkovChain,
    sizes: Iterable[int] | None = None,
    *,
    keep: Any = None,
    weights: str = "stationary",
    separately: bool = False,
    objective: str = "information",
    seed: int = 0,
) -> ErrorCurve:
    """Reduce a model to many sizes: by default all, or 30 of them if it has over 100 states.

    The sizes share the effort of a few searches, so `reduce` may do a little better at any one.
    """
    n = require_reducible(model).n_states
    with ProgressLine("Reducing") as progress:
        problem = _problem(model, keep, weights, separately, objective, seed, progress)
        least = int(problem.colours.max()) + 1
        if sizes is None:
            sizes = range(least, n + 1) if n <= 100 else np.geomspace(least, n, 30).round().astype(int).tolist()
        chosen = sorted({_checked_size(problem, size) for size in sizes})
        partitions: list[Ints] = []
        errors = np.empty((2, len(chosen)))
        for index, size in enumerate(chosen):
            close = partitions[-1] if index and size - chosen[index - 1] <= 50 else None
            partitions.append(problem.best(size, min(4 / len(chosen), 1), close))
            reduction = problem.reduction(partitions[-1])
            errors[:, index] = reduction.error, reduction.standard_error
    return ErrorCurve(np.array(chosen), errors[0], errors[1], partitions)
