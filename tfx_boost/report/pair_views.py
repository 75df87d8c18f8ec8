"""The report's view of the strongest pairs: their mean effect by the values of both columns."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfx_boost.analysis.explanation_files import ExplanationSummary, raw_column
from tfx_boost.analysis.interaction_files import PAIRS_FILE, read_interactions
from tfx_boost.evaluation.columns import levels
from tfx_boost.metrics.estimate import Floats

N_RANGES, N_DOWN, N_ACROSS = 4, 6, 4


@dataclass(frozen=True)
class PairGrid:
    down: str
    across: str
    output: str
    """The class, of more than two."""
    headings: list[str]
    lines: list[tuple[str, list[tuple[float, int]]]]
    """A value of `down`, and by heading the mean effect and the number of rows."""
    largest: float

    def written(self, mean: float) -> str:
        """To the second digit of the largest."""
        rounded = round(mean, 1 - math.floor(math.log10(self.largest)))
        return f"{rounded:+,.7g}".replace("-", "\N{MINUS SIGN}") if rounded else "0"


def pair_grids(
    folder: Path, summary: ExplanationSummary, rows: pa.Table, is_for_first: bool
) -> list[PairGrid]:
    """`is_for_first` if the positive class is the first of two."""
    if not summary.pairs:
        return []
    rows = rows[: summary.drawn_rows]
    stored = read_interactions(folder / PAIRS_FILE, summary.columns, summary.classes, len(rows))
    grids = []
    for index in np.argsort(-np.abs(stored.effects).sum(axis=(1, 2)), kind="stable"):
        effects, names = (
            stored.effects[index],
            [summary.columns[it] for it in stored.pairs[:, index]],
        )
        if len(effects) > 2:
            output = np.abs(effects).sum(axis=1).argmax()
            grids.append(_grid(names, rows, effects[output], summary.classes[output]))
        elif len(effects) == 2:
            grids.append(_grid(names, rows, effects[0 if is_for_first else 1], ""))
        else:
            grids.append(_grid(names, rows, -effects[0] if is_for_first else effects[0], ""))
    return [grid for grid in grids if grid]


def _grid(names: list[str], rows: pa.Table, effects: Floats, output: str) -> PairGrid | None:
    """None if the common values leave out most rows, as with free text."""
    cuts = {
        name: levels(raw_column(rows, name), n_ranges=N_RANGES, most_values=N_RANGES)
        for name in names
    }
    across, down = sorted(names, key=lambda name: len(np.unique(cuts[name][0])))
    lines, headings = _masks(*cuts[down], N_DOWN), _masks(*cuts[across], N_ACROSS)
    cells = {
        line: [effects[in_line & under] for under in headings.values()]
        for line, in_line in lines.items()
    }
    if sum(len(cell) for line in cells.values() for cell in line) < len(rows) / 5:
        return None
    means = [
        (line, [(float(cell.mean()) if len(cell) else 0.0, len(cell)) for cell in found])
        for line, found in cells.items()
    ]
    largest = max(abs(mean) for _, found in means for mean, _ in found)
    return PairGrid(down, across, output, list(headings), means, largest or 1.0)


def commonest(codes: np.ndarray, most: int) -> np.ndarray:
    """The codes that occur most, ascending."""
    counts = np.bincount(codes)
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])


def _masks(codes: np.ndarray, names: list[str], most: int) -> dict[str, np.ndarray]:
    """The rows of each common level."""
    return {names[code]: codes == code for code in commonest(codes, most)}
