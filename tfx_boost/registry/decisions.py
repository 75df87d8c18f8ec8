"""What a person decides between runs: to roll back, or to accept."""

from upath import UPath

from tfx_boost.errors import ModelError
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import MODEL, Registry
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.interface import breaking_changes, in_a_sentence, narrowings
from tfx_boost.serving.layout import CARD_FILE, GRAPH_FILE


def roll_back(registry: Registry, version: int) -> Record:
    """Serve an older version again under a new number, and hold further pushes."""
    with registry.changing():
        pushes = {r.version: r for r in registry.newest_first() if r.version is not None}
        if version not in pushes:
            known = ", ".join(map(str, sorted(pushes))) or "none"
            raise ModelError(f"The registry has no version {version}. It has: {known}.")
        if version == registry.serving.newest():
            raise ModelError(f"Version {version} is already being served.")
        source = registry.folder(pushes[version].number)
        if not (source / MODEL / GRAPH_FILE).exists():
            raise ModelError(f"Version {version} was deleted under `retraining.keep_versions`.")

        number, new_version = registry.next_entry()
        record = Record(
            number=number,
            status="rolled_back",
            reason=f"Version {version} is served again as version {new_version}. "
            f"{_warning(registry, source / MODEL)}No run will push until `tfx-boost accept`.",
            version=new_version,
            best=number,
            # The data of the version that was withdrawn is not new.
            key=pushes[max(pushes)].key,
            **pushes[version].model_dump(include={"rows", "metrics", "lineage"}),
        )
        registry.add(record, source)
        return record


def _warning(registry: Registry, model: UPath) -> str:
    """A sentence on the requests that the serving version answers and `model` does not."""
    folders = model, registry.serving[registry.serving.newest() or 0]
    try:
        card, serving = (
            ModelCard.model_validate_json((folder / CARD_FILE).read_bytes()) for folder in folders
        )
    except (OSError, ValueError):  # A damaged version is a reason to roll back, not an obstacle.
        return ""
    changes = breaking_changes(card, serving) + narrowings(card, serving)
    return f"Some clients must change with it: {in_a_sentence(changes)}. " if changes else ""


def accept(registry: Registry) -> Record:
    """Let the next push past what stopped the last run, and past nothing else."""
    with registry.changing():
        state = registry.state()
        if state.latest is None and state.version is None:
            raise ModelError(f"There is nothing to accept: {registry.path} records no run yet.")
        findings = state.latest.findings if state.latest else []
        # Lifting a hold is no reason to skip the comparison, unless the data changed as well.
        waives_comparison = bool(findings) or not state.is_held
        effects = ["pushes are no longer held"] if state.is_held else []
        if findings:
            columns = ", ".join(dict.fromkeys(repr(column) for column, _ in findings))
            effects.append(f"the change in {columns} is the new normal")
        if waives_comparison:
            effects.append("the next model need not match the serving one")
        record = Record(
            number=registry.next_entry()[0],
            status="accepted",
            reason=f"Accepted: {'; '.join(effects)}.",
            findings=findings,
            waives_comparison=waives_comparison,
        )
        registry.add(record)
        return record
