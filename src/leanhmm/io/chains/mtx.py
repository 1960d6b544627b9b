"""Matrix Market files of probabilities, counts, or a generator."""

import io
import logging
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

from leanhmm.errors import InputError
from leanhmm.io.atomic import compressed_write
from leanhmm.io.chains.entries import SUM_TOLERANCE, error_at
from leanhmm.io.text import read_blocks
from leanhmm.models.chain import MarkovChain
from leanhmm.models.matrices import normalise_rows, rate_rows, sparse_rows


def read(path: Path, continuous: bool | None) -> tuple[scipy.sparse.csr_array, bool]:
    text = b"".join(block.encode() for block in read_blocks(path)).lstrip()
    try:
        rows, columns, count, *_ = scipy.io.mminfo(io.BytesIO(text))
        if rows != columns or not 0 < rows <= 2 * count + 1000 or count > len(text):
            size_line = next(number for number, line in enumerate(io.BytesIO(text), 1) if line.strip()[:1].isdigit())
            fault = "is not square" if rows != columns else "does not fit the file. Is it cut short?"
            raise error_at(path, size_line, f"a matrix of {rows:,} x {columns:,} with {count:,} entries {fault}")
        return _interpreted(scipy.sparse.csr_array(scipy.io.mmread(io.BytesIO(text), spmatrix=False)), continuous, path)
    except (ValueError, OverflowError) as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def _interpreted(
    matrix: scipy.sparse.csr_array, continuous: bool | None, path: Path
) -> tuple[scipy.sparse.csr_array, bool]:
    if continuous or (matrix.diagonal() < 0).any():
        return rate_rows(matrix), True
    matrix = sparse_rows("entry", matrix)
    totals = matrix.sum(axis=1)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if not wrong.any():
        normalise_rows(matrix, np.where(np.abs(totals - 1) > 1e-13, totals, 1.0))
        return matrix, False
    if np.all(np.abs(matrix.sum(axis=0) - 1) <= SUM_TOLERANCE):
        raise InputError("its columns sum to 1, but leanhmm needs rows that do: transpose it")
    whole = np.array_equal(2 * matrix.data, np.floor(2 * matrix.data))  # Symmetrised counts have halves.
    if continuous is None and (totals.max() < 2 or not (whole or matrix.diagonal().any())):
        row = wrong.argmax()
        raise InputError(
            f"row {row + 1} sums to {totals[row]:.9g}, not 1. If these are rates, say so with --continuous "
            "(continuous=True); if counts, with --discrete (continuous=False)"
        )
    logging.getLogger("leanhmm").warning("leanhmm: the rows of %s do not sum to 1, so they are read as counts.", path)
    return MarkovChain.from_counts(matrix).transition.copy(), False


def write(chain: MarkovChain, path: Path) -> None:
    from leanhmm.io.tables import write_rows

    edges, n = chain.transition.tocoo(), chain.n_states
    with compressed_write(path) as file:
        file.write(f"%%MatrixMarket matrix coordinate real general\n{n} {n} {edges.nnz}\n".encode())
        write_rows(file.write, [edges.row + 1, edges.col + 1, edges.data], " ")
