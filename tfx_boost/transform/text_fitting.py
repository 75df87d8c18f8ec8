"""Learns a text column's vocabulary, weights and flags from a sample of the training rows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.features import Text
from tfx_boost.contract.arrays import as_numbers, ranks, whole
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.transform.plan import FeaturePlan
from tfx_boost.transform.profile import ReadRows, ValueCounts
from tfx_boost.transform.text_model import TextFolds, TextModel, packed
from tfx_boost.transform.token_weights import Floats, ridge_weights, surprise
from tfx_boost.transform.tokens import (
    LONGEST_TEXT,
    N_KINDS,
    PIECE,
    WORD,
    Alphabet,
    Integers,
    clipped,
    distinct_tokens,
    tokenize,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


MOST_ROWS, MOST_CHARACTERS = 200_000, 20_000_000
MOST_SCORES, MOST_WEIGHTS = 50, 400_000
N_COMMON_FLAGS, N_TELLING_FLAGS = 32, 32
_LARGEST_FOLD = 0.7
_NO_TOKEN = -1
"""Ends every vocabulary, as TensorFlow has no empty tables."""


def learn_texts(plan: FeaturePlan, read: ReadRows, recipe: SplitRecipe) -> FeaturePlan:
    """`plan` with a model for each text column that has none. `recipe` is the split's."""
    learnt = {
        column.text: _learn(column, plan, read, TextFolds.like(recipe))
        for column in plan.columns
        if isinstance(column, Text) and column.text not in plan.texts
    }
    return plan.model_copy(update={"texts": plan.texts | learnt})


def _learn(column: Text, plan: FeaturePlan, read: ReadRows, folds: TextFolds) -> TextModel:
    name, roles = column.text, plan.targets.columns

    def filled(table: pa.Table) -> pa.Table:
        kept = {role: table[source] for role, source in roles.items()}
        kept |= {"text": clipped(table[name]), "place": pa.array(folds.places(table))}
        return pa.table(kept).filter(table[name].is_valid())

    tables = read(list(dict.fromkeys([name, *roles.values(), *folds.recipe.columns])))
    size = affordable_rows((table[name] for table in read([name])), MOST_CHARACTERS, MOST_ROWS)
    rows = sample_rows(map(filled, tables), size)
    places = rows["place"].to_numpy()
    folds = folds.evenly(places)
    if np.bincount(folds.at(places), minlength=1).max() > _LARGEST_FOLD * len(rows):
        folds = TextFolds.by_text(name)
        places = folds.places(pa.table({name: rows["text"]}))
        folds = folds.evenly(places)

    labels, weights = as_numbers(rows["label"]), np.ones(len(rows))
    # The Trainer refuses what is wrong in these columns, with a better message.
    for role in roles.keys() & {"weight", "exposure"}:
        amounts = as_numbers(rows[role])
        weights *= np.where(np.isfinite(amounts) & (amounts > 0), amounts, 0)
        if role == "exposure" and not plan.classes:
            labels = labels / np.where(amounts > 0, amounts, 1)
    targets = regression_targets(labels, bool(plan.classes))
    return fit_text(whole(rows["text"]), targets, weights, folds, places, column.max_size)


def affordable_rows(columns: Iterable[pa.ChunkedArray], characters: int, most: int) -> int:
    """How many of these texts have so many `characters` between them."""
    n_texts = n_characters = 1
    for texts in columns:
        lengths = pc.utf8_length(texts).drop_null().to_numpy()
        n_texts += len(lengths)
        n_characters += int(np.minimum(lengths, LONGEST_TEXT).sum())
    return min(most, characters * n_texts // n_characters)


def regression_targets(labels: Floats, are_classes: bool) -> Floats:
    """A column for each of the commonest classes, or the ranks, which no outlier can rule."""
    classes, counts = np.unique(labels, return_counts=True)
    if not are_classes or not len(classes):
        return ranks(labels)[:, None]
    commonest = classes[np.argsort(-counts, kind="stable")]
    return (labels[:, None] == commonest[: MOST_SCORES if len(classes) > 2 else 1]).astype(float)


def fit_text(
    texts: pa.Array,
    targets: Floats,
    weights: Floats,
    folds: TextFolds,
    places: Floats,
    max_size: int,
) -> TextModel:
    """`targets` has a column for each score. `places` are those of the rows in the `folds`."""
    alphabet, size = Alphabet.of(texts), min(max_size, MOST_WEIGHTS // targets.shape[1])
    tokens = _vocabulary(texts, alphabet, size)
    has = presence(texts, alphabet, tokens)
    counts = np.bincount(has.indices, minlength=len(tokens))
    rarities = np.rint(100 * (1 + np.log((len(texts) + 1) / (counts + 1)))).astype(np.int64)
    fold_of = folds.at(places)
    taught = [weights * (fold_of != fold) for fold in range(len(folds.cuts) + 1)]
    by_fold = np.stack([ridge_weights(has, rarities, targets, it) for it in taught])
    # A flag is the same for all rows, so it must earn its place without any one fold's labels.
    flagged = _flagged(tokens, np.min([surprise(has, targets, it) for it in taught], axis=0))
    order = np.concatenate([flagged, np.delete(np.arange(len(tokens)), flagged)])
    scale = (2**15 - 1) / (np.abs(by_fold).max() or 1)
    return TextModel(
        alphabet=alphabet.codes,
        n_scores=targets.shape[1],
        n_flags=len(flagged),
        folds=folds,
        tokens=packed(tokens[order]),
        rarities=packed(rarities[order]),
        weights=packed(np.rint(by_fold[:, order] * scale).astype(np.int64)),
    )


def _flagged(tokens: Integers, surprises: Floats) -> Integers:
    """The commonest words, and the words and pairs that go with the label beyond all chance."""
    common = np.flatnonzero(tokens % N_KINDS == WORD)[:N_COMMON_FLAGS]
    is_telling = (surprises > np.log(len(tokens))) & (tokens % N_KINDS < PIECE)
    telling = np.setdiff1d(np.flatnonzero(is_telling), common)
    best = np.argsort(-surprises[telling], kind="stable")[:N_TELLING_FLAGS]
    return np.concatenate([common, telling[best]])


def _vocabulary(texts: pa.Array, alphabet: Alphabet, size: int) -> Integers:
    """The tokens that most texts have, the commonest first. The label has no say in it."""
    counter = ValueCounts()
    counter.add(pa.array([_NO_TOKEN]))
    for _, rows, tokens in tokenize(texts, alphabet):
        distinct = pc.unique(pa.array(tokens)).to_numpy()
        counter.add(pa.array(distinct[distinct_tokens(rows, tokens, distinct)[1]]))
    counted = counter.table()
    tokens = counted["values"].to_numpy()[counted["counts"].to_numpy() > 1][:size]
    return np.append(tokens, _NO_TOKEN)


def presence(texts: pa.Array, alphabet: Alphabet, tokens: Integers) -> "csr_matrix":
    """Shape (texts, tokens), with 1 where a text has a token."""
    from scipy.sparse import csr_matrix  # Only a table with text should pay for the import.

    sizes, columns = [np.zeros(1, np.int64)], [np.empty(0, np.int32)]
    for n_rows, owners, found in tokenize(texts, alphabet):
        rows, indices = distinct_tokens(owners, found, tokens)
        sizes.append(np.bincount(rows, minlength=n_rows))
        columns.append(indices.astype(np.int32))
    ends = np.cumsum(np.concatenate(sizes))
    return csr_matrix((np.ones(ends[-1]), np.concatenate(columns), ends), (len(texts), len(tokens)))
