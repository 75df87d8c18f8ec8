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
    """The table to read. See [Data](data.md) and [Sources](sources.md)."""
    label: str
    """The column to predict."""
    objective: Objective | None = None
    """The loss. By default it [follows from the label](features.md#the-objective)."""
    weight: str | None = None
    """A column of row weights, for training and for metrics."""
    exposure: str | None = None
    """A column, such as years insured, that multiplies a predicted count or amount."""
    group: str | None = None
    """A column of query ids. The rows of a query stay on one side of the split, and `lambdarank`
    ranks them together."""
    split: SplitSettings = SplitSettings()
    """Which rows are held out. See [Splits](splits.md)."""
    validation: ValidationSettings = ValidationSettings()
    """What counts as broken data. See [Validation](validation.md)."""
    features: FeatureSettings = FeatureSettings()
    """Which columns the model sees. See [Feature columns](features.md)."""
    trainer: TrainerSettings = TrainerSettings()
    """How the trees are grown. See [Training](training.md)."""
    tuner: TunerSettings | None = None
    """Adds a search for the `trainer` settings. See [Tuning](tuning.md)."""
    decision: DecisionSettings = DecisionSettings()
    """A classifier's threshold and calibration. See [Decisions](decisions.md)."""
    evaluation: EvaluationSettings = EvaluationSettings()
    """Metrics, slices and gates. See [Evaluation](evaluation.md)."""
    explain: ExplainSettings = ExplainSettings()
    """SHAP and other methods. See [Explanations](explanations.md)."""
    push: Literal["auto", "manual"] = "auto"
    """With `manual`, a model that passes its gates [waits](approval.md) for `tfx-boost promote`."""
    notify: Addresses = []
    """Environment variables that hold [addresses to notify](approval.md#notifications), as in
    `["${SLACK_URL}"]`."""
    retraining: RetrainingSettings = RetrainingSettings()
    """Which data a run takes, and what is kept. See [Retraining](retraining.md)."""
    schedule: Cron | None = None
    """When to retrain: five cron fields, such as `"0 3 * * *"`."""
    monitor: MonitorSettings = MonitorSettings()
    """Checks of live rows. See [Monitoring](monitoring.md)."""
    kubeflow: KubeflowSettings = KubeflowSettings()
    """The image, resources and secrets. See [Kubeflow](kubeflow.md)."""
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
