"""Compiles the CPU's own functions for a GPU, with the same arithmetic to the last bit."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.extending import is_jitted

from tfx_boost.trainer.gpu import team
from tfx_boost.trainer.gpu.compiling import SIMULATED, Kernel, device_function, gpu_kernel


@functools.cache
def port(function: Any, **replacements: Any) -> Any:
    """A CPU kernel or subroutine, with all that it calls, as a device function.

    `replacements` are device functions that stand in for the callees of their names.
    """
    original = function.py_func
    names = original.__globals__ | _REPLACEMENTS | replacements
    for name in set(original.__code__.co_names) - _REPLACEMENTS.keys() - replacements.keys():
        if is_jitted(names.get(name)):
            names[name] = port(names[name], **replacements)
    lines, first_line = inspect.getsourcelines(original)
    module = ast.increment_lineno(ast.parse("".join(lines)), first_line - 1)
    module = ast.fix_missing_locations(_RoundedProducts().visit(module))
    exec(compile(module, original.__code__.co_filename, "exec"), names)
    return device_function(names[original.__name__])


def specialize(template: Callable[..., None], function: Any) -> Kernel:
    """`template` as a kernel in which the global `_shared` is a CPU kernel's port.

    A closure would be plainer, but Numba cannot cache one that holds a function.
    """
    copy = FunctionType(template.__code__, template.__globals__ | {"_shared": port(function)})
    copy.__qualname__ = template.__name__ + function.__name__
    return gpu_kernel()(copy)


class _RoundedProducts(ast.NodeTransformer):
    """NVIDIA's compiler fuses a product into a sum, which rounds once where the CPU rounds twice.

    Numba has no option against that, so each product becomes a call that cannot be fused.
    """

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = []
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _product(node.left, node.right) if isinstance(node.op, ast.Mult) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Mult):
            return node
        factor = ast.parse(ast.unparse(node.target), mode="eval").body
        return ast.Assign([node.target], _product(factor, node.value))


def _product(left: ast.expr, right: ast.expr) -> ast.Call:
    return ast.Call(ast.Name("multiply", ast.Load()), [left, right], [])


def multiply(left: Any, right: Any) -> Any:
    """In a device function, a product that is rounded before it is used."""
    return left * right


def _choose_multiplication(left: Any, right: Any) -> Callable[..., Any]:
    if left == right == types.float32:
        return lambda left, right: libdevice.fmul_rn(left, right)
    if isinstance(left, types.Float) or isinstance(right, types.Float):
        return lambda left, right: libdevice.dmul_rn(np.float64(left), np.float64(right))
    return lambda left, right: left * right


_TEAM = ("each", "is_leader", "barrier", "add_to", "raise_to")
_REPLACEMENTS: dict[str, Any] = {
    "multiply": multiply,
    # CUDA's own treat NaN and a negative zero otherwise.
    "max": device_function(lambda one, other: other if other > one else one),
    "min": device_function(lambda one, other: other if other < one else one),
    "float32_bits": device_function(lambda value: np.float32(value).view(np.int32)),
    "float32_from_bits": device_function(lambda bits: np.int32(bits).view(np.float32)),
    "float64_bits": device_function(lambda value: np.float64(value).view(np.int64)),
    "float64_from_bits": device_function(lambda bits: np.int64(bits).view(np.float64)),
    **{name: getattr(team, name) for name in _TEAM},
}

if not SIMULATED:
    from numba.cuda import libdevice
    from numba.cuda.extending import overload

    overload(multiply, target="cuda", strict=False)(_choose_multiplication)
    _REPLACEMENTS.update(rint=libdevice.rint, ceil=libdevice.ceil)
