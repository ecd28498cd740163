"""Functions that make expressions. They bring their operands to one type, and fold constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from ..errors import ArgumentError, UnsupportedError
from ..ir import _core
from ..ir.expr import PrimExpr, floordiv
from .buffer import Buffer, BufferRegion, split_dtype
from .expr import BufferLoad, DataPointer, IntImm, IterVar, Shuffle, StringImm

# fmt: off
__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "address_of",
    "all",
    "any",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "call_cpacked",
    "call_extern",
    "call_intrin",
    "call_llvm_intrin",
    "call_llvm_pure_intrin",
    "call_packed",
    "call_pure_extern",
    "cast",
    "ceil",
    "ceildiv",
    "checked",
    "clz",
    "comm_reducer",
    "const",
    "copysign",
    "cos",
    "cosh",
    "div",
    "dma_copy",
    "dma_end_group",
    "dma_start_group",
    "dma_wait",
    "erf",
    "exp",
    "exp2",
    "exp10",
    "expm1",
    "fabs",
    "floor",
    "floordiv",
    "floormod",
    "fmod",
    "hypot",
    "if_then_else",
    "indexdiv",
    "indexmod",
    "infinity",
    "isfinite",
    "isinf",
    "isnan",
    "launch_kernel",
    "ldexp",
    "likely",
    "llvm_lookup_intrinsic_id",
    "log",
    "log1p",
    "log2",
    "log10",
    "max",
    "max_value",
    "mem_copy",
    "min",
    "min_value",
    "multiply",
    "nearbyint",
    "neg",
    "nextafter",
    "offset_of",
    "popcount",
    "pow",
    "power",
    "q_multiply_shift",
    "reduce_lanes",
    "reinterpret",
    "round",
    "rsqrt",
    "shift_left",
    "shift_right",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "subtract",
    "sum",
    "tan",
    "tanh",
    "tensor_argument",
    "trunc",
    "truncdiv",
    "truncmod",
    "tvm_access_ptr",
    "tvm_call_packed",
    "tvm_context_id",
    "tvm_stack_make_array",
    "tvm_static_handle",
    "tvm_storage_sync",
    "type_annotation",
    "vectorcombine",
    "vectorhigh",
    "vectorlow",
]
# fmt: on

_Op = _core.BinaryOp
_Extern = _core.ExternKind


def const(value: object, dtype: object = None, span: None = None) -> PrimExpr:
    """A constant. Without a type, an int is int32 (int64 if it needs that) and a float is float32."""
    return _core.constant(value, dtype)


def _binary(op: _core.BinaryOp) -> Callable[..., PrimExpr]:
    def function(a: object, b: object, span: None = None, *, dtype: object = None) -> PrimExpr:
        return _core.operate(op, a, b)

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"The operation `{op.name}` on `a` and `b`, which are first brought to one type."
    return function


def _math(name: str) -> Callable[..., PrimExpr]:
    def function(*args: object, span: None = None, dtype: object = None) -> PrimExpr:
        result = _core.math(name, *args)
        return result if dtype is None else result.astype(dtype)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The function `{name}`, of each lane. With `dtype`, the result is converted to that."
    return function


add, subtract, multiply = map(_binary, (_Op.add, _Op.sub, _Op.mul))
floormod, truncdiv, truncmod = map(_binary, (_Op.floormod, _Op.truncdiv, _Op.truncmod))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, (_Op.bitwise_and, _Op.bitwise_or, _Op.bitwise_xor))
shift_left, shift_right = map(_binary, (_Op.shift_left, _Op.shift_right))
indexdiv, indexmod = floordiv, floormod

bitwise_not, neg, abs, popcount, clz = map(_math, ("bitwise_not", "neg", "abs", "popcount", "clz"))
floor, ceil, trunc, round, nearbyint = map(_math, ("floor", "ceil", "trunc", "round", "nearbyint"))
exp, exp2, exp10, expm1 = map(_math, ("exp", "exp2", "exp10", "expm1"))
log, log2, log10, log1p = map(_math, ("log", "log2", "log10", "log1p"))
sqrt, rsqrt, pow, erf, sigmoid = map(_math, ("sqrt", "rsqrt", "pow", "erf", "sigmoid"))
sin, cos, tan, asin, acos, atan, atan2 = map(_math, ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_math, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
hypot, fmod, ldexp, copysign, nextafter = map(_math, ("hypot", "fmod", "ldexp", "copysign", "nextafter"))
isnan, isinf, isfinite = map(_math, ("isnan", "isinf", "isfinite"))
fabs, power = abs, pow


def div(a: object, b: object, span: None = None) -> PrimExpr:
    """The quotient of floats, or of integers rounded toward zero."""
    is_float = "float" in _core.dtype_of(a) + _core.dtype_of(b)
    return _core.operate(_Op.floordiv if is_float else _Op.truncdiv, a, b)


def ceildiv(lhs: object, rhs: object, span: None = None) -> PrimExpr:
    """The quotient by a positive `rhs`, rounded up."""
    return floordiv(add(lhs, subtract(rhs, 1)), rhs)


def _fold(op: _core.BinaryOp, args: tuple[Any, ...]) -> PrimExpr:
    values = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    if not values:
        raise ArgumentError("expected at least one operand")
    return _core.as_expr(reduce(lambda a, b: _core.operate(op, a, b), values))


def _extreme(op: _core.BinaryOp, args: tuple[Any, ...], reduction: dict[str, Any]) -> Any:
    if "axis" in reduction or (len(args) == 2 and _is_reduce_axis(args[1])):
        return _te(op.name)(*args, **reduction)
    return _fold(op, args)


def _is_reduce_axis(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "iter_type", None) == IterVar.CommReduce


def _te(name: str) -> Any:
    from importlib import import_module

    return getattr(import_module("..te", __package__), name)


def min(*args: object, **reduction: Any) -> Any:
    """The least of the operands, or with `axis=`, the reduction `te.min`."""
    return _extreme(_Op.min, args, reduction)


def max(*args: object, **reduction: Any) -> Any:
    """The greatest of the operands, or with `axis=`, the reduction `te.max`."""
    return _extreme(_Op.max, args, reduction)


def sum(*args: object, **reduction: Any) -> Any:
    """The reduction `te.sum`."""
    return _te("sum")(*args, **reduction)


def comm_reducer(*args: object, **kwargs: object) -> Any:
    """The same as `te.comm_reducer`."""
    return _te("comm_reducer")(*args, **kwargs)


def all(*args: object, span: None = None) -> PrimExpr:
    """Whether every condition holds. Each is evaluated."""
    return _fold(_Op.bitwise_and, tuple(_core.convert("bool", a) if _is_scalar(a) else a for a in args))


def any(*args: object, span: None = None) -> PrimExpr:
    """Whether some condition holds. Each is evaluated."""
    return _fold(_Op.bitwise_or, tuple(_core.convert("bool", a) if _is_scalar(a) else a for a in args))


def _is_scalar(value: object) -> bool:
    return not isinstance(value, list | tuple) and split_dtype(_core.dtype_of(value))[1] == 1


def if_then_else(cond: object, t: object, f: object, span: None = None, *, dtype: object = None) -> PrimExpr:
    """`t` if `cond` holds, and otherwise `f`. Only the chosen side is evaluated."""
    return _core.choose(cond, t, f, True)


def likely(cond: object, span: None = None, *, dtype: object = None) -> PrimExpr:
    """`cond` itself: `LoopPartition` considers every condition, so it needs no hint."""
    return _core.as_expr(cond)


def cast(value: object, dtype: object, span: None = None) -> PrimExpr:
    """`value`, converted to `dtype`."""
    return _core.convert(dtype, value)


def reinterpret(*args: object, dtype: object = None, value: object = None, span: None = None) -> PrimExpr:
    """`reinterpret(dtype, value)`: the bytes of `value` as a `dtype` of the same size."""
    given = [part for part in (dtype, *args, value) if part is not None]
    if len(given) != 2:
        raise ArgumentError(f"reinterpret takes a type and a value, got {len(given)} arguments")
    return PrimExpr._make("Reinterpret", given[0], _core.as_data(given[1]))


def _limit(dtype: object, sign: int) -> PrimExpr:
    name = split_dtype(dtype)[0]
    floats = {"float16": (11, 16), "bfloat16": (8, 128), "float32": (24, 128), "float64": (53, 1024)}
    if name in floats:
        digits, exponent = floats[name]
        return const(sign * math.ldexp(1 - 2.0**-digits, exponent), dtype)
    bits = 1 if name == "bool" else int(name.lstrip("uint") if name != "handle" else 64)
    low = -(1 << bits - 1) if name.startswith("int") else 0
    return const(low if sign < 0 else low + (1 << bits) - 1, dtype)


def min_value(dtype: object, span: None = None) -> PrimExpr:
    """The least finite value of the type."""
    return _limit(dtype, -1)


def max_value(dtype: object, span: None = None) -> PrimExpr:
    """The greatest finite value of the type."""
    return _limit(dtype, 1)


def infinity(dtype: object, span: None = None) -> PrimExpr:
    return const(math.inf, dtype)


def q_multiply_shift(x: object, y: object, q: object, s: object) -> PrimExpr:
    """`x * y * 2**(s - q)`, rounded to the nearest int32, with halves rounded up."""
    shift = cast(subtract(q, s), "int64")
    product = cast(x, "int64") * cast(y, "int64")
    return cast((product + (const(1, "int64") << shift - 1)) >> shift, "int32")


def _lanes(vector: object) -> int:
    return split_dtype(_core.dtype_of(vector))[1]


def vectorlow(dtype: object, vec: object) -> PrimExpr:
    """The first half of the lanes."""
    return Shuffle([vec], range(_lanes(vec) // 2))


def vectorhigh(dtype: object, vec: object) -> PrimExpr:
    """The second half of the lanes."""
    return Shuffle([vec], range(_lanes(vec) // 2, _lanes(vec)))


def vectorcombine(dtype: object, vec1: object, vec2: object) -> PrimExpr:
    """The lanes of both vectors."""
    return Shuffle([vec1, vec2], range(_lanes(vec1) + _lanes(vec2)))


def reduce_lanes(op: str, value: object) -> PrimExpr:
    """Combines the lanes of a vector by "add", "mul", "min", "max", "bitwise_and" or "bitwise_or"."""
    return PrimExpr._make("ReduceLanes", _Op.__members__.get(_text(op), op), value)


def checked(value: object, extent: object, message: str) -> PrimExpr:
    """The index `value`, counted from the end if it is negative. Outside `extent`, the function fails."""
    return PrimExpr._make("Checked", _core.as_index(value), _core.as_index(extent), message)


def _text(value: object) -> str:
    return value.value if isinstance(value, StringImm) else str(value)


def _buffer_of(data: object) -> Buffer:
    if isinstance(data, Buffer):
        return data
    if not isinstance(data, DataPointer):
        raise ArgumentError(f"expected a buffer or its `data`, got {data!r}")
    return data.buffer


def offset_of(buffer: object, *indices: object) -> PrimExpr:
    """How many elements past the buffer's address an element lies, in the layout that lowering gives it."""
    return PrimExpr._make("Offset", _buffer_of(buffer), _core.as_indices(indices))


