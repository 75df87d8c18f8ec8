"""Metrics of classifiers. With more than two classes, per-class metrics are macro averages."""

from collections.abc import Callable
from functools import cached_property, wraps

import numpy as np
from numpy.typing import NDArray

from tfx_boost.metrics.estimate import UNDEFINED, Estimate, Floats, Outcomes, mean, ratio, sums

CALIBRATION_BINS = 10


def weights_by_rank(rows: Outcomes) -> tuple[Floats, Floats]:
    """The positive and the negative weight at each distinct score, the highest first."""
    positive = rows.weight * rows.label
    return sums(rows.rank, positive), sums(rows.rank, rows.weight - positive)


class _OneClass(Outcomes):
    @cached_property
    def rank(self) -> NDArray[np.intp]:
        """Negatives between the same two positives share a rank, which spares a sort."""
        scores = -self.value
        positives = np.append(np.unique(scores[self.label == 1]), np.inf)
        n_above = np.searchsorted(positives, scores)
        return 2 * n_above + (positives[n_above] == scores)


def _one_versus_rest(binary: Callable[[Outcomes], Estimate]) -> Callable[[Outcomes], Estimate]:
    @wraps(binary)
    def averaged(rows: Outcomes) -> Estimate:
        if rows.predicted.shape[1] == 2:
            return binary(rows)
        total, influence, count = 0.0, np.zeros(len(rows)), 0
        for index in np.unique(rows.label).astype(int):
            label = (rows.label == index).astype(float)
            part = binary(_OneClass(label, rows.predicted[:, index, None], rows.weight))
            if part.is_defined:
                total, influence, count = total + part.value, influence + part.influence, count + 1
        return Estimate(total / count, influence / count, len(rows)) if count else UNDEFINED

    return averaged


@_one_versus_rest
def auc(rows: Outcomes) -> Estimate:
    """The area under the ROC curve. Its influences are those of DeLong's variance."""
    positive, negative = weights_by_rank(rows)
    if not (positive.any() and negative.any()):
        return UNDEFINED
    positive_total, negative_total = positive.sum(), negative.sum()
    negatives_below = 1 - (negative.cumsum() - negative / 2) / negative_total
    positives_above = (positive.cumsum() - positive / 2) / positive_total
    value = (positive * negatives_below).sum() / positive_total
    slope = np.where(
        rows.label == 1,
        (negatives_below[rows.rank] - value) / positive_total,
        (positives_above[rows.rank] - value) / negative_total,
    )
    rarer = min(rows.label.sum(), len(rows) - rows.label.sum())
    return Estimate(float(value), slope * rows.weight, rarer)


@_one_versus_rest
def pr_auc(rows: Outcomes) -> Estimate:
    """Average precision: the area under the precision-recall curve, with no interpolation."""
    positive, negative = weights_by_rank(rows)
    if not positive.any():
        return UNDEFINED
    selected = (positive + negative).cumsum()
    selected[selected == 0] = 1  # Only rows of weight zero so far.
    precision = positive.cumsum() / selected
    value = (positive * precision).sum() / positive.sum()
    # A row also moves the precision at every threshold that selects it.
    pull = positive / selected
    of_negative = -(pull * precision)[::-1].cumsum()[::-1]
    of_positive = of_negative + pull[::-1].cumsum()[::-1] + precision - value
    slope = np.where(rows.label == 1, of_positive[rows.rank], of_negative[rows.rank])
    return Estimate(float(value), slope * rows.weight / positive.sum(), rows.label.sum())


def log_loss(rows: Outcomes) -> Estimate:
    of_label = rows.predicted[np.arange(len(rows)), rows.label.astype(np.intp)]
    return mean(-np.log(np.maximum(of_label, np.finfo(float).eps)), rows.weight)


def accuracy(rows: Outcomes) -> Estimate:
    return mean(rows.predicted_class == rows.label, rows.weight)


