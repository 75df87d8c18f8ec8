"""Scores rows that are in memory, as `scoring.py` does a file's."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfx_boost.errors import DataError, DataWarning
from tfx_boost.readers.in_memory import is_frame
from tfx_boost.serving.attribution import Background
from tfx_boost.serving.output_columns import Explaining, check_explaining, output_columns, slices
from tfx_boost.serving.scoring_summary import ScoringSummary, count_surprises
from tfx_boost.serving.served_model import ServedModel

if TYPE_CHECKING:
    import pandas as pd

_CALLER = 3
"""How far up the stack the user's call of `predict` is."""


def score_rows(
    model: ServedModel, rows: Any, explain: bool, reasons: int, background: Any, strict: bool
) -> "pd.DataFrame | dict[str, np.ndarray]":
    check_explaining(explain, reasons, background)
    table = model.read(rows)
    compared = None if background is None else _background(model, background)
    explaining = Explaining(explain, reasons, compared) if explain or reasons else None
    summary = ScoringSummary(missing_shares=model.card.missing_shares)
    version = pa.scalar(model.version, pa.int64())
    parts = []
    for part in slices(model, len(table), explaining):
        features = model.features(table[part])
        count_surprises(summary, model, table[part], features)
        outputs = output_columns(model, table[part], features, explaining, as_text=False)
        parts.append(pa.table(outputs | {"model_version": pa.repeat(version, len(features))}))
    if strict and summary.warnings:
        raise DataError(" ".join(summary.warnings[:5]))
    for sentence in summary.warnings:
        warnings.warn(sentence, DataWarning, stacklevel=_CALLER)

    scored = pa.concat_tables(parts)
    columns = {name: scored[name].to_numpy() for name in scored.column_names}
    if not is_frame(rows):
        return (columns if explaining else {}) | model.outputs(model.margins(table))
    import pandas as pd

    if [str(it).lower() for it in model.card.classes] == ["false", "true"]:
        # As pandas reads them from a file. Text would equal none of the caller's labels.
        columns["prediction"] = columns["prediction"] == model.card.classes[1]
    return pd.DataFrame(columns, index=rows.index.copy())


def _background(model: ServedModel, rows: Any) -> Background:
    if not len(table := model.read(rows)):
        raise DataError("The background has no rows.")
    return Background.of(model, table)
