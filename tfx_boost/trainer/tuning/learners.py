"""The kinds of model that a search chooses among, each with its settings and its space."""

from dataclasses import dataclass

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import OPTION_PREFIX, TUNABLE, Learner, Range, TunerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.trainer.engines.fitting import COUNT_ROWS, UNSUPPORTED
from tfx_boost.trainer.resolved_settings import IN_WEIGHT_UNITS
from tfx_boost.trainer.tuning.result import apply_overrides
from tfx_boost.trainer.tuning.space import SearchSpace, Values

_BOOSTING = {
    # A lower rate is nearly always a little better and much slower, so a search would dwell there.
    # It is left to the last trial.
    "learning_rate": Range(low=0.15, high=0.4, log=True),
    "max_depth": Range(low=3, high=10),
    "max_leaves": Range(low=4, high=255, log=True),
    "l2": Range(low=0.1, high=100, log=True),
    "min_samples_leaf": Range(low=1, high=100, log=True),
    "min_child_weight": Range(low=0.001, high=20, log=True),
    "row_subsample": Range(low=0.5, high=1),
    "node_column_subsample": Range(low=0.1, high=1),
}
_FOREST = {
    "max_depth": Range(low=6, high=64, log=True),
    "min_samples_leaf": Range(low=1, high=50, log=True),
    "row_subsample": Range(low=0.3, high=1),
    "node_column_subsample": Range(low=0.1, high=1),
}
_OF_ONE_KIND = {*TUNABLE, "engine_options", "early_stopping", "additive_l2", "blend"}
"""Settings that are not carried over from the `trainer` section to another kind of model."""
_KEPT_FROM_THE_START = {"additive_start", "additive_l2", "threshold_subsample"}
"""The usual space leaves these as the Trainer's own search found them."""


@dataclass(frozen=True, eq=False)
class Candidate:
    base: TrainerSettings
    space: SearchSpace
    label: Values
    """What tells its trials from those of the other candidates."""
    has_usual_space: bool

    def settings(self, values: Values) -> TrainerSettings:
        stops = self.base.learner == "boosting" and "n_trees" not in self.space.axes
        return apply_overrides(self.base, without_unused(values) | {"early_stopping": stops})

    def values_of(self, settings: TrainerSettings) -> Values:
        options = {OPTION_PREFIX + name: value for name, value in settings.engine_options.items()}
        known = dict(settings) | options
        return self.label | {name: known[name] for name in self.space.axes if name in known}

    def owns(self, values: Values) -> bool:
        return all(values.get(name) == value for name, value in self.label.items())


def without_unused(values: Values) -> Values:
    """`values` with the settings that the chosen growth has no use for at their defaults."""
    growth = values.get("growth")
    unused: Values = {"max_leaves": None} if growth in ("depth", "layer") else {}
    if growth in ("depth", "leaf"):
        unused |= {"batch_size": None, "n_batches_per_layer": 1}
    return values | unused


def candidates(
    trainer: TrainerSettings,
    tuner: TunerSettings,
    weight_unit: float = 1.0,
    start: TrainerSettings | None = None,
) -> list[Candidate]:
    """`weight_unit` multiplies the penalties. `start` holds the settings of the first trial."""
    learners = tuner.learners or [Learner(learner=trainer.learner)]
    kinds = [{"learner": it.learner, "engine": it.engine or trainer.engine} for it in learners]
    own = {"learner": trainer.learner, "engine": trainer.engine}
    if any(kinds.count(kind) > 1 for kind in kinds):
        raise ConfigError("tuner.learners names the same learner and engine twice.")
    if tuner.space and own not in kinds:
        raise ConfigError(
            "tuner.space is for the learner of the trainer section, which tuner.learners leaves "
            "out. Give each of the learners its own space."
        )
    varying = [name for name in own if any(kind[name] != own[name] for kind in kinds)]
    shared = trainer.model_dump(exclude_unset=True, exclude=_OF_ONE_KIND)
    found = []
    for learner, kind in zip(learners, kinds, strict=True):
        base = trainer if kind == own else apply_overrides(TrainerSettings(), shared | kind)
        ranges = learner.space or (tuner.space if kind == own else {})
        base = base.model_copy(update={"blend": []})
        if start and kind == own and not ranges:
            base = apply_overrides(base, start.model_dump(include=_KEPT_FROM_THE_START))
        label = {name: kind[name] for name in varying}
        space = SearchSpace(ranges or _usual_space(base, weight_unit))
        found.append(Candidate(base, space, label, not ranges))
    return found


def _usual_space(settings: TrainerSettings, weight_unit: float) -> dict[str, Range]:
    if settings.learner == "random_forest":
        return _FOREST
    by_leaf = settings.growth == "leaf" or settings.max_leaves
    left_out = {"max_depth" if by_leaf else "max_leaves", *UNSUPPORTED.get(settings.engine, ())}
    # The two bound the same thing, and a count of rows suits every loss.
    left_out.add("min_child_weight" if settings.engine in COUNT_ROWS else "min_samples_leaf")
    space = {name: values for name, values in _BOOSTING.items() if name not in left_out}
    for name in space.keys() & set(IN_WEIGHT_UNITS):
        low, high = (weight_unit * (end or 0) for end in (space[name].low, space[name].high))
        space[name] = Range(low=low, high=high, log=True)
    return space
