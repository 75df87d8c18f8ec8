"""What the Evaluator checks and says about a classifier's decision and its calibration."""

from collections.abc import Collection, Iterator

from tfx_boost.evaluation.gates import refuse
from tfx_boost.evaluation.positive_class import pinned_class
from tfx_boost.evaluation.results import Check, Evaluation
from tfx_boost.evaluation.wording import apart, cell, count, number
from tfx_boost.serving.card import ModelCard

_PLAIN_MISCALIBRATION = 0.05
_FEWEST_ROWS = 500
"""On fewer, a calibrated model's `calibration_error` can be as large by chance."""


def check_target(card: ModelCard, result: Evaluation, waived: Collection[str]) -> Iterator[Check]:
    """A target that the held-out rows assured may be missed here by sampling noise alone."""
    if card.decision.target is None:
        return
    metric, least = card.decision.target
    score, rows = result.scores.get(metric), count(result.rows, "eval row")
    of_class, target = f"The {metric} of {result.positive!r}", f"min_{metric} of {least:g}"
    if score is None:
        holds, message = card.reaches_target, f"{of_class} is not defined on {rows}."
    else:
        figure = f"{of_class} is {apart(score.value, least)[0]} on {rows}"
        is_noise = card.reaches_target and (score.high is None or score.high >= least)
        holds = score.value >= least or is_noise
        message = f"{figure}, which meets the {target}."
        if score.value < least:
            gap = "within sampling noise of" if is_noise else "short of"
            message = f"{figure}, {gap} the {target}."
    if holds:
        yield Check(status="passed" if score else "skipped", message=message, metric=metric)
        return
    if not card.reaches_target:
        message += f" No threshold assured the {target} on held-out training rows."
    yield refuse(Check(status="failed", message=message, metric=metric), "missed_target", waived)


def check_calibration(result: Evaluation, waived: Collection[str]) -> Iterator[Check]:
    """A metric other than log loss can call two models level although one's odds are wrong."""
    key = "calibration_error"
    for comparison in result.comparisons if result.metric != "log_loss" else ():
        difference = comparison.differences.get(key) if comparison.baseline == "serving" else None
        if difference and (difference.change.low or 0) > _PLAIN_MISCALIBRATION:
            ours, theirs = apart(difference.candidate, difference.baseline)
            message = (
                "The model's probabilities are further from the truth than the serving model's: "
                f"{key} {ours} against {theirs}."
            )
            yield refuse(Check(status="failed", message=message, metric=key), "calibration", waived)


def note_calibration(result: Evaluation) -> Iterator[str]:
    score = result.scores.get("calibration_error")
    if score and result.rows >= _FEWEST_ROWS and (score.low or 0) > _PLAIN_MISCALIBRATION:
        yield (
            f"On the eval rows, the probabilities are off by {number(score.value, 2)} on average. "
            "The report's calibration curve shows where."
        )


def note_changes(card: ModelCard, serving: ModelCard) -> Iterator[str]:
    """What clients will see change, although the comparison may call the models level."""
    if len(card.classes) != 2 or (was := pinned_class(card, serving)) is None:
        return
    now = card.classes[card.positive_index]
    if was != now:
        yield (
            f"The positive class changes from {cell(was)!r} to {cell(now)!r}. Both models are "
            f"compared on {cell(now)!r}, but the metrics of earlier runs are of {cell(was)!r}."
        )
    before = serving.threshold if was == now else 1 - serving.threshold
    if f"{before:.2g}" != f"{card.threshold:.2g}":
        yield (
            f"The threshold for {cell(now)!r} moves from {before:.3g} to {card.threshold:.3g}. "
            "Each model is compared at its own."
        )
