"""SIMD vectors of floats for kernels, with +, - and *, and operations on vectors of bit masks.

numba vectorizes a loop only if it can prove that its reads and writes do not alias, which it cannot
for offsets into one stack. LLVM maps these vectors to the processor's available registers.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from xplain_cli.data.columns import Floats

VECTOR_WIDTH = 16
_FLOAT32_MANTISSA_BITS, _FLOAT32_EXPONENT_BIAS = 23, 127


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        element_type = manager.lookup(numba_type.dtype).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(element_type, VECTOR_WIDTH))


def allocate_aligned(count: int, dtype: type) -> Floats:
    """Allocate zeros aligned to a cache line. Access across two lines takes twice as long."""
    buffer: Floats = np.zeros(count + 16, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + count]


def _get_vector_pointer(context: Any, builder: Any, numba_type: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(numba_type)(context, builder, array).data, [start])
    vector_type = ir.VectorType(context.get_data_type(numba_type.dtype), VECTOR_WIDTH)
    return builder.bitcast(first, vector_type.as_pointer())


def _fill_vector(builder: Any, scalar: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(scalar.type, VECTOR_WIDTH), None)
    first = builder.insert_element(zeros, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, zeros, ir.VectorType(ir.IntType(32), VECTOR_WIDTH)(None))


def _to_vector(context: Any, builder: Any, value: Any, numba_type: Any, dtype: Any) -> Any:
    if isinstance(numba_type, _VectorType):
        return value
    return _fill_vector(builder, context.cast(builder, value, numba_type, dtype))


@intrinsic
def load_vector(typing_context: Any, array: Any, start: Any) -> Any:
    """Load `VECTOR_WIDTH` values from `array` at the index `start`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, array, *values), align=4)

    return _VectorType(array.dtype)(array, types.intp), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    """Store `vector`, or a broadcast scalar, to `array` at the index `start`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _get_vector_pointer(context, builder, array, *values[:2])
        builder.store(
            _to_vector(context, builder, values[2], vector, array.dtype), address, align=4
        )

    return types.none(array, types.intp, vector), generate_code


@intrinsic
def fill_vector(typing_context: Any, array: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane, and the element type of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _to_vector(context, builder, values[1], scalar, array.dtype)

    return _VectorType(array.dtype)(array, scalar), generate_code


@intrinsic
def sum_vector(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`, added pairwise."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, count = values[0], VECTOR_WIDTH
        while count := count // 2:
            lanes = ir.VectorType(ir.IntType(32), count)
            halves = (lanes(list(range(start, start + count))) for start in (0, count))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in halves))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), generate_code


@intrinsic
def select_left(
    typing_context: Any, vector: Any, array: Any, start: Any, threshold_type: Any, missing_left: Any
) -> Any:
    """Keep the lanes of `vector` whose float64 `array` values go left, and zero the others."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        inputs = builder.load(_get_vector_pointer(context, builder, array, *values[1:3]), align=8)
        threshold = _fill_vector(builder, values[3])
        lanes, zeros = values[0], values[0].type(None)
        result = cgutils.alloca_once(builder, lanes.type)
        # Each branch applies its own mask. LLVM would narrow a shared one to bytes and widen it.
        with builder.if_else(values[4]) as (missing_goes_left, missing_goes_right):
            with missing_goes_left:
                right = builder.select(builder.fcmp_ordered(">", inputs, threshold), lanes, zeros)
                builder.store(builder.fsub(lanes, right), result)
            with missing_goes_right:
                left = builder.select(builder.fcmp_ordered("<=", inputs, threshold), lanes, zeros)
                builder.store(left, result)
        return builder.load(result)

    return vector(vector, array, types.intp, types.float64, types.boolean), generate_code


