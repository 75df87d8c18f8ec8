"""Checks an exported model against its Ensemble, in a fresh process, before it may be pushed."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfx_boost.contract.arrays import ARROW_TYPES
from tfx_boost.contract.day_formats import day_pattern
from tfx_boost.contract.floats import SMALLEST
from tfx_boost.errors import ModelError
from tfx_boost.export.fresh_process import fresh_process
from tfx_boost.export.requests import raw_arrays, serialized_examples
from tfx_boost.model.ensemble import LEAF
from tfx_boost.model.prediction import predict_margins
from tfx_boost.serving.attribution import Attribution, shap_attribution
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel

REAL_ROWS = 100
THRESHOLD_ROWS = 150
EXPLAINED_NODES = 1 << 21
TOLERANCE = 1e-6


def verify_export(
    folder: Path, model: ServedModel, real_rows: pa.Table, as_written: pa.Table | None = None
) -> None:
    """The signatures, and the stored Ensemble, must agree with `model` on awkward rows too.

    `as_written` holds some columns as a file had them, before the reader cleaned them.
    """
    rows = _probing_rows(model, real_rows.slice(0, REAL_ROWS).select(list(model.card.inputs)))
    if as_written:
        rows = pa.concat_tables([rows, _with_cells(rows, as_written, model.card)])
    for name, kind in model.card.retired.items():
        rows = rows.append_column(name, pa.nulls(len(rows), ARROW_TYPES[kind]))
    stored = ServedModel.load(folder)
    # Explaining a row visits every node, so a large model gets few rows, from each kind.
    n_explained = np.clip(EXPLAINED_NODES // len(model.ensemble.feature), 8, 64)
    explained = np.linspace(0, len(rows) - 1, n_explained).astype(int)
    columns = raw_arrays(rows)
    examples = np.array(serialized_examples(rows), object)
    feeds = {"predict": columns, "serving_default": {"examples": examples}}
    if stored.card.explains:
        feeds["explain"] = {name: values[explained] for name, values in columns.items()}
    with fresh_process() as process:
        with process.talking() as connection:
            connection.send_bytes(pickle.dumps((str(folder.absolute()), feeds)))
        table = model.read(rows)
        features, offset = model.features(table), model.offset(table)
        predicted = model.outputs(predict_margins(model.ensemble, features, offset))
        reopened = stored.outputs(stored.margins(stored.read(rows)))
        if stored.card.explains:
            own_offset = None if offset is None else offset[explained]
            shap = shap_attribution(model, features[explained], own_offset)
        with process.talking() as connection:
            response = pickle.loads(connection.recv_bytes()) | {"assets.extra": reopened}

    compared = ("margin", "probabilities" if model.card.classes else "prediction")
    for route, outputs in response.items():
        expected = {name: predicted[name] for name in compared}
        if route == "explain":
            expected = {name: values[explained] for name, values in expected.items()}
            expected |= _shap_outputs(model, shap, outputs)
        for name, values in expected.items():
            scale = np.abs(predicted["margin" if name.startswith("shap") else name]).max()
            if not np.allclose(outputs[name], values, TOLERANCE, TOLERANCE * scale):
                gap = np.abs(outputs[name] - values).max()
                raise ModelError(
                    f"Through {route!r}, the exported model gives a {name} up to {gap:.3g} "
                    "away from the trained trees', so it will not be served."
                )
        if model.card.classes:
            decided = np.take(model.card.classes, model.card.decide(outputs["probabilities"]))
            said = [it.decode() if isinstance(it, bytes) else it for it in outputs["prediction"]]
            if not np.array_equal(said, decided):
                raise ModelError(
                    f"Through {route!r}, the exported model does not predict the class that its "
                    "probabilities call for, so it will not be served."
                )


def _shap_outputs(model: ServedModel, shap: Attribution, served: dict) -> dict[str, np.ndarray]:
    """The kernels' values. The class is the `served` one, since rounding may break a tie."""
    card, n_outputs = model.card, model.ensemble.n_outputs
    each = np.arange(len(shap.values))
    output = card.decide(served["probabilities"]) if n_outputs > 2 else n_outputs - 1
    values, of_no_input = np.hsplit(shap.values[each, :, output], [len(card.inputs)])
    return {"shap": values, "shap_base": shap.base[each, output] + of_no_input.sum(axis=1)}


def _with_cells(rows: pa.Table, as_written: pa.Table, card: ModelCard) -> pa.Table:
    """The first `rows`, with those of a file's cells that the signatures promise to read."""
    rows = rows[: len(as_written)]
    for index, (name, kind) in enumerate(card.inputs.items()):
        has_unit = name in card.settings.units
        is_promised = kind == "text" or all(map(day_pattern, card.date_formats(name)))
        if name in as_written.column_names and is_promised and not has_unit:
            rows = rows.set_column(index, name, as_written[name][: len(rows)])
    return rows


def _probing_rows(model: ServedModel, real: pa.Table) -> pa.Table:
    """`real`, then rows with gaps and unseen text, then rows on and beside split thresholds."""
    rng, ensemble = np.random.default_rng(0), model.ensemble
    n_real = len(real)
    rows = real.take(np.arange(2 * n_real + THRESHOLD_ROWS) % n_real)
    is_awkward = (np.arange(len(rows)) >= n_real) & (np.arange(len(rows)) < 2 * n_real)
    feature_of = {feature.name: index for index, feature in enumerate(ensemble.features)}

    columns = {name: rows[name] for name in rows.column_names}
    for name, kind in model.card.inputs.items():
        if name == model.card.exposure:
            continue
        values = np.array(rows[name].to_pylist(), object)
        draws = np.where(is_awkward, rng.random(len(rows)), 1)
        values[draws < 0.3] = None
        if kind == "text":
            values[(draws > 0.3) & (draws < 0.6)] = "\x01never seen"
        thresholds = ensemble.threshold[ensemble.feature == feature_of.get(name, LEAF - 1)]
        thresholds = thresholds[np.abs(thresholds) < 2.0**53]
        if kind in ("integer", "float") and len(thresholds):
            on = rng.choice(thresholds, THRESHOLD_ROWS)
            steps = rng.integers(-1, 2, THRESHOLD_ROWS)
            if kind == "integer":
                values[2 * n_real :] = (np.floor(on).astype(np.int64) + steps).tolist()
            else:
                on = on.astype(np.float32)
                gaps = np.maximum(np.spacing(np.abs(on)), np.float32(SMALLEST))
                values[2 * n_real :] = (on + steps.astype(np.float32) * gaps).tolist()
        columns[name] = pa.array(values, rows[name].type)
    return pa.table(columns)
