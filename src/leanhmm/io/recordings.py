"""The one reader of series: any format, one file or several. docs/series-files.md has the rules."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from leanhmm.compute.arrays import Array
from leanhmm.errors import InputError
from leanhmm.io import formats
from leanhmm.io.clock import Clock
from leanhmm.io.documents import FilePath
from leanhmm.io.series import Piece, Wanted, text_pieces
from leanhmm.io.text import split_compression

_READERS = {
    **dict.fromkeys([".parquet", ".pq"], formats.parquet),
    **dict.fromkeys([".npy", ".npz"], formats.numpy),
    **dict.fromkeys([".xlsx", ".xlsm"], formats.workbook),
    **dict.fromkeys([".fa", ".fasta", ".fna", ".faa", ".fas"], formats.fasta),
    ".abf": formats.axon,
}


def is_text(path: Path) -> bool:
    return split_compression(path)[0].suffix.lower() not in _READERS


def file_pieces(path: Path, column: Wanted) -> Iterator[Piece]:
    if is_text(path):
        yield from text_pieces(path, column, with_times=True)
        return
    suffix, empty = split_compression(path)[0].suffix.lower(), True
    try:
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        for piece in _READERS[suffix](path, column):
            empty = False
            yield piece
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has its own kinds of error, and some use Exception itself.
        reason = (
            getattr(error, "strerror", None)
            or f"it is damaged, or not a {suffix} file ({str(error).partition(chr(10))[0][:150]})"
        )
        raise InputError(f"Cannot read {path}: {reason}.") from None
    if empty:
        raise InputError(f"{path} has no samples.")


def pieces(paths: Iterable[Path], column: Wanted, clock: Clock) -> Iterator[Piece]:
    """Yield the files' samples in order, and keep `clock` up to date. Each file begins a sequence."""
    for path in paths:
        for piece in file_pieces(path, column):
            if piece.begins:
                clock.new_sequence()
            if piece.times is not None:
                clock.advance(piece.times)
            yield piece


@dataclass(frozen=True, eq=False)
class Recording:
    """A series as read from files.

    Attributes
    ----------
    sequences : list of arrays
        One for each file, sweep or record. They can be passed to `fit` and to inference as they are.
    interval : float or None
        The time between samples, in the unit of the time column; seconds for dates.
    name : str
        The column's name or unit.
    notice : str or None
        About uneven time steps.
    times : list of Arrow arrays
        The time column as it was written, in pieces; empty unless every sample has a time.
    """

    sequences: list[Array]
    interval: float | None
    name: str
    notice: str | None
    times: list[Any]


def read(paths: FilePath | Iterable[FilePath], column: Wanted = None) -> Recording:
    """Read one column of CSV, TSV, aligned text, Parquet, NumPy, xlsx, Axon ABF or FASTA files."""
    files = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    clock, times, name = Clock(), [], ""
    buffers: list[tuple[bytearray, Any]] = []  # They grow in place; joining pieces would need twice the memory.
    for piece in pieces(files, column, clock):
        if piece.begins:
            buffers.append((bytearray(), piece.values.dtype))
        buffers[-1][0].extend(piece.values.view(np.uint8).data)
        times.append(piece.times)
        name = piece.name
    pyarrow.default_memory_pool().release_unused()
    sequences = [np.frombuffer(buffer, kind) for buffer, kind in buffers]
    if len({each.dtype for each in sequences}) != 1:
        raise InputError("give at least one file, and do not mix FASTA files with files of numbers")
    if any(each is None for each in times):
        times = []
    elif len({each.type for each in times}) > 1:
        times = [each.cast("string") for each in times]
    return Recording(sequences, clock.interval, name, clock.notice, times)
