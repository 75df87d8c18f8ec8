"""What a library is asked to train, and how its rounds are scored."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.losses.choice import ObjectiveFunction
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.resolved_settings import ResolvedSettings


@dataclass(frozen=True)
class Converted:
    ensemble: Ensemble
    own_margins: Callable[[NDArray], NDArray]
    """The library's own margins for rows of features, without offsets."""


@dataclass
class EngineJob:
    """Every engine is scored by our loss, so that all stop by one rule and can be compared."""

    rows: Batch
    watched: list[Batch]
    """A sample of `rows` and then, if there are any, the held-out rows."""
    features: Sequence[Feature]
    objective: ObjectiveFunction
    settings: ResolvedSettings
    on_round: Progress | None = None
    losses: tuple[list[float], list[float]] = field(default_factory=lambda: ([], []))

    def __post_init__(self) -> None:
        self.task = self.objective.task
        self._losses = [self.objective.over(targets_of(rows)) for rows in self.watched]

    def record(self, margins: Sequence[NDArray]) -> bool:
        """Score a round by the margins, offsets included, of the `watched`. True means stop."""
        for losses, loss, values in zip(self.losses, self._losses, margins, strict=False):
            by_output = np.ascontiguousarray(values.reshape(len(values), -1).T, np.float64)
            losses.append(loss.targets.total(loss.values(by_output)) / loss.targets.total())
        if self.on_round:
            self.on_round(len(self.losses[0]), self.settings.n_trees)
        return len(self.losses[0]) - self.best_round >= self.settings.patience

    @property
    def best_round(self) -> int:
        """How many rounds the model keeps."""
        sample, held_out = self.losses
        if not (held_out and self.settings.early_stopping):
            return len(sample)
        return int(np.argmin(np.nan_to_num(held_out, nan=np.inf))) + 1

    def constant(self) -> NDArray[np.float64]:
        """The margins to start from."""
        if not self.settings.center_bias:
            return np.zeros(self.task.n_outputs)
        return self.objective.over(targets_of(self.rows)).best_constant()

    def monotone(self) -> list[int]:
        return [self.settings.monotone.get(feature.name, 0) for feature in self.features]

    def check_options(
        self, names: Iterable[str], known: Collection[str], refused: Collection[str]
    ) -> None:
        """Libraries ignore a misspelt option, or only warn of it."""
        engine = self.settings.engine
        for name in names:
            if name in refused:
                raise ConfigError(
                    f"engine_options.{name} is not supported with engine {engine!r}: its model "
                    "cannot be converted exactly, or one of tfx-boost's own settings decides it."
                )
            if name not in known:
                raise ConfigError(
                    f"Engine {engine!r} has no option {name!r}. {nearest(name, sorted(known))}"
                )


def by_group(rows: Batch) -> Batch:
    """`rows` with each query's together, as the libraries need them."""
    return rows if rows.group is None else rows.take(np.argsort(rows.group, kind="stable"))
