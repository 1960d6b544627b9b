"""A file, compressed or not and in any encoding, as blocks of whole lines of text."""

import bz2
import codecs
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Generator, Iterator
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any

import charset_normalizer

from leanhmm.errors import InputError

STANDARD_INPUT = "standard input"  # This very object stands for it, so that messages can name it.
FIRST_BLOCK_BYTES = 1 << 16
BLOCK_BYTES = 1 << 21
_LONGEST_LINE = 1 << 22
_LONGEST_QUOTED_CELL = 1 << 14
# A table has too few letters to tell more code pages apart, and its digits are the same in all of them.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "latin_1"]
COMPRESSIONS: dict[str, tuple[bytes, Any]] = {
    ".gz": (b"\x1f\x8b", gzip),
    ".xz": (b"\xfd7zX", lzma),
    ".bz2": (b"BZh", bz2),
}
_NOT_ASCII = bytes(range(128, 256))


def split_compression(path: Path) -> tuple[Path, str]:
    """Return a path without the suffix that says it is compressed, and that suffix."""
    return (path.with_suffix(""), path.suffix) if path.suffix.lower() in COMPRESSIONS else (path, "")


def read_blocks(path: str | os.PathLike[str], *, live: bool = False) -> Generator[str, None, None]:
    """Yield the text in one pass. Each line ends in a line feed, and the first block is short.

    With `live`, the lines of a pipe or a device are yielded as soon as they arrive.
    """
    source = 0 if path is STANDARD_INPUT else path
    try:
        with BufferedReader(FileIO(source, closefd=source != 0), FIRST_BLOCK_BYTES) as file:
            packers = (module for magic, module in COMPRESSIONS.values() if file.peek(4).startswith(magic))
            stream = next((module.open(file) for module in packers), file)
            read = stream.read1 if live and not os.path.isfile(source) else stream.read
            yield from _whole_lines(_decode(read, path, may_pause=read != stream.read), path)
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
        raise InputError(f"{path}: the compressed data is cut short or damaged.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _decode(read: Callable[[int], bytes], path: str | os.PathLike[str], *, may_pause: bool) -> Iterator[str]:
    data = read(FIRST_BLOCK_BYTES)
    # Half a character at the cut would rule out the true encoding.
    sample = data.rstrip(_NOT_ASCII) if len(data) == FIRST_BLOCK_BYTES or may_pause else data
    # The high threshold keeps a header in an unlisted code page from costing us the numbers under it.
    match = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a text file.")
    decoder = codecs.getincrementaldecoder(match.encoding)(errors="replace")
    if len(data) < FIRST_BLOCK_BYTES and not may_pause:
        # Ending the last line puts the whole of a short file in the first block.
        yield decoder.decode(data, final=True).removeprefix("\ufeff").removesuffix("\n") + "\n"
        return
    while data:
        yield decoder.decode(data).removeprefix("\ufeff")
        data = read(BLOCK_BYTES)
    yield decoder.decode(b"", final=True)


def _whole_lines(chunks: Iterator[str], path: str | os.PathLike[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        if "\r" in text:
            settled = text.rstrip("\r")  # The next chunk may hold the rest of this line end.
            text = _unify_line_ends(settled) + text[len(settled) :]
        cut = _end_of_last_row(text)
        if cut:
            yield text[:cut]
        rest = text[cut:]
        if len(rest) > _LONGEST_LINE:
            raise InputError(f"{path} has a line of over 4 million characters.")
    if rest:
        yield _unify_line_ends(rest).removesuffix("\n") + "\n"


def _unify_line_ends(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _end_of_last_row(text: str) -> int:
    """The end of the last whole line, or of an earlier one if that would cut a quoted cell in two."""
    end = text.rfind("\n") + 1
    if '"' in text and text.count('"', 0, end) % 2:
        cut = end
        while cut > max(0, end - _LONGEST_QUOTED_CELL):
            cut = text.rfind("\n", 0, cut - 1) + 1
            if text.count('"', cut, end) % 2:
                return cut
    return end
