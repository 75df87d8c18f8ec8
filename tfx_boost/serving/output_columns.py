"""The columns that scoring gives for a table's rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfx_boost.contract.arrays import batch_rows
from tfx_boost.errors import ConfigError
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.serving.attribution import (
    Background,
    Floats,
    contribution_arrays,
    interventional_attribution,
    rows_at_once,
    shap_attribution,
)
from tfx_boost.serving.reasons import reason_arrays
from tfx_boost.serving.served_model import ServedModel


@dataclass(frozen=True)
class Explaining:
    all_columns: bool
    reasons: int
    background: Background | None


def check_explaining(explain: bool, reasons: int, background: object) -> None:
    if reasons < 0:
        raise ConfigError(f"Cannot give {reasons} reasons. Ask for 1 or more.")
    if background is not None and not (explain or reasons):
        raise ConfigError("A background is for SHAP values. Ask for them: --explain or --reasons.")


def slices(model: ServedModel, n_rows: int, explaining: Explaining | None) -> list[slice]:
    """As many rows as may be scored at once. No rows give one empty slice."""
    step = rows_at_once(model) if explaining else batch_rows(len(model.ensemble.features))
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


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
