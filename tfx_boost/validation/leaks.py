"""How nearly each column gives the label away.

Every test gives a score: what the column leaves unexplained, over the limit for that test. Below 1
is a leak.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract.arrays import as_numbers, ranks

Floats = NDArray[np.float64]

HARMLESS = 20.0
"""The highest score."""
MOST_CLASSES = 20
_MIN_ROWS, MIN_OTHERS, _FEW_CODES = 100, 20, 5
_ALONE = "that it alone predicts the label almost perfectly"
_MOST_CANDIDATES, _MOST_TERMS = 100, 12
# The shares left unexplained. The more a column looks like a copy, the more noise it may have.
ANY_COLUMN, _SCORE, _RECODED, _SAME_SCALE, _PART = 0.03, 0.08, 0.2, 0.08, 0.15
_SUM, _FORMULA, _EXACT, _IMPURITY = 0.01, 1e-4, 1e-7, 0.02


@dataclass(frozen=True, order=True)
class Evidence:
    score: float
    found: str
    unexplained: float = 1.0
    """How much the labels of neighbours in the column differ, over how much any two do."""
    covered: float = 0.0
    """The share of a class that has values which the other class never has."""
    terms: tuple[str, ...] = ()
    """The columns of a formula."""
    is_exact: bool = False


def screen(
    sample: pa.Table, names: Sequence[str], label: str, min_others: int = MIN_OTHERS
) -> dict[str, Evidence]:
    """The strongest evidence against each column. The rows must be in random order.

    There is none without `min_others` rows whose label is not the commonest.
    """
    labels = as_numbers(sample[label])
    values, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(labels) < _MIN_ROWS or len(labels) - counts.max() < min_others:
        return {}
    is_number = len(values) > 2 and not pa.types.is_string(sample[label].type)
    are_classes = not is_number or len(values) <= MOST_CLASSES
    groupings = [classes] if are_classes else []
    # Amounts that are mostly zero, as claims are, also leak through whether there is one.
    is_often_zero = is_number and values[0] == 0 and counts[0] > 0.5 * len(labels)
    if is_often_zero:
        groupings.append(np.sign(classes))
    is_amount = is_often_zero or (is_number and len(values) > _FEW_CODES)
    places, by_label = ranks(labels), np.argsort(labels, kind="stable")

    evidence = {}
    numbers = {}
    for name in names:
        column, is_text = as_numbers(sample[name]), pa.types.is_string(sample[name].type)
        order = np.argsort(column, kind="stable")
        found = [it for group in groupings for it in _of_classes(column, is_text, order, group)]
        if is_amount:
            unexplained = np.mean(np.diff(places[order]) ** 2) / (2 * places.var())
            found.append(Evidence(unexplained / ANY_COLUMN, _ALONE, unexplained))
            found += _in_bands(column[by_label], counts[0])
        if not is_text:
            found += _of_one_scale(column, labels) if is_amount else []
            numbers[name] = column
        least = min(it.unexplained for it in found)
        covered = _covered(column, classes) if len(values) == 2 else 0.0
        strongest = min([Evidence(HARMLESS, _ALONE), *found])
        evidence[name] = replace(strongest, unexplained=least, covered=covered)
    for formula in _formulas(numbers, labels) if is_number else ():
        evidence |= {name: formula for name in formula.terms if formula < evidence[name]}
    return evidence


def _of_classes(
    column: Floats, is_text: bool, order: NDArray[np.intp], classes: NDArray[np.intp]
) -> Iterator[Evidence]:
    sizes = np.bincount(classes)
    by_chance = len(classes) - (sizes**2).sum() / len(classes)
    # In the column's order, a leak leaves only one change of class for each class.
    changes = max(np.count_nonzero(np.diff(classes[order])) - (len(sizes) - 1), 0)
    known = column[order][: np.count_nonzero(column == column)]
    if np.count_nonzero(np.diff(known)) < len(sizes):
        limit = _RECODED
    else:
        limit = _SCORE if len(sizes) == 2 and not is_text else ANY_COLUMN
    unexplained = (changes + 2 * changes**0.5) / by_chance
    yield Evidence(unexplained / limit, _ALONE, unexplained)

    is_missing = np.isnan(column)
    masks = {"filled": ~is_missing, "empty": is_missing} if is_missing.any() else {}
    if len(sizes) == 2 and not is_text:
        masks["other than 0"] = ~is_missing & (column != 0)
    for state, rows in masks.items():
        counts = np.bincount(classes[rows], minlength=len(sizes))
        most, size = counts.max(), sizes[counts.argmax()]
        if most >= max(MIN_OTHERS, 0.3 * size) and size <= 0.6 * len(classes):
            impurity = 1 - most / counts.sum()
            yield Evidence(impurity / _IMPURITY, f"that it is {state} for only one outcome")


def _covered(column: Floats, classes: NDArray[np.intp]) -> float:
    sizes = np.bincount(classes)
    codes = np.unique(column, return_inverse=True)[1]
    rows, rare = np.bincount(codes), np.bincount(codes, classes == sizes.argmin())
    return float(rare[(rare >= MIN_OTHERS) & (rare >= (1 - _IMPURITY) * rows)].sum() / sizes.min())


def _in_bands(by_label: Floats, n_lowest: int) -> Iterator[Evidence]:
    """For a column that the label decides, such as its quintile."""
    codes = np.unique(by_label, return_inverse=True)[1]
    sizes = np.bincount(codes)
    by_chance = len(codes) - (sizes**2).sum() / len(codes)
    is_closed = len(sizes) == 2 and sizes[codes[0]] <= n_lowest  # Nothing sells on such a day.
    if not is_closed and len(sizes) <= MOST_CLASSES and by_chance >= 2 * MIN_OTHERS:
        changes = np.count_nonzero(np.diff(codes)) - (len(sizes) - 1)
        yield Evidence((changes + 2 * changes**0.5) / by_chance / ANY_COLUMN, "the label in bands")


def _of_one_scale(column: Floats, labels: Floats) -> Iterator[Evidence]:
    is_known = np.isfinite(column)
    if is_known.mean() > 0.9 and (spread := labels[is_known].var()):
        rest = labels[is_known] - column[is_known]
        yield Evidence(np.mean(rest**2) / spread / _SAME_SCALE, "nearly the label")
        if np.mean(rest >= 0) > 0.995 and np.mean(column[is_known] >= 0) > 0.995:
            yield Evidence(rest.var() / spread / _PART, "the larger part of the label")


def _formulas(numbers: dict[str, Floats], labels: Floats) -> Iterator[Evidence]:
    """The columns of which the label is a sum or, in logarithms, a product."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs, log_labels = {name: np.log(it) for name, it in numbers.items()}, np.log(labels)
    forms = [("sum", numbers, labels), ("product", logs, log_labels), ("log product", logs, labels)]
    if any(np.isnan(column).any() for column in numbers.values()):  # A total may skip its gaps.
        forms.append(("sum", {name: np.nan_to_num(it) for name, it in numbers.items()}, labels))
    for form, with_gaps, whole_target in forms:
        columns, target = _complete(with_gaps, whole_target)
        names = [name for name, column in columns.items() if np.ptp(column)]
        if len(names) < 2 or not np.ptp(target):
            continue
        if len(names) > (most := min(_MOST_CANDIDATES, len(target) // 5)):
            names.sort(key=lambda name: -abs(np.corrcoef(columns[name], target)[0, 1]))
            del names[most:]
        weights, unexplained = _fewest_terms(np.stack([columns[it] for it in names], 1), target)
        if 2 <= len(weights) <= _MOST_TERMS:
            is_plain = np.allclose(np.abs(list(weights.values())), 1, atol=0.03)
            score = unexplained / (_SUM if is_plain else _FORMULA)
            terms = [names[index] for index in weights]
            kind = form if is_plain else f"weighted {form}"
            found = f"that the label is a {kind} of {', '.join(map(repr, terms))}"
            yield Evidence(score, found, terms=tuple(terms), is_exact=unexplained < _EXACT)


def _complete(columns: dict[str, Floats], target: Floats) -> tuple[dict[str, Floats], Floats]:
    """As many columns as are all finite in a good share of the rows, and only those rows."""
    finite = {name: np.isfinite(column) for name, column in columns.items()}
    rows, kept = np.isfinite(target), set()
    for name in sorted(finite, key=lambda name: -finite[name].sum()):
        if (rows & finite[name]).sum() >= max(_MIN_ROWS, 0.3 * len(rows)):
            rows &= finite[name]
            kept.add(name)
    return {name: it[rows] for name, it in columns.items() if name in kept}, target[rows]


def _fewest_terms(matrix: Floats, target: Floats) -> tuple[dict[int, float], float]:
    """The weights of a nearly exact linear fit, by column, and the share that it leaves."""

    def moments(rows: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats, Floats]:
        """Standardised columns and target, their correlations, and the weights' scales."""
        both = np.column_stack([matrix, target])
        scales = both[rows].std(axis=0) + 1e-300
        both = (both - both[rows].mean(axis=0)) / scales
        products = both[rows].T @ both[rows] / rows.sum() + 1e-10 * np.eye(len(scales))
        return both, products[:-1, :-1], products[-1, :-1], scales[-1] / scales[:-1]

    # A few corrected rows must not hide the formula, so the worst are left out.
    rows = np.ones(len(target), bool)
    for _ in range(2):
        both, gram, links, scales = moments(rows)
        errors = np.abs(both[:, :-1] @ np.linalg.solve(gram, links) - both[:, -1])
        rows = errors <= np.quantile(errors, 0.97)
    if not np.ptp(target[rows]):
        return {}, 1.0
    both, gram, links, scales = moments(rows)
    kept = list(range(matrix.shape[1]))
    least = 1 - links @ np.linalg.solve(gram, links)
    while least < _SUM and kept:
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        weights = inverse @ links[kept]
        unexplained, losses = 1 - weights @ links[kept], weights**2 / np.diag(inverse)
        if unexplained + losses.min() > 2 * least + 1e-6:
            # Where a few huge rows hold the variance, the usual row must fit as well.
            errors = np.abs(both[rows][:, kept] @ weights - both[rows, -1])
            usual = np.median(np.abs(both[rows, -1] - np.median(both[rows, -1]))) or 1.0
            unexplained = max(unexplained, 0, (np.median(errors) / usual) ** 2)
            return dict(zip(kept, weights * scales[kept], strict=True)), unexplained
        del kept[losses.argmin()]
    return {}, 1.0
