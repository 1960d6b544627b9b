"""The container of saved objects: nested fields and arrays, as JSON that a person can read, or as an archive."""

import json
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from leanhmm.compute.arrays import Array
from leanhmm.errors import InputError
from leanhmm.io.atomic import atomic_write

FilePath = str | os.PathLike[str]
Document = dict[str, Any]

_MOST_JSON_BYTES, _MOST_ARCHIVE_BYTES = 1 << 30, 1 << 36
_MOST_READABLE_NUMBERS = 100_000
_OUTLINE, _MEMBER = "fields.json", "$array"


def _has_rows(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], dict)
    return isinstance(value, np.ndarray) and value.ndim > 1 and len(value) > 0


def _json_pieces(value: Any, indent: bytes) -> Iterator[bytes]:
    """Yield JSON with one field, or one row of a matrix, on each line."""
    inner = indent + b"  "
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict) and value:
        for index, (name, field) in enumerate(value.items()):
            yield (b",\n" if index else b"{\n") + inner + msgspec.json.encode(name) + b": "
            yield from _json_pieces(field, inner)
        yield b"\n" + indent + b"}"
    elif _has_rows(value):
        for index, row in enumerate(value):
            yield (b",\n" if index else b"[\n") + inner
            yield from _json_pieces(row, inner)
        yield b"\n" + indent + b"]"
    elif isinstance(value, np.ndarray):
        numbers = value.tolist()
        for index in np.flatnonzero(~np.isfinite(value)).tolist():  # JSON has no such numbers.
            numbers[index] = str(numbers[index])
        yield msgspec.json.encode(numbers).replace(b",", b", ")
    else:
        yield msgspec.json.encode(value, enc_hook=lambda number: number.item())


def json_text(document: Document) -> str:
    return b"".join(_json_pieces(document, b"")).decode()


def _with_arrays(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Return nested fields with each leaf replaced."""
    value = msgspec.structs.asdict(value) if isinstance(value, msgspec.Struct) else value
    if isinstance(value, dict) and _MEMBER not in value:
        return {name: _with_arrays(field, replace) for name, field in value.items()}
    return [_with_arrays(each, replace) for each in value] if isinstance(value, list) else replace(value)


def write_document(path: FilePath, document: Document) -> None:
    """Write JSON or, for a name ending in .npz or a large document not named .json, a NumPy archive."""
    arrays: list[Array] = []

    def set_aside(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        arrays.append(value)
        return {_MEMBER: f"{len(arrays) - 1}.npy"}

    outline, suffix = _with_arrays(document, set_aside), Path(path).suffix.lower()
    with atomic_write(path) as file:
        if suffix == ".json" or (suffix != ".npz" and sum(array.size for array in arrays) < _MOST_READABLE_NUMBERS):
            file.writelines(_json_pieces(document, b""))
            file.write(b"\n")
            if file.seekable() and file.tell() > _MOST_JSON_BYTES:
                raise InputError(f"{path} would be over the limit of 1 GiB for JSON: save it as .npz")
            return
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_OUTLINE, b"".join(_json_pieces(outline, b"")))
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _read_archive(file: BinaryIO) -> Any:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_ARCHIVE_BYTES:
            raise InputError(f"it unpacks to over the limit of {_MOST_ARCHIVE_BYTES >> 30} GiB")

        def fetch(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            with archive.open(str(value[_MEMBER])) as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        with archive.open(_OUTLINE) as outline:
            return _with_arrays(json.loads(outline.read(_MOST_JSON_BYTES)), fetch)


def read_document(path: FilePath) -> Any:
    """Return the fields of a file. Arrays may come back as lists."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(4096)
            if start.startswith(b"PK"):
                return _read_archive(file)
            if b"{" not in start:
                raise InputError("it is not a leanhmm model file" if start else "it is empty")
            if os.fstat(file.fileno()).st_size > _MOST_JSON_BYTES:
                raise InputError(f"it is over the limit of {_MOST_JSON_BYTES >> 30} GiB")
            return json.loads(start + file.read(_MOST_JSON_BYTES))
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except InputError:
        raise
    except Exception as error:  # The parsers of JSON, ZIP and NPY raise a dozen kinds between them.
        raise InputError(f"it is damaged, or not a leanhmm model file: {error}") from None
