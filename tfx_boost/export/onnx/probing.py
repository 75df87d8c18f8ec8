"""Rows to check an export with.

A model's folder holds no training rows, so they are made from what the model tells apart.
"""

import unicodedata

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract.dates import EARLIEST, LATEST, to_iso
from tfx_boost.contract.floats import SMALLEST
from tfx_boost.contract.words import is_int64, numeric_markers
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.transform import primitives as op
from tfx_boost.transform.plan import FeaturePlan

ROWS, SPLITS = 2000, 500
_MISSING_SHARE = 0.1


def probing_columns(model: ServedModel, plan: FeaturePlan) -> dict[str, np.ndarray]:
    """Mixed rows, then for some splits two that reach it and lie close on each side."""
    rng, ensemble = np.random.default_rng(0), model.ensemble
    columns = _mixed(model, plan, rng)
    features, sources = model.features(pa.table(columns)), [names[0] for names in plan.sources]
    splits = np.flatnonzero(ensemble.feature != LEAF)
    parent = np.append(splits, LEAF)[ensemble.parents(splits)]
    children = [
        child
        for split in rng.permutation(splits)[:SPLITS]
        for child in (ensemble.left[split], ensemble.right[split])
    ]
    # Each feature is made from one input, so each input may come from another of the mixed rows.
    picks = {name: rng.integers(ROWS, size=len(children)) for name in columns}
    for row, node in enumerate(children):
        split = parent[node]
        fits: dict[str, NDArray[np.bool_]] = {}
        while (above := parent[node]) != LEAF:
            feature = ensemble.feature[above]
            goes_left = _goes_left(ensemble, above, features[:, feature])
            follows = goes_left if node == ensemble.left[above] else ~goes_left
            fits[sources[feature]], node = fits.get(sources[feature], True) & follows, above
        for name, is_fit in fits.items():
            picks[name][row] = is_fit.argmax()
        feature = ensemble.feature[split]
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(
                np.abs(features[:, feature] - ensemble.threshold[split]), nan=1e300
            )
        picks[sources[feature]][row] = np.where(fits[sources[feature]], gaps, np.inf).argmin()
    return {name: np.append(values, values[picks[name]]) for name, values in columns.items()}


def _goes_left(ensemble: Ensemble, node: int, values: NDArray[np.float64]) -> NDArray[np.bool_]:
    if ensemble.features[ensemble.feature[node]].n_categories:
        is_left = np.isin(
            values, ensemble.categories[slice(*ensemble.category_start[node : node + 2])]
        )
    else:
        is_left = values <= ensemble.threshold[node]
    return np.where(np.isnan(values), ensemble.missing_left[node], is_left)


def _mixed(
    model: ServedModel, plan: FeaturePlan, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Values on and beside thresholds, known and unseen words, markers and gaps, in any mix."""
    ensemble = model.ensemble
    operations: dict[str, list[op.Operation]] = {name: [] for name in model.card.signature}
    thresholds: dict[str, list[float]] = {name: [0.0] for name in model.card.signature}
    for operation in op.lower(plan):
        for name in getattr(operation, "source", operation).names:  # type: ignore[union-attr]
            operations[name].append(operation)
    for index, (name, *_) in enumerate(plan.sources):
        thresholds[name] += np.unique(ensemble.threshold[ensemble.feature == index]).tolist()

    columns = {}
    for name, kind in model.card.signature.items():
        markers, edges = plan.markers.get(name, []), np.array(thresholds[name])
        words = [word for it in operations[name] for word in _words(it, name, rng)]
        values: np.ndarray
        gaps: list[float | str]
        if name == model.card.exposure:
            values, gaps = rng.uniform(0.1, 3, ROWS), []
        elif kind in ("integer", "float"):
            values = np.append(_numbers(edges, operations[name], kind), numeric_markers(words))
            gaps = [
                np.nan,
                *(n for n in numeric_markers(markers) if kind == "float" or is_int64(n)),
            ]
        else:
            if kind == "date" or any(isinstance(it, op.Calendar) for it in operations[name]):
                words += _dates(edges, rng)
            unseen = ["\x01never seen"] if kind == "text" else []
            values, gaps = np.array([*words, *unseen], object), ["", *unseen]
            gaps += [it for it in markers if kind == "text" and it == _cleaned(it)]
            values = np.array([it for it in values if it == _cleaned(it)], object)
        columns[name] = rng.permutation(np.resize(rng.permutation(values), ROWS))
        if gaps:
            is_gap = rng.random(ROWS) < _MISSING_SHARE
            columns[name][is_gap] = rng.choice(gaps, is_gap.sum()).tolist()
    return columns


def _numbers(
    edges: NDArray[np.float64], operations: list[op.Operation], kind: str
) -> NDArray[np.float64]:
    """Each edge, the values of the input's type around it, and one between that must be rounded."""
    found = [edges]
    with np.errstate(over="ignore", invalid="ignore"):
        for operation in operations:
            if isinstance(operation, op.Bucket):
                found.append(operation.boundaries)
            elif isinstance(operation, op.Rescale):
                mean, deviation = operation.moments or (0, 1)
                raw = edges * deviation + mean
                found.append(np.sign(raw) * np.expm1(np.abs(raw)) if operation.log else raw)
        on = np.concatenate(found)
        on = on[np.abs(on) < np.finfo(np.float32).max]
        on = np.floor(on) if kind == "integer" else on.astype(np.float32)
        step = np.maximum(np.spacing(np.abs(on)), 1 if kind == "integer" else SMALLEST)
    return (on[:, None] + step[:, None] * np.array([-1, 0, 0.25, 1], np.float64)).ravel()


def _dates(edges: NDArray[np.float64], rng: np.random.Generator) -> list[str]:
    on = np.floor(edges[(edges > EARLIEST) & (edges < LATEST)])
    # The others vary the month, the weekday and the hour near each threshold of time.
    near = rng.choice(on, ROWS // 4) + rng.integers(-(10**7), 10**7, ROWS // 4)
    seconds = np.concatenate([on, on + 1, near, near // 86_400 * 86_400])
    return to_iso(seconds.clip(EARLIEST, LATEST)).to_pylist()


def _words(operation: op.Operation, name: str, rng: np.random.Generator) -> list[str]:
    match operation:
        case op.OneHot(source):
            return _words(source, name, rng)
        case op.LookUp(names, word_ids, codes):
            place = names.index(name)
            return [word for word, n in word_ids.items() if n * len(names) + place in codes]
        case op.Tokens(_, lexicon):
            # Tokens are stored as hashes. Many short words are the likeliest to hit some.
            letters = [*map(chr, lexicon.alphabet.codes)]
            letters += [" "] * (len(letters) // 2)
            sizes = rng.integers(1, 300, ROWS // 10)
            return [_cleaned("".join(rng.choice(letters, size))) for size in sizes]
    return []


def _cleaned(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
