"""Transition structures, one to a file, and the check that turns a user's matrix into one."""

from typing import Any

import numpy as np
import scipy.sparse

from leanhmm.errors import InputError
from leanhmm.models.checks import probability_rows
from leanhmm.models.matrices import stochastic_rows
from leanhmm.models.transitions.base import Transition
from leanhmm.models.transitions.dense import Dense
from leanhmm.models.transitions.lumped import Lumped
from leanhmm.models.transitions.sparse import Sparse

__all__ = ["Dense", "Lumped", "Sparse", "Transition", "as_transition", "stochastic_matrix"]


def stochastic_matrix(matrix: Any, *, keep_zeros: bool = False) -> Dense | Sparse:
    """Check and copy a dense or sparse matrix whose rows are probability distributions."""
    if not scipy.sparse.issparse(matrix):
        return Dense(np.array(probability_rows("transition", matrix, "states", "states")))
    return Sparse(stochastic_rows(matrix, keep_zeros=keep_zeros))


def as_transition(matrix: Any) -> Transition:
    """Return `matrix` as a transition, checking it unless it is one already."""
    if isinstance(matrix, Transition):
        return matrix
    transition = stochastic_matrix(matrix)
    shape = np.shape(matrix)
    if shape[0] != shape[1]:
        raise InputError(f"transition must be square, got the shape {shape}")
    return transition
