"""How kernels are compiled, and the machine instructions that Numba does not offer."""

import contextlib
import functools
import gc
import math
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numpy.typing import DTypeLike

intrinsic: Any = extending.intrinsic  # Its stubs count the typing context as an argument.

# Kernels allocate nothing, so they can do without reference counts and their atomic updates.
# `_nrt` is private: a test pins it, and pyproject.toml bounds Numba.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_SUBROUTINE_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_CACHE_LINE = 64


def kernel(function: Callable[..., Any], also: Path | None = None, **options: Any) -> Any:
    """Compile a function that Python calls. It may call into its own folder, and `also` another."""
    own = Path(function.__code__.co_filename).parent
    function.__qualname__ += fingerprint(own, also or own)
    compiled = njit(cache=True, nogil=True, **_OPTIONS, **options)(function)
    compiled.compile = _collector_paused()(compiled.compile)
    return compiled


@functools.cache
def fingerprint(*folders: Path) -> str:
    """Numba's cache watches only a kernel's own file, so its name vouches for the others."""
    paths = {path for folder in folders for path in folder.glob("*.py")}
    paths |= {Path(__file__).with_name(name) for name in ("jit.py", "team.py", "references.py")}
    return f"_{zlib.crc32(b''.join(path.read_bytes() for path in sorted(paths))):08x}"


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Python's garbage collector finds little during compilation, and takes a tenth of its time."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return njit(**_SUBROUTINE_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Like `subroutine`, but compiled only as part of its caller.

    A subroutine is compiled anew for each constant argument, and takes all its callees through
    LLVM once more.
    """
    return njit(inline="always", **_OPTIONS)(function)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """They start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


yield_core = types.ExternalFunction("sched_yield", types.int32())


def _on_entry(signature: Any, instruct: Callable[..., Any]) -> Any:
    """An intrinsic of an array, an index and more. `instruct` gets the entry's address for them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        return instruct(builder, builder.gep(array.data, [arguments[1]]), *arguments[2:])

    return signature, generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]` into the cache."""

    def instruct(builder: Any, address: Any) -> None:
        int32, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.bitcast(address, pointer), int32(0), int32(3), int32(1)])

    return _on_entry(types.void(array, types.int64), instruct)


@intrinsic
def add_halves(typing_context: Any, array: Any, index: Any, pair: Any) -> Any:
    """Add the two int32 halves of `pair` to `array[index]` and `array[index + 1]` at once."""

    def instruct(builder: Any, address: Any, pair: Any) -> None:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2) for bits in (32, 64))
        address = builder.bitcast(address, wide.as_pointer())
        halves = builder.sext(builder.bitcast(pair, narrow), wide)
        builder.store(builder.add(builder.load(address, align=8), halves), address, align=8)

    return _on_entry(types.void(array, types.int64, types.int64), instruct)


@intrinsic
def atomic_load(typing_context: Any, array: Any, index: Any) -> Any:
    signature = types.int64(array, types.int64)
    return _on_entry(signature, lambda builder, at: builder.load_atomic(at, "seq_cst", 8))


@intrinsic
def atomic_add(typing_context: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to `array[index]`, and return what it held before."""
    signature = types.int64(array, types.int64, types.int64)
    return _on_entry(signature, lambda builder, at, n: builder.atomic_rmw("add", at, n, "seq_cst"))


@intrinsic
def atomic_replace(typing_context: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Set `array[index]` to `new` if it holds `old`, and return whether it did."""

    def instruct(builder: Any, address: Any, old: Any, new: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(address, old, new, "seq_cst"), 1)

    return _on_entry(types.boolean(array, types.int64, types.int64, types.int64), instruct)


@intrinsic
def trailing_zeros(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


BLOCK = 16


@intrinsic
def count_below(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """How many of the `BLOCK` floats from `array[index]` on are less than `value`."""
    width, int32 = 256 // array.dtype.bitwidth, ir.IntType(32)

    def instruct(builder: Any, address: Any, value: Any) -> Any:
        kind, count = ir.VectorType(value.type, width), ir.IntType(64)(0)
        first = builder.insert_element(kind(None), value, int32(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(int32, width)(None))
        # A register at a time: joining their masks in order would take slow shuffles.
        for start in range(0, BLOCK, width):
            part = builder.bitcast(builder.gep(address, [int32(start)]), kind.as_pointer())
            is_below = builder.fcmp_ordered("<", builder.load(part, align=4), repeated)
            bits = builder.zext(builder.bitcast(is_below, ir.IntType(width)), count.type)
            count = builder.add(count, builder.ctpop(bits))
        return count

    return _on_entry(types.int64(array, types.int64, array.dtype), instruct)


def _reinterpreter(source: Any, target: Any) -> Any:
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    reinterpret.__name__ = f"{source}_as_{target}"
    return intrinsic(reinterpret)


float32_bits = _reinterpreter(types.float32, types.int32)
float32_from_bits = _reinterpreter(types.int32, types.float32)
float64_bits = _reinterpreter(types.float64, types.int64)
float64_from_bits = _reinterpreter(types.int64, types.float64)


@subroutine
def splitmix64(key: int, counter: int) -> np.int64:
    """The `counter`-th number of SplitMix64's stream from `key`, cut to 53 bits."""
    state = np.uint64(np.int64(key)) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((state ^ state >> np.uint64(31)) >> np.uint64(11))


_EXP_LIMIT = 60.0
"""Keeps Hessians and their products within the range of float32."""
_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12))


@subroutine
def exp(x: float) -> float:
    """e to the `x`, to 1e-8. Unlike libm's it is vectorised, and the same on every machine."""
    rest, power_of_2 = _reduced(x)
    square, c = rest * rest, _TAYLOR  # Estrin's scheme has shorter chains than Horner's.
    low = c[0] + c[1] * rest + square * (c[2] + c[3] * rest)
    series = low + square * square * (c[4] + c[5] * rest + square * (c[6] + c[7] * rest))
    return series * power_of_2


@subroutine
def precise_exp(x: float) -> float:
    """Like `exp`, to 1e-14."""
    (rest, power_of_2), series = _reduced(x), 0.0
    for power in range(len(_TAYLOR) - 1, -1, -1):
        series = series * rest + _TAYLOR[power]
    return series * power_of_2


@inlined
def _reduced(x: float) -> tuple[float, float]:
    x = x if x < _EXP_LIMIT else _EXP_LIMIT
    x = x if x > -_EXP_LIMIT else -_EXP_LIMIT
    # Adding the rounder leaves the nearest integer in the low bits of the mantissa.
    shifted = x * (1 / _LOG_2) + _ROUNDER
    power_of_2 = float64_from_bits((float64_bits(shifted) + 1023) << 52)
    return x - (shifted - _ROUNDER) * _LOG_2, power_of_2
