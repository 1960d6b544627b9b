"""Transition structures, one to a file, and the check that turns a user's matrix into one."""

from typing import Any

import numpy as np
import scipy.sparse

from leanhmm.errors import InputError
from leanhmm.models.checks import probability_rows, row_divisors
from leanhmm.models.transitions.base import Transition
from leanhmm.models.transitions.dense import Dense
from leanhmm.models.transitions.lumped import Lumped
from leanhmm.models.transitions.sparse import Sparse

__all__ = ["Dense", "Lumped", "Sparse", "Transition", "as_transition", "stochastic_matrix"]


def stochastic_matrix(matrix: Any, *, keep_zeros: bool = False) -> Dense | Sparse:
    """Check and copy a dense or sparse matrix whose rows are probability distributions."""
    if not scipy.sparse.issparse(matrix):
        return Dense(np.array(probability_rows("transition", matrix, "states", "states")))
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind == "c":
        raise InputError(f"transition must be a real (states, states) matrix, got {matrix.dtype} {matrix.shape}")
    rows = scipy.sparse.csr_array(matrix, dtype=np.float64, copy=True)
    try:
        rows.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"transition is a malformed sparse matrix: {error}") from None
    rows.sum_duplicates()
    if not keep_zeros:
        rows.eliminate_zeros()
    row_of = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    for bad in np.flatnonzero(~(np.isfinite(rows.data) & (rows.data >= 0)))[:1]:
        place = f"transition[{row_of[bad]}, {rows.indices[bad]}]"
        raise InputError(f"{place} is {rows.data[bad]}, but must be finite and at least 0")
    rows.data /= row_divisors("transition", rows.sum(axis=1))[row_of]
    return Sparse(rows)


def as_transition(matrix: Any) -> Transition:
    """Return `matrix` as a transition, checking it unless it is one already."""
    if isinstance(matrix, Transition):
        return matrix
    transition = stochastic_matrix(matrix)
    shape = np.shape(matrix)
    if shape[0] != shape[1]:
        raise InputError(f"transition must be square, got the shape {shape}")
    return transition
