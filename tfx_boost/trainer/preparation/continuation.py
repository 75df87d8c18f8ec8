"""Continuing from an earlier model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, ModelError
from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import ARRAY_TYPES, LEAF, Ensemble
from tfx_boost.model.task import Task


def adapt_base(
    base: Ensemble, features: Sequence[Feature], task: Task, settings: TrainerSettings
) -> Ensemble:
    """The same model over `features`, whose new categories it still treats as missing."""
    if settings.learner == "random_forest":
        raise ConfigError("A random forest cannot continue from an earlier model.")
    kind = base.task.objective, base.n_outputs, base.link
    if kind != (task.objective, task.n_outputs, task.link):
        raise ModelError(
            f"Cannot continue a {base.task.objective} model with {base.n_outputs} outputs and link "
            f"{base.link!r} as a {task.objective} model with {task.n_outputs} and {task.link!r}."
        )
    old_names, names = ([f.name for f in group] for group in (base.features, features))
    kept = [names.index(name) if name in names else LEAF for name in old_names]
    index_of = np.array([*kept, LEAF])
    sets = np.split(base.categories, base.category_start[1:-1])
    for index in np.unique(base.feature[base.feature != LEAF]):
        old = base.features[index]
        if old.name not in names:
            raise ModelError(f"Cannot continue a model that needs the lost feature {old.name!r}.")
        n_categories = features[index_of[index]].n_categories
        if n_categories < old.n_categories or (n_categories and not old.n_categories):
            raise ModelError(
                f"Cannot continue a model in which {old.name!r} had {old.n_categories} categories, "
                f"as it now has {n_categories}. Old codes must stay, and new ones follow them."
            )
        for node in np.flatnonzero((base.feature == index) & base.missing_left):
            sets[node] = np.append(sets[node], np.arange(old.n_categories, n_categories))
    return replace(
        base,
        features=tuple(features),
        feature=index_of[base.feature],
        category_start=np.cumsum([0, *map(len, sets)]),
        categories=np.concatenate(sets),
    )


def append_trees(base: Ensemble, added: Ensemble) -> Ensemble:
    """`base`'s trees followed by those of `added`."""
    n_nodes, width = len(base.feature), max(base.value.shape[1], added.value.shape[1])
    later = {name: getattr(added, name) for name in ARRAY_TYPES}
    for name in ("left", "right"):
        later[name] = np.where(added.feature == LEAF, LEAF, later[name] + n_nodes)
    later["tree_start"] = added.tree_start[1:] + n_nodes
    later["category_start"] = added.category_start[1:] + len(base.categories)
    del later["value"]
    arrays: dict[str, Any] = {name: np.append(getattr(base, name), later[name]) for name in later}
    arrays["base_margin"] = base.base_margin + added.base_margin
    arrays["value"] = np.concatenate([_widen(base, width), _widen(added, width)])
    if width > 1:
        arrays["tree_output"][:] = 0
    return replace(added, offset_name=base.offset_name, **arrays)


def _widen(ensemble: Ensemble, width: int) -> NDArray[np.float64]:
    """The nodes' values, as vectors if the other trees have vector leaves."""
    if ensemble.value.shape[1] == width:
        return ensemble.value
    outputs = ensemble.tree_output[ensemble.tree_of_node()]
    return ensemble.value * (outputs[:, None] == np.arange(width))
