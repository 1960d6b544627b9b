"""Writing columns of numbers as CSV."""

import contextlib
import csv
import functools
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv

from leanhmm.io.atomic import compressed_write

Piece = Mapping[str, Any]  # Of NumPy or Arrow arrays.

_ROWS_AT_A_TIME = 1 << 16


def write_table(path: str | os.PathLike[str] | None, pieces: Iterable[Piece]) -> None:
    """Write consecutive pieces of the same named columns as one CSV table, or Parquet if the name says so.

    The file appears whole or not at all, compressed if its name says so. None means standard output.
    Floats read back exactly, and NaN is written as `nan`.
    """
    if path is None:
        _write_pieces(_print, pieces)
    elif os.fspath(path).lower().endswith((".parquet", ".pq")):
        with compressed_write(path) as file:
            _write_parquet(file, iter(pieces))
    else:
        with compressed_write(path) as file:
            _write_pieces(file.write, pieces)


def _typed(column: Any) -> Any:
    """Give times that were read as text the type that they have."""
    column = _to_arrow(column)
    for kind in (pyarrow.float64(), pyarrow.timestamp("us")) if column.type == pyarrow.string() else ():
        with contextlib.suppress(pyarrow.ArrowInvalid):
            return column.cast(kind)
    return column


def _write_parquet(file: Any, pieces: Iterator[Piece]) -> None:
    import pyarrow.parquet

    tables = (pyarrow.table({name: _typed(column) for name, column in piece.items()}) for piece in pieces)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def write_json_lines(pieces: Iterable[Piece]) -> None:
    """Write each row as a JSON object on a line of standard output."""
    for piece in pieces:
        rows = map(_row_type(*piece), *(_typed(column).to_pylist() for column in piece.values()))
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


def _only_digits(column: Any) -> bool:
    """Whether strings hold nothing but digits, points, dashes and slashes. Much quicker than parsing them."""
    texts = (np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in column.chunks)
    return all(text.min(initial=ord("0")) >= ord("-") and text.max(initial=0) <= ord("9") for text in texts)


def write_rows(write: Callable[[bytes], object], columns: list[Any], delimiter: str) -> None:
    """Write columns as lines of text."""
    table = pyarrow.Table.from_arrays(list(map(_to_arrow, columns)), names=list(map(str, range(len(columns)))))
    for start in range(0, table.num_rows, _ROWS_AT_A_TIME):
        part, quoting, rows = table.slice(start, _ROWS_AT_A_TIME), "none", io.BytesIO()
        for index, column in enumerate(part.columns):
            if pyarrow.types.is_string(column.type) and not _only_digits(column) and _typed(column).type == column.type:
                # Words are quoted. An apostrophe keeps a spreadsheet from taking one for a formula.
                inert = pyarrow.compute.replace_substring_regex(column, r"^([=+@\t\r-])", r"'\1")
                part, quoting = part.set_column(index, str(index), inert), "needed"
        options = pyarrow.csv.WriteOptions(
            include_header=False, batch_size=1 << 13, delimiter=delimiter, quoting_style=quoting
        )
        pyarrow.csv.write_csv(part, rows, options)
        write(rows.getvalue())


def _to_arrow(column: Any) -> Any:
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind == "U":
        return pyarrow.array(column, pyarrow.string())
    if column.ndim != 1 or column.dtype.kind not in "iuf":
        raise ValueError(f"A column must be a vector of numbers, not {column.dtype} of shape {column.shape}.")
    # The shortest digits of a float32 would read back as a different float64.
    dtype = np.float64 if column.dtype.kind == "f" else column.dtype.newbyteorder("=")
    column = np.ascontiguousarray(column, dtype=dtype)
    # pyarrow.array would import pandas where it is installed, which takes longer than most tables do.
    return pyarrow.Array.from_buffers(
        pyarrow.from_numpy_dtype(column.dtype), column.size, [None, pyarrow.py_buffer(column)]
    )
