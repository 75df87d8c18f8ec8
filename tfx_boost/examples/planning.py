"""From a rule to a split recipe that suits the data, or to the pinned one."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError
from tfx_boost.examples.choice import Rule
from tfx_boost.examples.hashing import MISSING, Hashes, among, combine, mix, value_bits
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.examples.survey import RareHashes
from tfx_boost.examples.time_order import are_periods

_MIN_COLUMNS = 8


def plan_recipe(
    sample: pa.Table,
    types: dict[str, ColumnType],
    rule: Rule,
    eval_share: float,
    *,
    label: str | None,
    ignore: Collection[str],
    counters: Collection[str],
    lost: Collection[str],
    pinned: SplitRecipe | None,
) -> tuple[SplitRecipe, bool]:
    """The recipe for rows like `sample`, and whether it continues the pinned one."""
    key = rule.key
    for name in rule.time or key:
        if name not in types:
            raise ConfigError(f"There is no column {name!r} to split by. {nearest(name, [*types])}")
        if rule.time and types[name] == "text" and not (rule.inferred or are_periods(sample[name])):
            raise ConfigError(
                f"split.time needs dates or numbers, but column {name!r} holds text. "
                f"Set data.types: {{{name}: date}} and data.date_format."
            )
    if rule.time:
        return SplitRecipe.by_time(sample, {it: types[it] for it in rule.time}, eval_share), False

    if pinned and pinned.fits(types) and pinned.method == ("key" if key else "row"):
        if key:
            suits = pinned.columns == key
        else:
            # Older files still hold a lost column, so both recipes can be applied this once.
            suits = pinned.types.keys().isdisjoint(lost) and _still_spreads(pinned, sample, label)
        if suits:
            changes = {"eval_share": eval_share, "training_rows": None}
            return pinned.model_copy(update=changes), pinned.training_rows is None
    if key:
        no_key = combine([np.full(1, MISSING)] * len(key), 1).tolist()
        chosen = {name: types[name] for name in key}
        return SplitRecipe(
            method="key", types=chosen, eval_share=eval_share, duplicates=no_key
        ), False

    # Row numbers and ignored columns are the first to change when a table is exported again.
    others = [name for name in types if name != label and name not in lost]
    steady = [name for name in others if name not in ignore and name not in counters]
    columns, hashes = _telling_columns(sample, steady)
    if _duplicates(hashes) or not columns:
        columns, hashes = _telling_columns(sample, others)
    chosen = {name: types[name] for name in columns}
    return SplitRecipe(
        method="row", types=chosen, eval_share=eval_share, duplicates=_duplicates(hashes)
    ), False


def with_rare_classes(recipe: SplitRecipe, rare: RareHashes, is_pinned: bool) -> SplitRecipe:
    """Add the exceptions that put small tables, few groups and rare classes on both sides.

    A pinned recipe sends no further row to evaluation, unless there would be none, because the
    serving model may have trained on it.
    """
    everything, by_class = rare.everything, rare.by_class
    moved = dict.fromkeys(recipe.to_train, False) | dict.fromkeys(recipe.to_eval, True)

    def is_held_out(split_hash: int) -> bool:
        return moved.get(split_hash, (split_hash >> 11) * 2.0**-53 < recipe.eval_share)

    # The rarest class comes last, so that its needs win where classes share a hash.
    for hashes in [everything, *sorted(by_class, key=len, reverse=True)]:
        held = sorted(filter(is_held_out, hashes))
        trained = sorted(hashes.difference(held))
        fair = min(max(round(len(hashes) * recipe.eval_share), 1), len(hashes) - 1)
        if len(held) > fair and (not trained or len(held) > 2 * fair):
            moved |= dict.fromkeys(held[fair:], False)
        elif 2 * len(held) < fair and (not is_pinned or (hashes is everything and not held)):
            moved |= dict.fromkeys(trained[: fair - len(held)], True)
    return recipe.model_copy(
        update={
            "to_train": sorted(split_hash for split_hash in moved if not moved[split_hash]),
            "to_eval": sorted(split_hash for split_hash in moved if moved[split_hash]),
        }
    )


def with_former_sides(
    recipe: SplitRecipe, hashes: Hashes, was_held_out: NDArray[np.bool_], others: Hashes
) -> SplitRecipe:
    """Hold out again the changed rows that were held out, and as many fewer of the rest.

    `others` are the hashes of the unchanged rows. Exceptions for rows that are gone are dropped.
    """
    is_held_out = recipe.held_out(pa.table({}), hashes)
    former = np.setdiff1d(hashes[was_held_out], np.array(recipe.duplicates, np.uint64))
    added = np.setdiff1d(former, hashes[is_held_out])
    spare = np.setdiff1d(hashes[is_held_out], np.concatenate([former, others]))[: len(added)]
    to_train, to_eval = (np.array(it, np.uint64) for it in (recipe.to_train, recipe.to_eval))
    present = np.concatenate([hashes, others])
    sides = {
        "to_train": np.union1d(np.setdiff1d(np.intersect1d(to_train, present), added), spare),
        "to_eval": np.union1d(np.setdiff1d(np.intersect1d(to_eval, present), spare), added),
    }
    return recipe.model_copy(update={side: sides[side].tolist() for side in sides})


def _telling_columns(sample: pa.Table, names: list[str]) -> tuple[list[str], Hashes]:
    """A few varied columns that tell rows apart as well as all do, and the rows' hashes.

    The fewer columns are pinned, the fewer corrections to the data can move a row. Columns
    with gaps come last, as a later export may fill them.
    """
    variety = {name: len(sample[name].unique()) for name in names}
    ranked = sorted(names, key=lambda name: (sample[name].null_count > 0, -variety[name], name))
    ranked = [name for name in ranked if sample[name].null_count < len(sample)]

    hashes, attainable = np.zeros(len(sample), np.uint64), None
    for count, name in enumerate(ranked, 1):
        hashes = mix(hashes ^ value_bits(sample[name]))
        if count >= _MIN_COLUMNS and count.bit_count() == 1:
            distinct = len(np.unique(hashes))
            if distinct < 0.99 * len(sample) and attainable is None:
                everything = combine((value_bits(sample[other]) for other in ranked), len(sample))
                attainable = len(np.unique(everything))
            if distinct >= 0.99 * (attainable or len(sample)):
                return ranked[:count], hashes
    return ranked, hashes


def _duplicates(hashes: Hashes) -> list[int]:
    """The hashes with so many rows that keeping each on one side would skew the split."""
    distinct, counts = np.unique(hashes, return_counts=True)
    common = counts >= max(4, 0.002 * len(hashes))
    if 2 * counts[common].sum() < len(hashes):
        common &= counts >= 0.05 * len(hashes)
    return list(distinct[common].tolist())


def _still_spreads(pinned: SplitRecipe, sample: pa.Table, label: str | None) -> bool:
    """Whether the pinned columns can go on deciding. Only a gross failure is worth a change."""
    hashes = pinned.hashes(sample)
    distinct, counts = np.unique(hashes[~among(hashes, pinned.duplicates)], return_counts=True)
    # This is the variance of the share held out, over that of a single row's draw.
    lumpiness = ((counts * (counts - 1.0)).sum()) / len(hashes) ** 2
    return label not in pinned.types and (len(distinct) == 0 or lumpiness < 0.1)
