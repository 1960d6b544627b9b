"""What a chain does over time. A matrix here holds probabilities or, in continuous time, rates off the diagonal.

Where it can be avoided nothing is subtracted, so that rare events keep their digits.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import solve_triangular
from scipy.sparse import csgraph, csr_array
from scipy.sparse import linalg as sparse_linalg
from scipy.special import gammaln

from leanhmm.compute.arrays import Array, Floats
from leanhmm.errors import InputError
from leanhmm.models.matrices import off_diagonal
from leanhmm.models.stationary import ELIMINATION_LIMIT, eliminated

_MOST_WORK = 1e12  # Multiplications: about a quarter of an hour.
_ITERATIONS = 3000


def absorbing(matrix: csr_array, continuous: bool, states: Array) -> csr_array:
    """Return the chain that stops once it is in one of the states."""
    stopped = scipy.sparse.diags_array((~states).astype(np.float64), format="csr") @ matrix
    return stopped if continuous else stopped + scipy.sparse.diags_array(states.astype(np.float64), format="csr")


def uniformised(rates: csr_array) -> tuple[csr_array, float]:
    """Return a discrete chain, and the rate at which it must step to match the continuous one."""
    leaving = rates.sum(axis=1)
    pace = 1.05 * float(leaving.max()) or 1.0
    return rates / pace + scipy.sparse.diags_array(1 - leaving / pace, format="csr"), pace


def evolve(matrix: csr_array, continuous: bool, law: Floats, time: float) -> Floats:
    n = len(law)
    if continuous:
        matrix, pace = uniformised(matrix)
        time *= pace
    work = time * (matrix.nnz + 5000)
    if n > 5000 or work < n**3 * math.log2(time + 2) / 20 + 1e6:
        if work > _MOST_WORK:
            raise InputError(f"that takes {time:.2g} steps of a large chain: lump it first, or ask for less time")
        return _after(matrix.T, law, time, continuous)
    # A long time on a small chain: square the matrix.
    steps = math.ceil(time)
    power = _after(matrix.T, np.eye(n), time / steps, True).T if continuous else matrix.toarray()
    while steps:
        power /= power.sum(axis=1, keepdims=True)
        law = law @ power if steps % 2 else law
        power, steps = power @ power, steps // 2
    return law


def _after(inflow: Any, law: Floats, steps: float, at_random: bool) -> Floats:
    """Take so many steps, or a Poisson number of them with that mean."""
    if not at_random or not steps:
        for _ in range(int(steps)):
            law = inflow @ law
        return law
    counts = np.arange(int(steps + 12 * math.sqrt(steps)) + 60)
    weights = np.exp(counts * math.log(steps) - steps - gammaln(counts + 1))
    total = np.zeros_like(law)
    for weight in weights / weights.sum():
        total += weight * law
        law = inflow @ law
    return total


def can_reach(matrix: csr_array, states: Array) -> Array:
    """Return the mask of the states from which there is a path to the given ones."""
    n, sources = len(states), np.flatnonzero(states)
    back = matrix.T.tocsr()
    parts = np.ones(back.nnz + len(sources)), np.append(back.indices, sources), np.append(back.indptr, 0)
    parts[2][-1] = len(parts[0])  # One more state, which leads to all the given ones.
    found = csgraph.breadth_first_order(csr_array(parts, shape=(n + 1, n + 1)), n, return_predecessors=False)
    return np.bincount(found, minlength=n + 1)[:n] > 0


def reach(matrix: csr_array, goal: Array) -> Floats:
    moves = off_diagonal(absorbing(matrix, True, goal))
    never = ~can_reach(moves, goal)
    sure = ~can_reach(moves, never)
    result, unsure = sure.astype(np.float64), np.flatnonzero(~never & ~sure)
    if n := len(unsure):
        moves = scipy.sparse.diags_array(1 / moves.sum(axis=1)[unsure]) @ moves[unsure]
        if n <= ELIMINATION_LIMIT:
            dense = np.zeros((n + 2, n + 2))
            dense[2:] = np.column_stack([moves @ never, moves @ sure, moves[:, unsure].toarray()])
            down = eliminated(dense)[2:]
            result[unsure] = solve_triangular(-down[:, 2:], down[:, 1], lower=True, unit_diagonal=True)
        else:
            result[unsure] = total_over_time(moves[:, unsure], moves @ result)
    return np.clip(result, 0, 1)


def total_over_time(matrix: Any, first: Floats) -> Floats:
    """Return the sum of matrix**k @ first over all k, for a matrix whose powers die out.

    Well-connected chains converge fast but fill in when factorised. Bands and long paths do the opposite.
    """
    total, terms = np.zeros(len(first)), np.column_stack([first, np.ones(len(first))])
    for step in range(min(_ITERATIONS, int(2e9 / (matrix.nnz + 1)) + 200)):
        total += terms[:, 0]
        terms = matrix @ terms
        if step % 16 == 15 and terms[:, 1].max() <= 1e-14 and np.all(terms[:, 0] <= 1e-15 * total):
            return total
    return np.maximum(sparse_linalg.spsolve((scipy.sparse.eye_array(len(first)) - matrix).tocsc(), first), 0)


def slow_modes(matrix: Any, continuous: bool, count: int, *, functions: bool = True) -> tuple[Floats, Array]:
    """Return the longest timescales and, as columns, their right eigenvectors. `matrix` may be a generator."""
    n, scale = matrix.shape[0], abs(matrix).max()
    if n <= max(ELIMINATION_LIMIT, 4 * count):
        dense = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
        found: Any = np.linalg.eig(dense) if functions else np.linalg.eigvals(dense)
    else:
        options = {"k": count + 1, "v0": np.linspace(1, 2, n), "return_eigenvectors": functions, "tol": 1e-8}
        try:
            which = "LR" if continuous else "LM"
            found = sparse_linalg.eigs(matrix, which=which, ncv=2 * count + 30, maxiter=60, **options)
        except sparse_linalg.ArpackNoConvergence:  # The slow modes are crowded: invert, to spread them out.
            if not factorises(matrix):
                raise InputError("the timescales of this chain are too crowded to tell apart at this size") from None
            found = sparse_linalg.eigs(matrix, sigma=1e-9 * scale + (not continuous), **options)
    values, vectors = found if functions else (found, np.empty((0, len(found))))
    with np.errstate(divide="ignore"):
        decay = -values.real if continuous else -np.log(np.abs(values))
        slowest = np.argsort(decay)[1 : count + 1]
        return 1 / np.where(decay > 2e-15 * scale, decay, 0.0)[slowest], vectors[:, slowest]


def factorises(matrix: csr_array) -> bool:
    """Guess whether LU factors stay sparse: they do if the states can be put in a narrow band."""
    place = np.argsort(csgraph.reverse_cuthill_mckee(matrix))
    origins, targets = matrix.nonzero()
    return bool(np.median(np.abs(place[origins] - place[targets])) < 2000)
