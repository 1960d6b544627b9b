"""The container of saved objects: nested fields and arrays, as JSON that a person can read."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from leanhmm.errors import InputError
from leanhmm.io.atomic import atomic_write

FilePath = str | os.PathLike[str]
Document = dict[str, Any]

_MOST_JSON_BYTES = 1 << 30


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
    elif isinstance(value, np.ndarray) and value.ndim > 1 and len(value):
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


def write_document(path: FilePath, document: Document) -> None:
    with atomic_write(path) as file:
        file.writelines(_json_pieces(document, b""))
        file.write(b"\n")


def read_document(path: FilePath) -> Any:
    """Return the fields of a file. Arrays come back as lists."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(4096)
            if b"{" not in start:
                raise InputError("it is not a leanhmm model file" if start else "it is empty")
            if os.fstat(file.fileno()).st_size > _MOST_JSON_BYTES:
                raise InputError(f"it is over the limit of {_MOST_JSON_BYTES >> 30} GiB")
            return json.loads(start + file.read(_MOST_JSON_BYTES))
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is damaged, or not a leanhmm model file: {error}") from None
