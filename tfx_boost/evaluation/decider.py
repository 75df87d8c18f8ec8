"""Settles a classifier's positive class, its calibration and its threshold.

The served trees keep all their training rows. Where held-out scores are needed, they come from
models of the same settings that are each trained without one fold of the training split.
"""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.evaluation import AmsSettings
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import DataError
from tfx_boost.evaluation.calibration import (
    Calibration,
    Margins,
    fit_calibration,
    needed_calibration,
)
from tfx_boost.evaluation.positive_class import named_class, pinned_class, usual_class
from tfx_boost.evaluation.scored_rows import as_served
from tfx_boost.evaluation.thinning import thin_margins
from tfx_boost.evaluation.threshold import break_even, choose_threshold
from tfx_boost.evaluation.wording import cell, count
from tfx_boost.examples.folds import Folds, Mask, count_classes, in_pieces, new_since
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.reading import read_split
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.export.training_rows import TrainingRows
from tfx_boost.metrics.estimate import Floats, Outcomes, sums
from tfx_boost.model.batch import Batch
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.trainer.cluster import ALONE
from tfx_boost.trainer.losses.choice import with_class_weights
from tfx_boost.trainer.losses.loss import LossTargets

TrainWithout = Callable[[int, TrainingRows], Ensemble]
"""Given a fold and the rows that are left to fit, trains the same kind of model again."""

_ENOUGH_ROWS, _FEWEST_ROWS, _FEWEST_NEW_ROWS = 1000, 5, 50
"""Held-out rows of the rarer class. A thousand measure a recall to about a point."""
_VOTE_DIGITS = 7
"""A forest's shares are exact to about nine."""
_SAMPLE_VALUES, _SAMPLE_ROWS = 1_000_000, 50_000