def _load_and(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first, second = (
        builder.load(_get_vector_pointer(context, builder, numba_type, array, values[3]), align=4)
        for numba_type, array in zip(signature.args[:2], values[:2], strict=True)
    )
    return builder.and_(first, second)


@intrinsic
def store_and(typing_context: Any, first: Any, second: Any, out: Any, start: Any) -> Any:
    """Store `first & second` to `out`, for `VECTOR_WIDTH` uint32 words from the index `start`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _get_vector_pointer(context, builder, out, *values[2:])
        builder.store(_load_and(context, builder, signature, values), address, align=4)

    return types.none(first, second, out, types.intp), generate_code


@intrinsic
def store_bit_lengths(typing_context: Any, first: Any, second: Any, out: Any, start: Any) -> Any:
    """Like `store_and`, but store each word's `int.bit_length` to the uint8 array `out`.

    No word of `first & second` may have more than one bit set. The length is then read from the
    exponent of the word as a float32, since only AVX-512 counts leading zeros in vectors.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = _load_and(context, builder, signature, values)
        floats = builder.sitofp(words, ir.VectorType(ir.FloatType(), VECTOR_WIDTH))
        float_bits = builder.bitcast(floats, words.type)
        bytes_type = ir.VectorType(ir.IntType(8), VECTOR_WIDTH)
        shifted = builder.lshr(float_bits, words.type(_FLOAT32_MANTISSA_BITS))
        subtract_saturating = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(bytes_type, [bytes_type] * 2),
            f"llvm.usub.sat.v{VECTOR_WIDTH}i8",
        )
        operands = [builder.trunc(shifted, bytes_type), bytes_type(_FLOAT32_EXPONENT_BIAS - 1)]
        address = _get_vector_pointer(context, builder, out, *values[2:])
        builder.store(builder.call(subtract_saturating, operands), address, align=1)

    return types.none(first, second, out, types.intp), generate_code


def _generate_partition(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Count the bits in the first two arrays' AND. Any further two receive the partition."""
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), VECTOR_WIDTH), None)
    suffix, vector_type = f"v{VECTOR_WIDTH}i32", zeros.type

    def call_intrinsic(name: str, return_type: Any, operand: Any) -> Any:
        function_type = ir.FunctionType(return_type, [vector_type])
        function = cgutils.get_or_insert_function(builder.module, function_type, f"{name}.{suffix}")
        return builder.call(function, [operand])

    counts = cgutils.alloca_once_value(builder, zeros)
    length = context.make_array(signature.args[0])(context, builder, values[0]).nitems
    bounds = (length.type(0), length, length.type(VECTOR_WIDTH))
    with cgutils.for_range_slice(builder, *bounds) as (start, _):
        first, second, *outputs = (
            _get_vector_pointer(context, builder, numba_type, array, start)
            for numba_type, array in zip(signature.args, values, strict=True)
        )
        words = builder.load(first, align=4)
        common = builder.and_(words, builder.load(second, align=4))
        for address, part in zip(outputs, (common, builder.xor(words, common)), strict=False):
            builder.store(part, address, align=4)
        bit_counts = call_intrinsic("llvm.ctpop", vector_type, common)
        builder.store(builder.add(builder.load(counts), bit_counts), counts)
    total = call_intrinsic("llvm.vector.reduce.add", ir.IntType(32), builder.load(counts))
    return builder.zext(total, ir.IntType(64))


@intrinsic
def count_common_bits(typing_context: Any, first: Any, second: Any) -> Any:
    """Count the bits of `first & second`: uint32 arrays of a multiple of `VECTOR_WIDTH` words."""
    return types.int64(first, second), _generate_partition


@intrinsic
def partition_bits(typing_context: Any, first: Any, second: Any, common: Any, rest: Any) -> Any:
    """Like `count_common_bits`, and store those bits in `common` and `first`'s others in `rest`."""
    return types.int64(first, second, common, rest), _generate_partition


@intrinsic
def count_bits(typing_context: Any, mask: Any) -> Any:
    """Return the population count of the 64-bit `mask`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), generate_code


def _define_operator(function: Any, instruction: str) -> None:
    @intrinsic
    def apply_operator(typing_context: Any, first: Any, second: Any) -> Any:
        vector = first if isinstance(first, _VectorType) else second

        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            operands = [_to_vector(context, builder, *pair, vector.dtype) for pair in pairs]
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return vector(first, second), generate_code

    @overload(function)
    def select_implementation(first, second):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (
            (lambda first, second: apply_operator(first, second))
            if isinstance(first, _VectorType) or isinstance(second, _VectorType)
            else None
        )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
