"""Fills the report's templates. The page is one file, with no script and nothing to fetch."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import yaml

from tfx_boost.evaluation import wording
from tfx_boost.evaluation.gates import BASELINE_NAMES
from tfx_boost.report import progress, quality
from tfx_boost.report.distributions import distribution_charts, small_bars
from tfx_boost.report.shap_views import shap_views
from tfx_boost.report.thresholds import threshold_views

if TYPE_CHECKING:
    from tfx_boost.evaluation.results import Evaluation
    from tfx_boost.examples.info import TableInfo
    from tfx_boost.serving.card import ModelCard
    from tfx_boost.trainer.curve import Curve
    from tfx_boost.trainer.tuning.result import Tuning
    from tfx_boost.validation.findings import Validation


@dataclass(frozen=True)
class ReportContent:
    """What is known of a run. One that the gate refused has no model, so few of the parts."""

    name: str
    status: str
    """`pushed`, `staged`, `not_blessed` or `invalid_data`."""
    reason: str
    version: int | None = None
    finished: str = ""
    notes: Sequence[str] = ()
    """Anything to tell the user besides the notes of `table` and `evaluation`."""
    table: TableInfo | None = None
    validation: Validation | None = None
    card: ModelCard | None = None
    tuning: Tuning | None = None
    curve: Curve | None = None
    evaluation: Evaluation | None = None
    explanation: Path | None = None
    """The folder that `explain` wrote."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The config as plain JSON values."""
    lineage: Mapping[str, object] = field(default_factory=dict)
    """Named facts, such as the run's key, library versions and artifacts' locations."""


def write_report(content: ReportContent, path: Path) -> None:
    evaluation = content.evaluation
    notes = [*content.notes]
    for part in (content.table, content.tuning, evaluation):
        notes += part.notes if part else []
    validation = content.validation
    compared = (validation.drift or validation.skew) if validation else {}
    is_drift = bool(validation and validation.drift)
    sides = ("Serving model's rows", "New rows") if is_drift else ("Training rows", "Eval rows")
    farthest = sorted(compared, key=lambda name: -compared[name].value)
    render(
        "page.html",
        path,
        run=content,
        at_push=None,
        row_noun="eval row",
        sides=sides,
        distribution_charts=distribution_charts(compared, farthest, *sides),
        notes=list(dict.fromkeys(notes)),
        quality_charts=quality.quality_charts(evaluation) if evaluation else [],
        confusion=quality.confusion(evaluation) if evaluation else None,
        thresholds=threshold_views(evaluation) if evaluation else None,
        slice_tables=quality.slice_tables(evaluation) if evaluation else [],
        shap=shap_views(content.explanation, content.card) if content.explanation else None,
        learning_chart=progress.learning_chart(content.curve) if content.curve else None,
        tuning_charts=progress.tuning_charts(content.tuning) if content.tuning else [],
        settings=yaml.safe_dump(dict(content.settings), sort_keys=False, allow_unicode=True),
    )


def render(template: str, path: Path, **values: Any) -> None:
    page = _environment().get_template(template).render(**values)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=wording.number,
        apart=wording.apart,
        counted=wording.count,
        whole="{:,.0f}".format,
        percent="{:.1%}".format,
        metric=lambda name: quality.METRIC_TITLES.get(name, name),
        baseline=lambda name: BASELINE_NAMES.get(name, name),
        small_bars=small_bars,
    )
    return environment
