"""Checks an ONNX model in ONNX Runtime against its Ensemble, before it may be written."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_boost.errors import ModelError
from tfx_boost.export.onnx.probing import probing_columns
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.transform.plan import FeaturePlan

TOLERANCE = 1e-9
"""Only the order in which the leaves are added may differ."""


def open_session(model: bytes | str, threads: int = 0) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def verify_onnx(content: bytes, model: ServedModel, plan: FeaturePlan) -> None:
    columns = probing_columns(model, plan)
    expected = model.outputs(model.margins(pa.table(columns)))
    found = dict(zip(expected, open_session(content, 1).run(None, columns), strict=True))
    if model.card.classes:  # From its own probabilities, as a tie may fall either way.
        expected["prediction"] = np.array(model.card.classes)[
            model.card.decide(found["probabilities"])
        ]
    for name, values in expected.items():
        if values.dtype.kind == "f":
            scale = np.abs(values[np.isfinite(values)]).max(initial=0)
            agrees = np.isclose(found[name], values, TOLERANCE, TOLERANCE * scale)
        else:
            agrees = found[name] == values
        if n_wrong := np.count_nonzero(~agrees.reshape(len(values), -1).all(axis=1)):
            raise ModelError(
                f"In ONNX Runtime, the {name} differs from the trained trees' in {n_wrong:,} of "
                f"{len(values):,} rows, so no file was written."
            )
