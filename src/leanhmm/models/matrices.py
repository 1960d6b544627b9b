"""Check a user's matrix, and copy it into sparse rows."""

from typing import Any

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.models.checks import ROW_SUM_TOLERANCE, finite_array, row_divisors


def _copied(name: str, matrix: Any) -> scipy.sparse.csr_array:
    matrix = matrix.tocsr() if hasattr(matrix, "n_inner") else matrix  # The transition of an HMM.
    if not scipy.sparse.issparse(matrix):
        return scipy.sparse.csr_array(finite_array(name, matrix, "states", "states"))
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind == "c":
        raise InputError(f"{name} must be a real (states, states) matrix, got {matrix.dtype} {matrix.shape}")
    rows = scipy.sparse.csr_array(matrix, dtype=np.float64, copy=True)
    try:
        rows.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"{name} is a malformed sparse matrix: {error}") from None
    rows.sum_duplicates()
    return rows


def _require_weights(name: str, rows: scipy.sparse.csr_array) -> None:
    if rows.nnz and not 0 <= rows.data.min() <= rows.data.max() < np.inf:
        bad = np.argmin(np.isfinite(rows.data) & (rows.data >= 0))
        place = f"{name}[{np.searchsorted(rows.indptr, bad, 'right') - 1}, {rows.indices[bad]}]"
        raise InputError(f"{place} is {rows.data[bad]}, but must be finite and at least 0")


def sparse_rows(name: str, matrix: Any, *, keep_zeros: bool = False) -> scipy.sparse.csr_array:
    """Return a sorted copy of a matrix whose entries must be finite and at least 0."""
    rows = _copied(name, matrix)
    _require_weights(name, rows)
    if not keep_zeros:
        rows.eliminate_zeros()
    return rows


def normalise_rows(rows: scipy.sparse.csr_array, divisors: Floats) -> None:
    if np.any(divisors != 1):
        rows.data /= np.repeat(divisors, np.diff(rows.indptr))


def stochastic_rows(matrix: Any, *, keep_zeros: bool = False) -> scipy.sparse.csr_array:
    rows = sparse_rows("transition", matrix, keep_zeros=keep_zeros)
    normalise_rows(rows, row_divisors("transition", rows.sum(axis=1)))
    return rows


def off_diagonal(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    return matrix - scipy.sparse.diags_array(matrix.diagonal(), shape=matrix.shape, format="csr")


def rate_rows(generator: Any) -> scipy.sparse.csr_array:
    """Return the rates between different states."""
    whole = _copied("generator", generator)
    rates, diagonal = off_diagonal(whole), whole.diagonal()
    _require_weights("generator", rates)
    rates.eliminate_zeros()
    if diagonal.any() and whole.shape[0] == whole.shape[1]:
        leaving = rates.sum(axis=1)
        for row in np.flatnonzero(~(np.abs(leaving + diagonal) <= ROW_SUM_TOLERANCE * leaving))[:1]:
            raise InputError(f"row {row} of generator sums to {leaving[row] + diagonal[row]:.9g}, but must sum to 0")
    return rates
