"""`tfx-boost history`."""

import json

from tfx_boost.evaluation.wording import number
from tfx_boost.pipeline.display import plain_console
from tfx_boost.registry.registry import Registry

SHOWN_METRICS = 2


def show_history(registry: Registry, as_json: bool) -> None:
    records, serving = list(registry.newest_first())[::-1], registry.serving.newest()
    if as_json:
        entries = [
            record.model_dump(mode="json")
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
        f"{'Entry':<7}{'Time (UTC)':<18}{'Status':<14}{'Version':<13}Metrics", style="bold"
    )
    for record in records:
        version = str(record.version or "")
        version += " (serving)" if record.version and record.version == serving else ""
        metrics = list(record.metrics.items())[:SHOWN_METRICS]
        shown = ", ".join(f"{name} {number(value)}" for name, value in metrics)
        when = f"{record.time:%Y-%m-%d %H:%M}"
        line = f"{record.number:<7}{when:<18}{record.status:<14}{version:<13}{shown}"
        console.print(line.rstrip())
        if record.status != "pushed":
            console.print(f"{'':<7}{record.reason}", style="dim")
    console.print(f"\nReports are in {registry.folder(0).parent}/<entry>/.")
