"""Reading one column of numbers from delimited text. docs/series-files.md has the rules."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leanhmm.errors import InputError
from leanhmm.io import cells
from leanhmm.io.layout import Layout, NoDataError, Row, find_layout, split_rows
from leanhmm.io.text import FIRST_BLOCK_BYTES, read_blocks

_SUMMARY_LABEL = re.compile(r'[" ]*((grand )?totals?|sum|mean|average):?[" ]*([,;\t| ]|$)', re.IGNORECASE)
_BULK_MISSING = sorted({"NaN", "None", *cells.MISSING, *map(str.upper, cells.MISSING)})
_MARK_NAMES = {".": "point", ",": "comma"}


Wanted = str | int | None


class Piece(NamedTuple):
    values: NDArray[Any]
    times: Any  # An Arrow array, or None.
    begins: bool  # A sequence.
    name: str


def read_series(path: str | os.PathLike[str], column: str | int | None = None) -> NDArray[np.float64]:
    """Read a column of a CSV or TSV file, plain or gzipped. A missing value is NaN.

    `column` is a header name or a number from 1. A string of digits is a name if the header has it, and
    otherwise a number. Without `column`, the file must have just one column of numbers besides its times.
    """
    values = bytearray()  # Grows in place; joining the pieces at the end would need twice the memory.
    for piece in read_pieces(path, column):
        values += piece.data
    return np.frombuffer(values, dtype=np.float64)


def read_pieces(
    path: str | os.PathLike[str],
    column: str | int | None = None,
    *,
    live: bool = False,
    on_bad_row: Callable[[InputError], None] | None = None,
) -> Iterator[NDArray[np.float64]]:
    """Yield what `read_series` returns as consecutive, non-empty pieces, in constant memory.

    All values before a malformed row are yielded before its error is raised. If `on_bad_row` is given, it gets
    the error instead, and the row is a missing value. With `live`, rows from a pipe are yielded as they arrive.
    """
    return (piece.values for piece in text_pieces(path, column, live=live, on_bad_row=on_bad_row))


def text_pieces(
    path: str | os.PathLike[str],
    column: Wanted,
    *,
    with_times: bool = False,
    live: bool = False,
    on_bad_row: Callable[[InputError], None] | None = None,
) -> Iterator[Piece]:
    with closing(read_blocks(path, live=live)) as blocks:
        opening = next(blocks, "")
        while True:
            try:
                layout = find_layout(opening, column, str(path))
                break
            except NoDataError:
                if len(opening) > FIRST_BLOCK_BYTES or not (more := next(blocks, "")):
                    raise
                opening += more
        reader, begins = _BlockReader(layout, str(path), on_bad_row, with_times), True
        for block in chain([opening.split("\n", layout.lines_above_data)[-1]], blocks):
            for values, times in reader.read(block):
                if len(values):
                    yield Piece(values, times, begins, layout.name)
                    begins = False


class _BlockReader:
    """Turns consecutive blocks of data lines into values.

    Reading row by row defines the rules and finds the line of an error. Arrow takes the blocks that hold
    nothing but plain rows, where it gives the same values much faster.
    """

    def __init__(
        self, layout: Layout, path: str, on_bad_row: Callable[[InputError], None] | None, with_times: bool
    ) -> None:
        self._with_times, self._times = with_times and layout.time_position is not None, list[str]()
        self._layout = layout
        self._on_bad_row = on_bad_row
        self._path = path
        self._lines_read = layout.lines_above_data
        self._has_values = False
        self._blank_line: int | None = None

    def read(self, block: str) -> Iterator[tuple[NDArray[np.float64], Any]]:
        values = times = None
        # A small file takes less time to read row by row than Arrow takes to import.
        if len(block) > (4096 if self._has_values else FIRST_BLOCK_BYTES) and self._blank_line is None:
            values, times = _read_plain_rows(block, self._layout, self._with_times) or (None, None)
        if values is None:
            good: list[float] = []
            self._times.clear()
            try:
                good.extend(self._read_rows(block))
            except InputError:
                yield np.array(good), None
                raise
            values, times = np.array(good), text_array(self._times) if self._with_times else None
            self._lines_read += block.count("\n")
        else:
            self._lines_read += values.size
            self._has_values = True
        self._refuse_summary_row(block)
        if times is not None and self._layout.decimal_mark == ",":
            import pyarrow.compute

            times = pyarrow.compute.replace_substring(times, ",", ".")
        yield values, times

    def _read_rows(self, block: str) -> Iterator[float]:
        layout = self._layout
        for row in split_rows(block, layout.delimiter, self._lines_read, self._path):
            if not row.cells:
                if layout.greatest_width == 1 and self._has_values:
                    self._blank_line = self._blank_line or row.line
                continue
            if layout.has_index and not row.filled_width:
                continue  # It has no time either, so it is a spreadsheet's empty row.
            if self._blank_line:
                problem = "a blank line could be a missing value or mere spacing. Write NA there, or delete it"
                yield self._excused(self._error(self._blank_line, problem))
                self._blank_line = None
            self._has_values = True
            try:
                value = self._value(row)
            except InputError as error:
                value = self._excused(error)
            self._times.append(row.cell(layout.time_position or 0))
            yield value

    def _excused(self, error: InputError) -> float:
        if self._on_bad_row is None:
            raise error
        self._on_bad_row(error)
        return math.nan

    def _value(self, row: Row) -> float:
        layout = self._layout
        if len(row.cells) < layout.least_width or row.filled_width > layout.greatest_width:
            raise self._error(
                row.line,
                f"{layout.delimiter.join(row.cells)[:60]!r} has {len(row.cells)} cell(s), "
                f"but the other rows have {layout.usual_width}",
            )
        cell, mark = row.cell(layout.position), layout.decimal_mark
        if cells.is_missing(cell):
            return math.nan
        readings = cells.readings(cell)
        if not readings:
            raise self._error(row.line, f"{cell[:60]!r} is not a number. Write NA for a missing value")
        if self._layout.decimal_mark_is_proven:
            if mark not in readings:
                raise self._error(row.line, f"{cell!r} does not fit the file's decimal {_MARK_NAMES[mark]}")
        elif len(set(readings.values())) > 1 and mark not in cell:
            raise self._error(
                row.line,
                f"{cell!r} could be {readings[',']:g} or {readings['.']:g}. "
                "Save the file with commas between cells, decimal points and no thousands separators",
            )
        value = readings.get(mark, next(iter(readings.values())))
        if math.isinf(value):
            raise self._error(row.line, f"{cell[:60]!r} is infinite. Write NA for a missing value")
        return value

    def _refuse_summary_row(self, block: str) -> None:
        """A total under the table has a number in the series' column, so nothing else would catch it."""
        tail = block[-4096:]
        rows = tail.rstrip('\n\t ,;|"')
        last_row = rows.rpartition("\n")[2]
        if self._layout.has_index and _SUMMARY_LABEL.match(last_row):
            line = self._lines_read - tail.count("\n", len(rows)) + 1
            raise self._error(line, f"{last_row[:60]!r} is a summary, not a time step. Delete it")

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._path}, line {line}: {problem}.")


