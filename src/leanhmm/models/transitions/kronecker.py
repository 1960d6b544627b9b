"""Independent chains side by side. K chains of k states cost K k**(K + 1) a step, and no joint matrix is built.

The joint state counts through the factors' states like digits, the first factor slowest.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats, Ints, log_of
from leanhmm.compute.elementary import exp, log
from leanhmm.compute.jit import implements, inline
from leanhmm.compute.layout import constant, flat, get, put, unsigned
from leanhmm.compute.simd import WIDTH, fma, load, maximum, pack, store, where
from leanhmm.errors import InputError
from leanhmm.models.transitions.base import Operator, Transition, extend_paths, push

_MOST_ENTRIES = 1 << 28


class Factors(NamedTuple):
    sizes: Ints
    entries: Floats  # The factors' matrices end to end, each by output and then by input.


class LogFactors(NamedTuple):
    sizes: Ints
    entries: Floats


@inline
def _along(entries: Floats, k: int, stride: int, size: int, source: Floats, out: Floats) -> None:
    """Apply a matrix along one axis of a flat array. A short pack overruns into places that are written later."""
    for base in range(0, size, k * stride):
        in_packs = stride >= WIDTH or (4 * stride >= WIDTH and base + k * stride + WIDTH <= size)
        for row in range(k):
            for column in range(0, stride, WIDTH if in_packs else 1):
                if in_packs:
                    first, total = base + min(column, max(stride - WIDTH, 0)), pack(0.0)
                    for other in range(k):
                        total = fma(load(source, (first + other * stride,)), entries[unsigned(row * k + other)], total)
                    store(out, (first + row * stride,), total)
                else:
                    first, single = base + column, 0.0
                    for other in range(k):
                        single += source[unsigned(first + other * stride)] * entries[unsigned(row * k + other)]
                    out[unsigned(first + row * stride)] = single


@implements(push, Factors)
def _push(factors: Factors, source: Floats, out: Floats, scratch: Floats) -> None:
    size = stride = factors.sizes[0] * (WIDTH if source.ndim == 2 else 1)
    for k in factors.sizes[1:]:
        size = stride = size * k
    now, first = flat(source), 0
    for index, k in enumerate(factors.sizes):
        target, stride = flat(out) if (len(factors.sizes) - index) % 2 else flat(scratch), stride // k
        _along(factors.entries[first:], k, stride, size, now, target)
        now, first = target, first + k * k


@inline
def _joint_size(sizes: Ints) -> int:
    n = 1
    for k in sizes:
        n *= k
    return n


@implements(push, LogFactors)
def _push_in_logs(factors: LogFactors, source: Floats, out: Floats, scratch: Floats) -> None:
    n = stride = _joint_size(factors.sizes)
    now, first = source, 0
    for index, k in enumerate(factors.sizes):
        target, stride = out if (len(factors.sizes) - index) % 2 else scratch, stride // k
        for base in range(0, n, k * stride):
            for row in range(k):
                logs = factors.entries[first + row * k :]
                for origin in range(base, base + stride):
                    peak, total = constant(out, -math.inf), constant(out, 0.0)
                    for other in range(k):
                        peak = maximum(get(now, origin + other * stride) + logs[other], peak)
                    for other in range(k):
                        total += exp(get(now, origin + other * stride) + logs[other] - peak)
                    put(target, origin + row * stride, peak + log(total))
        now, first = target, first + k * k


@implements(extend_paths, LogFactors)
def _extend_paths(
    factors: LogFactors, scores: Floats, emitted: Floats, out: Floats, choices: Floats, spare: Floats
) -> None:
    n = stride = _joint_size(factors.sizes)
    now, origins, first = scores, scores, 0
    for index, k in enumerate(factors.sizes):
        odd, stride = (len(factors.sizes) - index) % 2, stride // k
        target, chosen = out if odd else spare[0], choices if odd else spare[1]
        for base in range(0, n, k * stride):
            for row in range(k):
                for origin in range(base, base + stride):
                    best, choice = constant(out, -math.inf), constant(out, 0.0)
                    for other in range(k):
                        state = origin + other * stride
                        score = get(now, state) + factors.entries[first + row * k + other]
                        choice = where(
                            score > best, get(origins, state) if index else constant(out, float(state)), choice
                        )
                        best = maximum(score, best)
                    put(target, origin + row * stride, best)
                    put(chosen, origin + row * stride, choice)
        now, origins, first = target, chosen, first + k * k
    for state in range(n):
        put(out, state, get(out, state) + get(emitted, state))


def _product(left: Floats, right: Floats, in_logs: bool) -> Floats:
    return np.logaddexp.reduce(left[..., None] + right[..., None, :, :], axis=-2) if in_logs else left @ right


class Kronecker(Transition):
    def __init__(self, factors: list[Transition]) -> None:
        self.factors = tuple(factors)
        self.sizes = tuple(factor.n_states for factor in factors)
        self._matrices = [factor.toarray() for factor in factors]

    @property
    def n_states(self) -> int:
        return math.prod(self.sizes)

    @property
    def cost(self) -> int:
        return 3 * self.n_states * sum(self.sizes)

    def tocsr(self) -> scipy.sparse.csr_array:
        if (entries := math.prod(int(np.count_nonzero(matrix)) for matrix in self._matrices)) > _MOST_ENTRIES:
            raise InputError(
                f"this needs the joint matrix, whose {entries:,} entries are over the limit of {_MOST_ENTRIES:,}"
            )
        return functools.reduce(
            functools.partial(scipy.sparse.kron, format="csr"), (factor.tocsr() for factor in self.factors)
        )

    def __eq__(self, other: object) -> bool:
        return self.factors == other.factors if isinstance(other, Kronecker) else super().__eq__(other)

    __hash__ = Transition.__hash__

    @functools.cached_property
    def _operators(self) -> dict[tuple[bool, bool], Operator]:
        operators: dict[tuple[bool, bool], Operator] = {}
        for backward in False, True:
            entries = np.concatenate([matrix if backward else matrix.T for matrix in self._matrices], axis=None)
            operators[backward, False] = Factors(np.array(self.sizes), entries)
            operators[backward, True] = LogFactors(np.array(self.sizes), log_of(entries))
        return operators

    def operator(self, *, backward: bool, in_logs: bool) -> Operator:
        return self._operators[backward, in_logs]

    def path_operator(self) -> Operator:
        return self._operators[False, True]

    def count(self, before: Floats, after: Floats, *, in_logs: bool) -> Floats:
        """Each factor's jumps lie between the past, moved by the factors before it, and the future by those after."""
        matrices = [log_of(matrix) if in_logs else matrix for matrix in self._matrices]
        shapes = [(-1, k, WIDTH * math.prod(self.sizes[axis + 1 :])) for axis, k in enumerate(self.sizes)]
        futures, counts = [after], []
        for matrix, shape in zip(matrices[:0:-1], shapes[:0:-1], strict=True):
            futures.append(_product(matrix, futures[-1].reshape(shape), in_logs))
        for factor, matrix, shape in zip(self.factors, matrices, shapes, strict=True):
            pairs = _product(before.reshape(shape), futures.pop().reshape(shape).swapaxes(1, 2), in_logs)
            jumps = np.exp(np.logaddexp.reduce(pairs) + matrix) if in_logs else pairs.sum(axis=0) * matrix
            counts.append(factor.counts_of(jumps))
            before = _product(matrix.T, before.reshape(shape), in_logs) if futures else before
        return np.concatenate(counts, axis=None)

    def _by_factor(self, counts: Floats) -> list[tuple[Transition, Floats]]:
        shapes = [factor.own_counts().shape for factor in self.factors]
        parts = np.split(counts, np.cumsum(list(map(math.prod, shapes)))[:-1])
        return [(factor, part.reshape(shape)) for factor, part, shape in zip(self.factors, parts, shapes, strict=True)]

    def own_counts(self) -> Floats:
        return np.concatenate([factor.own_counts() for factor in self.factors], axis=None)

    def departures(self, counts: Floats) -> Floats:
        return np.concatenate([factor.departures(part) for factor, part in self._by_factor(counts)])

    def per_count(self, by_origin: Floats) -> Floats:
        parts = zip(self.factors, np.split(by_origin, np.cumsum(self.sizes)[:-1]), strict=True)
        return np.concatenate([factor.per_count(part) + 0 * factor.own_counts() for factor, part in parts], axis=None)

    def counts_of(self, matrix: Floats) -> Floats:
        joint, depth = matrix.reshape(self.sizes * 2), len(self.sizes)
        margins = (joint.sum(axis=tuple({*range(2 * depth)} - {axis, depth + axis})) for axis in range(depth))
        return np.concatenate(
            [factor.counts_of(part) for factor, part in zip(self.factors, margins, strict=True)], axis=None
        )

    def reestimate(self, counts: Floats) -> Self:
        return type(self)([factor.reestimate(part) for factor, part in self._by_factor(counts)])

    def marginals(self, law: Floats) -> list[Floats]:
        return [law.reshape(math.prod(self.sizes[:axis]), k, -1).sum(axis=(0, 2)) for axis, k in enumerate(self.sizes)]

    def initial_law(self, weights: Floats) -> Floats:
        laws = (factor.initial_law(law) for factor, law in zip(self.factors, self.marginals(weights), strict=True))
        return functools.reduce(lambda left, right: np.outer(left, right).ravel(), laws)

    def walk(self, first: int, steps: int, rng: np.random.Generator) -> Ints:
        firsts = zip(self.factors, np.unravel_index(first, self.sizes), strict=True)
        return np.ravel_multi_index([factor.walk(int(start), steps, rng) for factor, start in firsts], self.sizes)
