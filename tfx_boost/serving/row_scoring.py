"""Scores rows that are in memory, as `scoring.py` does a file's."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfx_boost.errors import DataError, DataWarning
from tfx_boost.model.prediction import predict_margins
from tfx_boost.readers.in_memory import is_frame
from tfx_boost.serving.output_columns import Explaining, check_explaining, output_columns, slices
from tfx_boost.serving.row_checks import FEWEST_ROWS, RowChecks, checked_background
from tfx_boost.serving.scoring_summary import ScoringSummary, count_surprises
from tfx_boost.serving.served_model import ServedModel

if TYPE_CHECKING:
    import pandas as pd

_WHERE = "the table"
_CALLER = 3
"""How far up the stack the user's call of `predict` is."""


def score_rows(
    model: ServedModel, rows: Any, explain: bool, reasons: int, background: Any, strict: bool
) -> "pd.DataFrame | dict[str, np.ndarray]":
    check_explaining(explain, reasons, background)
    summary, compared = ScoringSummary(missing_shares=model.card.missing_shares), None
    table = model.read(rows, summary.notes)
    if background is not None:
        notes: list[str] = []
        if not len(others := model.read(background, notes)):
            raise DataError("The background has no rows.")
        compared, summary.of_background = checked_background(model, others, _WHERE, notes)
    explaining = Explaining(explain, reasons, compared) if explain or reasons else None
    # The statistics of a few rows would cost more than their scores, and would not be looked at.
    checks = RowChecks(model, summary) if len(table) >= FEWEST_ROWS else None
    check = checks.add if checks else partial(count_surprises, summary, model)
    version, parts, margins = pa.scalar(model.version, pa.int64()), [], []
    for part in (table[it] for it in slices(model, len(table), explaining)):
        features = model.features(part)
        check(part, features)
        if explaining or is_frame(rows):
            outputs = output_columns(model, part, features, explaining, as_text=False)
            parts.append(pa.table(outputs | {"model_version": pa.repeat(version, len(part))}))
        if not is_frame(rows):
            margins.append(predict_margins(model.ensemble, features, model.offset(part)))
    if checks:
        checks.finish(_WHERE)
    if strict and summary.objections:
        raise DataError(" ".join(summary.objections[:5]))
    for sentence in summary.objections:
        warnings.warn(sentence, DataWarning, stacklevel=_CALLER)

    scored = pa.concat_tables(parts or [pa.table({})])
    columns = {name: scored[name].to_numpy() for name in scored.column_names}
    if not is_frame(rows):
        return columns | model.outputs(np.concatenate(margins))
    import pandas as pd

    if [str(it).lower() for it in model.card.classes] == ["false", "true"]:
        # As pandas reads them from a file. Text would equal none of the caller's labels.
        columns["prediction"] = columns["prediction"] == model.card.classes[1]
    return pd.DataFrame(columns, index=rows.index.copy())
