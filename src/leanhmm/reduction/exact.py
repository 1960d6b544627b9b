"""Exact lumping."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from leanhmm.compute.arrays import Floats, Ints
from leanhmm.errors import InputError
from leanhmm.models.chain import MarkovChain
from leanhmm.models.checks import is_real, whole_number
from leanhmm.models.hmm import HMM
from leanhmm.reduction.keeping import kept_by
from leanhmm.reduction.moves import coarsest_lumping
from leanhmm.reduction.quotient import chain_of_blocks, factored_hmm, simplified
from leanhmm.reduction.refinement import refine
from leanhmm.reduction.result import Reduction, require_reducible

RTOL = 1e-12
NOTHING_TO_KEEP = (
    "this chain has no labels or rewards to keep, so it lumps to one state. Say what to keep, list its other "
    "lumpings with `lumpings`, or choose a size with `reduce`"
)


def checked_rtol(rtol: Any) -> float:
    if rtol is not RTOL and not (is_real(rtol) and 0 <= rtol < 1):
        raise InputError(f"rtol must be from 0 up to but not including 1, got {rtol!r}")
    return float(rtol)


def lump(model: HMM | MarkovChain, keep: Any = None, *, rtol: float = RTOL) -> Reduction:
    """Return the smallest model that is exactly equivalent, from any initial law.

    Parameters
    ----------
    keep
        What the blocks must tell apart: names of labels and rewards, or one value for each state. By default, all
        of a chain's labels and rewards except "init". An HMM always keeps the law of its output.
    rtol
        Two probabilities are equal if they differ by at most this share of their own size.
    """
    kept = kept_by(require_reducible(model), keep, rtol := checked_rtol(rtol))
    if isinstance(model, HMM):
        partition = coarsest_lumping(model, kept.colours, rtol)[0].astype(np.int64)
        return Reduction(simplified(factored_hmm(model, partition, np.ones(len(partition)))), partition, 0.0, model)
    if keep is None and not (kept.labels or kept.rewards):
        warnings.warn(NOTHING_TO_KEEP, stacklevel=2)
    blocks, firsts, rows = refine(model.rows, model.continuous, kept.colours, rtol)
    partition = blocks.astype(np.int64)
    return Reduction(chain_of_blocks(model, rows, partition, firsts, kept), partition, 0.0, model)


def lumpings(
    model: HMM | MarkovChain,
    n_blocks: int | None = None,
    *,
    keep: Any = (),
    limit: int = 1_000_000,
    rtol: float = RTOL,
) -> Iterator[Ints]:
    """Yield the partition of every exact lumping, the trivial ones too, or only of those with `n_blocks` blocks.

    Every lumping refines a cut of one block of a coarser lumping, and a block of s states has 2**(s - 1) - 1 cuts.
    The search raises `InputError` as soon as it is sure to need more than `limit` cuts. Labels play no part unless
    `keep` names them.
    """
    colours = kept_by(require_reducible(model), keep, rtol := checked_rtol(rtol)).colours
    wanted = None if n_blocks is None else whole_number("n_blocks", n_blocks, 1)
    return _search(model, colours, wanted, whole_number("limit", limit, 0), rtol)


def _search(model: HMM | MarkovChain, colours: Floats, wanted: int | None, limit: int, rtol: float) -> Iterator[Ints]:
    pending: list[Ints] = []
    seen: set[bytes] = set()

    def visit(colours: Floats) -> Iterator[Ints]:
        partition, count = coarsest_lumping(model, colours, rtol)
        if partition.tobytes() not in seen:
            seen.add(partition.tobytes())
            if wanted in (None, count):
                yield partition.copy()
            if count < (wanted or len(partition)):
                pending.append(partition)

    yield from visit(colours)
    spent = 0
    while pending:
        sizes = np.bincount(partition := pending.pop())
        # A cut costs about as much again for each 1,000 states.
        spent += sum(2 ** (size - 1) - 1 for size in np.minimum(sizes, 200).tolist()) * (1 + len(partition) // 1000)
        if spent > limit:
            raise InputError(
                f"finding every lumping takes more than limit={limit:,} cuts, as one has a block of {sizes.max()} "
                "states. Narrow the search with keep= or n_blocks=, raise the limit, or use `lump` or `reduce`"
            )
        for block in np.flatnonzero(sizes > 1):
            members = np.flatnonzero(partition == block)[1:]
            colours, bits = partition.astype(np.float64), np.arange(len(members))
            for cut in range(1, 2 ** len(members)):
                colours[members] = np.where(cut >> bits & 1, len(sizes), block)
                yield from visit(colours)
