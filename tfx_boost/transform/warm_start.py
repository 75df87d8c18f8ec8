"""Keeps features as they were, so that trees can be added to an earlier model."""

from tfx_boost.config.features import Categorical, Column
from tfx_boost.transform.plan import FeaturePlan


def extend_plan(base: FeaturePlan, fresh: FeaturePlan, same_split: bool = True) -> FeaturePlan:
    """`fresh`, changed so that the trees of a model of `base` fit it, or noting why they cannot.

    Every feature keeps its place and meaning: categories keep their codes, and new ones follow.
    Text keeps its tokens and their weights.
    """
    if reason := _why_not(base, fresh, same_split):
        note = f"Trained from scratch in spite of `warm_start`, because {reason}."
        return fresh.model_copy(update={"notes": [*fresh.notes, note]})
    learned = {c.categorical: c.vocabulary for c in fresh.columns if isinstance(c, Categorical)}
    kept = {
        "columns": [
            _grown(column, learned.get(column.sources[0]) or []) for column in base.columns
        ],
        "texts": base.texts,
        "inputs": base.inputs,
        "notes": [
            *fresh.notes,
            *(
                f"{name!r} now holds fractions. With `warm_start` they are rounded, as the earlier "
                "trees take whole numbers."
                for name in base.inputs
                if base.inputs[name] != fresh.inputs.get(name)
            ),
        ],
        "classes": base.classes,
        "objective": base.objective,
        "extends_serving": True,
    }
    return fresh.model_copy(update=kept)


def _why_not(base: FeaturePlan, fresh: FeaturePlan, same_split: bool) -> str | None:
    if base.targets != fresh.targets or bool(base.classes) != bool(fresh.classes):
        return "the label or the objective changed"
    kinds, new_kinds = ({(c.kind, *c.sources) for c in plan.columns} for plan in (base, fresh))
    retyped = {
        (base.inputs.get(name), kind) for name, kind in fresh.inputs.items() - base.inputs.items()
    }
    if base.settings != fresh.settings or kinds != new_kinds or retyped - {("integer", "float")}:
        return "the features changed"
    if new := [label for label in fresh.classes if label not in base.classes]:
        return f"the class {new[0]!r} is new"
    if base.settings.preprocessing_fn:
        return "the analyzers of a `preprocessing_fn` give its features new meanings in each run"
    if not same_split:
        return "the split changed, and the old trees could be scored on rows that they trained on"
    return None


def _grown(column: Column, learned: list[str]) -> Column:
    if not isinstance(column, Categorical):
        return column
    known = column.vocabulary or []
    merged = list(dict.fromkeys([*known, *learned]))
    return column.model_copy(update={"vocabulary": merged[: max(column.max_size, len(known))]})
