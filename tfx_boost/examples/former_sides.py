"""Where an export has changed the values of known rows, their sides stay as they were."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tfx_boost.examples.fingerprints import Fingerprints, Hits
from tfx_boost.examples.hashing import Hashes, among
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.planning import with_former_sides
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.examples.staging import Piece, Stage, Types

_LOWEST = 1 << 18
"""Rows that make way for the recognised ones are those with the lowest hashes."""


@dataclass(frozen=True)
class Recognised:
    changed: list[Piece]
    unchanged: list[Piece]
    rows: NDArray[np.int64]
    """Those of the changed pieces that the serving model's run held out."""


def recognise(stage: Stage, previous: TableInfo, serials: set[int]) -> Recognised | None:
    """`serials` are those of the earlier files that have changed."""
    if not serials or (known := previous.fingerprints) is None:
        return None
    is_all, pieces = len(serials) == len(previous.files), [it for it in stage.pieces if it.rows]
    changed = [piece for piece in pieces if is_all or piece.is_new]
    types = stage.types_of([name for name in known.types if name in stage.types])
    hits = stage.workers.map_light(
        partial(_hits, known, previous.recipe, serials, types), stage.shards(changed)
    )
    if (rows := known.held_out_rows(hits, previous.recipe, serials)) is None:
        return None
    stage.notes.append(
        "Known rows have other values than the serving model's run read, as after rounding. "
        f"{len(rows):,} of its evaluation rows were recognised, and stay held out."
    )
    return Recognised(changed, [it for it in pieces if not (is_all or it.is_new)], rows)


def keeping_sides(recipe: SplitRecipe, stage: Stage, found: Recognised) -> SplitRecipe:
    changed, start = [], 0
    for shard in stage.shards(found.changed):
        stop = start + sum(piece.rows for piece in shard)
        changed.append((shard, found.rows[(start <= found.rows) & (found.rows < stop)] - start))
        start = stop
    shards = changed + [(shard, found.rows[:0]) for shard in stage.shards(found.unchanged)]
    former = ours = others = np.empty(0, np.uint64)
    results = stage.workers.map_light(
        partial(_hashes, recipe, stage.types_of(recipe.columns)), shards
    )
    for index, (chosen, lowest) in enumerate(results):
        former = np.union1d(former, chosen)
        if index < len(changed):
            ours = np.union1d(ours, lowest)
        else:
            others = np.union1d(others, lowest)
        kept = _lowest(np.concatenate([ours, others]), recipe)
        ours, others = np.intersect1d(ours, kept), np.intersect1d(others, kept)
    hashes = np.union1d(former, ours)
    return with_former_sides(recipe, hashes, np.isin(hashes, former), others)


def _hits(
    known: Fingerprints, recipe: SplitRecipe, serials: set[int], types: Types, shard: list[Piece]
) -> Hits:
    return known.hits((piece.load(types) for piece in shard), recipe, serials)


def _hashes(
    recipe: SplitRecipe, types: Types, task: tuple[list[Piece], NDArray[np.int64]]
) -> tuple[Hashes, Hashes]:
    shard, rows = task
    hashes = np.concatenate([recipe.hashes(piece.load(types)) for piece in shard])
    return hashes[rows], _lowest(hashes, recipe)


def _lowest(hashes: Hashes, recipe: SplitRecipe) -> Hashes:
    """And those that the recipe makes exceptions for."""
    distinct = np.unique(hashes)
    is_exception = among(distinct, [*recipe.to_train, *recipe.to_eval])
    return distinct[is_exception | (np.arange(len(distinct)) < _LOWEST)]
