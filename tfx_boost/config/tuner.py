"""The `tuner` section."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    FiniteFloat,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from tfx_boost.config.section import Section, nearest
from tfx_boost.config.trainer import OF_THE_TREES, Engine, TrainerSettings

OPTION_PREFIX = "engine_options."
TUNABLE = (*OF_THE_TREES, "center_bias")
"""The other settings fix the bins or the loss, which all trials share."""
WHOLE = {n for n, it in TrainerSettings.model_fields.items() if it.annotation in (int, int | None)}

Choice = bool | int | float | str | None


class Range(Section):
    """The values that one setting may take. A plain list is short for `choices`."""

    low: FiniteFloat | None = None
    """The lowest value."""
    high: FiniteFloat | None = None
    """The highest value."""
    log: bool = False
    """Search on a log scale."""
    integer: bool = False
    """Try only whole numbers. Needed only for `engine_options`."""
    choices: list[Choice] = Field([], max_length=1000)
    """The values to choose among, in place of `low` and `high`."""

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, values: Any) -> Any:
        return {"choices": values} if isinstance(values, list | tuple) else values

    @model_validator(mode="after")
    def _check_ends(self) -> "Range":
        if self.choices:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give either choices, or low and high")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give a low and a greater high, or a list of choices")
        elif self.log and self.low <= 0:
            raise ValueError(f"a log range needs a low above 0, not {self.low:g}")
        elif self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError("an integer range needs whole numbers at its ends")
        return self


def _check_space(space: dict[str, Range]) -> dict[str, Range]:
    for name, values in space.items():
        if name.startswith(OPTION_PREFIX):
            continue
        if name not in TUNABLE:
            raise ValueError(f"{name!r} cannot be tuned. {nearest(name, list(TUNABLE))}")
        field = TrainerSettings.model_fields[name]
        allowed: Any = Annotated[field.annotation, field]
        for value in values.choices or (values.low, values.high):
            try:
                TypeAdapter(allowed).validate_python(value)
            except ValidationError as error:
                raise ValueError(
                    f"{name} cannot be {value!r}: {error.errors()[0]['msg']}"
                ) from None
    return space


Space = Annotated[dict[str, Range], Field(max_length=100), AfterValidator(_check_space)]


class Learner(Section):
    """One kind of model to choose among. A plain name is short for `learner`."""

    learner: Literal["boosting", "random_forest"] = "boosting"
    """As in the `trainer` section."""
    engine: Engine | None = None
    """By default, that of the `trainer` section."""
    space: Space = {}
    """The ranges to search for this learner, as in `tuner.space`. By default, its usual ones."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, values: Any) -> Any:
        return {"learner": values} if isinstance(values, str) else values


class TunerSettings(Section):
    """A search for better `trainer` settings, by cross-validation on the training rows."""

    trials: int = Field(25, ge=1, le=10_000)
    """The maximum number of trials. The first is the `trainer` section as it stands."""
    minutes: float | None = Field(None, gt=0)
    """Start no trial once the search has taken this long."""
    method: Literal["bayesian", "random"] = "bayesian"
    """Gaussian-process Bayesian optimisation, or random search."""
    folds: int = Field(4, ge=2, le=100)
    """The number of folds that each trial is scored on."""
    space: Space = {}
    """The range of each setting to search, or of `engine_options.NAME`, for the learner of the
    `trainer` section. By default, that learner's usual ones."""
    learners: list[Learner] = Field([], max_length=100)
    """Kinds of model to choose among. By default, only that of the `trainer` section."""
    every: int = Field(1, ge=1, le=1_000_000)
    """Search again once this many versions have been pushed with the last best settings."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the settings that are tried."""
