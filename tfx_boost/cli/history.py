"""`tfx-boost history`."""

import json
import sys

from tfx_boost.evaluation.wording import number
from tfx_boost.pipeline.display import plain_console
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import Damaged, Registry

SHOWN_METRICS = 2


def show_history(registry: Registry, as_json: bool) -> None:
    found, serving = list(registry.entries())[::-1], registry.serving.newest()
    records = [entry for entry in found if isinstance(entry, Record)]
    for entry in found:
        if isinstance(entry, Damaged):
            print(f"Note: {entry.message}", file=sys.stderr)
    if as_json:
        entries = [
            record.model_dump(mode="json", exclude={"digests"})
            | {
                "serving": record.version is not None and record.version == serving,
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
    for record in records:
        version = str(record.version or "")
        version += " (serving)" if record.version and record.version == serving else ""
        metrics = list(record.metrics.items())[:SHOWN_METRICS]
        shown = ", ".join(f"{name} {number(value)}" for name, value in metrics)
        if record.count > 1:
            shown = f"{record.count:,} runs in a row"
        when = f"{record.time:%Y-%m-%d %H:%M}"
        line = f"{record.number:<7}{when:<18}{record.status:<14}{version:<15} {shown}"
        console.print(line.rstrip())
        if record.status != "pushed":
            console.print(f"{'':<7}{record.reason}", style="dim")
    console.print(f"\nReports are in {registry.folder(0).parent}/<entry>/.")
