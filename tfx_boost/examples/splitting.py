"""Settles the split of staged rows: its rule, its recipe, and the exceptions to that."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.contract.arrays import read_ahead
from tfx_boost.examples.arrivals import changed_files
from tfx_boost.examples.choice import Rule, choose_rule
from tfx_boost.examples.fingerprints import Fingerprints, telling_types
from tfx_boost.examples.hashing import Hashes, mix, value_bits
from tfx_boost.examples.info import FileInfo, TableInfo, lost_columns
from tfx_boost.examples.planning import plan_recipe, with_former_sides, with_rare_classes
from tfx_boost.examples.split import BloomFilter, SplitHasher, SplitRecipe
from tfx_boost.examples.staging import Piece, Stage


def plan_split(
    stage: Stage,
    files: list[FileInfo],
    data: DataSettings,
    split: SplitSettings,
    label: str | None,
    group: str | None,
    ignore: Collection[str],
    previous: TableInfo | None,
) -> tuple[SplitRecipe, Fingerprints | None]:
    """Notes on the split are added to the stage's."""
    (sample, serials), lost = stage.sample, lost_columns(files)
    pinned = previous.recipe if previous else None
    has_eval_files = any(file.is_eval for file in files)
    if label is None or group or has_eval_files:
        key = split.key or ([group] if group and not split.time else [])
        rule = Rule(key=key, time=split.time, refits=bool(split.time) and not has_eval_files)
    else:
        present = {name: kind for name, kind in stage.types.items() if name not in lost}
        rule = choose_rule(
            sample,
            serials,
            stage.sampled_share,
            present,
            split,
            label,
            ignore,
            stage.counters,
            pinned,
        )
    stage.notes += filter(None, [rule.note])
    recipe, is_pinned = plan_recipe(
        sample,
        stage.types,
        rule,
        split.eval_share,
        label=label,
        ignore=ignore,
        counters=stage.counters,
        lost=lost,
        pinned=pinned,
    )
    recipe = recipe.model_copy(update={"inferred": rule.inferred, "refits": rule.refits})
    if has_eval_files:
        return _with_training_rows(recipe, stage), None
    if recipe.method == "time":
        times = (recipe.moments(stage.load(piece, recipe.columns)) for piece in stage.pieces)
        latest = max(np.nanmax(values, initial=-np.inf) for values in times)
        return recipe.model_copy(update={"latest": float(latest)}), None

    rows = _hashes_and_classes(recipe, stage, label, _has_classes(sample, label, recipe))
    recipe = with_rare_classes(recipe, rows, is_pinned)
    if previous and (previous.recipe.method, previous.recipe.eval_share) == (
        recipe.method,
        recipe.eval_share,
    ):
        recipe = _keeping_sides(
            recipe, stage, previous, changed_files(previous, files, stage.types, data)
        )
    others = [name for name in stage.types if name not in (*stage.counters, *lost, label)]
    types = telling_types(sample, stage.types, recipe, others)
    types |= {label: stage.types[label]} if label else {}
    return recipe, Fingerprints.of(sample, serials, types, recipe)


def _keeping_sides(
    recipe: SplitRecipe, stage: Stage, previous: TableInfo, changed: set[int]
) -> SplitRecipe:
    """Where an export has changed the values of known rows, their sides stay as they were."""
    if not changed or previous.fingerprints is None:
        return recipe
    is_all = len(changed) == len(previous.files)
    pieces = [piece for piece in stage.pieces if is_all or piece.is_new]
    columns = [name for name in previous.fingerprints.types if name in stage.types]
    tables = (stage.load(piece, columns) for piece in pieces if piece.rows)
    was_held_out = previous.fingerprints.find_changed(tables, previous.recipe, changed)
    if was_held_out is None:
        return recipe

    def hashes(pieces: Sequence[Piece]) -> Hashes:
        parts = [recipe.hashes(stage.load(piece, recipe.columns)) for piece in pieces]
        return np.concatenate([np.empty(0, np.uint64), *parts])

    stage.notes.append(
        "Known rows have other values than the serving model's run read, as after rounding. "
        f"{was_held_out.sum():,} of its evaluation rows were recognised, and stay held out."
    )
    unchanged = [piece for piece in stage.pieces if not (is_all or piece.is_new)]
    return with_former_sides(recipe, hashes(pieces), was_held_out, hashes(unchanged))


def _has_classes(sample: pa.Table, label: str | None, recipe: SplitRecipe) -> bool:
    """Numbers of which nearly each key has its own, such as a product's price, are no classes."""
    if label is None:
        return False
    if pa.types.is_string(sample[label].type):
        return True
    n_units = len(sample)
    if recipe.method == "key":
        n_units = len(np.unique(mix(recipe.hashes(sample)) ^ value_bits(sample[label])))
    return len(sample[label].unique()) <= min(100, n_units / 2)


def hashed_pieces(
    recipe: SplitRecipe, stage: Stage, label: str | None, columns: Sequence[str] | None
) -> Iterator[tuple[Piece, pa.Table, Hashes]]:
    hasher = SplitHasher(recipe, label)
    for piece in stage.pieces:
        table = stage.load(piece, columns)
        yield piece, table, hasher.hashes(table, piece.serials)


def _hashes_and_classes(
    recipe: SplitRecipe, stage: Stage, label: str | None, has_classes: bool
) -> Iterator[tuple[Hashes, Hashes]]:
    columns = [*recipe.columns, label] if label else None
    for _, table, hashes in read_ahead(hashed_pieces(recipe, stage, label, columns)):
        yield hashes, value_bits(table[label]) if has_classes else np.zeros_like(hashes)


def _with_training_rows(recipe: SplitRecipe, stage: Stage) -> SplitRecipe:
    pieces = [piece for piece in stage.pieces if not piece.file.is_eval]
    rows = BloomFilter.empty(sum(piece.rows for piece in pieces))
    for piece in pieces:
        rows.add(recipe.hashes(stage.load(piece, recipe.columns)))
    return recipe.model_copy(update={"training_rows": rows.encode()})
