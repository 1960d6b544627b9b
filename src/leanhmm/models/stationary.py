"""Where a chain spends its time in the long run."""

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.errors import InputError
from leanhmm.models.matrices import off_diagonal

ELIMINATION_LIMIT = 1500  # States. Elimination is cubic, and takes about a second here.
_POWER_STEPS = 2000


def closed_classes(matrix: scipy.sparse.csr_array) -> list[Ints]:
    """Return the states of each class that the chain never leaves."""
    count, label = csgraph.connected_components(matrix, connection="strong")
    origin, target = matrix.nonzero()
    closed = np.setdiff1d(np.arange(count), label[origin[label[origin] != label[target]]])
    states = np.flatnonzero(np.isin(label, closed))
    states = states[np.argsort(label[states], kind="stable")]
    return np.split(states, np.flatnonzero(np.diff(label[states])) + 1)


def stationary_law(matrix: scipy.sparse.csr_array, remedy: str = "") -> Floats:
    """Return the only law that the chain leaves unchanged. The diagonal plays no part, so rates will do too."""
    classes = closed_classes(matrix)
    if len(classes) > 1:
        raise InputError(
            f"the transition has no unique stationary law, as states {classes[0][0]} and {classes[1][0]} "
            f"never reach each other{remedy}"
        )
    (states,) = classes
    closed = matrix[states][:, states] if len(states) < matrix.shape[0] else matrix
    law = np.zeros(matrix.shape[0])
    law[states] = irreducible_law(closed.toarray()) if len(states) <= ELIMINATION_LIMIT else _sparse_law(closed)
    return law


def irreducible_law(matrix: Floats) -> Floats:
    """Return the stationary law of a small chain whose states all reach each other."""
    law = np.zeros(len(matrix))
    _substitute(eliminated(matrix), law)
    return law


def eliminated(matrix: Floats) -> Floats:
    """Return a matrix whose row i, left of the diagonal, is the law of the first lower state reached from i."""
    result = np.array(matrix, order="C")
    _eliminate(result)
    return result


@kernel
def _eliminate(matrix: Floats) -> None:
    """Grassmann, Taksar and Heyman's elimination. It never subtracts, so rare states keep all their digits."""
    n = len(matrix)
    for last in range(n - 1, 0, -1):
        leaving = 0.0
        for j in range(last):
            leaving += matrix[last, j]
        matrix[last, last] = leaving = max(leaving, 1e-308)
        for j in range(last):
            matrix[last, j] /= leaving
        for i in range(last):
            through = matrix[i, last]
            if through > 0:
                for j in range(last):
                    matrix[i, j] += through * matrix[last, j]


@kernel
def _substitute(matrix: Floats, law: Floats) -> None:
    law[0] = 1.0
    for state in range(1, len(law)):
        arriving = 0.0
        for i in range(state):
            arriving += law[i] * matrix[i, state]
        # Renormalising as we go keeps a steep law from overflowing.
        total = arriving + matrix[state, state]
        for i in range(state):
            law[i] *= matrix[state, state] / total
        law[state] = arriving / total


def _sparse_law(matrix: scipy.sparse.csr_array) -> Floats:
    n = matrix.shape[0]
    # The chain of jumps leaves out the time spent staying put, which would slow the iteration.
    jumps = off_diagonal(matrix)
    leaving = jumps.sum(axis=1)
    inflow = (scipy.sparse.diags_array(1 / leaving) @ jumps).T.tocsr()
    # Well-connected chains fill in when factorised but converge fast. Bands and grids do the opposite.
    # An uneven start makes a chain of nearly separate parts fail the test instead of passing it by symmetry.
    law = np.linspace(1, 2, n) / (1.5 * n)
    for _ in range(_POWER_STEPS):
        following = inflow @ law
        if np.all(np.abs(following - law) <= 1e-13 * law):
            break
        law = (law + following) / 2
    else:
        anchor = int(np.argmax(law))
        others = np.delete(np.arange(n), anchor)
        system = scipy.sparse.eye_array(n - 1) - inflow[others][:, others]
        solved = spsolve(system.tocsc(), inflow[others][:, [anchor]].toarray().ravel())
        law = np.insert(np.maximum(solved, 0), anchor, 1.0)
    law = law / leaving
    result: Floats = law / law.sum()
    return result
