"""Turns saved functions that take blocks into ones that take each column by its name.

TensorFlow takes a millisecond to trace and save an argument, several times over, and allows few
characters in its name. So functions are saved with blocks, and the stacking is added to the file.
"""

import contextlib
import keyword
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.core.protobuf.saved_object_graph_pb2 import SavedBareConcreteFunction
from tensorflow.core.protobuf.struct_pb2 import StructuredValue

_COLUMN = tf.TensorShape([None]).as_proto()


@contextlib.contextmanager
def saving(
    module: tf.Module, folder: Path, signatures: dict | None = None
) -> Iterator[MetaGraphDef]:
    """Save `module`, with what the block changes in its graph."""
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), signatures or {}, options)
    path = folder / tf.saved_model.SAVED_MODEL_FILENAME_PB
    model = SavedModel.FromString(path.read_bytes())
    yield model.meta_graphs[0]
    path.write_bytes(model.SerializeToString(deterministic=True))
    # It is a hash of the file just rewritten, and no loader needs it.
    (folder / "fingerprint.pb").unlink(missing_ok=True)


class ColumnInputs:
    """A column that is in no block is taken and ignored."""

    def __init__(
        self, graph: MetaGraphDef, dtypes: dict[str, tf.DType], stacks: Mapping[Any, list[str]]
    ) -> None:
        """`stacks` has the columns of each block, by the name of its TensorSpec."""
        self._graph, self._stacks = graph, stacks
        self._types = {name: dtype.as_datatype_enum for name, dtype in dtypes.items()}
        self._nodes = {name: f"column_{index}" for index, name in enumerate(dtypes)}

    def give_to_signatures(self, names: list[str]) -> None:
        """A server feeds the tensors of a SignatureDef, and Python calls a function by keyword."""
        for column, node in self._nodes.items():
            given = {
                "dtype": AttrValue(type=self._types[column]),
                "shape": AttrValue(shape=_COLUMN),
            }
            self._graph.graph_def.node.add(name=node, op="Placeholder", attr=given)
        # TensorFlow passes keyword arguments in the order of their names.
        columns = dict(sorted(zip(_parameter_names(list(self._types)), self._types, strict=True)))
        for name in names:
            self._replace_feeds(name)
            function = self._saved_function("signatures", name)
            _, keywords = self._replace_arguments(function, list(columns.values()))
            self._describe(keywords, columns)
            function.argument_keywords[:] = columns.values()
            spec = function.function_spec.fullargspec.named_tuple_value.values
            (parameters,) = (it.value.list_value for it in spec if it.key == "kwonlyargs")
            parameters.ClearField("values")
            parameters.values.extend(StructuredValue(string_value=it) for it in columns)

    def give_to_function(self, name: str) -> None:
        """A concrete function of one dict of blocks gets one of columns."""
        function, columns = self._saved_function(name), sorted(self._types)
        positional, _ = self._replace_arguments(function, columns)
        self._describe(positional.tuple_value.values[0], {it: it for it in columns})
        function.argument_keywords[:] = [self._nodes[it] for it in columns]
        function.allowed_positional_arguments = len(columns)

    def _saved_function(self, *path: str) -> SavedBareConcreteFunction:
        objects = self._graph.object_graph_def.nodes
        found = objects[0]
        for name in path:
            (found,) = (objects[it.node_id] for it in found.children if it.local_name == name)
        return found.bare_concrete_function

    def _pack(self, name: str, key: str) -> NodeDef:
        columns = self._stacks[key]
        given = {"N": AttrValue(i=len(columns)), "T": AttrValue(type=self._types[columns[0]])}
        return NodeDef(name=name, op="Pack", input=[self._nodes[it] for it in columns], attr=given)

    def _replace_feeds(self, signature: str) -> None:
        inputs = self._graph.signature_def[signature].inputs
        keys = {it.name.removesuffix(":0"): key for key, it in inputs.items()}
        for node in self._graph.graph_def.node:
            if node.name in keys:
                node.CopyFrom(self._pack(node.name, keys[node.name]))
        inputs.clear()
        for name, node in self._nodes.items():
            inputs[name].name, inputs[name].dtype = f"{node}:0", self._types[name]
            inputs[name].tensor_shape.CopyFrom(_COLUMN)

    def _replace_arguments(
        self, saved: SavedBareConcreteFunction, columns: list[str]
    ) -> list[StructuredValue]:
        """Returns the descriptions of its positional and its keyword arguments."""
        library = self._graph.graph_def.library.function
        original = next(it for it in library if it.signature.name == saved.concrete_function_name)
        library.append(self._with_packs(original, columns))  # The graph may call the original.
        saved.concrete_function_name = library[-1].signature.name
        described = self._graph.object_graph_def.concrete_functions
        concrete = described[saved.concrete_function_name]
        concrete.CopyFrom(described[original.signature.name])
        del described[original.signature.name]
        return list(concrete.canonicalized_input_signature.tuple_value.values)

    def _with_packs(self, original: FunctionDef, columns: list[str]) -> FunctionDef:
        """The blocks are the first arguments, and what the function has captured follows."""
        function, n_blocks = FunctionDef(), len(self._stacks)
        function.CopyFrom(original)
        function.signature.name += "_by_column"
        function.ClearField("arg_attr")
        arguments, shapes = function.signature.input_arg, function.attr["_input_shapes"].list.shape
        del arguments[:], shapes[:]
        for name in columns:
            arguments.add(name=self._nodes[name], type=self._types[name])
            shapes.append(_COLUMN)
        arguments.extend(original.signature.input_arg[n_blocks:])
        shapes.extend(original.attr["_input_shapes"].list.shape[n_blocks:])
        for node in function.node_def:
            node.input[:] = [f"{it}:output:0" if it in self._stacks else it for it in node.input]
        function.node_def.extend(self._pack(key, key) for key in self._stacks)
        return function

    def _describe(self, arguments: StructuredValue, columns: dict[str, str]) -> None:
        arguments.dict_value.ClearField("fields")
        for key, name in columns.items():
            spec = arguments.dict_value.fields[key].tensor_spec_value
            spec.name, spec.dtype = key, self._types[name]
            spec.shape.CopyFrom(_COLUMN)


def _parameter_names(columns: list[str]) -> list[str]:
    """What TensorFlow's Python API turns the columns' names into, if those will do for it.

    Under other names, each Python call of the signature first prints its tensors into an error
    message that is thrown away, which can take a tenth of a second.
    """
    names = [re.sub(r"\W", "_", name if name[:1].isalpha() else f"arg_{name}") for name in columns]
    are_plain = all(n.isascii() and n != "self" and not keyword.iskeyword(n) for n in names)
    if are_plain and len({name.lower() for name in names}) == len(names):
        return names
    return [f"in{index}" for index in range(len(names))]
