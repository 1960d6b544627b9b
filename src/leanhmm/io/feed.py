"""A series that is read as it arrives, and that can be taken up again where an earlier run left it."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec
import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError


class Bookmark(msgspec.Struct, frozen=True):
    """How many samples have been read, and a checksum by which to know them again."""

    samples: Annotated[int, msgspec.Meta(ge=0)] = 0
    checksum: Annotated[int, msgspec.Meta(ge=0)] = 0

    def after(self, values: Floats) -> "Bookmark":
        alike = np.where(np.isnan(values), np.nan, values).astype("<f8")  # NaN has many bit patterns.
        return Bookmark(self.samples + len(values), zlib.crc32(alike.data, self.checksum))


def past(bookmark: Bookmark, pieces: Iterable[Floats], mismatch: str) -> Iterator[Floats]:
    """Yield what follows the bookmarked samples. If the series starts with others, raise the error `mismatch`."""
    skipped = Bookmark()
    for piece in pieces:
        known = piece[: bookmark.samples - skipped.samples]
        skipped = skipped.after(known)
        if len(known) < len(piece):
            if skipped != bookmark:
                break
            yield piece[len(known) :]
    if skipped != bookmark:
        raise InputError(mismatch)
