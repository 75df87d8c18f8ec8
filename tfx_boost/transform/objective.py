"""What to learn, decided from the label."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.trainer import Objective
from tfx_boost.contract.inputs import MAX_CLASSES
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.task import Task
from tfx_boost.transform.plan import FeaturePlan, Label, Targets
from tfx_boost.transform.profile import TableProfile

MAX_INFERRED_NUMBER_CLASSES = 20
MIN_ROWS_PER_INFERRED_CLASS = 5
_HIGHEST_MEDIAN = 10
_COUNT_WORDS = {"count", "counts", "cnt", "n", "num", "number"}
_CLASS_WORDS = {"class", "category", "type", "code", "id", "grade", "rating", "level"}


def choose_objective(
    targets: Targets, profile: TableProfile, previous: FeaturePlan | None
) -> tuple[Objective, list[Label]]:
    """The objective and, for a classifier, its classes in ascending order."""
    label, values = targets.label, profile.counts[targets.label]["values"]
    if len(values) < 2:
        found = f"is {values[0].as_py()!r}" if len(values) else "is missing"
        raise DataError(
            f"The label {label!r} {found} in every training row. With a single class or value "
            "there is nothing to learn: check the data, and that this is the right column."
        )
    objective = targets.objective or _infer(targets, profile, previous)
    if targets.exposure and Task(objective).link != "log":
        raise ConfigError(
            "`exposure` needs the poisson, tweedie, gamma or log_squared objective, "
            f"not {objective}."
        )
    if objective == "lambdarank" and not targets.group:
        raise ConfigError("The lambdarank objective needs `group`, the column of query ids.")

    if not Task(objective).is_classifier:
        if pa.types.is_string(values.type):
            raise ConfigError(
                f"The label {label!r} holds text such as {values[0].as_py()!r}, but the "
                f"{objective} objective needs numbers."
            )
        return objective, []
    if objective == "logistic" and len(values) > 2:
        raise ConfigError(
            f"The label {label!r} has {len(values)} distinct values, but the logistic objective "
            "needs 2. Use softmax, or map the label to two classes."
        )
    if len(values) > min(MAX_CLASSES, max(profile.n_rows // 2, MAX_INFERRED_NUMBER_CLASSES)):
        raise DataError(
            f"The label {label!r} has {len(values):,} distinct values in {profile.n_rows:,} rows, "
            f"such as {values[0].as_py()!r} and {values[-1].as_py()!r}. That is too many classes "
            f"(the limit is {MAX_CLASSES:,}, and two rows for each). Is it the right column?"
        )
    if pa.types.is_floating(values.type):
        # Through text, so that float32's 0.1 is the 0.1 that the user wrote.
        return objective, sorted(map(float, values.cast(pa.string()).to_pylist()))
    return objective, sorted(values.to_pylist())


def notes_on_objective(targets: Targets, profile: TableProfile, objective: Objective) -> list[str]:
    """What was assumed of a label of whole numbers, which may be classes, counts or amounts."""
    values, label = profile.counts[targets.label]["values"], targets.label
    if targets.objective or targets.exposure or pa.types.is_string(values.type):
        return []
    if objective == "poisson":
        return [f"{label!r} is taken as a count. If it holds classes, set `objective: softmax`."]
    if objective == "softmax" and _are_counts(label, profile.counts[label]):
        return [
            f"This project's objective is unsound: {label!r} looks like a count, but is taken as "
            "classes, so most predictions will be its commonest value. Set `objective: poisson`."
        ]
    if objective == "softmax":
        return [
            f"The {len(values)} whole numbers in {label!r} are taken as classes. "
            "If they are amounts, set `objective` to squared or poisson."
        ]
    return []


def _infer(targets: Targets, profile: TableProfile, previous: FeaturePlan | None) -> Objective:
    counted = profile.counts[targets.label]
    values = counted["values"]
    classifier: Objective = "logistic" if len(values) == 2 else "softmax"
    if pa.types.is_string(values.type):
        return classifier
    if targets.exposure:
        return "poisson"
    then = previous.targets if previous else None
    if (
        previous
        and then
        and (then.label, then.objective, then.exposure) == (targets.label, None, None)
    ):
        # A few more or fewer distinct numbers must not turn the model into another kind.
        return classifier if previous.classes else previous.objective
    if len(values) == 2:
        return classifier
    if not pc.all(pc.equal(pc.round(values), values)).as_py():
        return "squared"
    if _are_counts(targets.label, counted):
        return "poisson"
    most = min(MAX_INFERRED_NUMBER_CLASSES, profile.n_rows / MIN_ROWS_PER_INFERRED_CLASS)
    return classifier if len(values) <= most else "squared"


def _are_counts(label: str, counted: pa.Table) -> bool:
    """Whether whole numbers start at 0 or 1 and thin out, with no second peak beyond noise."""
    values, rows = (column.to_numpy() for column in counted.sort_by("values").columns)
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).lower()))
    if len(values) < 3 or values[0] not in (0, 1) or words & _CLASS_WORDS:
        return False
    peak, middle = rows.argmax(), values[np.searchsorted(np.cumsum(rows), rows.sum() / 2)]
    if words & _COUNT_WORDS and middle <= _HIGHEST_MEDIAN:
        return True
    # Ratings and codes start at 1 too, so such counts must fall from the start.
    if values[2] - values[0] != 2 or middle > _HIGHEST_MEDIAN or (values[0] == 1 and peak):
        return False
    # Extra zeros are usual, so the peak of the other values is the one that counts.
    roots = np.sqrt(rows[1:] if values[0] == 0 else rows)
    top = roots.argmax()
    falls = all((side[1:] < 1.3 * side[:-1] + 2).all() for side in (roots[top:], roots[top::-1]))
    return falls and bool(rows[-1] <= max(0.015 * rows.sum(), min(5, rows.max() / 10)))
