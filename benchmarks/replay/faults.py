"""What can go wrong with a span, or with the table that a project starts from."""

import numpy as np
import pandas as pd

from benchmarks.replay.tables import DatedTable


def in_a_span(rows: pd.DataFrame, table: DatedTable) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)
    label, (first, second) = rows[table.label], table.numbers
    converted, factor, shift = table.conversion
    kept = random.random(len(rows)) < 0.6
    changes = {
        "text among numbers": {first: rows[first].astype(str) + " mi"},
        "unlabelled": {table.label: label.where(kept)},
        "missing values": {first: rows[first].where(kept)},
        "placeholder": {first: rows[first].where(kept, -999)},
        "unit, by 60": {first: rows[first] * 60},
        "another unit": {converted: rows[converted] * factor + shift},
        "one label": {table.label: label.mode()[0]},
        "labels reversed": {table.label: _reversed(label)},
        "labels shuffled": {table.label: random.permutation(label)},
        "leak": {second: _in_the_order_of(rows[second], label, random)},
    }
    if table.category:
        changes["categories renamed"] = {table.category: rows[table.category].str.swapcase()}
    faulty = {name: rows.assign(**change) for name, change in changes.items()}
    return {"lost column": rows.drop(columns=first)} | faulty


def in_a_first_table(rows: pd.DataFrame, table: DatedTable) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)
    label = rows[table.label]
    if label.nunique() == 2:
        is_positive = label == label.value_counts().idxmin()
        leaks = {
            "nearly the label": {"flag": is_positive ^ (random.random(len(rows)) < 0.01)},
            "a date for positives": {"closed": rows[table.time].where(is_positive)},
        }
    else:
        part = (label * random.uniform(0.1, 0.9, len(rows))).round(2)
        leaks = {
            "nearly the label": {"guess": label + random.normal(0, label.std() / 5, len(rows))},
            "a sum": {"online": part, "offline": label - part},
        }
    people = rows.drop(columns=table.time).head(1500)
    people = people.assign(customer_id=[f"c{number}" for number in range(len(people))])
    people[table.label] = random.permutation(people[table.label])
    snapshots = pd.concat([people.assign(month=f"2024-0{n}-01") for n in range(1, 5)])
    faulty = {name: rows.assign(**change) for name, change in leaks.items()}
    return faulty | {"snapshots with shuffled labels": snapshots}


def _reversed(label: pd.Series) -> pd.Series | np.ndarray:
    """Two classes swapped, or the same amounts in the opposite order."""
    if label.nunique() == 2:
        return label.map(dict(zip(label.unique(), label.unique()[::-1], strict=True)))
    return np.sort(label)[::-1][label.rank(method="first").astype(int) - 1]


def _in_the_order_of(
    values: pd.Series, label: pd.Series, random: np.random.Generator
) -> np.ndarray:
    """The column's own values, so that no check of its distribution can tell."""
    places = np.lexsort((random.random(len(label)), label.rank())).argsort()
    return np.sort(values.to_numpy())[places]
