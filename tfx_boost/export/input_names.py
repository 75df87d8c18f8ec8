"""Users' column names in a signature, which may hold what TensorFlow allows in no op's name."""

import copy
import keyword
import re
from pathlib import Path

from tensorflow.core.protobuf import saved_model_pb2

from tfx_boost.serving.layout import GRAPH_FILE


def parameter_names(columns: list[str]) -> list[str]:
    """What TensorFlow's Python API turns the columns' names into, if those will do for ops.

    Under other names, each Python call of the signature first prints its tensors into an error
    message that is thrown away, which can take a tenth of a second.
    """
    names = [re.sub(r"\W", "_", name if name[:1].isalpha() else f"arg_{name}") for name in columns]
    are_plain = all(n.isascii() and n != "self" and not keyword.iskeyword(n) for n in names)
    if are_plain and len({name.lower() for name in names}) == len(names):
        return names
    return [f"in{index}" for index in range(len(names))]


def restore_names(folder: Path, names: dict[str, str]) -> None:
    """Give the signatures the user's column names, for TF Serving and `tf.saved_model.load`."""
    model = saved_model_pb2.SavedModel.FromString((folder / GRAPH_FILE).read_bytes())
    (meta_graph,) = model.meta_graphs
    for by_column in {"predict", "explain"} & set(meta_graph.signature_def):
        signature = meta_graph.signature_def[by_column]
        tensors = {names[key]: copy.copy(tensor) for key, tensor in signature.inputs.items()}
        signature.ClearField("inputs")
        for name, tensor in tensors.items():
            signature.inputs[name].CopyFrom(tensor)
    for node in meta_graph.object_graph_def.nodes:
        keywords = node.bare_concrete_function.argument_keywords
        if set(keywords) == set(names):
            keywords[:] = [names[keyword] for keyword in keywords]
    (folder / GRAPH_FILE).write_bytes(model.SerializeToString(deterministic=True))
    # It is a hash of the file just rewritten, and no loader needs it.
    (folder / "fingerprint.pb").unlink(missing_ok=True)
