"""Writing a file so that it appears whole or not at all."""

import bz2
import gzip
import lzma
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from leanhmm.errors import InputError

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block ends without an error.

    A symbolic link's target is what is replaced. A device or a pipe is written to directly.
    An `OSError` while writing, such as a full disk, becomes an `InputError` that names `path`.
    """
    try:
        with _open(Path(path)) as file:
            yield file
    except BrokenPipeError:
        raise  # The reader left, as `head` does. That is not a fault of the path.
    except OSError as error:
        reason = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"Cannot write {path}: {reason or error}.") from error


@contextmanager
def compressed_write(path: str | os.PathLike[str]) -> Iterator[Any]:
    """As `atomic_write`, compressing quickly if the name ends in .gz, .xz or .bz2."""
    packers: dict[str, Any] = {
        # No name or time in the gzip header, so that equal contents are equal files.
        ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0),
        ".xz": partial(lzma.LZMAFile, mode="wb", preset=1),
        ".bz2": partial(bz2.BZ2File, mode="wb"),
    }
    with atomic_write(path) as file, packers.get(Path(path).suffix.lower(), nullcontext)(file) as packed:
        yield packed


def _open(path: Path) -> AbstractContextManager[BinaryIO]:
    if str(path) in _STANDARD_STREAMS:
        # By descriptor: the shell may have pointed it at a regular file, perhaps to append.
        return open(_STANDARD_STREAMS[str(path)], "wb", closefd=False)
    if path.exists() and not path.is_file():
        return path.open("wb")
    return _replacing(Path(os.path.realpath(path)))


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    replaces_a_file = target.exists()
    if replaces_a_file:
        os.close(os.open(target, os.O_WRONLY))  # A rename alone would ignore that it is read-only.
    temporary = target.with_name(f".leanhmm-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if replaces_a_file:
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
