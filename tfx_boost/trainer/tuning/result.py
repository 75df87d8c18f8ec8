"""What a search found."""

from collections.abc import Mapping
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from tfx_boost.config.checking import checked
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import OPTION_PREFIX


class Trial(BaseModel):
    settings: dict[str, Any]
    """The values tried for the settings that are searched."""
    score: float | None = None
    """The cross-validated loss, or None if the trial failed."""
    fold_scores: list[float] = []
    n_trees: int | None = None
    """The rounds at which the score was reached."""
    seconds: float = 0.0
    error: str | None = None


class LossSlice(BaseModel):
    """The loss that the Gaussian process expects along one setting, the others being the best's."""

    parameter: str
    log_scale: bool
    values: list[float]
    mean: list[float]
    std: list[float]


class Tuning(BaseModel):
    metric: str
    """What the scores measure. Lower is better."""
    trials: list[Trial]
    best: int
    """An index into `trials`."""
    best_settings: dict[str, Any]
    """What to change in the `trainer` section to train the best trial on all rows."""
    surrogate: list[LossSlice] = []
    notes: list[str] = []
    fingerprint: str = Field(validation_alias=AliasChoices("fingerprint", "question"))
    """A digest of the task, features and settings. The result is reused only while it holds.
    0.2.0 stored it as `question`."""
    n_reuses: int = 0

    def hyperparameters(self) -> dict[str, Any]:
        """The content of TFX's HyperParameters artifact, which is a KerasTuner config."""
        return {"space": [], "values": self.best_settings}


def apply_overrides(trainer: TrainerSettings, overrides: Mapping[str, Any]) -> TrainerSettings:
    """`trainer` with these values. `engine_options.NAME` sets a single option."""
    values = trainer.model_dump(exclude_unset=True)
    for name, value in overrides.items():
        if name.startswith(OPTION_PREFIX):
            option = {name.removeprefix(OPTION_PREFIX): value}
            values["engine_options"] = values.get("engine_options", {}) | option
        else:
            values[name] = value
    return checked(TrainerSettings, values, "The tuned settings")
