"""The whole config file."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator, model_validator

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.database import secret_variables
from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.config.features import FeatureSettings
from tfx_boost.config.kubeflow import KubeflowSettings
from tfx_boost.config.monitor import MonitorSettings
from tfx_boost.config.notify import Addresses, variables_of
from tfx_boost.config.project import Project
from tfx_boost.config.retraining import Cron, RetrainingSettings
from tfx_boost.config.revision import Revision
from tfx_boost.config.section import Location, Section, is_remote
from tfx_boost.config.trainer import Objective, TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.config.validation import ValidationSettings

_NAME = re.compile(r"\w[\w.-]{0,62}")


class Config(Section):
    """A pipeline. Only `data` and `label` are required."""

    name: str
    """The pipeline's name. By default, that of the config file."""
    data: DataSettings
    label: str
    """The column to predict."""
    objective: Objective | None = None
    """The loss. By default it follows from the label."""
    weight: str | None = None
    """A column of row weights, for training and for metrics."""
    exposure: str | None = None
    """A column, such as years insured, that a predicted count or amount is multiplied by."""
    group: str | None = None
    """A column of query ids. The rows of one query are split, and ranked, together."""
    split: SplitSettings = SplitSettings()
    validation: ValidationSettings = ValidationSettings()
    features: FeatureSettings = FeatureSettings()
    trainer: TrainerSettings = TrainerSettings()
    tuner: TunerSettings | None = None
    """Adds a Tuner, whose best settings take the place of the `trainer` section's."""
    decision: DecisionSettings = DecisionSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    explain: ExplainSettings = ExplainSettings()
    push: Literal["auto", "manual"] = "auto"
    """With `manual`, a blessed model is staged, and `tfx-boost promote` serves it."""
    notify: Addresses = []
    """Environment variables, as in `["${SLACK_URL}"]`, that hold Apprise addresses to tell."""
    retraining: RetrainingSettings = RetrainingSettings()
    schedule: Cron | None = None
    """When to retrain: five cron fields, such as `"0 3 * * *"`."""
    monitor: MonitorSettings = MonitorSettings()
    kubeflow: KubeflowSettings = KubeflowSettings()
    output: Location
    """The folder for everything that runs write. By default, `runs/<name>`."""
    serving: Location | None = None
    """The folder that TF Serving watches. By default, `<output>/serving`."""
    registry: Location | None = None
    """The record of runs and versions. By default, `<output>/registry`."""
    beam_args: list[str] = []
    """Apache Beam's options. With them, the [stages that read all rows](beam.md) run there."""
    revision: Revision | None = Field(None, repr=False)
    """No setting: `load_config` fills it in."""

    @property
    def serving_folder(self) -> str:
        return self.serving or f"{self.output.rstrip('/')}/serving"

    @property
    def registry_folder(self) -> str:
        return self.registry or f"{self.output.rstrip('/')}/registry"

    @property
    def project(self) -> Project:
        return Project(
            name=self.name,
            serving=self.serving_folder,
            registry=self.registry_folder,
            keep_versions=self.retraining.keep_versions,
            notify=self.notify,
            revision=self.revision,
        )

    @property
    def work_folder(self) -> Path:
        """Where a local run keeps artifacts, logs and ML Metadata, which needs a real disk."""
        if not is_remote(self.output):
            return Path(self.output)
        return Path.home() / ".cache" / "tfx-boost" / re.sub(r"\W+", "-", self.output)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} must be up to 63 letters, digits, dots, - or _")
        return name

    @model_validator(mode="after")
    def _check_roles(self) -> "Config":
        for role in ("weight", "exposure", "group"):
            if getattr(self, role) == self.label:
                raise ValueError(f"{self.label!r} cannot be both the label and the {role}")
        return self

    @model_validator(mode="after")
    def _check_database(self) -> "Config":
        if self.data.database and self.retraining.window:
            raise ValueError("a query has no spans for `retraining.window`: limit it with WHERE")
        if self.monitor.query and not (self.monitor.database or self.data.database):
            raise ValueError("`monitor.query` needs `monitor.database`")
        return self

    @model_validator(mode="after")
    def _check_secrets(self) -> "Config":
        databases = filter(None, [self.data.database, self.monitor.database])
        secrets = {name for address in databases for name in secret_variables(address)}
        if exposed := {*secrets, *variables_of(self.notify)} & self.kubeflow.env.keys():
            raise ValueError(
                f"`kubeflow.env` would write {exposed.pop()} into the compiled pipeline and the "
                "report. Give it through `kubeflow.secrets`"
            )
        return self

    @model_validator(mode="after")
    def _check_tuner(self) -> "Config":
        if self.tuner and self.retraining.warm_start:
            raise ValueError("the tuner scores models that start afresh, so it excludes warm_start")
        engines = {learner.engine for learner in self.tuner.learners} if self.tuner else set()
        if self.trainer.device != "cpu" and (others := sorted(filter(None, engines - {"native"}))):
            raise ValueError(
                f"tuner.learners names {others[0]!r}, but the device is for the engine 'native'"
            )
        return self


def pipeline_name(text: str) -> str:
    """The nearest valid name."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:63] or "pipeline"
