"""Which evaluation rows an earlier model never trained on."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags, whole
from tfx_boost.examples.arrivals import changed_files
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.parts import Place, count_rows, list_parts
from tfx_boost.examples.reading import columnar, read_info, read_split
from tfx_boost.readers.column import ColumnReader

Unseen = NDArray[np.bool_] | Callable[[pa.Table], NDArray[np.bool_]]
"""A flag for each evaluation row, or a function that gives those of a table."""


def unseen_by(uri: Place, earlier: TableInfo) -> Unseen:
    """Like `never_trained_on`, but a function wherever each row tells by itself."""
    info = read_info(uri)
    is_changed = changed_files(earlier, info.files, info.types, info.data) and earlier.fingerprints
    if is_changed or any(it.is_eval for it in info.files) or not earlier.recipe.fits(info.types):
        return never_trained_on(uri, earlier)
    return partial(_kept_from_training, earlier, info)


def _kept_from_training(earlier: TableInfo, info: TableInfo, table: pa.Table) -> NDArray[np.bool_]:
    return earlier.recipe.kept_from_training(table, info.recipe) & _read_alike(table, earlier, info)


def never_trained_on(uri: Place, earlier: TableInfo) -> NDArray[np.bool_]:
    """For each evaluation row, whether a model made from `earlier` certainly never saw it."""
    info = read_info(uri)
    now, then = ({file.digest for file in i.files if file.is_eval} for i in (info, earlier))
    if now and now <= then:
        return np.ones(info.rows["eval"], bool)
    parts = list_parts(columnar(uri), "eval")
    sizes = [count_rows(path) for path in parts.values()]
    fair = np.zeros(sum(sizes), bool)
    if earlier.recipe.fits(info.types):
        fair = np.concatenate(
            [
                _kept_from_training(earlier, info, table)
                for table in read_split(uri, "eval", earlier.recipe.columns_to_read(info.types))
            ]
        )
    serials = changed_files(earlier, info.files, info.types, info.data)
    if not serials or earlier.fingerprints is None:
        return fair

    is_all = len(serials) == len(earlier.files) or not info.spans
    new_parts = None if is_all else {part for span in info.spans for part in span.parts}
    columns = [name for name in earlier.fingerprints.types if name in info.types]
    tables = chain(*(read_split(uri, split, columns, new_parts) for split in ("eval", "train")))
    was_held_out = earlier.fingerprints.find_changed(tables, earlier.recipe, serials)
    if was_held_out is not None:
        is_new = np.repeat([new_parts is None or part in new_parts for part in parts], sizes)
        fair[is_new] = was_held_out[: is_new.sum()]
    return fair


def keeps_held_out(earlier: TableInfo, info: TableInfo) -> bool:
    """Whether `info` also describes what a model made from `earlier` never saw.

    A model that holds that model's trees is judged by `info` alone in later runs.
    """
    then, now = earlier.recipe, info.recipe
    if now.training_rows is not None:
        # The record of the training rows must cover the earlier ones.
        whole_rows = {
            file.path: file.known_rows
            for file in info.files
            if not (file.is_eval or file.is_revised)
        }
        digests = {file.digest for file in info.files if not file.is_eval}
        return all(
            file.digest in digests or whole_rows.get(file.path) == file.rows
            for file in earlier.files
            if not (file.is_eval and then.training_rows is not None)
        )
    markers = [
        [set(data.markers(name)) for name in now.columns]
        for data in (earlier.data, info.data)
        if data
    ]
    return markers[:1] == markers[1:] and then.fits(info.types) and now.holds_out_within(then)


def _read_alike(table: pa.Table, earlier: TableInfo, info: TableInfo) -> NDArray[np.bool_]:
    """False for rows whose hash a change of the missing markers may have changed."""
    alike = np.ones(len(table), bool)
    if earlier.data and info.data:
        for name in earlier.recipe.columns:
            then, now = set(earlier.data.markers(name)), set(info.data.markers(name))
            if then != now:
                as_then = ColumnReader(name, info.types[name], earlier.data, is_label=False)
                alike &= flags(as_then.without_markers(whole(table[name])).is_valid())
    return alike
