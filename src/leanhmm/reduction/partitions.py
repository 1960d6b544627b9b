"""A partition gives each state the number of its block."""

from typing import Any

import numpy as np

from leanhmm.compute.arrays import Array, Ints
from leanhmm.errors import InputError
from leanhmm.models.checks import require


def by_first_state(values: Array) -> Ints:
    """Return the partition into equal values, with blocks numbered in the order of their first states."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True, axis=0 if values.ndim > 1 else None)
    return np.argsort(np.argsort(firsts))[inverse.ravel()]


def checked_partition(partition: Any, n: int) -> Ints:
    """Return a copy of a user's partition, whose blocks keep their numbers."""
    expected = f"partition must give a block number to each of the {n} states"
    try:
        blocks = np.array(partition)
    except ValueError:
        raise InputError(f"{expected}, but is a ragged list") from None
    if blocks.shape != (n,) or blocks.dtype.kind not in "biuf":
        raise InputError(f"{expected}, got {blocks.dtype} values of shape {blocks.shape}")
    require("partition", blocks, (blocks >= 0) & (blocks < n) & (blocks == np.floor(blocks)), f"from 0 to {n - 1}")
    blocks = blocks.astype(np.int64)
    if not (sizes := np.bincount(blocks)).all():
        raise InputError(f"block {np.argmin(sizes)} of partition is empty: number the blocks from 0 without gaps")
    return blocks
