"""Flows between blocks, and the information in them."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from leanhmm.compute.arrays import Ints
from leanhmm.models.transitions.lumped import block_indicator


def contracted(flows: csr_array, partition: Ints) -> csr_array:
    """Return the flows between blocks. Columns past the states stay as they are."""
    columns = np.append(partition, partition.max() + 1 + np.arange(flows.shape[1] - len(partition)))
    result = (block_indicator(partition).T.tocsr() @ flows) @ block_indicator(columns)
    result.sort_indices()
    return result


def information(flows: csr_array) -> float:
    """Return the mutual information between row and column, times the total weight."""
    parts = flows.data, flows.sum(axis=1), flows.sum(axis=0), flows.sum()
    joint, rows, columns, total = (float(np.sum(xlogy(part, part))) for part in parts)
    return joint - rows - columns + total