def address_of(obj: object, span: None = None, *, dtype: object = None) -> PrimExpr:
    """The address of the element `A[i]`, or of the first element of a buffer or a region."""
    if isinstance(obj, Buffer):
        obj = obj.vload([0] * len(obj.shape))
    elif isinstance(obj, BufferRegion):
        obj = obj.buffer.vload([part.min for part in obj.region])
    if not isinstance(obj, BufferLoad):
        raise ArgumentError(f"only an element of a buffer has an address, got {obj!r}")
    first = [getattr(index, "base", index) for index in obj.indices]
    return PrimExpr._make("Address", obj.buffer, offset_of(obj.buffer, *first), 1)


def type_annotation(dtype: object) -> PrimExpr:
    """Stands for a type, as the first argument of `tvm_access_ptr`."""
    return call_pure_extern(dtype, "type_annotation")


def tvm_access_ptr(
    ptype: object, data: object, offset: object, extent: object, rw_mask: Any, *, dtype: object = None
) -> PrimExpr:
    """The address `offset` elements of the type `ptype` past `data`."""
    buffer = _buffer_of(data)
    if getattr(ptype, "dtype", ptype) == buffer.dtype and int(rw_mask) in (1, 2, 3):
        return buffer._address(_core.as_index(offset), _core.as_index(extent), _core.Permission(int(rw_mask)))
    typed = Buffer([extent], getattr(ptype, "dtype", ptype), data=buffer.data)
    return typed.access_ptr(int(rw_mask), offset=offset, extent=extent)


