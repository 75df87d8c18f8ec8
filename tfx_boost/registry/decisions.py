"""What a person decides between runs: to roll back, or to accept."""

from tfx_boost.errors import ModelError
from tfx_boost.registry.actor import Actor
from tfx_boost.registry.client_changes import changes_for_clients
from tfx_boost.registry.file_checks import has_part_of_a_model
from tfx_boost.registry.record import Record
from tfx_boost.registry.recovery import serve_again
from tfx_boost.registry.registry import Registry

_WAIVERS = {
    "worse_than_serving": "be worse than the serving one",
    "worse_than_best": "be worse than the last clearly better one",
    "not_comparable": "replace one that it cannot be compared with",
    "max_regression": "regress by more than a gate's `max_regression`",
    "missed_target": "miss the decision's `min_recall` or `min_precision`",
    "calibration": "be less well calibrated than the serving one",
    "interface": "change the interface",
    "damaged_baseline": "be pushed without the checks that need the damaged files",
}


def roll_back(
    registry: Registry, version: int, actor: Actor | None = None, comment: str | None = None
) -> Record:
    """Serve an older version again under a new number, and hold further pushes."""
    with registry.changing():
        pushes = {r.version: r for r in registry.newest_first() if r.version is not None}
        if version not in pushes:
            known = ", ".join(map(str, sorted(pushes))) or "none"
            raise ModelError(f"The registry has no version {version}. It has: {known}.")
        push = pushes[version]
        if version == registry.state().version:
            if registry.files(push).served_condition() == "intact":
                raise ModelError(f"Version {version} is already being served.")
        elif not registry.has_model(push) and not has_part_of_a_model(registry.serving[version]):
            raise ModelError(f"Version {version} was deleted under `retraining.keep_versions`.")

        number, new_version = registry.next_entry()
        sentences = [
            f"Version {version} is served again as version {new_version}.",
            *changes_for_clients(registry, push),
            "No run will push until `tfx-boost accept`.",
        ]
        return serve_again(
            registry,
            push,
            number=number,
            status="rolled_back",
            reason=" ".join(sentences),
            actor=actor,
            comment=comment,
            version=new_version,
            best=number,
            # The data of the version that was withdrawn is not new.
            key=pushes[max(pushes)].key,
        )


def accept(registry: Registry, actor: Actor | None = None, comment: str | None = None) -> Record:
    """Let the next push past what stopped the last run, and past nothing else."""
    with registry.changing():
        state = registry.state()
        last = state.latest
        if last is None:
            raise ModelError(f"There is nothing to accept: {registry.path} records no refusal.")
        if last.status == "accepted":
            if comment in (None, last.comment):
                return last
            # It waives nothing more, but the log should have what this person said.
            again = last.model_dump(include={"status", "reason", "findings", "gates"})
            record = Record(number=registry.next_entry()[0], actor=actor, comment=comment, **again)
            registry.add(record)
            return record
        findings, gates = ([], []) if state.is_held else (last.findings, last.gates)
        effects = ["pushes are no longer held, and every gate applies"] if state.is_held else []
        if findings:
            columns = ", ".join(dict.fromkeys(repr(column) for column, _ in findings))
            effects.append(f"the change in {columns} is the new normal")
        if gates:
            waivers = (_WAIVERS.get(kind, f"fail the gate {kind!r}") for kind in gates)
            effects.append(f"the next model may {', and may '.join(waivers)}")
        if not effects:
            raise ModelError(f"There is nothing to accept: {_why_not(last)}")
        record = Record(
            number=registry.next_entry()[0],
            status="accepted",
            reason=f"Accepted: {'; '.join(effects)}.",
            findings=findings,
            gates=gates,
            actor=actor,
            comment=comment,
        )
        registry.add(record)
        return record


def _why_not(last: Record) -> str:
    if last.status == "staged":
        return f"entry {last.number} passed its gates. `tfx-boost promote` serves a staged model."
    if last.version is not None:
        return f"no gate has stopped a run since version {last.version} was pushed."
    return (
        f"entry {last.number} records no gate that can be waived. Run again, and accept if the "
        f"refusal offers it. Its reason was: {last.reason}"
    )
