"""What `notify` is told of runs and decisions.

Findings and errors quote cells, and a chat has more readers than the data has. So a message is
built from parts that are known to hold none, and leaves the details to the report and the record.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tfx_boost.config.project import Project
from tfx_boost.errors import ConfigError, DataError, DeviceError, ModelError
from tfx_boost.evaluation.wording import number
from tfx_boost.registry.actor import current_actor
from tfx_boost.registry.notification import notify
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import REPORT, open_registry

if TYPE_CHECKING:
    from tfx_boost.evaluation.results import Check

_HEADLINES = {
    "pushed": "pushed as version {version}",
    "staged": "staged as entry {number}, waiting for approval",
    "promoted": "entry {promoted} promoted to version {version}",
    "rolled_back": "rolled back, as version {version}",
    "restored": "restored, as version {version}",
    "not_blessed": "not pushed",
    "invalid_data": "stopped before training",
}
_ERRORS = {
    ConfigError: "A setting is wrong, or does not fit the data.",
    DataError: "The data is absent or malformed, or cannot train a model.",
    ModelError: "A model could not be read or exported.",
    DeviceError: "A GPU is absent, too small or at fault.",
}
_REPR = re.compile(r"""(?<!\w)b?('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_MOST_FINDINGS = 5
_MOST_METRICS = 3
_LONGEST_NAME = 80


def announce(
    project: Project,
    record: Record,
    *,
    warnings: Sequence[str] = (),
    checks: Sequence[Check] = (),
    columns: Iterable[str] = (),
) -> list[str]:
    """Tell of a new entry. Of quoted text only `columns` stay. Returns notes on failures."""
    if not project.notify:
        return []
    folder = open_registry(project).folder(record.number)
    metrics = list(record.metrics.items())[:_MOST_METRICS]
    facts = {
        "Metrics": ", ".join(f"{name} {number(value)}" for name, value in metrics),
        "By": record.actor,
        "Reason": record.comment,
        "Report": folder / REPORT,
    }
    verdict = _findings(record) or _without_values([record.reason, *warnings], checks, columns)
    lines = [verdict, *(f"{key}: {it}" for key, it in facts.items() if it)]
    headline = _HEADLINES[record.status].format_map(dict(record))
    return notify(project, f"{project.name}: {headline}", "\n".join(lines))


def announce_failure(
    project: Project, cause: str, entry: Record | None = None, noun: str = "run"
) -> list[str]:
    """Tell of a run or check that did not finish. `entry` has the details, if there is one."""
    lines = [cause]
    if entry and entry.count > 1:
        lines.append(f"It has failed in this way {entry.count:,} times in a row.")
    lines.append(f"By: {current_actor(project)}")
    if entry:
        lines.append(f"Details: entry {entry.number} of `tfx-boost history`, in {project.registry}")
    else:
        lines.append(f"Details: in the {noun}'s output. The registry has no entry for it.")
    return notify(project, f"{project.name}: the {noun} failed", "\n".join(lines))


def kind_of(error: BaseException) -> str:
    """In words that quote nothing of its message."""
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"The system reported: {os.strerror(error.errno)}."
    known = (words for kind, words in _ERRORS.items() if isinstance(error, kind))
    return next(known, f"It ended in an error of the kind {type(error).__name__}.")


def _findings(record: Record) -> str | None:
    """What stopped the data, by column and kind."""
    if record.status != "invalid_data":
        return None
    found = list(dict.fromkeys(record.findings))
    listed = [
        f"{kind.replace('_', ' ')} in column {column[:_LONGEST_NAME]!r}"
        for column, kind in found[:_MOST_FINDINGS]
    ]
    more = f", and {len(found) - len(listed)} more" if found[_MOST_FINDINGS:] else ""
    return f"The data gate found: {'; '.join(listed)}{more}."


def _without_values(sentences: list[str], checks: Sequence[Check], columns: Iterable[str]) -> str:
    verdict = " ".join(sentences)
    # A slice's value is written out. Every other value in a verdict is quoted.
    for check in sorted((it for it in checks if it.slice_key), key=lambda it: -len(it.message)):
        by = " by ".join(map(repr, check.slice_key))
        verdict = verdict.replace(
            check.message, f"The gate on {check.metric} {check.status} in a slice of {by}."
        )
    names = set(map(repr, columns))
    return _REPR.sub(lambda found: found[0] if found[0] in names else "'...'", verdict)