def _call(
    dtype: object, callee: _core.ExternKind, name: object, args: Any, is_pure: bool = False
) -> PrimExpr:
    def argument(value: Any) -> PrimExpr:
        if not isinstance(value, PrimExpr) and hasattr(value, "asobject"):
            value = value.asobject()
        if isinstance(value, Buffer):
            return tensor_argument(value) if callee == _Extern.packed else value.access_ptr("rw")
        if callee == _Extern.packed and type(value) is float:
            return const(value, "float64")
        return _core.as_data(value) if callee in (_Extern.c, _Extern.llvm) else _core.as_expr(value)

    result = "int32" if dtype in ("", "void") else dtype
    return PrimExpr._make("Extern", result, callee, name, [argument(arg) for arg in args], is_pure)


def tensor_argument(buffer: Buffer) -> PrimExpr:
    """The whole buffer, as a tensor in the arguments of a packed call."""
    layout = getattr(buffer, "_layout", buffer)
    if _core.fields(layout)[0] != _core.fields(buffer)[0]:
        raise UnsupportedError(
            f"{buffer.name} has another type than the buffer behind it, so it is no tensor"
        )
    return tvm_stack_make_array(buffer.access_ptr("rw"), *layout.shape, *_core.strides_of(layout))


def call_extern(*args: Any, dtype: object = None, span: None = None) -> PrimExpr:
    """`call_extern(dtype, name, *args)`: calls a C function. No pass drops, repeats or reorders the call."""
    dtype, name, *rest = args if dtype is None else (dtype, *args)
    return _call(dtype, _Extern.c, name, rest)


