"""The gate's checks of free text, whose values are nearly all new, and mean nothing as wholes."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.contract.arrays import as_numbers, whole
from tfx_boost.examples.prose import FEWEST_TEXTS, is_free_text
from tfx_boost.examples.shards import StoredRows
from tfx_boost.transform.profile import profile_rows
from tfx_boost.transform.text_fitting import affordable_rows, fit_text, presence, regression_targets
from tfx_boost.transform.text_model import OutOfFold, TextFolds
from tfx_boost.transform.tokens import Lexicon
from tfx_boost.validation.columns import Columns, ColumnStatistics
from tfx_boost.validation.leaks import ANY_COLUMN, MOST_CLASSES, Evidence, Floats, screen
from tfx_boost.validation.summaries import TOO_LONG

_CODE = re.compile("[!-~]*")
_NUMBER = r"(?P<number>[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]+)?)"
_MOST_TOKENS, _MOST_CHARACTERS = 20_000, 4_000_000
_WORD_SHARE = 0.5
"""Honest text has words that only one outcome uses, but not in this share of its rows."""


def find_free_text(
    rows: StoredRows, train: Columns, names: Collection[str], split_keys: Collection[str]
) -> list[str]:
    """Those of `names` that Transform will take as text. Most need not be read to tell."""
    if not (likely := [name for name in names if name in train and _may_be_prose(train[name])]):
        return []
    counts = profile_rows(rows, likely, likely).counts
    return [it for it in likely if is_free_text(counts[it], train[it].present, it in split_keys)]


def _may_be_prose(column: ColumnStatistics) -> bool:
    if column.feature.string_stats.unique < FEWEST_TEXTS:
        return TOO_LONG in column.counts
    return TOO_LONG in column.counts or not all(map(_CODE.fullmatch, column.counts))


def with_words(
    of_values: Evidence, sample: pa.Table, name: str, label: str, min_others: int
) -> Evidence:
    """The evidence against a column's whole values, joined with that against its words."""
    rows = sample[: affordable_rows([sample[name]], _MOST_CHARACTERS, len(sample))]
    found = [of_values, *_evidence(rows, name, label, min_others)]
    unexplained, covered = min(it.unexplained for it in found), max(it.covered for it in found)
    return replace(min(found), unexplained=unexplained, covered=covered)


def _evidence(rows: pa.Table, name: str, label: str, min_others: int) -> Iterator[Evidence]:
    """Screens columns that stand for the text: its score, its best word, and its numbers."""

    def screened(values: Floats) -> list[Evidence]:
        table = pa.table({"text": pa.array(values, from_pandas=True), "label": rows[label]})
        return list(screen(table, ["text"], "label", min_others).values())

    texts, labels = whole(rows[name]), as_numbers(rows[label])
    n_labels = len(np.unique(labels))
    are_classes = pa.types.is_string(rows[label].type) or n_labels <= MOST_CLASSES
    targets, folds = regression_targets(labels, are_classes), TextFolds.by_text(name)
    places = folds.places(rows)
    model = fit_text(texts, targets, np.ones(len(rows)), folds.evenly(places), places, _MOST_TOKENS)
    scores = np.nan_to_num(OutOfFold(model)(rows[name], rows)[:, : model.n_scores])
    # By the best class, and within it by the score. Honest text may be very good, as spam is.
    ordered = scores.argmax(axis=1) * (np.ptp(scores) + 1) + scores.max(axis=1)
    for it in screened(ordered):
        found = "that its words predict the label almost perfectly"
        yield Evidence(it.unexplained / ANY_COLUMN, found, it.unexplained)

    is_mostly_zero = not are_classes and np.mean(labels == 0) > 0.5
    if n_labels == 2 or is_mostly_zero:
        for has in _best_words(texts, model.lexicon(), labels > labels.min()):
            found = "a word that goes with only one outcome"
            yield from (replace(it, found=found) for it in screened(has))
    if not are_classes:
        for pattern in (_NUMBER, rf"(?s)^(?:.*[^0-9.,])?{_NUMBER}"):  # The first, and the last.
            (digits,) = pc.extract_regex(texts, pattern).flatten()
            numbers = as_numbers(pc.replace_substring(digits, ",", "").cast(pa.float64()))
            found = "a number in it that gives the label away"
            yield from (replace(it, found=found) for it in screened(numbers.clip(max=1e30)))


def _best_words(texts: pa.Array, lexicon: Lexicon, outcome: np.ndarray) -> Iterator[Floats]:
    """For each outcome, which rows have the purest of the tokens that many of its rows have."""
    has = presence(texts, lexicon.alphabet, lexicon.tokens)
    n_rows = has.T @ np.ones(len(texts))
    for rows in (outcome, ~outcome):
        n_own = has.T @ rows.astype(float)
        purity = np.where(n_own >= _WORD_SHARE * rows.sum(), n_own / (n_rows + 1), 0)
        if purity.any():
            yield has[:, purity.argmax()].toarray()[:, 0]
