"""What is kept of an eval row once every model has scored it, through its own transform."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract.arrays import ARROW_TYPES
from tfx_boost.errors import DataError
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.model.prediction import predict_margins
from tfx_boost.serving.served_model import ServedModel

Units = Callable[[pa.Table], NDArray[np.int64] | None]
"""Gives rows whose errors are not independent the same number."""

_N_EXAMPLES = 3


def single_rows(_: pa.Table) -> None:
    """The `Units` of rows that are all independent."""


@dataclass(frozen=True)
class RowScores:
    """The rows of the classes that the candidate knows. Those of shards can be joined."""

    arrays: dict[str, np.ndarray]
    """`label` and `margins`, perhaps `weight`, `offset`, `group` and `stands_for`, and for each
    baseline `margins of NAME` and perhaps `unseen by NAME`."""
    columns: dict[str, pa.ChunkedArray]
    """To slice by."""
    n_unknown: int
    unknown_labels: list
    """The first few of the rows that were left out."""

    def __len__(self) -> int:
        return len(self.arrays["label"])

    def take(self, rows: NDArray[np.intp]) -> "RowScores":
        return replace(
            self,
            arrays={name: array[rows] for name, array in self.arrays.items()},
            columns={name: column.take(rows) for name, column in self.columns.items()},
        )

    @classmethod
    def join(cls, pieces: Iterable["RowScores"]) -> "RowScores":
        if not (parts := list(pieces)):
            raise DataError(
                "There are no eval rows. Give more data, or raise the split's eval share."
            )
        arrays = {key: np.concatenate([it.arrays[key] for it in parts]) for key in parts[0].arrays}
        columns = {
            name: pa.chunked_array([c for it in parts for c in it.columns[name].chunks], first.type)
            for name, first in parts[0].columns.items()
        }
        labels = list(dict.fromkeys(label for it in parts for label in it.unknown_labels))
        return cls(arrays, columns, sum(it.n_unknown for it in parts), labels[:_N_EXAMPLES])


@dataclass(frozen=True)
class Scorer:
    model: ServedModel
    baselines: Mapping[str, EarlierModel]
    """Only those that can be compared."""
    keep: Sequence[str]
    units: Units

    def __call__(self, tables: Iterable[tuple[pa.Table, slice]], first_row: int) -> RowScores:
        """Of a run of the eval rows, given as the parts of stored tables."""
        pieces = []
        for table, part in tables:
            pieces.append(self._score(table, part, first_row))
            first_row += part.stop - part.start
        return RowScores.join(pieces)

    def _score(self, stored: pa.Table, part: slice, first_row: int) -> RowScores:
        table, model = stored[part], self.model
        batch = model.batch(table)
        # From the stored table, as the units of much-repeated keys go by their place in it.
        units = self.units(stored) if batch.group is None else None
        found: dict[str, np.ndarray | None] = {
            "label": batch.label,
            "margins": predict_margins(model.ensemble, batch.features, batch.offset),
            "weight": batch.weight,
            "offset": batch.offset,
            "group": batch.group if units is None else units[part],
        }
        for name, earlier in self.baselines.items():
            given = with_inputs(earlier.model, table, earlier.withheld)
            found[f"margins of {name}"] = earlier.model.margins(given)
            found[f"unseen by {name}"] = earlier.unseen_in(table, first_row)
        known = ~np.isnan(batch.label)
        unknown = table[model.card.label].filter(pa.array(~known))
        scores = RowScores(
            {name: array for name, array in found.items() if array is not None},
            {name: table[name] for name in self.keep},
            len(unknown),
            unknown.unique()[:_N_EXAMPLES].to_pylist(),
        )
        return scores if known.all() else scores.take(np.flatnonzero(known))


def with_inputs(model: ServedModel, table: pa.Table, withheld: Collection[str] = ()) -> pa.Table:
    """An input that is lost or withheld is missing, as it would be in a request."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, kind in model.card.inputs.items():
        if name not in columns or name in withheld:
            columns[name] = pa.nulls(len(table), ARROW_TYPES[kind])
    return pa.table(columns)