def call_pure_extern(*args: Any, dtype: object = None, span: None = None) -> PrimExpr:
    """Like `call_extern`, for a function that only computes its result."""
    dtype, name, *rest = args if dtype is None else (dtype, *args)
    return _call(dtype, _Extern.c, name, rest, True)


def _call_llvm(args: tuple[Any, ...], dtype: object, is_pure: bool) -> PrimExpr:
    dtype, name, *rest = args if dtype is None else (dtype, *args)
    # TVM puts the number of operands that select the intrinsic's overload first.
    first = rest[0] if rest else None
    if isinstance(first, int) or (
        isinstance(first, IntImm) and (first.dtype == "uint32" or _core.is_index(first))
    ):
        rest = rest[1:] if 0 <= int(first) < len(rest) else rest
    return _call(dtype, _Extern.llvm, name, rest, is_pure)


def call_llvm_intrin(*args: Any, dtype: object = None, span: None = None) -> PrimExpr:
    """`call_llvm_intrin(dtype, name, count, *args)`: calls an LLVM intrinsic. `count` may be left out."""
    return _call_llvm(args, dtype, False)


def call_llvm_pure_intrin(*args: Any, dtype: object = None, span: None = None) -> PrimExpr:
    """Like `call_llvm_intrin`, for an intrinsic that only computes its result."""
    return _call_llvm(args, dtype, True)


