"""Measures a model on the eval rows, and decides whether it may be pushed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError
from tfx_boost.evaluation import decision_gates, gates
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.curves import curves, operating_points
from tfx_boost.evaluation.results import Comparison, Evaluation, Score, SliceScores
from tfx_boost.evaluation.row_scores import Units, single_rows
from tfx_boost.evaluation.scored_rows import ScoredRows
from tfx_boost.evaluation.scoring_pass import EvalRows, score_rows, with_schema
from tfx_boost.evaluation.slices import MOST_SLICES, Slice, Slicer, default_slicings
from tfx_boost.evaluation.wording import cell, count
from tfx_boost.metrics.catalog import Metric, ams_with_threshold, choose_metrics, loss_metric
from tfx_boost.metrics.classification import confusion_matrix
from tfx_boost.metrics.custom import takes_weights
from tfx_boost.metrics.estimate import Estimate
from tfx_boost.metrics.ranking import count_queries_without_relevant_rows
from tfx_boost.metrics.thresholds import EQUAL_COSTS
from tfx_boost.model.task import Task
from tfx_boost.runtime.threads import run_tasks
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.targets import labelled_batch

MOST_DEFAULT_SLICES = 10
_ROWS_FOR_THREADS = 100_000


def check_settings(settings: EvaluationSettings, task: Task, columns: Sequence[str]) -> None:
    """Refuse metrics and slices that do not fit the task or the table. Call it before training."""
    choose_metrics(task, {}, settings)
    for name in chain(*settings.slices or (), *(gate.slice or () for gate in settings.gates)):
        if name not in columns:
            raise ConfigError(
                f"evaluation: there is no column {name!r} to slice by. "
                f"{nearest(name, list(columns))}"
            )


def evaluate(
    model: ServedModel,
    baselines: Mapping[str, EarlierModel],
    rows: EvalRows,
    settings: EvaluationSettings,
    *,
    waived_gates: Collection[str] = (),
    refit: ServedModel | None = None,
    units: Units = single_rows,
    class_weighted: bool = False,
    training_rows: Iterable[pa.Table] = (),
    interface_changes: Sequence[str] = (),
) -> Evaluation:
    """Score `rows` with the model and its `baselines`, `serving` and `best`, and give a verdict.

    Args:
        waived_gates: The kinds of the checks that may fail without refusing the model.
        refit: What will be served in the place of `model`, having trained on `rows` too.
        units: Which rows count as one for the confidence intervals.
        class_weighted: Judge a classifier by `auc` and not by `log_loss`.
        training_rows: Read only for the totals that `ams` rescales weights to.
        interface_changes: Why requests to the serving model would fail on this one.
    """
    card = model.card
    others = {**baselines, **({"refit": EarlierModel(refit)} if refit else {})}
    measured = measure(model, others, rows, settings, units, class_weighted, training_rows)
    result, scored, metrics = measured.result, measured.scored, measured.metrics
    if not result.checks:
        loss = loss_metric(model.ensemble, class_weighted)
        of_the_rows, result.notes = result.notes, []
        constant, *earlier = result.comparisons
        is_proven = "serving" in baselines and baselines["serving"].is_outdated
        result.checks = [gates.check_constant(constant, loss, metrics[loss], is_proven)]
        for comparison in earlier:
            if (tolerance := settings.tolerance) is None:
                is_outdated = baselines[comparison.baseline].is_outdated
                tolerance = gates.negligible_change(constant, result.metric, is_outdated)
            result.checks.append(
                gates.check_baseline(comparison, result.metric, tolerance, waived_gates)
            )
        if refit:
            result.checks += gates.check_refit(scored, loss, metrics[loss], waived_gates)
            result.notes.append(
                "The metrics are those before the refit: the served trees were trained again with "
                "the same settings on all rows."
            )
        result.notes += [
            f"{gates.BASELINE_NAMES[name].capitalize()} is scored without "
            f"{', '.join(map(repr, earlier.withheld))}, which gave the label away."
            for name, earlier in baselines.items()
            if earlier.withheld and name == "serving"
        ]
        serving = baselines.get("serving")
        result.checks += decision_gates.check_target(card, result, waived_gates)
        if serving and not serving.is_outdated:
            result.checks += decision_gates.check_calibration(result, waived_gates)
        result.notes += decision_gates.note_calibration(result)
        if serving:
            result.notes += decision_gates.note_changes(card, serving.model.card)
        result.checks += gates.check_interface(interface_changes, waived_gates)
        slicer = Slicer(model, scored)
        for gate in settings.gates:
            result.checks += gates.check_gate(
                gate, metrics[gate.metric], scored, slicer, waived_gates
            )
        result.notes += of_the_rows
    gates.decide(result)
    return result


@dataclass(frozen=True)
class Measurement:
    result: Evaluation
    """Without a verdict. It has checks only if the rows cannot be measured, and then no scores."""
    scored: ScoredRows
    metrics: dict[str, Metric]


def measure(
    model: ServedModel,
    baselines: Mapping[str, EarlierModel],
    rows: EvalRows,
    settings: EvaluationSettings,
    units: Units = single_rows,
    class_weighted: bool = False,
    training_rows: Iterable[pa.Table] = (),
) -> Measurement:
    """The metrics with their intervals, the comparisons, the slices and the curves."""
    task, card, (rows, schema) = model.ensemble.task, model.card, with_schema(rows)
    if schema:
        check_settings(settings, task, schema.names)
    gated = [gate.slice for gate in settings.gates if gate.slice]
    slicings = default_slicings(model) if settings.slices is None else list(settings.slices)
    slicings = list(dict.fromkeys([*slicings, *gated]))
    may_thin = all(takes_weights(it.function) for it in settings.custom_metrics.values())
    scored = score_rows(model, baselines, rows, slicings, gated, units, may_thin)

    loss = loss_metric(model.ensemble, class_weighted)
    result = Evaluation(
        metric=settings.metric or loss,
        confidence=settings.confidence,
        rows=scored.candidate.count(),
        weighted=card.weight is not None,
        classes=[cell(label) for label in card.classes],
        checks=[*gates.check_labels(scored), *gates.check_scorable(scored)],
    )
    if len(card.classes) == 2:
        result.positive, result.threshold = result.classes[card.positive_index], card.threshold
        result.costs = card.decision.costs
    if result.checks:
        return Measurement(result, scored, {})
    if "ams" in (*settings.named_metrics, *card.decision.named_metrics):
        settings = _with_class_totals(settings, model, scored, training_rows)
    metrics = choose_metrics(task, model.ensemble.loss_parameters, settings, card.decision)
    overall = {name: metric(scored.candidate) for name, metric in metrics.items()}
    result.scores = _scores(overall, metrics, settings)
    result.comparisons = list(_compare(scored, metrics, overall, loss, result.metric, settings))
    _add_slices(result, scored, Slicer(model, scored), slicings, metrics, settings)
    _add_details(result, scored, model, settings)
    return Measurement(result, scored, metrics)


def _with_class_totals(
    settings: EvaluationSettings,
    model: ServedModel,
    scored: ScoredRows,
    training_rows: Iterable[pa.Table],
) -> EvaluationSettings:
    totals = np.bincount(scored.candidate.label.astype(int), scored.candidate.weight, 2)
    for table in training_rows:
        batch = labelled_batch(np.empty((len(table), 0)), table, model.card)
        totals += np.bincount(batch.label.astype(int), batch.weight, 2)[model.card.positive_last]
    return settings.model_copy(update={"ams": settings.ams.with_totals(*totals)})


def _scores(
    estimates: Mapping[str, Estimate], metrics: Mapping[str, Metric], settings: EvaluationSettings
) -> dict[str, Score]:
    return {
        name: Score.of(estimate, settings.confidence, metrics[name].scale)
        for name, estimate in estimates.items()
        if estimate.is_defined
    }


def _compare(
    scored: ScoredRows,
    metrics: Mapping[str, Metric],
    overall: Mapping[str, Estimate],
    loss: str,
    deciding: str,
    settings: EvaluationSettings,
) -> Iterator[Comparison]:
    """The constant first. Only the serving model is compared on every metric."""
    ranked = {name: metric for name, metric in metrics.items() if metric.direction}
    for name in gates.BASELINE_NAMES:
        if name in scored.incomparable:
            yield Comparison(baseline=name, why_incomparable=scored.incomparable[name])
        if (pairing := scored.pairings.get(name)) is None:
            continue
        key = loss if name == "constant" else deciding
        same_rows = pairing.candidate is scored.candidate and pairing.fair.all()
        comparison = gates.compare(
            name,
            pairing,
            ranked if name == "serving" else {it: metrics[it] for it in (key, deciding)},
            overall if same_rows else {},
            settings.confidence,
        )
        if key not in comparison.differences:
            comparison.why_incomparable = (
                f"{key} cannot be measured on the {count(comparison.rows, 'eval row')} "
                "that it never trained on"
            )
        yield comparison


def _add_slices(
    result: Evaluation,
    scored: ScoredRows,
    slicer: Slicer,
    slicings: Sequence[tuple[str, ...]],
    metrics: Mapping[str, Metric],
    settings: EvaluationSettings,
) -> None:
    asked = [*(settings.slices or ()), *(gate.slice for gate in settings.gates)]
    chosen: list[Slice] = []
    for slicing in slicings:
        parts = list(slicer(slicing))
        most = MOST_SLICES if slicing in asked else MOST_DEFAULT_SLICES
        if len(parts) > most and slicing in asked:
            result.notes.append(
                f"Only the largest {most} of the {len(parts):,} slices of {' by '.join(slicing)} "
                "are reported."
            )
        largest = np.argsort([-part.size for part in parts], kind="stable")[:most]
        chosen += [parts[index] for index in sorted(largest)]
    result.slices = [SliceScores(key=it.key, rows=it.size, scores={}) for it in chosen]

    def score(index: int) -> None:
        rows = scored.candidate.take(chosen[index].rows)
        estimates = {name: metric(rows) for name, metric in metrics.items()}
        result.slices[index].scores = _scores(estimates, metrics, settings)

    # Threads pay only on long arrays, and a user's function may not bear them.
    is_long = len(scored.candidate) > _ROWS_FOR_THREADS and not settings.custom_metrics
    run_tasks(score, len(chosen), None if is_long else 1)


def _add_details(
    result: Evaluation, scored: ScoredRows, model: ServedModel, settings: EvaluationSettings
) -> None:
    rows, task, card = scored.candidate, model.ensemble.task, model.card
    result.curves = curves(rows, task)
    if len(rows) < result.rows:
        result.notes.append(
            f"All {result.rows:,} eval rows were scored. The metrics come from a weighted sample "
            f"of {len(rows):,}, whose error is within their intervals."
        )
    if task.is_classifier:
        order = card.positive_last
        result.confusion = confusion_matrix(rows)[np.ix_(order, order)].tolist()
    if task.n_classes == 2:
        costs = card.decision.costs or EQUAL_COSTS
        result.operating_points = operating_points(rows, card.threshold, costs)
    if "ams" in result.scores and card.decision.rule is None:
        result.scores["ams_threshold"] = Score(value=ams_with_threshold(rows, settings)[1])
    result.notes += [
        f"{name} is left out: the eval rows do not define it."
        for name in settings.named_metrics
        if name not in result.scores
    ]
    if task.objective == "lambdarank" and (barren := count_queries_without_relevant_rows(rows)):
        barren = round(barren * result.rows / len(rows))
        result.notes.append(f"ndcg leaves out the queries that have no relevant row: {barren:,}.")
    if unknown := scored.n_unknown:
        result.notes.append(
            f"The metrics leave out {count(unknown, 'eval row')} of a class that no training "
            "row has."
        )
    result.notes += [
        f"The comparison with {gates.BASELINE_NAMES[it.baseline]} uses only the "
        f"{count(it.rows, 'eval row')} on which both models can be judged."
        for it in result.comparisons
        if not it.why_incomparable and it.rows < result.rows
    ]
