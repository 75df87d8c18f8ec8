"""Loads a version with the C++ loader that TF Serving uses, and prints its signatures' names."""

import ctypes
import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef


class Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t), ("free", ctypes.c_void_p))


library = ctypes.CDLL(str(Path(tf.__file__).with_name("libtensorflow_cc.so.2")))


def new(kind):
    make = getattr(library, f"TF_New{kind}")
    make.restype = ctypes.c_void_p
    return ctypes.c_void_p(make())


status, loaded, tags = new("Status"), Buffer(), (ctypes.c_char_p * 1)(b"serve")
folder, options, graph = sys.argv[1].encode(), new("SessionOptions"), new("Graph")
library.TF_LoadSessionFromSavedModel(
    options, None, folder, tags, 1, graph, ctypes.byref(loaded), status
)
if library.TF_GetCode(status):
    library.TF_Message.restype = ctypes.c_char_p
    sys.exit(library.TF_Message(status).decode())
print(*MetaGraphDef.FromString(ctypes.string_at(loaded.data, loaded.length)).signature_def)
