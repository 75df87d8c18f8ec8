"""What the terminal shows of a check of live rows."""

from rich.console import Console
from rich.text import Text

from tfx_boost.errors import MOST_NOTES, printable
from tfx_boost.evaluation.results import Score
from tfx_boost.evaluation.wording import apart, number
from tfx_boost.monitoring.results import HEADLINES
from tfx_boost.pipeline.display import show_note
from tfx_boost.registry.monitoring_log import MonitorRecord

_N_COLUMNS = 5


def show_check(record: MonitorRecord, console: Console) -> None:
    for note in record.notes[:MOST_NOTES]:
        show_note(note, console)
    if len(record.notes) > MOST_NOTES:
        console.print(f"The report has {len(record.notes) - MOST_NOTES} more notes.")
    labelled = f"{record.labelled:,}" if record.labelled else "none"
    console.print(f"Version {record.version} on {record.rows:,} rows, {labelled} with a label.")
    if record.drift:
        names = ", ".join(repr(effect.column) for effect in record.drift[:_N_COLUMNS])
        console.print(f"The drift that moves the predictions most is in {names}.")
    if record.scores:
        cells = {name: _with_interval(score) for name, score in record.scores.items()}
        width = max(map(len, cells.values())) + 3
        console.print(f"\n  {'':<19}{'now':<{width}}at the push")
        for name, now in cells.items():
            then = _with_interval(record.at_push[name]) if name in record.at_push else ""
            console.print(f"  {name:<19}{now:<{width}}{then}")
        console.print()
    if record.against:
        console.print(record.against)
    style = "bold red" if record.exit_code else "bold green"
    headline = f"{HEADLINES[record.status]}."
    console.print(Text.assemble((headline, style), " ", printable(record.reason)))
    console.print(f"Report: {record.report}")


def _with_interval(score: Score) -> str:
    if score.low is None or score.high is None:
        return number(score.value)
    return "{} ({} to {})".format(number(score.value), *apart(score.low, score.high, 3))