class Decider:
    """Make it before training, so that what it refuses costs no time. Then call `decide`."""

    def __init__(
        self,
        rows: TrainingRows,
        decision: DecisionSettings,
        trainer: TrainerSettings,
        serving: ModelCard | None,
        continued: TableInfo | None,
    ) -> None:
        """`continued` describes the run of the model that a warm start adds trees to."""
        self._rows, self._decision, self._continued = rows, decision, continued
        self._calibration: Calibration | None = None
        self.notes: list[str] = []
        self.may_continue = True
        self._card = rows.card.model_copy(update={"decision": decision})
        if len(rows.card.classes) == 2:
            self._settle_positive(serving)
        if trainer.class_weight is not None:
            self._weigh_classes(trainer)
        if decision.threshold is not None:
            self._update(threshold=decision.threshold)
        if decision.costs:
            self._update(threshold=break_even(decision.costs))
        if decision.chooses_threshold:
            self._require_rows()

    def decide(
        self, grown: Ensemble, settings: TrainerSettings, train: TrainWithout, ams: AmsSettings
    ) -> ModelCard:
        """The card with its decision, for trees that were `grown` with these `settings`."""
        may_be_off = self._decision.calibrate and _may_be_off(grown, settings)
        if self._decision.chooses_threshold and self._n_rarer() >= _FEWEST_ROWS:
            held_out = self._score_held_out(train)
            if may_be_off:
                self._calibrate_by(held_out, grown)
            self._choose_threshold(held_out, grown, ams)
        elif may_be_off:
            self._calibrate_if_off(grown, train)
        if self._calibration:
            self.notes.append(
                "The trees' probabilities were off, so they are calibrated: every margin is "
                f"multiplied by {self._calibration.scale:.3g}, and shifted."
            )
        return self._card

    def calibrated(self, grown: Ensemble) -> Ensemble:
        """The model that `decide` was given, or its refit, as it is to be served."""
        return self._calibration.of_ensemble(grown) if self._calibration else grown

    def _update(self, **fields: object) -> None:
        self._card = self._card.model_copy(update=fields)

    def _settle_positive(self, serving: ModelCard | None) -> None:
        card = self._card
        if self._decision.positive is not None:
            self._update(positive=named_class(self._decision.positive, card))
            return
        pinned = pinned_class(card, serving)
        if pinned is not None and serving and serving.positive is not None:
            self._update(positive=pinned)
            return
        usual = usual_class(card.classes, lambda: self._totals)
        self._update(positive=usual if pinned is None else pinned)
        if pinned not in (None, usual):
            self.notes.append(
                f"The positive class stays {cell(pinned)!r}, as in the serving model. If precision "
                f"and recall should be those of {cell(usual)!r}, set decision.positive."
            )

    def _weigh_classes(self, trainer: TrainerSettings) -> None:
        task, names = self._rows.plan.task, [cell(label) for label in self._card.classes]
        totals = self._totals if names else np.ones(1)
        # One row for each class, with the weight of them all.
        classes = LossTargets(np.arange(float(len(totals))), totals, None, None, ALONE)
        weighted = with_class_weights(task, trainer, classes, names)
        assert weighted is not None
        factors = np.divide(weighted, totals, out=np.ones(len(totals)), where=totals > 0)
        if rule := self._decision.rule:
            self.notes.append(f"decision.{rule} sets the threshold, so class_weight has no effect.")
        elif len(names) == 2:
            self._update(threshold=float(factors[1 - self._card.positive_index] / factors.sum()))
        else:
            self._update(class_weights=factors.tolist())

    def _require_rows(self) -> None:
        if self._continued and self._n_rarer() < _FEWEST_NEW_ROWS:
            self.notes.append(
                "Training starts from scratch, despite `warm_start`: too few rows are new to the "
                "serving model to choose the threshold on."
            )
            self._continued, self.may_continue = None, False
            del self._held_out
        if (found := self._n_rarer()) < _FEWEST_ROWS and not self._decision.costs:
            latest = "latest " if self._folds.by_time else ""
            raise DataError(
                f"decision.{self._decision.rule} needs {_FEWEST_ROWS} rows of each class that can "
                f"be held out of training, but the {latest}training rows give only {found} of one. "
                "Give more data, or set decision.threshold."
            )

    @cached_property
    def _targets(self) -> tuple[NDArray[np.integer], Mask]:
        """Each row's class, in as few bytes as will do, and whether it has any weight."""
        kind = np.min_scalar_type(len(self._card.classes))
        rows = ((it.label.astype(kind), _weights(it) > 0) for it in self._rows.targets())
        label, has_weight = map(np.concatenate, zip(*rows, strict=True))
        return label, has_weight

    @cached_property
    def _totals(self) -> Floats:
        n_classes = len(self._card.classes)
        batches = self._rows.targets()
        return np.sum([sums(it.label.astype(int), _weights(it), n_classes) for it in batches], 0)

    @cached_property
    def _folds(self) -> Folds:
        return Folds.of(self._rows.examples, self._rows.info)

    @cached_property
    def _held_out(self) -> dict[int, Mask]:
        label, is_fair = self._targets
        if self._continued:
            is_fair = is_fair & new_since(self._continued, self._rows.examples, self._rows.info)
        return self._folds.choose(label, is_fair, _ENOUGH_ROWS)

    def _count_held_out(self) -> NDArray[np.int64]:
        """By class."""
        label, size = self._targets[0], len(self._card.classes)
        counts = (count_classes(label[it], size) for it in self._held_out.values())
        return sum(counts, np.zeros(size, np.int64))

    def _n_rarer(self) -> int:
        """How many held-out rows are not of their commonest class."""
        counts = self._count_held_out()
        return int(counts.sum() - counts.max(initial=0))

    def _score_held_out(self, train: TrainWithout) -> Margins:
        counts, random, scored = self._count_held_out(), np.random.default_rng(0), []
        for fold, held_out in self._held_out.items():
            model = train(fold, self._rows.only(self._folds.fitted(fold)))
            for batch in self._rows.only(held_out):
                scored.append(thin_margins(_score(model, batch), model.link, counts, random))
        return _joined(scored)

    def _score_training_sample(self, grown: Ensemble) -> Margins:
        n_rows = self._rows.info.rows["train"]
        is_taken, random = np.empty(n_rows, bool), np.random.default_rng(0)
        for some in in_pieces(is_taken):
            some[:] = random.random(len(some)) < _sample_size(grown) / n_rows
        return _joined(_score(grown, batch) for batch in self._rows.only(is_taken))

    def _calibrate_if_off(self, grown: Ensemble, train: TrainWithout) -> None:
        """The eval rows say only whether the model is off, which spares most runs a second one."""
        table = sample_rows(read_split(self._rows.examples, "eval"), _sample_size(grown))
        batch = ServedModel(grown, self._card, self._rows.transform).batch(table)
        probe = _score(grown, batch.take(np.flatnonzero(~np.isnan(batch.label))))
        if not needed_calibration(probe):
            return
        # Trees that have not overfitted are off in the same way on their own rows.
        in_sample = needed_calibration(self._score_training_sample(grown))
        if in_sample and not needed_calibration(in_sample.of_margins(probe)):
            self._calibration = in_sample
        elif self._n_rarer() >= _FEWEST_ROWS:
            self._calibrate_by(self._score_held_out(train), grown)

    def _calibrate_by(self, held_out: Margins, grown: Ensemble) -> None:
        self._calibration = found = needed_calibration(held_out)
        if found and self._folds.by_time:
            # The shift that the latest rows call for may be their season's, and not the trees'.
            self._calibration = fit_calibration(self._score_training_sample(grown), found.scale)

    def _choose_threshold(self, held_out: Margins, grown: Ensemble, ams: AmsSettings) -> None:
        card, sizes = self._card, self._rows.info.rows
        margins = self._calibration.of_margins(held_out) if self._calibration else held_out
        predicted = apply_link(grown.link, margins.values)
        if grown.link == "identity":  # Or a cut could fall among unanimous votes, by their noise.
            predicted = predicted.round(_VOTE_DIGITS)
        rows = as_served(Outcomes(margins.label, predicted, margins.weight), card)
        totals = self._totals[card.positive_last] * sum(sizes.values()) / sizes["train"]
        choice = choose_threshold(rows, self._decision, ams.with_totals(*totals))
        self._update(threshold=choice.threshold, reaches_target=choice.reaches_target)
        if choice.reaches_target and not choice.is_assured:
            self.notes.append(
                "Too few held-out training rows are positive to assure decision.min_recall. The "
                "threshold finds all of them, and new rows may still fall short."
            )
        self.notes.append(
            f"The threshold was chosen for decision.{self._decision.rule} on "
            f"{count(len(rows), 'training row')}, scored by trees that had not fitted them."
        )


def _may_be_off(grown: Ensemble, settings: TrainerSettings) -> bool:
    """Trees that early stopping ends at the least log loss are calibrated by that.

    A forest's margins are shares, which a scale would take out of range.
    """
    is_own = settings.n_trees or settings.loss or settings.engine_options
    is_stopped = settings.may_hold_out and not is_own
    return grown.link in ("logit", "softmax") and not is_stopped


def _sample_size(grown: Ensemble) -> int:
    return min(_SAMPLE_ROWS, _SAMPLE_VALUES // grown.n_outputs)


def _weights(batch: Batch) -> Floats:
    return np.ones(len(batch)) if batch.weight is None else batch.weight


def _score(model: Ensemble, batch: Batch) -> Margins:
    return Margins(predict_margins(model, batch.features), batch.label, _weights(batch))


def _joined(parts: Iterable[Margins]) -> Margins:
    scored = [(it.values, it.label, it.weight) for it in parts]
    return Margins(*map(np.concatenate, zip(*scored, strict=True)))
