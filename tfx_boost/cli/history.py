"""`tfx-boost history`."""

import json
import sys
import textwrap
from collections.abc import Iterator
from itertools import pairwise

from tfx_boost.config.project import Project
from tfx_boost.errors import printable
from tfx_boost.evaluation.wording import number
from tfx_boost.pipeline.display import plain_console
from tfx_boost.registry.client_changes import decision_change, decision_of
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import Damaged, Registry, open_registry

SHOWN_METRICS = 2


def show_history(project: Project, as_json: bool) -> None:
    registry = open_registry(project)
    found = list(registry.entries())[::-1]
    state = registry.state(reversed(found))
    serving, waiting = state.version, {record.number for record in state.staged}
    records = [entry for entry in found if isinstance(entry, Record)]
    for entry in found:
        if isinstance(entry, Damaged):
            print(f"Note: {entry.message}", file=sys.stderr)
    if as_json:
        entries = [
            record.model_dump(mode="json", exclude={"digests"})
            | {
                "serving": record.version is not None and record.version == serving,
                "waiting": record.number in waiting,
                "folder": str(registry.folder(record.number)),
            }
            for record in records
        ]
        print(json.dumps(entries))
        return
    console = plain_console()
    if not records:
        console.print(f"{registry.path} records no run yet.")
        return
    console.print(
        f"{'Entry':<7}{'Time (UTC)':<18}{'Status':<14}{'Version':<16}Metrics", style="bold"
    )
    promoted = {record.promoted for record in records}
    changes = _decision_changes(registry, records)
    for record in records:
        version = str(record.version or "")
        version += " (serving)" if record.version and record.version == serving else ""
        if record.status == "staged":
            fate = "promoted" if record.number in promoted else "out of date"
            version = f"({'waiting' if record.number in waiting else fate})"
        metrics = list(record.metrics.items())[:SHOWN_METRICS]
        shown = ", ".join(f"{name} {number(value)}" for name, value in metrics)
        if record.count > 1:
            shown = f"{record.count:,} runs in a row"
        when = f"{record.time:%Y-%m-%d %H:%M}"
        line = f"{record.number:<7}{when:<18}{record.status:<14}{version:<15} {shown}"
        console.print(line.rstrip())
        is_settled = record.status == "staged" and record.number not in waiting
        for detail in _details(record, changes.get(record.number, []), is_settled):
            # Every line is indented, so that no one's text can pass for an entry.
            console.print(textwrap.indent(printable(detail), " " * 7), style="dim")
    console.print(f"\nReports are in {registry.folder(0).parent}/<entry>/.")


def _details(record: Record, changes: list[str], is_settled: bool) -> Iterator[str]:
    if record.status != "pushed" and not is_settled:
        yield record.reason
    yield from (change for change in changes if change not in record.reason)
    if record.actor:
        yield f"By {record.actor}{f': {record.comment}' if record.comment else '.'}"


def _decision_changes(registry: Registry, records: list[Record]) -> dict[int, list[str]]:
    """By entry, how its positive class or threshold differs from that of the version before."""
    served = [(it.number, decision_of(registry, it)) for it in records if it.version is not None]
    return {
        entry: decision_change(before, after) for (_, before), (entry, after) in pairwise(served)
    }
