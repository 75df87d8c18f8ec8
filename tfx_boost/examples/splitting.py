"""Settles the split of staged rows: its rule, its recipe, and the exceptions to that."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.examples.arrivals import changed_files
from tfx_boost.examples.choice import Rule, choose_rule
from tfx_boost.examples.fingerprints import Fingerprints, telling_types
from tfx_boost.examples.former_sides import Recognised, keeping_sides, recognise
from tfx_boost.examples.hashing import among, mix, value_bits
from tfx_boost.examples.info import FileInfo, TableInfo, lost_columns
from tfx_boost.examples.planning import plan_recipe, with_rare_classes
from tfx_boost.examples.split import BloomFilter, SplitRecipe
from tfx_boost.examples.staging import Stage
from tfx_boost.examples.survey import RareHashes, Survey


@dataclass
class SplitPlan:
    """What the sample settles."""

    recipe: SplitRecipe
    label: str | None
    is_pinned: bool
    has_eval_files: bool
    latest_before: float | None
    """The latest time that the serving model's run saw, if it split by the same columns."""
    has_classes: bool = False
    recognised: Recognised | None = None
    seems_final: bool = True
    """Whether it is unlikely that the other rows will move any to the other side."""

    def final_recipe(self, stage: Stage, survey: Survey, training: BloomFilter) -> SplitRecipe:
        if self.has_eval_files:
            return self.recipe.model_copy(update={"training_rows": training.encode()})
        if self.recipe.method == "time":
            return self.recipe.model_copy(update={"latest": survey.latest})
        recipe = with_rare_classes(self.recipe, survey.rare, self.is_pinned)
        return keeping_sides(recipe, stage, self.recognised) if self.recognised else recipe


def plan_split(
    stage: Stage,
    files: list[FileInfo],
    data: DataSettings,
    split: SplitSettings,
    label: str | None,
    group: str | None,
    ignore: Collection[str],
    previous: TableInfo | None,
) -> SplitPlan:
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
    latest = pinned.latest if pinned and pinned.types == recipe.types else None
    plan = SplitPlan(recipe, label, is_pinned, has_eval_files, latest)
    if has_eval_files or recipe.method == "time":
        return plan

    plan.has_classes = _has_classes(sample, label, recipe)
    if previous and (previous.recipe.method, previous.recipe.eval_share) == (
        recipe.method,
        recipe.eval_share,
    ):
        plan.recognised = recognise(
            stage, previous, changed_files(previous, files, stage.types, data)
        )
    plan.seems_final = (
        stage.sampled_share < 1 and not plan.recognised and _is_spread(sample, recipe)
    )
    return plan


def take_fingerprints(
    stage: Stage, files: list[FileInfo], recipe: SplitRecipe, label: str | None
) -> Fingerprints | None:
    if recipe.training_rows is not None or recipe.method == "time":
        return None
    (sample, serials), left_out = stage.sample, (*stage.counters, *lost_columns(files), label)
    types = telling_types(
        sample, stage.types, recipe, [it for it in stage.types if it not in left_out]
    )
    types |= {label: stage.types[label]} if label else {}
    return Fingerprints.of(sample, serials, types, recipe)


def _is_spread(sample: pa.Table, recipe: SplitRecipe) -> bool:
    """Whether the rows have many hashes, and none that too many share."""
    hashes, rare = recipe.hashes(sample), RareHashes()
    rare.add(hashes)
    return not rare.everything and not among(hashes, recipe.duplicates).any()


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
