"""How kernels address their data, for many lanes or for one.

A *tile* has the axes (groups, states, WIDTH) and holds one number per state for groups x WIDTH samples.
A *vector* holds one number per state for one time step:

- wide, (states, WIDTH): WIDTH lanes advance together, and step t of a tile is its group t;
- narrow, (states,): there is one lane, and step t of a tile is its sample t.

Only a recursion cares which it is. Emissions and statistics treat a tile as a bag of samples.
"""

from typing import Any

import numpy as np
from numba.core import cgutils, types

from leanhmm.compute.arrays import Array, Floats
from leanhmm.compute.jit import implements
from leanhmm.compute.simd import WIDTH, Number, load, pack, primitive, store

unsigned: Any = np.uint64  # An unsigned index spares numba its test for negative ones.


def padded(size: int) -> int:
    """Round up to whole packs."""
    return -(-size // WIDTH) * WIDTH


def is_wide(vector: Any, *_: Any) -> bool:
    return bool(vector.ndim == 2)


def is_narrow(vector: Any, *_: Any) -> bool:
    return bool(vector.ndim == 1)


def get(vector: Array, state: int) -> Number:
    """Read one state's value in every lane."""
    raise NotImplementedError


def put(vector: Array, state: int, value: Number) -> None:
    """Write one state's value in every lane."""
    raise NotImplementedError


def constant(like: Floats, value: float) -> Number:
    """Return `value` in as many lanes as the vector `like` has."""
    raise NotImplementedError


@implements(get, is_wide)
def _get_wide(vector: Array, state: int) -> Number:
    return load(vector, (state, 0))


@implements(get, is_narrow)
def _get_narrow(vector: Array, state: int) -> Number:
    return vector[unsigned(state)]


@implements(put, is_wide)
def _put_wide(vector: Array, state: int, value: Number) -> None:
    store(vector, (state, 0), value)


@implements(put, is_narrow)
def _put_narrow(vector: Array, state: int, value: Number) -> None:
    vector[unsigned(state)] = value


@implements(constant, is_wide)
def _constant_wide(like: Floats, value: float) -> Number:
    return pack(value)


@implements(constant, is_narrow)
def _constant_narrow(like: Floats, value: float) -> Number:
    return value


@primitive
def step_of(_: Any, like: Any, tile: Any, step: Any) -> Any:
    """A view of one time step of a tile, as a vector of the same kind as `like`.

    Written in IR because, without reference counts, numba lets no ordinary function return a view.
    """
    view = tile.copy(ndim=like.ndim, layout="C" if is_wide(like) else "A")

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, result = (
            context.make_array(tile)(context, builder, values[1]),
            context.make_array(view)(context, builder),
        )
        time = context.cast(builder, values[2], step, types.intp)
        zero, width = time.type(0), time.type(WIDTH)
        index = [time, zero, zero] if is_wide(like) else [builder.udiv(time, width), zero, builder.urem(time, width)]
        first = cgutils.get_item_pointer(context, builder, tile, source, index, boundscheck=context.enable_boundscheck)
        size = tile.dtype.bitwidth // 8
        shape = [builder.extract_value(source.shape, 1), width][: like.ndim]
        strides = [time.type(WIDTH * size), time.type(size)][: like.ndim]
        context.populate_array(result, data=first, shape=shape, strides=strides, itemsize=time.type(size), meminfo=None)
        return result._getvalue()

    return view(like, tile, step), codegen


@primitive
def flat(_: Any, vector: Any) -> Any:
    """A one-dimensional view of a contiguous vector."""
    view = vector.copy(ndim=1)

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, result = (
            context.make_array(vector)(context, builder, values[0]),
            context.make_array(view)(context, builder),
        )
        shape, strides = [source.nitems], [source.itemsize]
        context.populate_array(
            result, data=source.data, shape=shape, strides=strides, itemsize=source.itemsize, meminfo=None
        )
        return result._getvalue()

    return (view(vector), codegen) if vector.layout == "C" else None
