"""The report's views of the SHAP values: beeswarms, dependence plots and single rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfx_boost.analysis.explanation_files import (
    ExplanationSummary,
    raw_column,
    read_attribution,
    read_summary,
)
from tfx_boost.evaluation.columns import distinct_values, is_numeric, is_ordered, levels
from tfx_boost.evaluation.wording import MISSING, cell, number
from tfx_boost.examples.prose import is_free_text
from tfx_boost.metrics.estimate import Floats
from tfx_boost.model.links import apply_link
from tfx_boost.report.charts import Axis, Chart, swarm
from tfx_boost.report.pair_views import PairGrid, commonest, pair_grids
from tfx_boost.serving.attribution import Attribution
from tfx_boost.serving.card import ModelCard

N_DOTS, N_SWARMS, N_DEPENDENCES, N_CLASSES, N_REASONS = 1000, 15, 6, 3, 6
N_CATEGORIES, N_SHADES = 12, 7
SWARM_WIDTH, SWARM_HEIGHT = 700, 34
UNITS = {"logit": "log-odds", "softmax": "margin", "log": "log of the prediction"}


@dataclass(frozen=True)
class OutputView:
    """What moves one output of the model."""

    name: str
    """The class, if the model has an output for each."""
    swarms: list[tuple[Chart, float]]
    """By column, its dots and its mean absolute SHAP value."""
    dependences: list[Chart]


@dataclass(frozen=True)
class ExplainedRow:
    title: str
    prediction: str
    label: str
    base: float
    margin: float
    reasons: list[tuple[str, str, float]]
    """A column, its value and its contribution. The last may stand for all other columns."""


@dataclass(frozen=True)
class ShapViews:
    summary: ExplanationSummary
    unit: str
    outputs: list[OutputView]
    rows: list[ExplainedRow]
    grids: list[PairGrid]


def shap_views(folder: Path, card: ModelCard | None = None) -> ShapViews:
    """Of many classes, a row's is the one that the `card` decides on, or else the likeliest."""
    summary = read_summary(folder)
    attribution, rows = read_attribution(folder)
    outputs = {"": -1}
    if is_for_first := summary.classes[:1] == [summary.positive]:
        attribution = _for_first_class(attribution)
    predicted = apply_link(summary.link, attribution.total)
    chosen = np.full(len(predicted), -1)
    if attribution.base.shape[1] > 2:
        chosen = card.decide(predicted) if card else predicted.argmax(axis=1)
        counts = np.bincount(chosen, minlength=len(summary.classes))
        common = np.argsort(-counts, kind="stable")[:N_CLASSES]
        outputs = {summary.classes[index]: index for index in common}
    return ShapViews(
        summary,
        UNITS.get(summary.link, "probability" if summary.classes else "prediction"),
        [_output_view(name, attribution, index, rows) for name, index in outputs.items()],
        _explained_rows(summary, attribution, rows, chosen),
        pair_grids(folder, summary, rows, is_for_first),
    )


def _for_first_class(attribution: Attribution) -> Attribution:
    """Of two classes, with the first in the second's place. A forest has an output for each."""
    values, base = attribution.values, attribution.base
    if base.shape[1] == 2:
        return Attribution(attribution.columns, values[..., ::-1], base[:, ::-1])
    return Attribution(attribution.columns, -values, -base)


def _output_view(name: str, attribution: Attribution, output: int, rows: pa.Table) -> OutputView:
    importance = np.abs(attribution.values[:, :, output]).mean(axis=0)
    order = [it for it in np.argsort(-importance, kind="stable")[:N_SWARMS] if importance[it] > 0]
    values, rows = attribution.values[:N_DOTS, :, output], rows[:N_DOTS]
    axis = Axis.over(np.r_[values[:, order].ravel(), 0])
    columns = [
        (it, attribution.columns[it], raw_column(rows, attribution.columns[it])) for it in order
    ]
    return OutputView(
        name,
        [
            (_beeswarm(title, raw, values[:, it], axis), importance[it])
            for it, title, raw in columns
        ],
        [_dependence(title, raw, values[:, it]) for it, title, raw in columns[:N_DEPENDENCES]],
    )


