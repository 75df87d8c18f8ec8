"""LibSVM files, a batch of lines at a time."""

import io
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract.arrays import batch_rows
from tfx_boost.errors import DataError
from tfx_boost.readers.text_source import TextSource
from tfx_boost.storage.query_sizes import ENDING, read_query_sizes


class LibsvmSource(TextSource):
    """Columns `label`, `qid` if there are queries, and `f<index>`, where absent entries are 0."""

    least_width = 0
    """A file need not show the highest index that a model or another file has."""

    @cached_property
    def width(self) -> int:
        """Indices ascend, so each line's last is its highest."""
        ends = (line.rsplit(maxsplit=1)[-1].partition(":") for line in self._rows())
        indices = (index for index, colon, _ in ends if colon and index.isdecimal())
        return max((int(index[:18]) + 1 for index in indices), default=0)

    def tables(self) -> Iterator[pa.Table]:
        width = max(self.width, self.least_width, 1)
        self.check_width(width)
        lines, n_rows, query_ends = self._rows(), 0, None
        while batch := list(islice(lines, batch_rows(width))):
            matrix, label, query = self._parse(batch, width)
            if not len(query) and self._query_ends is not None:
                query_ends = self._query_ends
                query = np.searchsorted(query_ends, n_rows + np.arange(len(label)), side="right")
            n_rows += len(label)
            columns = {"label": label} | ({"qid": query} if len(query) else {})
            dense = matrix.toarray(order="F")
            yield pa.table(columns | {f"f{i}": values for i, values in enumerate(dense.T)})
        if query_ends is not None and (counted := query_ends.max(initial=0)) != n_rows:
            raise DataError(f"{self.name}{ENDING} counts {counted} rows, and there are {n_rows}.")

    def _rows(self) -> Iterator[str]:
        return filter(None, (line.partition("#")[0].strip() for line in self.lines()))

    def _parse(self, lines: list[str], width: int) -> tuple[Any, np.ndarray, np.ndarray]:
        from sklearn.datasets import load_svmlight_file

        # XGBoost writes a weight in the same way, as label:weight.
        if any(":" in line.split(maxsplit=1)[0] for line in lines):
            raise DataError(
                f"{self.name} has a row that does not start with a plain label. In rows to score, "
                "any number will do."
            )
        text = io.BytesIO("\n".join(lines).encode())
        try:
            parsed = load_svmlight_file(text, n_features=width, zero_based=True, query_id=True)
        except (ValueError, OverflowError) as error:
            raise DataError(f"{self.name} cannot be read as LibSVM: {error}") from None
        if 0 < len(parsed[2]) < len(lines):
            raise DataError(f"{self.name} gives a qid in some rows, and not in others.")
        return parsed

    @cached_property
    def _query_ends(self) -> NDArray[np.int64] | None:
        if (sizes := read_query_sizes(self.name)) is None:
            return None
        try:
            return np.loadtxt(io.BytesIO(sizes), np.uint32, ndmin=1).cumsum(dtype=np.int64)
        except (ValueError, OverflowError) as error:
            raise DataError(
                f"{self.name}{ENDING} must hold each query's row count: {error}"
            ) from None
