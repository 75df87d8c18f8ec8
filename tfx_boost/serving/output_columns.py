"""The columns that scoring gives for a table's rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.serving.attribution import (
    Background,
    Floats,
    contribution_arrays,
    interventional_attribution,
    shap_attribution,
)
from tfx_boost.serving.reasons import reason_arrays
from tfx_boost.serving.served_model import ServedModel


@dataclass(frozen=True)
class Explaining:
    all_columns: bool
    reasons: int
    background: Background | None


def output_columns(
    model: ServedModel,
    table: pa.Table,
    features: Floats,
    explaining: Explaining | None,
    as_text: bool,
) -> dict[str, pa.Array]:
    offset, classes = model.offset(table), model.card.classes
    margins = predict_margins(model.ensemble, features, offset)
    predicted = apply_link(model.ensemble.link, margins)
    labels = pa.array([str(label) for label in classes] if as_text else classes)
    if classes:
        chosen = model.card.decide(predicted)
        outputs = {"prediction": labels.take(chosen)}
        outputs |= {f"probability_{it}": pa.array(predicted[:, n]) for n, it in enumerate(classes)}
    else:
        outputs = {"prediction": pa.array(predicted[:, 0])}
    if explaining is None:
        return outputs

    if explaining.background is None:
        shap = shap_attribution(model, features, offset)
    else:
        shap = interventional_attribution(model, features, offset, explaining.background)
    rows, output = np.arange(len(table)), chosen if len(classes) > 2 else -1
    values, base = shap.values[rows, :, output], shap.base[rows, output]
    sides = labels if len(classes) == 2 else None
    if explaining.all_columns:
        outputs["margin"] = pa.array(margins[rows, output])
        outputs |= contribution_arrays("shap", shap.columns, values, base)
    if classes:
        outputs["explained_class"] = labels.take(np.ones_like(rows) if sides else chosen)
    return outputs | reason_arrays(table, shap.columns, values, explaining.reasons, sides)