def _beeswarm(name: str, raw: pa.ChunkedArray, values: Floats, axis: Axis) -> Chart:
    chart = Chart(name, axis, Axis(-1.2, 1.2), "", 0, SWARM_WIDTH, 0, SWARM_HEIGHT)
    codes, distinct = distinct_values(raw)
    styles = np.full(len(codes), "category", object)
    if is_ordered(distinct):
        rank = codes / max(len(distinct) - 2, 1)
        styles[:] = [f"shade{shade}" for shade in np.rint(rank * (N_SHADES - 1)).astype(int)]
    styles[codes == len(distinct) - 1] = "missing"
    spread = swarm(axis.share(values))
    chart.line([0, 0], [-2, 2], "guide")
    # In layers, or the shade that is drawn last would hide the others.
    for layer, rows in enumerate(np.array_split(np.arange(len(values)), 4)):
        for style in sorted(set(styles[rows]), reverse=bool(layer % 2)):
            chosen = rows[styles[rows] == style]
            chart.dots(values[chosen], spread[chosen], style)
    return chart


def _dependence(name: str, raw: pa.ChunkedArray, values: Floats) -> Chart:
    effect = Axis.over(np.r_[values, 0], "SHAP value")
    if is_numeric(raw) and raw.null_count < len(raw):
        x = raw.cast(pa.float64(), safe=False).to_numpy()
        axis = Axis.over(
            np.nanquantile(x, [0.005, 0.995], method="nearest"),
            "",
            whole=pa.types.is_integer(raw.type),
        )
        chart = Chart(name, axis, effect).line([axis.low, axis.high], [0, 0], "guide")
        if ((x < axis.low) | (x > axis.high)).any():
            chart.caption = "The most extreme values lie on the edge."
        gaps = values[np.isnan(x)]
        return chart.dots(x, values).dots(np.full(len(gaps), axis.low), gaps, "missing", MISSING)

    counted = pa.Table.from_arrays(raw.value_counts().flatten(), ["values", "counts"])
    if is_free_text(counted, len(raw)):
        return _strongest_texts(name, raw, values, effect)

    codes, names = levels(raw, n_ranges=N_CATEGORIES - 1, most_values=N_CATEGORIES)
    counts = np.bincount(codes)
    shown = commonest(codes, N_CATEGORIES)
    if not is_ordered(raw):
        shown = shown[np.argsort(np.bincount(codes, values)[shown] / counts[shown])]
    about = f"The {len(shown)} most common values." if np.count_nonzero(counts) > len(shown) else ""
    chart = Chart(name, effect, Axis.of_names([names[code] for code in shown]), about)
    chart.line([0, 0], [-1, len(shown)], "guide")
    for place, code in enumerate(shown):
        x = values[codes == code]
        style = "missing" if code == len(names) - 1 else "category"
        chart.dots(x, place + 0.35 * swarm(effect.share(x), 40), style)
    return chart


def _strongest_texts(name: str, raw: pa.ChunkedArray, values: Floats, effect: Axis) -> Chart:
    """Free text has no common values to show."""
    order = np.argsort(values, kind="stable")
    shown = np.r_[order[: N_CATEGORIES // 2], order[-N_CATEGORIES // 2 :]]
    texts = Axis.of_names([cell(text) for text in raw.take(shown).to_pylist()])
    chart = Chart(name, effect, texts, "The texts that move it most, each way.")
    chart.line([0, 0], [-1, len(shown)], "guide")
    return chart.dots(values[shown], np.arange(len(shown)), "category")


def _explained_rows(
    summary: ExplanationSummary, attribution: Attribution, rows: pa.Table, chosen: np.ndarray
) -> list[ExplainedRow]:
    """`chosen` has the output to explain in each row."""
    margins = attribution.total
    predicted = apply_link(summary.link, margins)
    if several := margins.shape[1] > 2:
        titles = ["The surest prediction", "A typical one", "The least sure"]
        order = np.argsort(-predicted[np.arange(len(chosen)), chosen])
    else:
        titles = ["The highest prediction", "The median", "The lowest"]
        order = np.argsort(-margins[:, -1])
    explained = []
    for row, title in dict(zip(order[[0, len(order) // 2, -1]], titles, strict=True)).items():
        output = chosen[row]
        values = attribution.values[row, :, output]
        strongest = [it for it in np.argsort(-np.abs(values))[:N_REASONS] if values[it]]
        names = [attribution.columns[it] for it in strongest]
        shown = [cell(raw_column(rows, name)[row].as_py()) for name in names]
        reasons = list(zip(names, shown, values[strongest].tolist(), strict=True))
        if np.count_nonzero(values) > len(strongest):
            reasons.append(("", "All other columns", np.delete(values, strongest).sum()))
        prediction = number(predicted[row, -1])
        if summary.classes:
            index = output if several else 1
            name = summary.positive or summary.classes[index]
            prediction = f"{number(100 * predicted[row, index], 3)}% for class {name}"
        label = cell(rows[summary.label][row].as_py())
        base, margin = attribution.base[row, output], margins[row, output]
        explained.append(ExplainedRow(title, prediction, label, base, margin, reasons))
    return explained
