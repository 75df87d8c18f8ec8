"""The last node: the only one that records a verdict or pushes a new model."""

import uuid
from collections.abc import Mapping
from typing import Any

from pydantic import model_validator
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.artifacts import Explanations, RunReport
from tfx_boost.components.baseline import BASELINE_INPUT
from tfx_boost.components.conclusion import conclude
from tfx_boost.components.evaluator import BLESSED_FILE
from tfx_boost.components.events import listener
from tfx_boost.components.parameters import Text
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import Location, Section
from tfx_boost.registry import plain_push
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.serving.layout import find_model
from tfx_boost.storage.atomic import copy_folder

OUTCOME_FILE = "outcome.json"


class PusherSettings(Section):
    serving: Location | None = None
    config: Config | None = None

    @model_validator(mode="after")
    def _one_destination(self) -> "PusherSettings":
        if (self.serving is None) == (self.config is None):
            raise ValueError("give `serving`, the folder that TF Serving watches, or a `config`")
        return self


class PusherExecutor(Executor[PusherSettings]):
    NAME, SETTINGS, ALWAYS_RUNS = "Pusher", PusherSettings, True

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: PusherSettings) -> None:
        destination = None
        if settings.config is not None:
            outcome = conclude(settings.config, inputs, outputs["report"], self.seconds)
            (outputs["report"] / OUTCOME_FILE).write_text(outcome.model_dump_json(), "utf-8")
            listener().outcome = outcome
            destination = outcome.model if outcome.status == "pushed" else None
        elif settings.serving is not None:
            serving = ServingFolder(settings.serving)
            if (inputs["blessing"] / BLESSED_FILE).exists():
                model = find_model(inputs["model"])
                version = plain_push.push(serving, model, unless_served=self.may_be_cached)
                destination = str(serving[version])
            else:
                plain_push.settle_if_needed(serving)

        pushed = outputs.by_key["pushed_model"]
        pushed.set_int_custom_property("pushed", int(destination is not None))
        if destination is not None:
            pushed.set_string_custom_property("pushed_destination", destination)
            pushed.set_string_custom_property("pushed_version", destination.rpartition("/")[2])
            copy_folder(find_model(inputs["model"]), outputs["pushed_model"])

    def fingerprint(self, settings: PusherSettings) -> list[str]:
        return [uuid.uuid4().hex]  # Another model may have been pushed since this one was.


class Pusher(Step):
    """Publishes a blessed model under the next version number, whole or not at all.

    Args:
        model: From our Trainer.
        blessing: From our Evaluator or the stock one.
        serving: The folder that TF Serving watches.
        config: In place of `serving`, to record the run in the registry and to follow its `push`
            and `notify`. It needs the other inputs, which are the outputs of the same names.

    Outputs: `pushed_model` and, with a `config`, `report`.
    """

    SPEC_CLASS = make_spec(
        inputs={"model": standard_artifacts.Model, "blessing": standard_artifacts.ModelBlessing},
        optional={
            **BASELINE_INPUT,
            "examples": standard_artifacts.Examples,
            "statistics": standard_artifacts.ExampleStatistics,
            "schema": standard_artifacts.Schema,
            "anomalies": standard_artifacts.ExampleAnomalies,
            "transform_graph": standard_artifacts.TransformGraph,
            "hyperparameters": standard_artifacts.HyperParameters,
            "evaluation": standard_artifacts.ModelEvaluation,
            "explanations": Explanations,
        },
        outputs={"pushed_model": standard_artifacts.PushedModel, "report": RunReport},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(PusherExecutor)

    def __init__(
        self,
        *,
        model: BaseChannel,
        blessing: BaseChannel,
        serving: Text | None = None,
        config: Config | Mapping[str, Any] | None = None,
        baseline: BaseChannel | None = None,
        examples: BaseChannel | None = None,
        statistics: BaseChannel | None = None,
        schema: BaseChannel | None = None,
        anomalies: BaseChannel | None = None,
        transform_graph: BaseChannel | None = None,
        hyperparameters: BaseChannel | None = None,
        evaluation: BaseChannel | None = None,
        explanations: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            model=model,
            blessing=blessing,
            serving=serving,
            config=config,
            baseline=baseline,
            examples=examples,
            statistics=statistics,
            schema=schema,
            anomalies=anomalies,
            transform_graph=transform_graph,
            hyperparameters=hyperparameters,
            evaluation=evaluation,
            explanations=explanations,
        )
