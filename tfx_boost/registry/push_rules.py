"""What the registry's state says about a model that the Evaluator has judged."""

from dataclasses import dataclass, field

from tfx_boost.evaluation.results import Evaluation
from tfx_boost.registry.baseline import BaselineFolder
from tfx_boost.registry.record import Record, RegistryState


@dataclass(frozen=True)
class Refusal:
    reason: str
    gates: list[str] = field(default_factory=list)
    """The kinds that `accept` would waive."""


def refusal_of(
    evaluation: Evaluation, baseline: BaselineFolder, now: RegistryState
) -> Refusal | None:
    """None if the model may be pushed. `now` is the state under the registry's lock."""
    then = baseline.start.state
    if now.version != then.version and not _is_restored(then.serving, now.serving):
        return Refusal(
            f"The serving version changed from {then.version} to {now.version} during this run, so "
            "the model was not compared with the one being served. Run again."
        )
    reasons = [] if evaluation.blessed else [evaluation.reason]
    damage = baseline.start.damage
    if now.is_held:
        held = "Pushes are held since the rollback. `tfx-boost accept` releases them."
        if damage:
            reasons.append(f"{damage} Put it back from a backup, or roll back again.")
        return Refusal(f"{held} Besides: {' '.join(reasons)}" if reasons else held)
    gates = [check.kind for check in evaluation.checks if check.status == "failed" and check.kind]
    if damage and "damaged_baseline" not in now.waived_gates:
        gates.append("damaged_baseline")
        reasons.append(
            f"{damage} So the gates could not make all their comparisons. Put it back from a "
            "backup, `tfx-boost rollback` to a sound version, or let the next run push without "
            "them with `tfx-boost accept`."
        )
    is_foreign = not damage and now.version is not None and not baseline.models
    if is_foreign and "not_comparable" not in now.waived_gates:
        gates.append("not_comparable")
        reasons.append(
            f"Not comparable: tfx-boost did not make the serving version {now.version}. "
            "`tfx-boost accept` lets the next run replace it."
        )
    return Refusal(" ".join(reasons), list(dict.fromkeys(gates))) if reasons else None


def best_so_far(baseline: BaselineFolder, now: RegistryState) -> int | None:
    """The entry of the last clearly better model, unless that was too damaged to compare with."""
    then = baseline.start.state.serving
    was_compared = then is not None and (then.best == then.number or "best" in baseline.models)
    return now.serving.best if now.serving and was_compared else None


def _is_restored(then: Record | None, now: Record | None) -> bool:
    return bool(then and now and now.status == "restored" and now.lineage == then.lineage)
