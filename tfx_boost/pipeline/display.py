"""What the terminal shows during and after a run. Users' text is shown, never obeyed."""

import io
import sys
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.text import Text

from tfx_boost.components.events import Listener
from tfx_boost.errors import MOST_NOTES, printable
from tfx_boost.evaluation.wording import number
from tfx_boost.registry.outcome import Outcome
from tfx_boost.runtime.terminal import unfiltered

_HEADLINES = {
    "pushed": ("Pushed.", "green"),
    "staged": ("Staged.", "yellow"),
    "no_new_data": ("No new data.", "green"),
    "not_blessed": ("Not pushed.", "red"),
    "invalid_data": ("Stopped before training.", "red"),
}
_READINGS = {
    "calibration": "1 is ideal: the mean prediction over the mean label",
    "calibration_error": "0 is ideal",
}
_UNITS = {"Trainer": "tree", "Tuner": "trial"}


class _PlainConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


def plain_console(stream: TextIO | None = None) -> Console:
    """It escapes the control characters of a string, but not those of a `Text`."""
    file = unfiltered(stream or sys.stdout)
    # A notebook's kernel asks for colours, also in text that is only collected.
    options: dict[str, Any] = {"color_system": None} if isinstance(file, io.StringIO) else {}
    options |= {"markup": False, "highlight": False, "emoji": False, "force_jupyter": False}
    return _PlainConsole(file=file, soft_wrap=True, **options)


class ProgressDisplay(Listener):
    """A line for each finished component and, on a terminal, a live one for the current one."""

    def __init__(self, stream: TextIO) -> None:
        self._console = plain_console(stream)
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[detail]}"),
            console=self._console,
            transient=True,
            refresh_per_second=5,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=None, detail="")
        self._step = self._count = ""

    def __enter__(self) -> "ProgressDisplay":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.live.stop()

    def started(self, step: str) -> None:
        self._step, self._count = step, ""
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(step, total=None, detail="")

    def progressed(self, done: int, total: int) -> None:
        unit = _UNITS[self._step]
        self._count = f"  {done:,} {unit}{'' if done == 1 else 's'}"
        detail = f"{unit} {done:,} of {total:,}"
        self._bar.update(self._task, completed=done, total=total, detail=detail)

    def compiling(self) -> None:
        line = "Compiling kernels for this machine, which later runs will reuse."
        self._console.print(line, style="dim")

    def finished(self, step: str, seconds: float, passed: bool) -> None:
        if not passed:
            self._console.print(f"{step:<14}{seconds:>7.1f} s{self._count}", style="dim")

    def noted(self, note: str) -> None:
        show_note(note, self._console)


def show_note(note: str, console: Console) -> None:
    console.print(Text.assemble(("Note: ", "yellow"), printable(note)))


def show_outcome(outcome: Outcome, console: Console) -> None:
    for note in outcome.notes[:MOST_NOTES]:
        show_note(note, console)
    if len(outcome.notes) > MOST_NOTES:
        console.print(f"The report has {len(outcome.notes) - MOST_NOTES} more notes.")
    if outcome.metrics and outcome.status != "no_new_data":
        _show_metrics(outcome, console)
    headline, colour = _HEADLINES[outcome.status]
    console.print(Text.assemble((headline, f"bold {colour}"), " ", printable(outcome.reason)))
    if outcome.status == "invalid_data":
        console.print("If this is intended, run `tfx-boost accept CONFIG` and then run again.")
    for title, location in (("Model", outcome.model), ("Report", outcome.report)):
        if location:
            console.print(f"{title + ':':<8}{_short(location)}")


def _show_metrics(outcome: Outcome, console: Console) -> None:
    rows, level = outcome.rows, outcome.confidence
    with_intervals = f", with {100 * level:g}% intervals" if level and outcome.intervals else ""
    console.print(
        f"\nTrained on {rows['train']:,} rows, evaluated on {rows['eval']:,}{with_intervals}:"
    )
    table = [
        (name, number(value), " to ".join(map(number, outcome.intervals.get(name, ()))))
        for name, value in outcome.metrics.items()
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = [*map(str.ljust, row, widths), _READINGS.get(row[0], "")]
        console.print(f"  {'  '.join(cells)}".rstrip())
    if outcome.positive is not None and outcome.threshold is not None:
        console.print(
            f"The positive class is {outcome.positive!r}, predicted above a probability of "
            f"{outcome.threshold:.4g}."
        )
    console.print()


def _short(location: str) -> str:
    path = Path(location)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else location
