"""What a library is asked to train, and how its rounds are scored."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.task import Task
from tfx_boost.trainer.boosting.monitor import sample_rows
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.curve import Curve, rounds_to_keep
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.choice import ObjectiveFunction
from tfx_boost.trainer.losses.regression import typical_deviation
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.preparation.rows import log_rates
from tfx_boost.trainer.resolved_settings import IN_WEIGHT_UNITS, ResolvedSettings
from tfx_boost.trainer.sampling import key_for, uniform

_JITTER = 2.0**-21


@dataclass(frozen=True)
class Converted:
    ensemble: Ensemble
    own_margins: Callable[[NDArray], NDArray]
    """The library's own margins for rows of features, without offsets."""


class EngineJob:
    """Every engine is scored by our loss, so that all stop by one rule and can be compared."""

    def __init__(
        self,
        rows: Batch,
        held_out: Batch | None,
        features: Sequence[Feature],
        objective: ObjectiveFunction,
        settings: ResolvedSettings,
        on_round: Progress | None = None,
    ) -> None:
        self.served_task, name = objective.task, objective.over(targets_of(rows)).name
        if objective.task.objective == "log_squared":  # To a library it is plain squared error.
            objective = replace(objective, task=Task("squared"))
        self.features, self.objective, self.task = features, objective, objective.task
        # The libraries' own thresholds and defaults are made for weights near 1.
        self._weight_unit, self._on_round = settings.weight_unit, on_round
        scaled = {name: getattr(settings, name) / self._weight_unit for name in IN_WEIGHT_UNITS}
        self.settings = settings.model_copy(update=scaled)
        self.rows = rows = self._arranged(rows)
        sample = rows.take(np.flatnonzero(sample_rows(targets_of(rows), self.task)))
        self.watched = [sample] if held_out is None else [sample, self._arranged(held_out)]
        self._losses = [objective.over(targets_of(rows)) for rows in self.watched]
        self._stops = held_out is not None and settings.early_stopping
        self.curve = Curve(loss=name, train=[], best_round=0)

    def record(self, margins: Sequence[NDArray]) -> bool:
        """Score a round by the margins, offsets included, of the `watched`. True means stop."""
        curve, traces = self.curve, (self.curve.train, self.curve.validation)
        for trace, loss, values in zip(traces, self._losses, margins, strict=False):
            by_output = np.ascontiguousarray(values.reshape(len(values), -1).T, np.float64)
            trace.append(loss.targets.total(loss.values(by_output)) / loss.targets.total())
        curve.best_round = rounds_to_keep(curve.validation) if self._stops else len(curve.train)
        if self._on_round:
            self._on_round(len(curve.train), self.settings.n_trees)
        return self._stops and curve.has_stalled(self.settings.patience)

    def constant(self) -> NDArray[np.float64]:
        """The margins to start from."""
        if not self.settings.center_bias:
            return np.zeros(self.task.n_outputs)
        return self.objective.over(targets_of(self.rows)).best_constant()

    def derivatives(self, margins: NDArray) -> tuple[NDArray, NDArray]:
        """The weighted gradients and Hessians of our loss, for a library that lacks it."""
        rows, pairs = self.rows, np.empty((1, 2 * len(self.rows)), np.float32)
        by_output = np.ascontiguousarray(margins, np.float64).reshape(1, -1)
        self.objective.over(targets_of(rows)).fill_gradients(by_output, pairs, 0, len(rows))
        weight = 1.0 if rows.weight is None else rows.weight
        return weight * pairs[0, GRADIENT::2], weight * pairs[0, HESSIAN::2]

    def break_ties(self) -> None:
        """Move each label by a few steps of float32, for a library that fits residuals' signs.

        They give a residual of zero the sign of one side. So where most labels tie with the
        quantile, they see nothing to tell those rows from the ones on that side.
        """
        label, spread = self.rows.label, typical_deviation(targets_of(self.rows))
        draws = uniform(key_for(self.settings.seed, "ties"), 0, len(label)) - 0.5
        self.rows = replace(self.rows, label=label + draws * _JITTER * (np.abs(label) + spread))

    def loss_parameters(self, names: Mapping[str, str]) -> dict[str, float]:
        """Those that the library has `names` for."""
        given = self.objective.parameters
        return {theirs: given[ours] for ours, theirs in names.items() if ours in given}

    def monotone(self) -> list[int]:
        return [self.settings.monotone.get(feature.name, 0) for feature in self.features]

    def check_options(self, known: Collection[str], refused: Collection[str]) -> None:
        """Libraries ignore a misspelt option, or only warn of it."""
        engine = self.settings.engine
        for name in self.settings.engine_options:
            if name in refused:
                raise ConfigError(
                    f"engine_options.{name} is not supported with engine {engine!r}: its model "
                    "cannot be converted exactly, or one of tfx-boost's own settings decides it."
                )
            if name not in known:
                raise ConfigError(
                    f"Engine {engine!r} has no option {name!r}. {nearest(name, sorted(known))}"
                )

    def _arranged(self, rows: Batch) -> Batch:
        """As the libraries need them: each query's rows together, or else without groups."""
        if self.task != self.served_task:
            rows = replace(rows, label=log_rates(rows), offset=None)
        if rows.weight is not None or self._weight_unit != 1:
            weight = np.ones(len(rows)) if rows.weight is None else rows.weight
            rows = replace(rows, weight=weight / self._weight_unit)
        if rows.group is None or self.task.objective != "lambdarank":
            return replace(rows, group=None)
        return rows.take(np.argsort(rows.group, kind="stable"))
