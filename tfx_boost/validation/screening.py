"""Looks for leaks in the whole table, in its latest rows and in each new span."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from tfx_boost.contract.dates import DAY
from tfx_boost.examples.entities import is_row_id
from tfx_boost.examples.info import SPLITS, TableInfo
from tfx_boost.examples.parts import Place
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.examples.shards import StoredRows
from tfx_boost.examples.time_order import moments
from tfx_boost.transform.tokens import clipped
from tfx_boost.validation.findings import Finding
from tfx_boost.validation.free_text import with_words
from tfx_boost.validation.lags import following_the_past
from tfx_boost.validation.leaks import HARMLESS, MIN_OTHERS, Evidence, screen

Read = Callable[[], Iterable[pa.Table]]

_MIN_TIMES, _LEAST_SCORE = 3, 1e-6
_USUAL_ROWS, _RARE_ROWS, _MOST_CELLS = 5000, 200, 2_000_000
_SUDDEN, _USUAL = 0.2, 0.5
"""What a column leaves unexplained in some rows and in all, if it has begun to leak there."""
_OF_A_FORMULA = (
    "Add those that are not known at the time of prediction to features.exclude. If all are, "
    "`tfx-boost accept` keeps them for good."
)
_REMEDY = (
    "If it is not known at the time of prediction, add it to features.exclude. If it is, "
    "`tfx-boost accept` keeps it for good."
)


def find_leaks(
    examples: Place,
    info: TableInfo,
    names: Sequence[str],
    label: str,
    before: Mapping[str, float],
    free_text: Collection[str],
) -> tuple[list[Finding], dict[str, float]]:
    """The findings, and the columns' scores. `before` has those of the serving model's run.

    A column that passed then stops a run only if it has become far more telling.
    """
    if not names or label not in info.types:
        return [], {}
    recipe = info.recipe
    names = [name for name in names if name not in recipe.identifiers or name in free_text]
    columns = list(dict.fromkeys([*names, label, *recipe.columns]))
    texts, n_rows = set(names).intersection(free_text), sum(info.rows.values())
    size = min(max(_MOST_CELLS // len(columns), 1000), 20 * _USUAL_ROWS)

    def with_days(table: pa.Table) -> pa.Table:
        for name in [name for name in names if info.types[name] == "date"]:
            days = moments(table, {name: "date"}) / DAY
            table = table.set_column(columns.index(name), name, pa.array(days, from_pandas=True))
        return table

    def shortened(table: pa.Table) -> pa.Table:
        for name in texts:
            table = table.set_column(columns.index(name), name, clipped(table[name]))
        return table

    def screened(sample: pa.Table, chosen: Sequence[str], min_others: int) -> dict[str, Evidence]:
        return {
            name: with_words(it, sample, name, label, min_others) if name in free_text else it
            for name, it in screen(sample, chosen, label, min_others).items()
        }

    def sampled(tables: Iterable[pa.Table]) -> pa.Table:
        sample = sample_rows(map(shortened, tables), size)
        if recipe.method == "key":  # Whatever tells entities apart would predict their labels.
            sample = sample.take(np.sort(np.unique(recipe.spread(sample), return_index=True)[1]))
        commonest = sample[label].value_counts().field("counts").to_numpy().max()
        needed = _RARE_ROWS * len(sample) // max(len(sample) - commonest, 1)
        return with_days(sample.slice(0, max(_USUAL_ROWS, needed)))

    def without_lags(suspects: dict[str, Evidence], read: Read) -> dict[str, Evidence]:
        if not suspects or recipe.method != "time":
            return suspects
        rows = pa.concat_tables(islice(read(), 2)).slice(0, size)
        if len(np.unique(recipe.moments(rows))) < _MIN_TIMES and read is not everything:
            return without_lags(suspects, everything)
        cleared = following_the_past(with_days(rows), recipe.moments(rows), list(suspects), label)
        # A sum with one true part is a leak, even if the other hardly moves.
        return {
            name: it
            for name, it in suspects.items()
            if it.is_exact or not cleared >= {name, *it.terms}
        }

    parts = {
        span.name: StoredRows.open(examples, SPLITS, span.parts)
        for span in info.fair_spans
        # A span of all rows shows nothing more, except in the few rows that suffice for a text.
        if span.rows < n_rows or texts
    }
    if recipe.method == "time":
        parts["the latest rows"] = StoredRows.open(examples, ["eval"])

    all_rows = StoredRows.open(examples, SPLITS)
    # Rows that lie together can look like a leak, so only a sample of all may stop a run.
    for fewest in (size, n_rows) if all_rows.is_long else (size,):
        everything = partial(all_rows.windows, columns, fewest)
        whole = sampled(everything())
        chosen = [it for it in names if not is_row_id(it, whole[it], n_rows)]
        overall = screened(whole, chosen, MIN_OTHERS)
        scores = {name: max(evidence.score, _LEAST_SCORE) for name, evidence in overall.items()}
        suspects = {
            name: evidence
            for name, evidence in overall.items()
            if evidence.score < min(1, before.get(name, HARMLESS) / 3)
        }
        leaks = {name: ("the data", it) for name, it in without_lags(suspects, everything).items()}
        for where, rows in parts.items() if overall else ():
            read = partial(rows.windows, columns, fewest)
            found = screened(sampled(read()), chosen, min_others=10)
            suspects = _begun_to_leak(found, overall, {**scores, **before})
            leaks = {name: (where, it) for name, it in without_lags(suspects, read).items()} | leaks
        if not leaks:
            break

    findings = [
        Finding(
            column=name,
            kind="leak",
            stops=True,
            where=where,
            expected="a column that does not give the label away",
            found=evidence.found,
            remedy=_OF_A_FORMULA if evidence.terms else _REMEDY,
        )
        for name, (where, evidence) in leaks.items()
    ]
    # A push follows only if these are accepted, and nothing is below a third of 0.
    kept = [*leaks, *(name for name in before if before[name] == 0)]
    return findings, scores | dict.fromkeys(kept, 0.0)


def _begun_to_leak(
    found: Mapping[str, Evidence], overall: Mapping[str, Evidence], scores: Mapping[str, float]
) -> dict[str, Evidence]:
    """The columns that are far more telling in some rows than in all, or than their `scores`."""
    suspects = {}
    for name, evidence in found.items():
        usual = scores[name]
        is_sudden = evidence.unexplained < _SUDDEN and overall[name].unexplained > _USUAL
        if evidence.score < min(1, usual / 3) or (is_sudden and usual > 1):
            suspects[name] = evidence
        elif evidence.covered > max(0.4, 1.6 * overall[name].covered) and usual > 1:
            suspects[name] = replace(evidence, found="values that only one outcome has")
    return suspects
