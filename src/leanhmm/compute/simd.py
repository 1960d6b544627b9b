"""A numba type for `WIDTH` floats held in vector registers, with its arithmetic.

Every operation takes packs, plain floats or a mixture, so one kernel source compiles both to vector code
and to scalar code. LLVM splits a pack over whatever registers the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Number = Any  # Inside a kernel: a pack or a float.
Truth = Any  # Inside a kernel: a mask or a bool.

_FEATURES = getattr(config, "CPU_FEATURES", None)
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# The matrix product keeps four packs of sums in registers: 16 of AVX-512's 32, or 8 of AVX2's 16.
WIDTH = 32 if "+avx512f" in _FEATURES else 8

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):
    def __init__(self, name: str, element: Any) -> None:
        super().__init__(name)
        self.bits = 1 if element is types.boolean else 64


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = ir.IntType(1) if vector.bits == 1 else _DOUBLE
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


_PACK, _MASK = _Vector("Pack", types.float64), _Vector("Mask", types.boolean)


def _like(value: Any, element: Any) -> Any:
    """Return the LLVM type with the shape of `value` and the given element."""
    return ir.VectorType(element, WIDTH) if isinstance(value.type, ir.VectorType) else element


def _repeat(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, WIDTH)(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, WIDTH)(None))


def _typed(build: Callable[..., Any], given: tuple[Any, ...], *, compares: bool = False) -> tuple[Any, Any]:
    """Return the signature and code of an elementwise operation, repeating scalars if any operand is a pack."""
    wide = any(isinstance(kind, _Vector) for kind in given)

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Number):
                value = context.cast(builder, value, kind, types.float64)
            operands.append(_repeat(builder, value) if wide and not isinstance(kind, _Vector) else value)
        return build(builder, *operands)

    result = (_MASK if wide else types.boolean) if compares else (_PACK if wide else types.float64)
    return result(*given), codegen


def _define_operator(symbols: list[Any], build: Callable[..., Any], *, compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        return (_MASK if compares else _PACK) if _PACK in (left, right) else None

    for symbol in symbols:
        type_callable(symbol)(lambda context: typer)
        for pair in (_PACK, _PACK), (_PACK, types.Number), (types.Number, _PACK):
            lower_builtin(symbol, *pair)(_typed(build, (_PACK,))[1])


_define_operator([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b))
_define_operator([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b))
_define_operator([operator.mul, operator.imul], lambda builder, a, b: builder.fmul(a, b))
_define_operator([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_define_operator([operator.gt], lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define_operator([operator.lt], lambda builder, a, b: builder.fcmp_ordered("<", a, b), compares=True)
_define_operator([operator.eq], lambda builder, a, b: builder.fcmp_ordered("==", a, b), compares=True)


def _call(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    suffix = f"v{WIDTH}f64" if isinstance(kind, ir.VectorType) else "f64"
    signature = ir.FunctionType(kind, [kind] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"{name}.{suffix}"), operands)


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function of kernels by its types and IR."""
    compiled: Callable[..., Any] = intrinsic(define)
    return compiled


@primitive
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the machine has it."""
    return _typed(lambda builder, *operands: _call(builder, "llvm.fmuladd", *operands), (a, b, c))


@primitive
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """a where the condition holds, b elsewhere."""
    return _typed(lambda builder, *operands: builder.select(*operands), (condition, a, b))


@primitive
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger value; b if either is NaN."""
    return _typed(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), (a, b))


@primitive
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller value; b if either is NaN."""
    return _typed(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), (a, b))


@primitive
def floor(_: Any, a: Any) -> Any:
    """Round down."""
    return _typed(lambda builder, a: _call(builder, "llvm.floor", a), (a,))


@primitive
def shift_bits(_: Any, a: Any, by: Any) -> Any:
    """Shift the bit pattern of each float left by a constant; right if that is negative."""
    if not isinstance(by, types.IntegerLiteral):
        return None

    def build(builder: Any, value: Any, _: Any) -> Any:
        bits = builder.bitcast(value, _like(value, _INT64))
        shift = builder.shl if by.literal_value > 0 else builder.lshr
        return builder.bitcast(shift(bits, bits.type(abs(by.literal_value))), value.type)

    return _typed(build, (a, by))


@primitive
def or_bits(_: Any, a: Any, b: Any) -> Any:
    """Combine the bit patterns of two floats."""

    def build(builder: Any, *values: Any) -> Any:
        bits = [builder.bitcast(value, _like(value, _INT64)) for value in values]
        return builder.bitcast(builder.or_(*bits), values[0].type)

    return _typed(build, (a, b))


@primitive
def has_flag(_: Any, marks: Any, flag: Any) -> Any:
    """Whether whole numbers have a bit in common."""

    def build(builder: Any, *values: Any) -> Any:
        common = builder.and_(*(builder.fptosi(value, _like(value, _INT32)) for value in values))
        return builder.icmp_signed("!=", common, common.type(0))

    return _typed(build, (marks, flag), compares=True)


@primitive
def anywhere(_: Any, condition: Any) -> Any:
    """Whether the condition holds in any lane."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(WIDTH if condition == _MASK else 1))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), codegen


@primitive
def lane_sum(_: Any, a: Any) -> Any:
    """The sum over lanes."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        if a != _PACK:
            return value
        while (half := value.type.count // 2) > 0:
            picks = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
        return builder.extract_element(value, _INT32(0))

    return types.float64(a), codegen


@primitive
def pack(_: Any, a: Any) -> Any:
    """A pack with `a` in every lane."""
    return _PACK(a), _typed(lambda builder, a: a, (_PACK,))[1]


def _address(context: Any, builder: Any, signature: Any, values: Any, offset: int) -> Any:
    """Return a pointer to `array[*index]`, with `offset` added to the last index."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    index = [
        context.cast(builder, value, index_kind, types.intp)
        for value, index_kind in zip(cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True)
    ]
    index[-1] = builder.add(index[-1], index[-1].type(offset))
    return cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=context.enable_boundscheck)


def _pack_address(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    _address(context, builder, signature, values, WIDTH - 1)  # Only for its bounds check, when those are on.
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH)
    return builder.bitcast(_address(context, builder, signature, values, 0), vector.as_pointer()), vector


@primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """The `WIDTH` values from `array[*index]` on. The array holds float64 or unsigned integers."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _pack_address(context, builder, signature, values)
        value = builder.load(address, typ=vector, align=1)
        return value if array.dtype == types.float64 else builder.uitofp(value, _like(value, _DOUBLE))

    return (_PACK(array, index), codegen) if array.layout == "C" else None


@primitive
def store(_: Any, array: Any, index: Any, a: Any) -> Any:
    """Write a pack from `array[*index]` on."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _pack_address(context, builder, signature, values)
        value = values[2] if array.dtype == types.float64 else builder.fptoui(values[2], vector)
        builder.store(value, address, align=1)
        return context.get_dummy_value()

    return (types.none(array, index, a), codegen) if array.layout == "C" and a == _PACK else None
