"""A fixed-length vector type for numba.

numba keeps a running sum over an array in memory. As an LLVM vector, a whole feature row stays in
registers while its edges stream past, and LLVM maps any length onto the CPU at hand.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

I32 = ir.IntType(32)
CACHE_LINE = 64
literal_intrinsic = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        # Inside a loop, LLVM would keep each lane of any other length in a register of its own.
        self.lanes = 1 << (count - 1).bit_length()
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    """Pick lanes of `value`; a lane past its end reads as zero."""
    mask = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
    return builder.shuffle_vector(value, ir.Constant(value.type, None), mask)


def _padded(builder: Any, value: Any, lanes: list[int], vector: Vector) -> Any:
    """`_shuffle`, with zeros up to the length in which `vector` is held."""
    return _shuffle(builder, value, lanes + [value.type.count] * (vector.lanes - len(lanes)))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, vector.dtype)
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, I32(0))
    return _shuffle(builder, single, [0] * vector.lanes)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Pointer to `array[row, column]`, the first three arguments."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    at = [context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (1, 2)]
    return cgutils.get_item_pointer(context, builder, kind, array, at)


@literal_intrinsic
def load(_: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
    """`array[row, column : column + count]`."""
    vector = Vector(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _address(context, builder, signature, arguments)
        exact = ir.VectorType(context.get_value_type(vector.dtype), vector.count)
        found = builder.load(builder.bitcast(pointer, exact.as_pointer()), align=1)
        return _padded(builder, found, list(range(vector.count)), vector)

    return vector(array, row, column, count), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _address(context, builder, signature, arguments)
        exact = _shuffle(builder, arguments[3], list(range(value.count)))
        builder.store(exact, builder.bitcast(pointer, exact.type.as_pointer()), align=1)

    return types.void(array, row, column, value), generate


@literal_intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
    """Start fetching what `load` will read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, I32, I32, I32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        size = count.literal_value * array.dtype.bitwidth // 8
        straddled = [size - 1] if size % CACHE_LINE and CACHE_LINE % size else []
        for offset in [*range(0, size, CACHE_LINE), *straddled]:
            builder.call(fetch, [builder.gep(start, [I32(offset)]), I32(0), I32(3), I32(1)])

    return types.void(array, row, column, count), generate


@literal_intrinsic
def full(_: Any, like: Any, count: Any, value: Any) -> Any:
    """`count` copies of `value`, with the dtype of the array `like`."""
    vector = Vector(like.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[2], signature.args[2], vector)

    return vector(like, count, value), generate


@intrinsic
def lane(_: Any, vector: Any, position: Any) -> Any:
    return vector.dtype(vector, position), lambda context, builder, _, values: builder.extract_element(
        *values
    )


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    vector = chosen if isinstance(chosen, Vector) else other

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = [_broadcast(context, builder, arguments[k], signature.args[k], vector) for k in (1, 2)]
        return builder.select(arguments[0], *sides)

    return vector(mask, chosen, other), generate


@literal_intrinsic
def spread(_: Any, vector: Any, times: Any) -> Any:
    """Repeat each lane `times` times: one value per head becomes one per channel."""
    lanes = [k for k in range(vector.count) for _ in range(times.literal_value)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _padded(builder, arguments[0], lanes, signature.return_type)

    return Vector(vector.dtype, len(lanes))(vector, times), generate


@literal_intrinsic
def fold(_: Any, vector: Any, groups: Any) -> Any:
    """Sum each of `groups` equal runs of lanes: the reverse of `spread`."""
    count = groups.literal_value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, run = arguments[0], vector.count // count
        while run > 1:
            half = (run + 1) // 2
            cells = [(group * run, k) for group in range(count) for k in range(half)]
            low = [start + k for start, k in cells]
            high = [start + half + k if half + k < run else value.type.count for start, k in cells]
            value, run = builder.fadd(_shuffle(builder, value, low), _shuffle(builder, value, high)), half
        return _padded(builder, value, list(range(count)), signature.return_type)

    return Vector(vector.dtype, count)(vector, groups), generate


def _call(builder: Any, name: str, value: Any) -> Any:
    bits = 32 if value.type.element == ir.FloatType() else 64
    kind = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{value.type.count}f{bits}")
    return builder.call(function, [value])


@intrinsic
def log(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, _, values: _call(builder, "log", values[0])


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e^x for x <= 0. LLVM's own calls libm once a lane, so float32 gets 2^n × a Taylor series."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        if vector.dtype != types.float32:
            return _call(builder, "exp", x)
        fused, integers = ("contract",), ir.VectorType(I32, vector.lanes)

        def constant(value: float, kind: Any = x.type) -> Any:
            return ir.Constant(kind, [value] * vector.lanes)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=fused), c, flags=fused)

        # Weights below e^-60 vanish beside the largest, which is 1, and would slow sums as denormals.
        negligible = builder.fcmp_ordered("<", x, constant(-60.0))
        n = _call(builder, "rint", builder.fmul(x, constant(1.4426950408889634)))
        rest = multiply_add(n, constant(2.12194440e-4), multiply_add(n, constant(-0.693359375), x))
        series = constant(1 / 5040)
        for factorial in (720, 120, 24, 6, 2, 1, 1):
            series = multiply_add(series, rest, constant(1 / factorial))
        # Adding 2^23 leaves the biased exponent in the low bits, with no cast that NaN would poison.
        biased = builder.bitcast(builder.fadd(n, constant(2.0**23 + 127)), integers)
        power = builder.bitcast(builder.shl(biased, constant(23, integers)), x.type)
        return builder.select(negligible, constant(0.0), builder.fmul(series, power))

    return vector(vector), generate


def _define(operation: Callable[..., Any], emit: Callable[..., Any], compares: bool = False) -> None:
    """Give vectors a binary operator whose other side is a vector or a scalar."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(
                builder,
                *(_broadcast(context, builder, arguments[k], signature.args[k], vector) for k in (0, 1)),
            )

        return (Vector(types.boolean, vector.count) if compares else vector)(left, right), generate

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(operation)
    def choose(left: Any, right: Any) -> Any:
        return implementation if isinstance(left, Vector) or isinstance(right, Vector) else None


def _maximum(builder: Any, best: Any, new: Any) -> Any:
    """The larger lane; a NaN wins and stays, as in torch."""
    larger = builder.select(builder.fcmp_ordered(">", new, best), new, best)
    return builder.select(builder.fcmp_unordered("uno", new, new), new, larger)


def maximum(best: Any, new: Any) -> Any:
    raise NotImplementedError("only compiled code has vectors")


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), compares=True)
_define(maximum, _maximum)