def _read_plain_rows(block: str, layout: Layout, with_times: bool) -> tuple[NDArray[np.float64], Any] | None:
    """One value for each line of the block, or None if any line needs a closer look."""
    import pyarrow
    import pyarrow.csv

    if layout.position >= layout.usual_width:
        return None
    data = block.encode()
    if layout.delimiter == " ":
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
    names = [str(position) for position in range(layout.usual_width)]
    name, time = names[layout.position], names[layout.time_position or 0]
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 18),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
            pyarrow.csv.ConvertOptions(
                include_columns=[name, *[time] * with_times],
                column_types={time: pyarrow.string(), name: pyarrow.float64()},
                null_values=_BULK_MISSING,
                decimal_point=layout.decimal_mark,
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    # Arrow passes over blank lines, and lets an unclosed quote swallow the lines after it.
    if table.num_rows != np.count_nonzero(np.frombuffer(data, dtype=np.uint8) == ord("\n")):
        return None
    column = table.column(0)
    if column.null_count and layout.has_index and re.search(rb'\n[,;|"\t ]+\n', b"\n" + data):
        return None
    values = np.concatenate([_to_numpy(chunk) for chunk in column.chunks])
    return (
        None
        if np.isinf(values).any()
        else (values, pyarrow.concat_arrays(table.column(1).chunks) if with_times else None)
    )


def _to_numpy(chunk: Any) -> NDArray[np.float64]:
    """Arrow's own conversion imports pandas where it is installed, which doubles a typical read's time."""
    (validity, data), length = chunk.buffers(), len(chunk)
    values = np.frombuffer(data, dtype=np.float64, count=length)
    if validity is None:
        return values
    is_present = np.unpackbits(np.frombuffer(validity, dtype=np.uint8), count=length, bitorder="little")
    return np.where(is_present, values, np.nan)


def text_array(texts: list[str]) -> Any:
    """As `pyarrow.array`, without its import of pandas."""
    import pyarrow

    data = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, data)], dtype=np.int32)
    return pyarrow.StringArray.from_buffers(len(data), pyarrow.py_buffer(ends), pyarrow.py_buffer(b"".join(data)))
