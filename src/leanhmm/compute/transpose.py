"""Transposed copies in registers. They move samples into lanes and results back out."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from leanhmm.compute.arrays import Array
from leanhmm.compute.jit import inline
from leanhmm.compute.layout import unsigned
from leanhmm.compute.simd import primitive

_SIDE = 8
_STRIP = 128  # Columns taken at a time, so that both sides stay in the first cache.


@primitive
def _turn_square(_: Any, source: Any, first: Any, stride: Any, out: Any, out_first: Any, out_stride: Any) -> Any:
    """`stride` may instead be a tuple with each row's offset."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(argument: int, row: int, column: int) -> Any:
            kind, (array, start, step) = signature.args[argument], values[argument : argument + 3]
            listed = isinstance(signature.args[argument + 2], types.UniTuple)
            offset = builder.extract_value(step, row) if listed else builder.mul(step, step.type(row))
            index = builder.add(builder.add(start, offset), start.type(column))
            array = context.make_array(kind)(context, builder, array)
            return cgutils.get_item_pointer(
                context, builder, kind, array, [index], boundscheck=context.enable_boundscheck
            )

        # Element by element, for any type and stride. LLVM merges neighbouring loads.
        vector, rows = ir.VectorType(context.get_value_type(out.dtype), _SIDE), []
        for row in range(_SIDE):
            rows.append(vector(ir.Undefined))
            for column in range(_SIDE):
                value = context.cast(builder, builder.load(address(0, row, column), align=1), source.dtype, out.dtype)
                rows[row] = builder.insert_element(rows[row], value, ir.IntType(32)(column))
        picks = ir.VectorType(ir.IntType(32), _SIDE)
        halves = [picks([half + k // 2 + k % 2 * _SIDE for k in range(_SIDE)]) for half in (0, _SIDE // 2)]
        for _ in range(3):  # Interleaving the two halves of the rows three times transposes them.
            rows = [builder.shuffle_vector(rows[k], rows[k + _SIDE // 2], half) for k in range(4) for half in halves]
        for row in range(_SIDE):
            address(3, row, _SIDE - 1)  # Only for its bounds check, when those are on.
            builder.store(rows[row], builder.bitcast(address(3, row, 0), vector.as_pointer()), align=1)
        return context.get_dummy_value()

    signature = types.none(
        source, types.intp, stride if isinstance(stride, types.UniTuple) else types.intp, out, types.intp, types.intp
    )
    return (signature, codegen) if out.layout == "C" else None


@inline
def turn(source: Array, first: int, stride: int, rows: int, columns: int, out: Array, start: int, step: int) -> None:
    """Set out[start + column * step + row] to source[first + row * stride + column]. Both arrays are flat."""
    whole_rows, whole_columns = rows - rows % _SIDE, columns - columns % _SIDE
    for strip in range(0, whole_columns, _STRIP):
        for row in range(0, whole_rows, _SIDE):
            for column in range(strip, min(strip + _STRIP, whole_columns), _SIDE):
                _turn_square(source, first + row * stride + column, stride, out, start + column * step + row, step)
    for row in range(whole_rows if whole_columns == columns else 0, rows):
        for column in range(whole_columns if row < whole_rows else 0, columns):
            out[unsigned(start + column * step + row)] = source[unsigned(first + row * stride + column)]


@inline
def turn_picked(table: Array, picks: Array, columns: int, out: Array, start: int) -> None:
    """Set out[start + column * len(picks) + row] to table[picks[row] + column]. The picks come in eights."""
    whole, step = columns - columns % _SIDE, len(picks)
    for strip in range(0, whole, _STRIP):
        for row in range(0, step, _SIDE):
            at = picks[row:]
            offsets = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
            for column in range(strip, min(strip + _STRIP, whole), _SIDE):
                _turn_square(table, column, offsets, out, start + column * step + row, step)
    for column in range(whole, columns):
        for row in range(step):
            out[unsigned(start + column * step + row)] = table[unsigned(picks[row] + column)]
