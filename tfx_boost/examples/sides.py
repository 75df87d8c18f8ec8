"""Sends each staged row to its side and its part, shard by shard."""

import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.contract.arrays import read_ahead
from tfx_boost.examples.hashing import Hashes
from tfx_boost.examples.info import SPLITS, Span
from tfx_boost.examples.parts import PartWriter, list_parts, split_folder
from tfx_boost.examples.split import BloomFilter, Copies, SplitHasher, SplitRecipe
from tfx_boost.examples.splitting import SplitPlan
from tfx_boost.examples.staging import Piece, Stage, Types
from tfx_boost.examples.survey import Survey
from tfx_boost.storage.atomic import remove_file
from tfx_boost.storage.run_folder import make_folder


@dataclass(frozen=True)
class _Target:
    part: int
    span: str | None
    whole_span: str | None = None
    """Updated rows are also part of the span of all known rows."""


@dataclass(frozen=True)
class _Shard:
    pieces: list[tuple[Piece, list[_Target]]]
    """A second target is for the rows that are later than the serving model's."""
    copies: Copies = field(default_factory=Copies)
    """Of its rows, in the shards before it."""


@dataclass
class _Written:
    rows: Counter[str] = field(default_factory=Counter)
    """By split."""
    targets: list[tuple[_Target, int, int]] = field(default_factory=list)
    """Each with some rows, and a number of rows without a label."""


@dataclass(frozen=True)
class _Splitter:
    recipe: SplitRecipe
    types: Types
    label: str | None
    has_classes: bool
    has_eval_files: bool
    latest: float | None
    root: UPath
    scratch: UPath

    def survey(self, shard: _Shard) -> tuple[Survey, _Written]:
        survey, names = Survey(self.has_classes), [*self.recipe.columns, self.label]
        for _ in self._hashed(shard, survey, {it: self.types[it] for it in names if it}):
            pass
        return survey, _Written()

    def write(self, shard: _Shard) -> tuple[Survey, _Written]:
        survey, written = Survey(self.has_classes), _Written()
        # An object appears only when it is whole. A file is moved to its place then.
        root = self.root if is_remote(str(self.root)) else self.scratch / uuid.uuid4().hex
        writers = {split: PartWriter(root, split) for split in SPLITS}
        for target, unlabelled, tables in read_ahead(self._sides(shard, survey)):
            written.targets.append((target, sum(map(len, tables)), unlabelled))
            for writer, table in zip(writers.values(), tables, strict=True):
                writer.write(target.part, table)
        for split, writer in writers.items():
            writer.close()
            written.rows[split] = writer.rows
            for path in list_parts(root, split).values() if root is not self.root else ():
                Path(str(path)).replace(str(split_folder(self.root, split) / path.name))
        return survey, written

    def _hashed(
        self, shard: _Shard, survey: Survey, types: Types
    ) -> Iterator[tuple[pa.Table, Hashes]]:
        hasher = SplitHasher(self.recipe, self.label, shard.copies)
        for piece, _ in shard.pieces:
            table = piece.load(types)
            if not self.has_eval_files:
                hashes = hasher.hashes(table, piece.serials)
                survey.add(self.recipe, table, hashes, self.label)
            elif piece.file.is_eval:
                hashes = np.empty(0, np.uint64)
            else:
                survey.training_hashes.append(hashes := self.recipe.hashes(table))
            yield table, hashes
        survey.copies = hasher.copies

    def _sides(
        self, shard: _Shard, survey: Survey
    ) -> Iterator[tuple[_Target, int, list[pa.Table]]]:
        hashed = self._hashed(shard, survey, self.types)
        for (piece, targets), (table, hashes) in zip(shard.pieces, hashed, strict=True):
            if self.has_eval_files:
                held_out = np.full(len(table), piece.file.is_eval)
            else:
                held_out = self.recipe.held_out(table, hashes)
            is_later = np.zeros(len(table), bool)
            if len(targets) > 1 and self.latest is not None:
                is_later = self.recipe.moments(table) > self.latest
            for target, rows in zip(targets, (~is_later, is_later), strict=False):
                if rows.any() or len(targets) == 1:
                    share = rows.mean() if len(rows) else 1
                    sides = [table.filter(pa.array(rows & it)) for it in (~held_out, held_out)]
                    yield target, round(share * piece.unlabelled), sides


