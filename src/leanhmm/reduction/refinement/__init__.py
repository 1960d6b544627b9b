"""Split blocks until all states of a block send the same weight into every block.

Two quick methods do nearly all the work. Neither ever parts states that belong together, but in floating point
both can miss a rare transition. So the result is checked, row by row, and a careful pass takes over if it fails.
"""

from typing import NamedTuple

from leanhmm.compute.arrays import Array, Floats
from leanhmm.models.chain import Rows
from leanhmm.reduction.refinement.block_rows import all_rows_agree, rows_of_first_states
from leanhmm.reduction.refinement.signatures import split_by_signatures
from leanhmm.reduction.refinement.splitters import split_by_splitters


class Lumping(NamedTuple):
    partition: Array  # Blocks are numbered by their first states,
    firsts: Array  # which are these.
    rows: Rows  # Of the quotient.


def refine(rows: Rows, continuous: bool, colours: Floats, rtol: float) -> Lumping:
    """Return the coarsest lumping in which states of different colours, numbers from 0, are apart.

    Weights are equal if they differ by at most `rtol` of their size. `colours` is used as working memory.
    """
    count = 0
    if len(rows.values) > 4 * len(colours) + 2000:  # With fewer edges a round costs too much for each.
        partition, count = split_by_signatures(rows, continuous, colours, rtol)
        colours = colours if count else partition.astype(float)
    if not count:
        partition, count = split_by_splitters(rows, continuous, colours, rtol, careful=False)
    if count == len(partition):
        return Lumping(partition, partition, rows)
    firsts, quotient = rows_of_first_states(rows, continuous, partition, count)
    if not all_rows_agree(rows, continuous, partition, quotient, rtol):
        partition, count = split_by_splitters(rows, continuous, partition.astype(float), rtol, careful=True)
        firsts, quotient = rows_of_first_states(rows, continuous, partition, count)
    return Lumping(partition, firsts, quotient)
