"""Observations that are strings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leanhmm.compute.arrays import Array
from leanhmm.errors import InputError


def _as_text(y: Any) -> Array | None:
    """Return one sequence as an array of strings, with "" for a missing one; None if it is made of numbers."""
    if isinstance(y, str):
        return np.frombuffer(y.encode("utf-32-le"), "<U1")
    if isinstance(y, np.ndarray) and y.dtype.kind != "O":
        return y.ravel().astype(str) if y.dtype.kind in "UST" else None
    items = np.asarray(y, dtype=object).ravel().tolist()
    return (
        np.array([item if isinstance(item, str) else "" for item in items])
        if any(isinstance(item, str) for item in items)
        else None
    )


def _sequences(y: Any) -> tuple[list[Any], bool]:
    several = isinstance(y, list | tuple) and len(y) > 0 and np.ndim(y[0]) > 0
    return list(y) if several else [y], several


def symbols_in(y: Any) -> list[str] | None:
    """Return the sorted distinct strings in the data, or None if it has none."""
    found = {
        symbol for text in map(_as_text, _sequences(y)[0]) if text is not None for symbol in np.unique(text).tolist()
    }
    return sorted(found - {""}) or None


def encoded(y: Any, symbols: Sequence[str] | None) -> Any:
    """Return the data with each string replaced by its number. A `str` is a sequence of characters or one symbol."""
    if symbols is None:
        return y
    (sequences, several), names = (
        _sequences([y] if isinstance(y, str) and y in symbols else y),
        np.array(["", *symbols]),
    )
    order, results = np.argsort(names), []
    for number, sequence in enumerate(sequences):
        if (text := _as_text(sequence)) is not None:
            places = order[np.minimum(np.searchsorted(names[order], text), len(symbols))]
            for index in np.flatnonzero(names[places] != text)[:1]:
                place = f"index {index}" + f" of sequence {number}" * several
                raise InputError(
                    f"the symbol {str(text[index])!r} at {place} is not one of this model's: {list(symbols)[:20]}"
                )
            sequence = np.where(places > 0, places - 1, np.nan)
        results.append(sequence)
    return results if several else results[0]
