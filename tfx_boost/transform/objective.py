"""What to learn, decided from the label."""

import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.trainer import Objective
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.task import Task
from tfx_boost.transform.plan import FeaturePlan, Label, Targets
from tfx_boost.transform.profile import TableSummary

MAX_CLASSES = 1000
MAX_INFERRED_NUMBER_CLASSES = 20
MIN_ROWS_PER_INFERRED_CLASS = 5


def choose_objective(
    targets: Targets, profile: TableSummary, previous: FeaturePlan | None
) -> tuple[Objective, list[Label]]:
    """The objective and, for a classifier, its classes in ascending order."""
    label, values = targets.label, profile.counts[targets.label]["values"]
    if len(values) < 2:
        found = f"is {values[0].as_py()!r}" if len(values) else "is missing"
        raise DataError(
            f"The label {label!r} {found} in every training row. With a single class or value "
            "there is nothing to learn: check the data, and that this is the right column."
        )
    objective = targets.objective or _infer(targets, values, profile.n_rows, previous)
    if targets.exposure and Task(objective).link != "log":
        raise ConfigError(f"`exposure` needs the poisson or tweedie objective, not {objective}.")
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


def _infer(
    targets: Targets, values: pa.ChunkedArray, n_rows: int, previous: FeaturePlan | None
) -> Objective:
    classifier: Objective = "logistic" if len(values) == 2 else "softmax"
    if pa.types.is_string(values.type):
        return classifier
    if targets.exposure:
        return "poisson"
    if previous is not None and previous.targets == targets:
        # A few more or fewer distinct numbers must not turn the model into another kind.
        return classifier if previous.classes else previous.objective
    are_codes = (
        len(values) <= min(MAX_INFERRED_NUMBER_CLASSES, n_rows / MIN_ROWS_PER_INFERRED_CLASS)
        and pc.all(pc.equal(pc.round(values), values)).as_py()
    )
    return classifier if len(values) == 2 or are_codes else "squared"
