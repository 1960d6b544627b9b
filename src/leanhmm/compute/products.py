"""Small matrix products. They would not repay a call of BLAS, whose threads would also compete with ours."""

from leanhmm.compute.arrays import Floats
from leanhmm.compute.jit import inline
from leanhmm.compute.simd import WIDTH, fma, lane_sum, load, pack, store


@inline
def multiply(left: Floats, right: Floats, out: Floats, adding: bool) -> None:
    """Set `out` to left @ right, or add that to it. Four rows at a time share each load from `right`."""
    rows, zero = len(left), pack(0.0)
    for column in range(0, right.shape[1], WIDTH):
        for row in range(0, rows - 3, 4):
            a = b = c = d = zero
            if adding:
                a, b = load(out, (row, column)), load(out, (row + 1, column))
                c, d = load(out, (row + 2, column)), load(out, (row + 3, column))
            for k in range(len(right)):
                shared = load(right, (k, column))
                a, b = fma(shared, left[row, k], a), fma(shared, left[row + 1, k], b)
                c, d = fma(shared, left[row + 2, k], c), fma(shared, left[row + 3, k], d)
            store(out, (row, column), a)
            store(out, (row + 1, column), b)
            store(out, (row + 2, column), c)
            store(out, (row + 3, column), d)
        for row in range(rows - rows % 4, rows):
            a = load(out, (row, column)) if adding else zero
            for k in range(len(right)):
                a = fma(load(right, (k, column)), left[row, k], a)
            store(out, (row, column), a)


@inline
def add_inner_products(before: Floats, after: Floats, total: Floats, lower: bool) -> None:
    """Add the sum over two tiles' samples of before[i] * after[j] to `total`, which needs a spare row and column.

    With `lower`, what lies above the diagonal may be skipped.
    """
    rows, columns = before.shape[1], after.shape[1]
    chunk = max(256 // columns, 16)
    for first in range(0, len(before), chunk):
        for i in range(0, rows, 2):
            for j in range(0, i + 1 if lower else columns, 2):
                next_i, next_j = min(i + 1, rows - 1), min(j + 1, columns - 1)
                a = b = c = d = pack(0.0)
                for group in range(first, min(first + chunk, len(before))):
                    left, right = load(after, (group, j, 0)), load(after, (group, next_j, 0))
                    weight = load(before, (group, i, 0))
                    a, b = fma(weight, left, a), fma(weight, right, b)
                    weight = load(before, (group, next_i, 0))
                    c, d = fma(weight, left, c), fma(weight, right, d)
                total[i, j] += lane_sum(a)
                total[i, j + 1] += lane_sum(b)
                total[i + 1, j] += lane_sum(c)
                total[i + 1, j + 1] += lane_sum(d)
