"""The columns that are not features: label, weight, exposure and group."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.floats import narrowed
from tfx_boost.errors import DataError
from tfx_boost.model.batch import Batch
from tfx_boost.serving.card import ModelCard


def labelled_batch(features: NDArray[np.floating], table: pa.Table, card: ModelCard) -> Batch:
    """Put the table's targets beside its `features`."""
    return Batch(
        features=features,
        label=_label(table, card),
        weight=_weight(table, card.weight) if card.weight else None,
        offset=log_exposure(table, card),
        group=_group(table[card.group]) if card.group else None,
    )


def exposure_rule(name: str) -> str:
    """What every back end asks of an exposure, once it is `narrowed`."""
    return f"exposure {name!r} must be a number above 0"


def log_exposure(table: pa.Table, card: ModelCard) -> NDArray[np.float64] | None:
    if card.exposure is None:
        return None
    exposure = narrowed(_numbers(table[card.exposure]))  # Whichever type the column has.
    _require(exposure > 0, exposure, exposure_rule(card.exposure))
    return np.log(exposure)


def _label(table: pa.Table, card: ModelCard) -> NDArray[np.float64]:
    column = table[card.label]
    if not card.classes:
        label = _numbers(column)
        _require(np.ones(len(label), bool), label, f"label {card.label!r} must be a finite number")
        return label
    classes = pa.array(card.classes)
    if pa.types.is_string(classes.type) or pa.types.is_string(column.type):
        column, classes = column.cast(pa.string()), classes.cast(pa.string())
    elif column.type != classes.type:
        column, classes = column.cast(pa.float32(), False), classes.cast(pa.float32(), False)
    return _numbers(pc.index_in(column, value_set=classes))


def _weight(table: pa.Table, name: str) -> NDArray[np.float64]:
    weight = _numbers(table[name])
    _require(weight >= 0, weight, f"weight {name!r} must be a number of at least 0")
    return weight


def _group(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """A number for each query, the same in every batch."""
    if column.null_count:
        raise DataError(f"The group is missing in {column.null_count} rows. Fill or remove them.")
    if pa.types.is_integer(column.type):
        return column.to_numpy()
    encoded = pa.concat_arrays(column.cast(pa.string()).chunks).dictionary_encode()
    digests = b"".join(
        hashlib.blake2b(name.encode(), digest_size=8).digest()
        for name in encoded.dictionary.to_pylist()
    )
    return np.frombuffer(digests, "<i8")[encoded.indices.to_numpy()]


def _numbers(column: pa.ChunkedArray) -> NDArray[np.float64]:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _require(holds: NDArray[np.bool_], values: NDArray[np.float64], rule: str) -> None:
    broken = values[~(holds & np.isfinite(values))]
    if len(broken):
        found = "is missing" if np.isnan(broken[0]) else f"is {broken[0]:g}"
        raise DataError(f"The {rule} in every row, but in one it {found}. Mend or remove the row.")
