"""Writing columns of numbers as CSV."""

import csv
import functools
import io
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow
import pyarrow.csv
from numpy.typing import NDArray

from leanhmm.io.atomic import compressed_write

Piece = Mapping[str, NDArray[Any]]

_ROWS_AT_A_TIME = 1 << 16


def write_table(path: str | os.PathLike[str] | None, pieces: Iterable[Piece]) -> None:
    """Write consecutive pieces of the same named integer or float columns as one CSV table with a header.

    The file appears whole or not at all, compressed if its name says so. None means standard output.
    Floats read back exactly, and NaN is written as `nan`.
    """
    if path is None:
        _write_pieces(_print, pieces)
    else:
        with compressed_write(path) as file:
            _write_pieces(file.write, pieces)


def write_json_lines(pieces: Iterable[Piece]) -> None:
    """Write each row as a JSON object on a line of standard output."""
    for piece in pieces:
        rows = map(_row_type(*piece), *(column.tolist() for column in piece.values()))
        _print(msgspec.json.Encoder().encode_lines(rows))


@functools.cache
def _row_type(*names: str) -> Any:
    return msgspec.defstruct("Row", names)


def _print(text: bytes) -> None:
    print(text.decode(), end="", flush=True)  # The reader may be waiting for this very row.


def _write_pieces(write: Callable[[bytes], object], pieces: Iterable[Piece]) -> None:
    names: list[str] | None = None
    for piece in pieces:
        if names is None:
            names = list(piece)
            header = io.StringIO()
            csv.writer(header, lineterminator="\n").writerow(names)
            write(header.getvalue().encode())
        if set(piece) != set(names):
            raise ValueError(f"A piece has the columns {list(piece)}, but the table has {names}.")
        write_rows(write, [piece[name] for name in names], ",")


def write_rows(write: Callable[[bytes], object], columns: list[NDArray[Any]], delimiter: str) -> None:
    """Write columns of numbers as lines of text."""
    batch = pyarrow.RecordBatch.from_arrays(list(map(_to_arrow, columns)), names=list(map(str, range(len(columns)))))
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 13, delimiter=delimiter)
    for start in range(0, batch.num_rows, _ROWS_AT_A_TIME):
        rows = io.BytesIO()
        pyarrow.csv.write_csv(batch.slice(start, _ROWS_AT_A_TIME), rows, options)
        write(rows.getvalue())


def _to_arrow(column: NDArray[Any]) -> pyarrow.Array:
    if column.ndim != 1 or column.dtype.kind not in "iuf":
        raise ValueError(f"A column must be a vector of numbers, not {column.dtype} of shape {column.shape}.")
    # The shortest digits of a float32 would read back as a different float64.
    dtype = np.float64 if column.dtype.kind == "f" else column.dtype.newbyteorder("=")
    column = np.ascontiguousarray(column, dtype=dtype)
    # pyarrow.array would import pandas where it is installed, which takes longer than most tables do.
    return pyarrow.Array.from_buffers(
        pyarrow.from_numpy_dtype(column.dtype), column.size, [None, pyarrow.py_buffer(column)]
    )