def write_sides(
    root: UPath,
    scratch: UPath,
    stage: Stage,
    plan: SplitPlan,
    names: Mapping[str, str],
    rewritten: Collection[str],
) -> tuple[SplitRecipe, dict[str, int], list[Span]]:
    """Returns the final recipe, the rows of each split, and the spans.

    Only all rows together show which exceptions the recipe needs. Where the sample suggests none,
    the rows are written while they are surveyed, and the shards that then prove wrong once more.
    """
    for split in SPLITS:
        make_folder(split_folder(root, split))
    shards = _shards(stage, names, rewritten if plan.latest_before is not None else ())
    splitter = _Splitter(
        recipe=plan.recipe,
        types=stage.types,
        label=plan.label,
        has_classes=plan.has_classes,
        has_eval_files=plan.has_eval_files,
        latest=plan.latest_before,
        root=root,
        scratch=scratch,
    )
    if plan.seems_final:
        results = stage.workers.map_threaded(splitter.write, shards)
    else:
        results = stage.workers.map_light(splitter.survey, shards)
    n_training = sum(piece.rows for piece in stage.pieces if not piece.file.is_eval)
    training = BloomFilter.empty(n_training if plan.has_eval_files else 0)
    survey, written, movable = Survey(plan.has_classes), [], []
    for index, (found, rows) in enumerate(results):
        for hashes in found.training_hashes:
            training.add(hashes)
        copies, rare = survey.merge(found)
        shards[index] = replace(shards[index], copies=copies)
        written.append(rows)
        movable.append(rare)

    recipe = plan.final_recipe(stage, survey, training)
    moved = {*recipe.to_train} ^ {*plan.recipe.to_train}
    moved |= {*recipe.to_eval} ^ {*plan.recipe.to_eval}
    wrong = [
        index
        for index, shard in enumerate(shards)
        if not plan.seems_final or len(shard.copies.kinds) or moved & movable[index]
    ]
    _remove_parts(root, {it.part for index in wrong for it, *_ in written[index].targets})
    write = replace(splitter, recipe=recipe).write
    again = stage.workers.map_threaded(write, [shards[index] for index in wrong])
    for index, (_, rows) in zip(wrong, again, strict=True):
        written[index] = rows
    n_rows = {split: sum(it.rows[split] for it in written) for split in SPLITS}
    return recipe, n_rows, _spans(written)


def _shards(stage: Stage, names: Mapping[str, str], rewritten: Collection[str]) -> list[_Shard]:
    """Another part starts with each shard, and wherever a span begins or ends."""
    shards, part = [], -1
    for pieces in stage.shards(stage.pieces):
        shards.append(_Shard([]))
        last = None
        for piece in pieces:
            targets = []
            for spans in _spans_of(piece, names, rewritten):
                part, last = part + (spans != last), spans
                targets.append(_Target(part, *spans))
            shards[-1].pieces.append((piece, targets))
    return shards


def _spans_of(
    piece: Piece, names: Mapping[str, str], rewritten: Collection[str]
) -> list[tuple[str | None, str | None]]:
    name, whole = names.get(piece.file.path) if piece.is_new else None, None
    if piece.file.is_revised and not piece.is_new:
        name = Path(piece.file.path).name
        if piece.is_updated:
            name, whole = f"the updated rows of {name}", name
    if name and piece.file.path in rewritten and piece.rows:
        # Its many known rows would hide a fault in the later ones.
        return [(name, whole), (f"the new rows of {name}", None)]
    return [(name, whole)]


def _remove_parts(root: UPath, parts: Collection[int]) -> None:
    for split in SPLITS if parts else ():
        for part, path in list_parts(root, split).items():
            if part in parts:
                remove_file(path)


def _spans(written: Sequence[_Written]) -> list[Span]:
    spans: dict[str, Span] = {}
    for target, n_rows, unlabelled in (it for shard in written for it in shard.targets):
        for name in filter(None, [target.span, target.whole_span]):
            is_fair = not target.whole_span or name == target.whole_span
            span = spans.setdefault(name, Span(name=name, is_fair=is_fair))
            span.parts += [] if span.parts[-1:] == [target.part] else [target.part]
            span.rows += n_rows
            span.unlabelled += unlabelled
    return sorted(spans.values(), key=lambda span: span.is_fair)  # The newest last.
