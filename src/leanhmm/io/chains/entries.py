"""Transitions as a file lists them, each with its line, and their checks."""

import bisect
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Array
from leanhmm.errors import InputError
from leanhmm.io.text import read_blocks
from leanhmm.models.chain import MOST_STATES, MarkovChain
from leanhmm.models.matrices import normalise_rows, off_diagonal

SUM_TOLERANCE = 1e-5  # Model checkers print six digits by default.


def error_at(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, without their outer spaces."""
    lines = (line for block in read_blocks(path) for line in block[:-1].split("\n"))
    return ((number, stripped) for number, line in enumerate(lines, 1) if (stripped := line.strip()))


def number(text: str) -> float:
    """Read a decimal number or a fraction."""
    try:
        if "_" not in text:
            above, slash, below = text.partition("/")
            return int(above) / int(below) if slash else float(text)
    except (ValueError, ArithmeticError):
        pass
    hint = ". Parametric and interval models are not chains of numbers" if re.search(r"[a-z\[(]", text) else ""
    raise ValueError(f"{text[:40]!r} is not a number{hint}")


def index(text: str, limit: int = MOST_STATES) -> int:
    if not text.isdecimal() or len(text) > 18 or int(text) >= limit:
        raise ValueError(f"{text[:40]!r} is not a state from 0 to {limit - 1:,}")
    return int(text)


class Entries:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._columns: tuple[list[Array], ...] = [], [], []
        self._ends = [0]
        self._lines: list[Sequence[int] | Array] = []

    def __len__(self) -> int:
        return self._ends[-1]

    def add(self, origins: Array, targets: Array, values: Array, lines: Sequence[int] | Array) -> None:
        for pieces, piece in zip(self._columns, (origins, targets, values), strict=True):
            pieces.append(piece)
        self._ends.append(len(self) + len(values))
        self._lines.append(lines)

    def add_rows(self, rows: list[tuple[int, int, float, int]]) -> None:
        """Add, and clear, a list of (origin, target, value, line)."""
        table = np.array(rows).reshape(-1, 4).T
        self.add(table[0].astype(np.int32), table[1].astype(np.int32), table[2].copy(), table[3].astype(np.uint32))
        rows.clear()

    def _error(self, entry: int | np.integer, problem: str) -> InputError:
        piece = bisect.bisect_right(self._ends, int(entry)) - 1
        return error_at(self._path, self._lines[piece][int(entry) - self._ends[piece]], problem)

    def matrix(self, n: int | None, continuous: bool | None, header_line: int) -> tuple[scipy.sparse.csr_array, bool]:
        """Return the probabilities or the rates, and whether they are rates. `n` is the size that the file claims."""
        if not len(self):
            raise error_at(self._path, header_line, "no transitions follow. Is the file cut short?")
        origins, targets, values = (_joined(pieces) for pieces in self._columns)
        highest = int(max(origins.max(), targets.max()))
        size = n or min(highest + 1, len(values))  # Without a count, every state must have a transition.
        if highest >= size or min(origins.min(), targets.min()) < 0:
            bad = np.argmax((np.maximum(origins, targets) >= size) | (np.minimum(origins, targets) < 0))
            known = f"the states are 0 to {size - 1:,}" if n else f"only {size:,} states have transitions, at most"
            raise self._error(bad, f"the transition {origins[bad]} -> {targets[bad]} is out of range: {known}")
        if size > 2 * len(values) + 1000:
            raise error_at(self._path, header_line, f"{size:,} states cannot have only {len(values):,} transitions")
        if not 0 <= values.min() <= values.max() < np.inf:
            bad = np.argmin(np.isfinite(values) & (values >= 0))
            raise self._error(bad, f"the value {values[bad]} must be finite and at least 0")

        if np.all(origins[1:] >= origins[:-1]):  # As usual. It saves a copy.
            starts, lasts = np.zeros(size + 1, np.int32), np.flatnonzero(origins[1:] != origins[:-1])
            starts[origins[lasts] + 1] = lasts + 1
            starts[origins[-1] + 1] = len(values)
            matrix = scipy.sparse.csr_array((values, targets, np.maximum.accumulate(starts, out=starts)), (size, size))
            matrix.sum_duplicates()
        else:
            matrix = scipy.sparse.csr_array((values, (origins, targets)), shape=(size, size))
        empty = np.diff(matrix.indptr) == 0
        if empty.any() and not (n and continuous):
            state = empty.argmax()
            raise self._error(
                (targets == state).argmax() if state in targets else len(values) - 1,
                f"state {state} has no transitions. Is the file cut short? An absorbing state needs a self-loop",
            )
        if continuous:
            return off_diagonal(matrix), True
        totals = np.add.reduceat(matrix.data, matrix.indptr[:-1])
        if max(totals.max() - 1, 1 - totals.min()) <= 1e-13:
            return matrix, False
        for state in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)[:1]:
            hint = ". If they are rates, say so with --continuous, or continuous=True" * (continuous is None)
            problem = f"the probabilities of state {state} sum to {totals[state]:.9g}, not 1{hint}"
            raise self._error((origins == state).argmax(), problem)
        normalise_rows(matrix, np.where(np.abs(totals - 1) > 1e-13, totals, 1.0))
        return matrix, False


def _joined(pieces: list[Array]) -> Array:
    whole = np.concatenate(pieces)
    pieces.clear()
    return whole


def without_deadlocks(chain: MarkovChain) -> scipy.sparse.csr_array:
    """Return the rows to write. Model checkers want a self-loop on a state that has no rate."""
    matrix = chain.rows.tocsr()
    stuck = np.diff(matrix.indptr) == 0
    return matrix + scipy.sparse.diags_array(stuck.astype(np.float64), format="csr") if stuck.any() else matrix
