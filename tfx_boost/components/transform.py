"""Feature columns to a TensorFlow Transform graph."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import BASELINE_INPUT, read_stored, served
from tfx_boost.components.parameters import Given, Text
from tfx_boost.components.scratch import step_workers
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.features import FeatureSettings
from tfx_boost.examples.held_out import keeps_held_out
from tfx_boost.examples.info import SPLITS, TableInfo, lost_columns
from tfx_boost.examples.parts import Place, list_parts, read_lists
from tfx_boost.examples.reading import labelled, read_info
from tfx_boost.examples.shards import StoredRows
from tfx_boost.registry.registry import MODEL
from tfx_boost.serving.layout import PLAN_FILE, TABLE_FILE
from tfx_boost.sharding.workers import Workers
from tfx_boost.transform.artifact import write_transform
from tfx_boost.transform.plan import FeaturePlan, Targets
from tfx_boost.transform.planning import plan_features
from tfx_boost.transform.schema import treatments
from tfx_boost.transform.text_fitting import MOST_ROWS, learn_texts
from tfx_boost.transform.warm_start import extend_plan
from tfx_boost.validation.columns import by_column
from tfx_boost.validation.schema import read_schema
from tfx_boost.validation.statistics import read_statistics


class TransformSettings(Targets):
    features: FeatureSettings = FeatureSettings()
    warm_start: bool = False
    beam_args: list[str] = []


class TransformExecutor(Executor[TransformSettings]):
    NAME, SETTINGS = "Transform", TransformSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: TransformSettings) -> None:
        examples = labelled(inputs["examples"], settings.label)
        with step_workers(inputs, outputs, settings.beam_args) as workers:
            plan = self._plan(inputs, examples, settings, workers)
        parts = list(list_parts(examples, "train").values())
        write_transform(plan, outputs["transform_graph"], parts, read_lists, settings.beam_args)

    def _plan(
        self, inputs: Artifacts, examples: Place, settings: TransformSettings, workers: Workers
    ) -> FeaturePlan:
        info = read_info(examples)
        previous = read_stored(FeaturePlan, served(inputs, MODEL), PLAN_FILE)
        schema, recipe = inputs.get("schema"), info.recipe
        # A refit must know the categories of the held-out rows too.
        splits = SPLITS if recipe.refits else ["train"]
        plan = plan_features(
            StoredRows.open(examples, splits, workers=workers),
            info.types,
            info.data.markers if info.data else lambda _: [],
            Targets(**settings.model_dump(include=set(Targets.model_fields))),
            settings.features,
            previous,
            lost_columns(info.files),
            treatments(read_schema(schema), info.types) if schema else {},
            recipe.identifiers if recipe.inferred and recipe.method == "key" else (),
            _count_missing(inputs.get("statistics"), {it: info.rows[it] for it in splits}),
        )
        if settings.warm_start and previous:
            earlier = read_stored(TableInfo, served(inputs, MODEL), TABLE_FILE)
            same_split = earlier is not None and keeps_held_out(earlier, info)
            same_split &= all(it.folds.recipe.fits(info.types) for it in previous.texts.values())
            plan = extend_plan(previous, plan, same_split)
        # Never from the held-out rows, even for a refit: their labels would be in their features.
        train = StoredRows.open(examples, ["train"])
        return learn_texts(plan, partial(train.windows, fewest=MOST_ROWS), recipe)


def _count_missing(statistics: Path | None, n_rows: dict[str, int]) -> dict[str, int]:
    """By column. Nothing, if the statistics are of other rows, as with unlabelled ones."""
    found = {split: read_statistics(statistics, split) for split in n_rows} if statistics else {}
    if {split: it.num_examples for split, it in found.items()} != n_rows:
        return {}
    first, *others = map(by_column, found.values())
    return {
        name: sum(n_rows.values()) - sum(it[name].present for it in (first, *others))
        for name in set(first).intersection(*others)
    }


class Transform(Step):
    """Infers and fits the feature columns, and decides the objective.

    Args:
        examples: Rows from our ExampleGen or a stock one, with the splits `train` and `eval`.
        label: The column to predict.
        schema: Columns that it lacks or deprecates are left out, and its types decide the rest.
        statistics: With them, columns of floats that need no fitting are not read.
        anomalies: The Gate's output, to wait for its verdict.
        objective: The loss. By default the label decides.
        weight: The column of each row's weight.
        exposure: The column that a count or an amount is proportional to.
        group: The column that holds the query, for ranking.
        features: Which columns the model sees, and in what form.
        warm_start: Whether to keep the serving model's features, so that trees can be added.
        beam_args: The runner that counts categories, and runs a `preprocessing_fn`'s analyzers.
        baseline: The Baseline's output, in a pipeline with a registry.

    Outputs: `transform_graph`.
    """

    SPEC_CLASS = make_spec(
        inputs={"examples": standard_artifacts.Examples},
        optional={
            "schema": standard_artifacts.Schema,
            "statistics": standard_artifacts.ExampleStatistics,
            "anomalies": standard_artifacts.ExampleAnomalies,
            **BASELINE_INPUT,
        },
        outputs={"transform_graph": standard_artifacts.TransformGraph},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(TransformExecutor)

    def __init__(
        self,
        *,
        examples: BaseChannel,
        label: Text,
        schema: BaseChannel | None = None,
        statistics: BaseChannel | None = None,
        anomalies: BaseChannel | None = None,
        objective: Text | None = None,
        weight: Text | None = None,
        exposure: Text | None = None,
        group: Text | None = None,
        features: Given[FeatureSettings] | None = None,
        warm_start: bool = False,
        beam_args: Sequence[str] = (),
        baseline: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            examples=examples,
            label=label,
            schema=schema,
            statistics=statistics,
            anomalies=anomalies,
            objective=objective,
            weight=weight,
            exposure=exposure,
            group=group,
            features=features,
            warm_start=warm_start,
            beam_args=beam_args,
            baseline=baseline,
        )
