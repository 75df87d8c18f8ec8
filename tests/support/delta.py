"""Delta tables, written by the library from any version of Arrow."""

import ctypes

import pyarrow as pa
from deltalake import write_deltalake

_NAME = b"arrow_array_stream"


class _Stream:
    def __init__(self, table):
        self._table, self._memory = table, (ctypes.c_void_p * 5)()

    def __arrow_c_stream__(self, requested_schema=None):
        reader = pa.RecordBatchReader.from_batches(self._table.schema, self._table.to_batches())
        reader._export_to_c(ctypes.addressof(self._memory))
        kind = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
        )
        return kind(("PyCapsule_New", ctypes.pythonapi))(self._memory, _NAME, None)


def write_delta(location, rows, mode="append", **options):
    table = rows if isinstance(rows, pa.Table) else pa.table(rows)
    write_deltalake(str(location), _Stream(table), mode=mode, **options)