def llvm_lookup_intrinsic_id(name: str) -> str:
    """Intrinsics go by their names, so this gives `name` back."""
    return name


def call_packed(name: object, *args: object, dtype: object = "int32", span: None = None) -> PrimExpr:
    """Calls the function that is registered as `name` when the call is made. A buffer arrives as a tensor."""
    return _call(dtype, _Extern.packed, name, args)


tvm_call_packed = call_cpacked = call_packed


def _copy_call(name: str, *args: object) -> PrimExpr:
    return call_packed(f"device_api.hexagon.{name}", *args)


def mem_copy(dst: object, src: object, size: object, *, dtype: object = None) -> PrimExpr:
    """Copies `size` bytes from one address to another, on any target."""
    return _copy_call("mem_copy", dst, src, size)


def dma_copy(
    queue: object, dst: object, src: object, size: object, bypass_cache: object = 0, *, dtype: object = None
) -> PrimExpr:
    """Starts such a copy. On Hexagon it goes on until `dma_wait`. Outside a group, it is one by itself."""
    return _copy_call("dma_copy", queue, dst, src, size, bypass_cache)


def dma_wait(queue: object, inflight: object = 0, *, dtype: object = None) -> PrimExpr:
    """Waits until at most the latest `inflight` groups of a queue are unfinished."""
    return _copy_call("dma_wait", queue, inflight)


def dma_start_group(queue: object, *, dtype: object = None) -> PrimExpr:
    return _copy_call("dma_start_group", queue)


def dma_end_group(queue: object, *, dtype: object = None) -> PrimExpr:
    return _copy_call("dma_end_group", queue)


def tvm_stack_make_array(*args: object, dtype: object = None) -> PrimExpr:
    """A tensor for a packed call, from an address, its dimensions and as many strides."""
    return _call("handle", _Extern.tensor, "", args, True)


def tvm_static_handle(*, dtype: object = None) -> PrimExpr:
    """The address of a pointer, null at first, that lives as long as the loaded code."""
    return _call("handle", _Extern.static_handle, "", [])


def launch_kernel(name: object, *args: object) -> PrimExpr:
    """Runs a device kernel. The arguments are six thread extents, its buffers' addresses, and its scalars."""
    return _call("int32", _Extern.launch, name, args)


def tvm_storage_sync(storage_scope: str, *, dtype: object = None) -> PrimExpr:
    """Evaluated as a statement, a barrier for the threads that share memory of the scope."""
    return call_extern("int32", "tvm_storage_sync", storage_scope)


def tvm_context_id(*, dtype: object = None) -> PrimExpr:
    """The number of the virtual thread. `InjectVirtualThread` puts its value in."""
    return call_pure_extern("int32", "tvm_context_id")


def call_intrin(dtype: object, func_name: str, *args: Any, span: None = None) -> PrimExpr:
    """Calls the function of this module that is named "tir.<name>", and converts its result to `dtype`."""
    name = _text(func_name).removeprefix("tir.")
    function = globals().get(name)
    if name.startswith("_") or not callable(function) or isinstance(function, type):
        raise ArgumentError(f"there is no intrinsic {func_name!r}; to call a C function, use call_extern")
    if name in ("call_extern", "call_pure_extern", "tvm_call_packed") or name.startswith("call_llvm"):
        return _core.as_expr(function(*args, dtype=dtype))
    if name in ("reinterpret", "type_annotation") or name.startswith("vector"):
        return _core.as_expr(function(dtype, *args))
    if name == "mem_copy" or name.startswith("dma_"):  # Programs give these the type "handle".
        return _core.as_expr(function(*args))
    return _core.as_expr(function(*args)).astype(dtype)
