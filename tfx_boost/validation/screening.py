"""Looks for leaks in the whole table, in its latest rows and in each new span."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.examples.entities import is_row_id
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.reading import read_all, read_split
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.validation.findings import Finding
from tfx_boost.validation.leaks import HARMLESS, Evidence, change_over_time, screen

_USUAL_ROWS, _RARE_ROWS, _MOST_CELLS = 5000, 200, 2_000_000
_REMEDY = (
    "If it is not known at the time of prediction, add it to features.exclude. If it is, "
    "`tfx-boost accept` keeps it for good."
)


def find_leaks(
    examples: Path, info: TableInfo, names: Sequence[str], label: str, before: Mapping[str, float]
) -> tuple[list[Finding], dict[str, float]]:
    """The findings, and the columns' scores. `before` has those of the serving model's run.

    A column that passed then stops a run only if it has become far more telling.
    """
    if not names or label not in info.types:
        return [], {}
    recipe = info.recipe
    names = [name for name in names if recipe.method == "row" or name not in recipe.columns]
    columns = list(dict.fromkeys([*names, label, *recipe.columns]))
    size = min(max(_MOST_CELLS // len(columns), 1000), 20 * _USUAL_ROWS)

    def sampled(tables: Iterable[pa.Table]) -> pa.Table:
        sample = sample_rows(tables, size)
        if recipe.method == "key":  # Whatever tells entities apart would predict their labels.
            sample = sample.take(np.sort(np.unique(recipe.spread(sample), return_index=True)[1]))
        commonest = sample[label].value_counts().field("counts").to_numpy().max()
        needed = _RARE_ROWS * len(sample) // max(len(sample) - commonest, 1)
        return sample.slice(0, max(_USUAL_ROWS, needed))

    def lateness(table: pa.Table) -> NDArray[np.float64]:
        start = recipe.times[-1]
        return 1 / (2 + np.nan_to_num(recipe.moments(table) - start).clip(0))

    whole = sampled(read_all(examples, columns))
    names = [it for it in names if not is_row_id(it, whole[it], sum(info.rows.values()))]
    parts = {span.name: read_all(examples, columns, span.parts) for span in info.spans if span.rows}
    change = 1.0
    if recipe.method == "time":
        newest = sample_rows(read_split(examples, "eval", columns), size // 4, draw=lateness)
        # A short run of rows says little of the whole table's series.
        newest = whole if len(whole) == sum(info.rows.values()) else newest
        change = change_over_time(newest, recipe.moments(newest), names, label)
        parts["the latest rows"] = read_split(examples, "eval", columns)

    overall = screen(whole, names, label, change)
    scores = {name: evidence.score for name, evidence in overall.items()}
    leaks: dict[str, tuple[str, Evidence]] = {
        name: ("the data", evidence)
        for name, evidence in overall.items()
        if evidence.score < min(1, before.get(name, HARMLESS) / 3)
    }
    for where, tables in parts.items():
        for name, evidence in screen(sampled(tables), names, label, change).items():
            usual = before.get(name, scores.get(name, HARMLESS))
            if evidence.score < (3 if usual == HARMLESS else min(1, usual / 3)):
                leaks.setdefault(name, (where, evidence))

    findings = [
        Finding(
            column=name,
            kind="leak",
            stops=True,
            where=where,
            expected="a column that does not give the label away",
            found=evidence.found,
            remedy=_REMEDY,
        )
        for name, (where, evidence) in leaks.items()
    ]
    # A push follows only if these are accepted, and nothing is below a third of 0.
    kept = [*leaks, *(name for name in before if before[name] == 0)]
    return findings, scores | dict.fromkeys(kept, 0.0)
