"""Series files other than delimited text. Each reader yields a file's pieces in order."""

import csv
import itertools
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from leanhmm.compute.arrays import Array
from leanhmm.errors import InputError
from leanhmm.io.columns import Column, choose_column, time_column
from leanhmm.io.series import Piece, Wanted, text_pieces
from leanhmm.io.text import read_blocks

_ROWS_AT_ONCE = 1 << 18
_SAMPLE_ROWS = 500
_MOST_WORKBOOK_BYTES = 1 << 30


def _chosen(named: list[tuple[str, list[Any]]], wanted: Wanted, path: Path) -> tuple[Column, Column | None]:
    """Return the series' column and any column of times, by the rules for text."""
    columns = [
        Column(position, [name] * bool(name), ["" if cell is None else str(cell) for cell in cells])
        for position, (name, cells) in enumerate(named)
    ]
    column = choose_column(columns, wanted, str(path))
    return column, time_column(columns, column)


def _numbers(values: Array, path: Path, first: int) -> Array:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{path}: the column holds {values.dtype}, and not numbers.")
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise InputError(f"{path}, row {first + row + 1}: the value is infinite. Write NaN for a missing value.")
    return np.ascontiguousarray(values, np.float64)


def parquet(path: Path, wanted: Wanted) -> Iterator[Piece]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        head, names, first = next(file.iter_batches(_SAMPLE_ROWS), None), file.schema_arrow.names, 0
        if head is None:
            return
        shown = ["index" if name.startswith("__index_level") else name for name in names]
        column, time = _chosen(
            [(name, cells.to_pylist()) for name, cells in zip(shown, head.columns, strict=True)], wanted, path
        )
        for batch in file.iter_batches(
            _ROWS_AT_ONCE, columns=[names[each.position] for each in (column, time) if each]
        ):
            values = _numbers(
                batch[names[column.position]].cast("float64", safe=False).to_numpy(zero_copy_only=False), path, first
            )
            yield Piece(values, batch[names[time.position]] if time else None, not first, column.title)
            first += len(values)


def numpy(path: Path, wanted: Wanted) -> Iterator[Piece]:
    if path.suffix.lower() == ".npy":
        arrays = {"": np.load(path, mmap_mode="r", allow_pickle=False)}
    else:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as loaded:
            arrays = {name: loaded[name] for name in loaded.files}
    named: list[tuple[str, Array]] = []
    for name, array in arrays.items():
        if array.dtype.names:
            named += [(field, array[field]) for field in array.dtype.names]
        elif array.ndim == 2 and 1 < array.shape[1] <= max(len(array), 16):
            named += [(name, each) for each in array.T]
        elif array.ndim:
            if array.size != max(array.shape):
                raise InputError(
                    f"{path} has an array of shape {array.shape}, which is ambiguous. Save time along axis 0."
                )
            named.append((name, array.reshape(-1)))
    column, time = _chosen([(name, list(values[:_SAMPLE_ROWS])) for name, values in named], wanted, path)
    values, clock = named[column.position][1], named[time.position][1] if time else np.empty(0)
    for first in range(0, len(values), _ROWS_AT_ONCE):
        rows = np.s_[first : first + _ROWS_AT_ONCE]
        times = pyarrow.array(np.array(clock[rows])) if len(clock) == len(values) else None
        yield Piece(_numbers(np.array(values[rows]), path, first), times, not first, column.title)


def workbook(path: Path, wanted: Wanted) -> Iterator[Piece]:
    """The one sheet that has cells goes through the rules for text, so titles, units and NA mean the same."""
    from python_calamine import CalamineWorkbook

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_WORKBOOK_BYTES:
            raise InputError(f"{path} unpacks to over the limit of 1 GiB. Save it as CSV.")
    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            name: sheet
            for name in book.sheet_names
            if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height
        }
        sheets = {
            name: sheet
            for name, sheet in sheets.items()
            if any(isinstance(cell, int | float) for row in sheet.to_python(nrows=_SAMPLE_ROWS) for cell in row)
        } or sheets
        name, _, column = wanted.rpartition("!") if isinstance(wanted, str) else ("", "", wanted)
        if name not in sheets and (name or len(sheets) != 1):
            raise InputError(f"{path} has numbers on the sheets {list(sheets)}. Choose with --column SHEET!COLUMN.")
        rows = sheets[name or next(iter(sheets))].to_python(skip_empty_area=False)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "sheet.csv").open("w", encoding="utf-8", newline="") as file:
            left = min(next((index for index, cell in enumerate(row) if cell != ""), len(row)) for row in rows)
            csv.writer(file, delimiter="\t").writerows(row[left:] for row in rows)
        try:
            yield from text_pieces(file.name, column or None, with_times=True)
        except InputError as error:
            raise InputError(str(error).replace(file.name, str(path)).replace(", line ", ", row ")) from None


def axon(path: Path, wanted: Wanted) -> Iterator[Piece]:
    """Each sweep is a sequence. Of several signals, the only current is the default."""
    import pyabf

    abf = pyabf.ABF(str(path), loadData=False)
    if (
        not 0
        < abf.sweepCount
        <= abf.dataPointCount
        <= (path.stat().st_size - abf.dataByteStart) // abf.dataPointByteSize
    ):
        raise InputError(f"{path} is shorter than its header says. Is it cut short?")
    units = [unit if re.fullmatch(r"[\w/%]+", unit) else "" for unit in abf.adcUnits]
    currents = [index + 1 for index, unit in enumerate(units) if unit.endswith("A")]
    signals = [
        Column(index, [each for each in pair if each], ["1", "0"])
        for index, pair in enumerate(zip(abf.adcNames, units, strict=True))
    ]
    channel = choose_column(
        signals, currents[0] if wanted is None and len(currents) == 1 else wanted, str(path)
    ).position
    for sweep in abf.sweepList:
        abf.setSweep(sweep, channel)
        yield Piece(_numbers(abf.sweepY, path, 0), pyarrow.array(abf.sweepX), True, units[channel])


def fasta(path: Path, wanted: Wanted) -> Iterator[Piece]:
    """Each record is a sequence of letters, in either case. An unknown residue or a gap is a missing value."""
    lines = (line for block in read_blocks(path) for line in block.split("\n") if not line.startswith(";"))
    for is_title, group in itertools.groupby(lines, lambda line: line.startswith(">")):
        if not is_title and (text := "".join("".join(group).split()).upper()):
            if stray := re.search(r"[^A-Z*.-]", text):
                raise InputError(
                    f"{path}: {stray[0]!r}, at position {stray.start() + 1:,} of a record, is not a residue."
                )
            letters = np.frombuffer(text.encode("utf-32-le"), "<U1")
            bases = np.isin(letters, list("ACGTU"))
            is_nucleic = np.count_nonzero(bases | np.isin(letters, list("N-."))) >= 0.9 * len(letters)
            yield Piece(np.where(bases if is_nucleic else ~np.isin(letters, list("X*.-")), letters, ""), None, True, "")
