"""ONNX's operators as Python expressions, so that arithmetic is shared with NumPy's arrays."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML, CONTRIB = "ai.onnx.ml", "com.microsoft"
OPSETS = {"": 20, ML: 5, CONTRIB: 1}
IR_VERSION = 10
TEXT = object


class Graph:
    """Collects nodes. Those that no output needs are left out in the end."""

    def __init__(self, inputs: Mapping[str, type]) -> None:
        """Each input has one value for each row."""
        self.inputs = {name: Tensor(self, name, dtype) for name, dtype in inputs.items()}
        self._nodes: list[onnx.NodeProto] = []
        self._names = (name for n in itertools.count() if (name := f"_{n}") not in inputs)

    def add(
        self, kind: str, inputs: Sequence[Any], dtypes: Sequence[type], **attributes: Any
    ) -> list["Tensor"]:
        """A node with an output for each of `dtypes`. An input may be a constant, or None."""
        names = ["" if it is None else self.tensor(it).name for it in inputs]
        outputs = [self._new(dtype) for dtype in dtypes]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        self._nodes.append(helper.make_node(kind, names, [it.name for it in outputs], **attributes))
        return outputs

    def tensor(self, value: Any, dtype: type | None = None) -> "Tensor":
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, dtype)
        dtype = TEXT if array.dtype.kind in "OU" else array.dtype.type
        return self.add("Constant", [], [dtype], value=array.astype(dtype))[0]

    def cond(
        self, condition: "Tensor", then: Callable[[], "Tensor"], otherwise: "Tensor"
    ) -> "Tensor":
        (result,) = self.add(
            "If",
            [condition],
            [otherwise.dtype],
            then_branch=self._subgraph([], lambda: [then()]),
            else_branch=self._subgraph([], lambda: [otherwise]),
        )
        return result

    def fold(
        self, count: "Tensor", step: Callable[..., Sequence["Tensor"]], *state: "Tensor"
    ) -> list["Tensor"]:
        """`step` takes its index and the state, and gives the next state."""
        body = self._body(step, [self._new(it.dtype) for it in state])
        return self.add("Loop", [count, True, *state], [it.dtype for it in state], body=body)

    def repeat(
        self, count: "Tensor", step: Callable[["Tensor"], "Tensor"], shape: Sequence[int]
    ) -> "Tensor":
        """What `step` gives for each index, stacked as float64.

        Texts must not be stacked so: ONNX Runtime would copy them as bytes, and crash.
        """
        body = self._body(lambda index: [step(index).cast(np.float64)], [])
        body.output[1].type.CopyFrom(helper.make_tensor_type_proto(_code_of(np.float64), shape))
        return self.add("Loop", [count, True], [np.float64], body=body)[0]

    def model(self, outputs: Mapping[str, tuple["Tensor", Sequence[int]]]) -> onnx.ModelProto:
        """Each output comes with its shape in one row."""
        described = []
        for name, (tensor, shape) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
            described.append(Tensor(self, name, tensor.dtype).described(["rows", *shape]))
        inputs = [it.described(["rows"]) for it in self.inputs.values()]
        graph = self._pruned(inputs, described)
        domains = {node.domain for node in _all_nodes(graph.node)}
        opsets = [helper.make_opsetid(*it) for it in OPSETS.items() if it[0] in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _new(self, dtype: type) -> "Tensor":
        return Tensor(self, next(self._names), dtype)

    def _body(
        self, step: Callable[..., Sequence["Tensor"]], state: list["Tensor"]
    ) -> onnx.GraphProto:
        index, goes_on = self._new(np.int64), self._new(np.bool_)
        inputs = [index.described([]), goes_on.described([]), *(it.described() for it in state)]
        return self._subgraph(inputs, lambda: [goes_on, *step(index, *state)])

    def _subgraph(
        self, inputs: list[onnx.ValueInfoProto], build: Callable[[], Sequence["Tensor"]]
    ) -> onnx.GraphProto:
        outer, self._nodes = self._nodes, []
        graph = self._pruned(inputs, [it.op("Identity").described() for it in build()])
        self._nodes = outer
        return graph

    def _pruned(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        needed, kept = {it.name for it in outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                kept.append(node)
                needed.update(name for it in _all_nodes([node]) for name in it.input)
        # ONNX's own tools cannot infer what ONNX Runtime's Tokenizer gives.
        tokens = [Tensor(self, it.output[0], TEXT) for it in kept if it.op_type == "Tokenizer"]
        known = [it.described([None, None]) for it in tokens]
        return helper.make_graph(kept[::-1], next(self._names), inputs, outputs, value_info=known)


def _all_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g.node)


def _binary(kind: str, dtype: type | None = None) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: self.op(kind, self.like(other), dtype=dtype)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A constant beside one takes its type. `+` also joins texts."""

    graph: Graph
    name: str
    dtype: type

    def op(self, kind: str, *others: Any, dtype: type | None = None, **attributes: Any) -> "Tensor":
        return self.graph.add(kind, [self, *others], [dtype or self.dtype], **attributes)[0]

    def like(self, value: Any) -> "Tensor":
        return self.graph.tensor(value, self.dtype)

    def described(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, _code_of(self.dtype), shape)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("StringConcat" if self.dtype is TEXT else "Add", self.like(other))

    def __radd__(self, other: Any) -> "Tensor":
        return self.like(other) + self

    def __rsub__(self, other: Any) -> "Tensor":
        return self.like(other) - self

    def __floordiv__(self, other: Any) -> "Tensor":
        # Div rounds integers towards zero.
        return (self - self % other) / other

    def __invert__(self) -> "Tensor":
        return self.op("Not")

    def __getitem__(self, parts: slice | tuple[slice, slice]) -> "Tensor":
        """Slices one axis. The ends are numbers, or tensors of shape (1,)."""
        axis, part = (1, parts[1]) if isinstance(parts, tuple) else (0, parts)
        ends = [part.start or 0, np.iinfo(np.int64).max if part.stop is None else part.stop]
        start, stop = (it if isinstance(it, Tensor) else [it] for it in ends)
        return self.op("Slice", start, stop, [axis], [part.step or 1])

    __sub__, __truediv__, __mod__ = _binary("Sub"), _binary("Div"), _binary("Mod")
    __mul__ = __rmul__ = _binary("Mul")
    __and__, __or__ = _binary("And"), _binary("Or")
    __lt__, __le__ = _binary("Less", np.bool_), _binary("LessOrEqual", np.bool_)
    __gt__, __ge__ = _binary("Greater", np.bool_), _binary("GreaterOrEqual", np.bool_)
    equals = _binary("Equal", np.bool_)

    def cast(self, dtype: type) -> "Tensor":
        return self.op("Cast", dtype=dtype, to=_code_of(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        """A size of 0 is copied from the present shape."""
        return self.op("Reshape", np.array(shape, np.int64))

    def size(self, axis: int = 0) -> "Tensor":
        """Of shape (1,)."""
        return self.op("Shape", dtype=np.int64, start=axis, end=axis + 1)

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        """Of texts, only along the last axis: ONNX Runtime would copy just the first of a row."""
        return self.op("Gather", indices, axis=axis)

    def sum(self, axis: int = 0) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=0)

    def any(self) -> "Tensor":
        return self.cast(np.int64).op("ReduceSum", keepdims=0).cast(np.bool_)

    def places(self) -> "Tensor":
        """Where a vector is true."""
        return self.op("NonZero", dtype=np.int64).take(0)

    def replaced(self, where: "Tensor", value: Any) -> "Tensor":
        return where.op("Where", self.like(value), self, dtype=self.dtype)

    def look_up(self, table: Mapping[Any, Any], default: str | int | float) -> "Tensor":
        dtype = {str: TEXT, int: np.int64, float: np.float64}[type(default)]
        if not table:
            return self.filled(default, dtype)
        return self.op(
            "LabelEncoder",
            dtype=dtype,
            domain=ML,
            keys_tensor=np.array(list(table), self.dtype),
            values_tensor=np.array(list(table.values()), dtype),
            default_tensor=np.array([default], dtype),
        )

    def filled(self, value: Any, dtype: type) -> "Tensor":
        return self.graph.tensor(value, dtype).op("Expand", self.op("Shape", dtype=np.int64))

    def required(self, holds: "Tensor", message: str) -> "Tensor":
        """These numbers, or else a failed request.

        ONNX has no assertion. But an index out of range is an error, which quotes its node's name.
        """
        return self + self.like([0]).op("Gather", (~holds).cast(np.int64), name=message)


def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return tensors[0].op("Concat", *tensors[1:], axis=axis) if tensors[1:] else tensors[0]


def stack(vectors: Sequence[Tensor]) -> Tensor:
    """Shape (vectors, their length)."""
    return concat(vectors).reshape(len(vectors), -1)


def _code_of(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