def _hit_rate(rows: Outcomes, of_predicted: float) -> Estimate:
    """A class's correct rows over a blend of the rows predicted as it and those labelled as it."""
    label, predicted = rows.label.astype(np.intp), rows.predicted_class
    n_classes, hit = rows.predicted.shape[1], rows.predicted_class == label
    if n_classes == 2:
        return ratio(
            hit * label, of_predicted * predicted + (1 - of_predicted) * label, rows.weight
        )
    as_predicted = sums(predicted, rows.weight, n_classes)
    as_labelled = sums(label, rows.weight, n_classes)
    n_present = np.count_nonzero(as_predicted + as_labelled)
    if not n_present:
        return UNDEFINED
    below = of_predicted * as_predicted + (1 - of_predicted) * as_labelled
    below[below == 0] = 1  # Such a class has no hits, and scores zero.
    rates = sums(label, hit * rows.weight, n_classes) / below
    fall = rates / below
    slope = hit / below[label] - of_predicted * fall[predicted] - (1 - of_predicted) * fall[label]
    return Estimate(float(rates.sum() / n_present), slope * rows.weight / n_present, len(rows))


def precision(rows: Outcomes) -> Estimate:
    return _hit_rate(rows, of_predicted=1.0)


def recall(rows: Outcomes) -> Estimate:
    return _hit_rate(rows, of_predicted=0.0)


def f1(rows: Outcomes) -> Estimate:
    return _hit_rate(rows, of_predicted=0.5)


def forecasts(rows: Outcomes) -> tuple[Floats, Floats]:
    """Probabilities, and whether each came true: of the positive class, or the likeliest one."""
    if rows.predicted.shape[1] == 2:
        return rows.value, rows.label
    return rows.predicted.max(axis=1), (rows.predicted.argmax(axis=1) == rows.label).astype(float)


def calibration_error(rows: Outcomes) -> Estimate:
    """The mean gap between probability and frequency, over bins of equal width."""
    probability, happened = forecasts(rows)
    bins = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)
    gap = probability - happened
    return mean(np.sign(sums(bins, gap * rows.weight))[bins] * gap, rows.weight)


def confusion_matrix(rows: Outcomes) -> Floats:
    """The weight of each label (down) and predicted class (across)."""
    n_classes = rows.predicted.shape[1]
    cells = rows.label.astype(np.intp) * n_classes + rows.predicted_class
    return sums(cells, rows.weight, n_classes**2).reshape(n_classes, n_classes)


def half_square_ams(signal: Floats, background: Floats) -> Floats:
    return (signal + background) * np.log1p(signal / background) - signal


def best_ams(
    rows: Outcomes,
    signal_weight: float,
    background_weight: float,
    regularization: float,
    min_background_rows: int = 10,
) -> tuple[Estimate, float]:
    """The highest approximate median significance, and the lowest probability that it selects.

    AMS depends on the scale of the weights, so each class is rescaled to its full-set total.
    A threshold must let `min_background_rows` through: in a sample, the top scores can hold no
    background by chance, which would make the best AMS several times too high.
    """
    positive, negative = weights_by_rank(rows)
    if not (positive.any() and negative.any()):
        return UNDEFINED, np.nan
    signal = positive.cumsum() * signal_weight / positive.sum()
    background = negative.cumsum() * background_weight / negative.sum() + regularization
    log_ratio = np.log1p(signal / background)
    half_square = half_square_ams(signal, background)
    n_background = sums(rows.rank, (rows.label == 0) & (rows.weight > 0)).cumsum()
    first = np.searchsorted(n_background, min(min_background_rows, n_background[-1]))
    best = first + half_square[first:].argmax()
    value, selected = np.sqrt(2 * half_square[best]), rows.rank <= best

    by_signal = log_ratio[best] / value
    by_background = (log_ratio[best] - signal[best] / background[best]) / value
    influence = (
        by_signal * signal_weight * mean(selected, rows.weight * rows.label).influence
        + by_background
        * background_weight
        * mean(selected, rows.weight * (1 - rows.label)).influence
    )
    return Estimate(float(value), influence), float(rows.value[selected].min())
