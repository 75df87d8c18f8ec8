"""Hands a named tuple to subroutines by its address.

Numba copies a tuple at each use, and passes seven words for each array in it. With twenty arrays,
such calls take a fifth of the time on a small table.
"""

from typing import Any

from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from tfx_boost.runtime.jit import intrinsic


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"reference({target})")


@extending.register_model(_Reference)
class _Pointer(extending.models.PrimitiveModel):
    def __init__(self, models: Any, kind: _Reference) -> None:
        super().__init__(models, kind, cgutils.voidptr_t)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        return kind.target[kind.target.fields.index(name)]


@extending.lower_getattr_generic(_Reference)
def _read(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    whole = builder.bitcast(address, context.get_value_type(kind.target).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, whole, 0, kind.target.fields.index(name)))


@intrinsic
def by_reference(typing_context: Any, fields: Any) -> Any:
    """Its fields are read as the tuple's, until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)

    return _Reference(fields)(fields), generate
