"""The conditions of a blessing, each with its finding in words."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from tfx_boost.config.evaluation import MetricGate
from tfx_boost.contract.interface import in_a_sentence
from tfx_boost.evaluation.results import Check, Comparison, Difference, Evaluation, Score
from tfx_boost.evaluation.scored_rows import Pairing, ScoredRows
from tfx_boost.evaluation.slices import Slice, Slicer
from tfx_boost.evaluation.wording import apart, cell, count, number, slice_name
from tfx_boost.metrics.catalog import Metric
from tfx_boost.metrics.estimate import Estimate, Outcomes

BASELINE_NAMES = {
    "constant": "a constant prediction",
    "serving": "the serving model",
    "best": "the last clearly better model",
}
PLAIN_GAIN = 0.05
"""A loss this much below the constant's beats it, even on rows too few to prove it."""
NEGLIGIBLE_SHARE, LUCK_SHARE = 0.001, 1.0
MOST_UNKNOWN_LABELS = 0.1
_REFIT_SIGMAS = 3
_TO_ACCEPT = "If that is intended, run `tfx-boost accept`."


def compare(
    name: str,
    pairing: Pairing,
    metrics: Mapping[str, Metric],
    overall: Mapping[str, Estimate],
    confidence: float,
) -> Comparison:
    """Each metric's paired difference. `overall` spares measuring the candidate twice."""
    candidate, baseline = pairing.on()
    differences = {}
    for key, metric in metrics.items():
        ours = overall[key] if key in overall else metric(candidate)
        theirs = metric(baseline)
        if not (ours - theirs).is_defined:
            continue
        change = Score.of(ours - theirs, confidence)
        if change.low is not None and change.high is not None:
            gain = metric.direction * ((change.low > 0) - (change.high < 0))
            differences[key] = Difference(
                candidate=ours.value,
                baseline=theirs.value,
                change=change,
                outcome="better" if gain > 0 else "worse" if gain < 0 else "level",
            )
    return Comparison(baseline=name, rows=candidate.count(), differences=differences)


def check_labels(scored: ScoredRows) -> Iterator[Check]:
    """Rows of an unknown class cannot be scored, and too many would flatter the model."""
    n_rows = scored.n_unknown + scored.candidate.count()
    if scored.n_unknown > MOST_UNKNOWN_LABELS * n_rows:
        examples = ", ".join(repr(cell(label)) for label in scored.unknown_labels)
        yield Check(
            status="failed",
            message=f"{scored.n_unknown:,} of {n_rows:,} eval rows have "
            f"a label that no training row has, such as {examples}.",
        )


def check_scorable(scored: ScoredRows) -> Iterator[Check]:
    rows = scored.candidate
    if broken := rows.count(~np.isfinite(rows.predicted).all(axis=1)):
        message = f"The model's prediction is not a finite number in {count(broken, 'eval row')}."
        yield Check(status="failed", message=message)
    if len(rows) and not rows.weight.any():
        yield Check(status="failed", message="Every eval row has a weight of zero.")


def check_constant(comparison: Comparison, key: str, metric: Metric, is_proven: bool) -> Check:
    """A model of pure noise is often ahead of the constant by a hair, so a hair is not enough.

    It is if the model `is_proven`: an earlier one passed, and differs only in having fewer rows.
    """
    rows = count(comparison.rows, "eval row")
    if (difference := comparison.differences.get(key)) is None:
        message = f"The model cannot be judged: {key} is not defined on {rows}."
        return Check(status="failed", message=message, metric=key)
    gain = 0 if is_proven else PLAIN_GAIN
    plainly = metric.direction < 0 and difference.candidate < (1 - gain) * difference.baseline
    figures = _figures(key, difference)
    if difference.outcome == "better" or plainly:
        message = f"The model beats a constant prediction: {figures}."
        return Check(status="passed", message=message, metric=key)
    noise = ", which is within sampling noise" if difference.outcome == "level" else ""
    message = f"The model does not beat a constant prediction: {figures} on {rows}{noise}."
    return Check(status="failed", message=message, metric=key)


def negligible_change(constant: Comparison, key: str, is_outdated: bool) -> float:
    """Two nearly perfect models can differ beyond sampling noise, and by nothing that matters.

    Where only the time has moved on, the models differ by the luck of where their rows end, which
    the refit does not share. To refuse it for that would keep a stale model in service.
    """
    lead = constant.differences.get(key)
    return (LUCK_SHARE if is_outdated else NEGLIGIBLE_SHARE) * abs(lead.change.value) if lead else 0


def check_baseline(
    comparison: Comparison, key: str, tolerance: float, waived: Collection[str]
) -> Check:
    baseline = BASELINE_NAMES[comparison.baseline]
    if comparison.why_incomparable:
        message = f"The model is not comparable with {baseline}: {comparison.why_incomparable}."
        if comparison.baseline == "best":  # Its successor was accepted or compared, which will do.
            return Check(status="skipped", message=message)
        return refuse(Check(status="failed", message=message, metric=key), "not_comparable", waived)
    difference = comparison.differences[key]
    figures, change = _figures(key, difference), difference.change
    if difference.outcome == "better":
        message = f"The model is better than {baseline}: {figures}."
    elif difference.outcome == "level":
        message = f"The model is level with {baseline}, within sampling noise: {figures}."
    elif min(abs(change.low or 0), abs(change.high or 0)) <= tolerance:
        message = f"The model is worse than {baseline}, but within the tolerance: {figures}."
    else:
        rows = count(comparison.rows, "eval row")
        message = f"The model is worse than {baseline}, beyond sampling noise: {figures} on {rows}."
        return refuse(
            Check(status="failed", message=message, metric=key),
            f"worse_than_{comparison.baseline}",
            waived,
        )
    return Check(status="passed", message=message, metric=key)


def check_refit(
    scored: ScoredRows, key: str, metric: Metric, waived: Collection[str]
) -> Iterator[Check]:
    """The refit has trained on the eval rows, so it must do as well as models that have not."""
    measured, refit = scored.pairings["refit"].on()
    if not np.isfinite(refit.predicted).all():
        yield Check(status="failed", message="The refit's prediction is not always finite.")
    elif figures := _plainly_worse(refit, measured, key, metric):
        message = f"The refit on all rows is worse than the model that was measured: {figures}."
        yield Check(status="failed", message=message, metric=key)
    else:
        message = "The refit on all rows is no worse than the model that was measured."
        yield Check(status="passed", message=message, metric=key)
    # The measured model has later rows than the serving one's had, which could hide weak settings.
    if served := scored.pairings.get("served"):
        rows = np.flatnonzero(served.fair)
        if figures := _plainly_worse(refit.take(rows), served.baseline.take(rows), key, metric):
            since = count(refit.count(rows), "row")
            message = (
                f"The refit is worse than the serving model on the {since} that "
                f"came since, although only the refit has trained on them: {figures}."
            )
            check = Check(status="failed", message=message, metric=key)
            yield refuse(check, "worse_than_serving", waived)


def _plainly_worse(ours: Outcomes, theirs: Outcomes, key: str, metric: Metric) -> str | None:
    now, other = metric(ours), metric(theirs)
    noise = max(_REFIT_SIGMAS * (now - other).standard_error, PLAIN_GAIN * abs(other.value))
    if metric.direction * (other.value - now.value) > noise:
        return "{} {} against {}".format(key, *apart(now.value, other.value))
    return None


def check_interface(changes: Sequence[str], waived: Collection[str]) -> Iterator[Check]:
    if changes:
        message = (
            "Requests that the serving model answers would fail: "
            f"{in_a_sentence(changes)}. Its clients must change with it."
        )
        yield refuse(Check(status="failed", message=message), "interface", waived)


def check_gate(
    gate: MetricGate, metric: Metric, scored: ScoredRows, slicer: Slicer, waived: Collection[str]
) -> Iterator[Check]:
    """One check for each bound and slice that fails, or else one for each that passes."""
    parts: list[Slice | None] = [None]
    if gate.slice:
        parts = [part for part in slicer(gate.slice) if part.size >= gate.min_rows]
    if gate.min is not None or gate.max is not None:
        yield from _sum_up(gate, [_check_range(gate, metric, scored, part) for part in parts])
    if gate.max_regression is None:
        return
    if (pairing := scored.pairings.get("serving")) is None:
        message = f"There is no comparable serving model to hold {gate.metric} against."
        yield Check(status="skipped", message=message, metric=gate.metric)
        return
    checks = [_check_regression(gate, metric, pairing, part) for part in parts]
    for check in _sum_up(gate, checks):
        yield refuse(check, "max_regression", waived) if check.status == "failed" else check


def decide(result: Evaluation) -> None:
    """Fill in the verdict that the checks and comparisons amount to."""

    def having(status: str) -> list[Check]:
        return [check for check in result.checks if check.status == status]

    failed, waived = having("failed"), having("waived")
    result.blessed = not failed
    # The constant's check is first. The serving model's, if there is one, is next and says more.
    main_check = result.checks[1] if len(result.comparisons) > 1 else result.checks[0]
    telling = failed or waived or [main_check]
    more = f" The report lists {len(telling) - 2} more." if len(telling) > 2 else ""
    result.reason = " ".join(check.message for check in telling[:2]) + more

    by_baseline = {comparison.baseline: comparison for comparison in result.comparisons}
    anchor = by_baseline.get("best") or by_baseline.get("serving")
    result.clearly_better = result.blessed and (
        anchor is None
        or anchor.why_incomparable is not None
        or anchor.differences[result.metric].outcome == "better"
        or any(check.metric == result.metric for check in waived)
    )


def _check_range(gate: MetricGate, metric: Metric, scored: ScoredRows, part: Slice | None) -> Check:
    rows = scored.candidate.take(part.rows) if part else scored.candidate
    estimate = metric(rows)
    if not estimate.is_defined:
        return _finding(gate, part, rows.count(), None, "is not defined")
    if gate.min is not None and estimate.value < gate.min:
        words = f"is {apart(estimate.value, gate.min)[0]}, below the minimum of {gate.min:g}"
        return _finding(gate, part, rows.count(), False, f"{words},")
    if gate.max is not None and estimate.value > gate.max:
        words = f"is {apart(estimate.value, gate.max)[0]}, above the maximum of {gate.max:g}"
        return _finding(gate, part, rows.count(), False, f"{words},")
    bounds = {"at least": gate.min, "at most": gate.max}
    words = " and ".join(f"{side} {at:g}" for side, at in bounds.items() if at is not None)
    return _finding(gate, part, rows.count(), True, f"is {words}")


def _check_regression(
    gate: MetricGate, metric: Metric, pairing: Pairing, part: Slice | None
) -> Check:
    candidate, baseline = pairing.on(part.rows if part else None)
    ours, theirs = metric(candidate), metric(baseline)
    if not (ours - theirs).is_defined or (part and candidate.count() < gate.min_rows):
        return _finding(gate, part, candidate.count(), None, "cannot be compared")
    allowed = gate.max_regression or 0
    if metric.direction * (theirs.value - ours.value) > allowed:
        now, was = apart(ours.value, theirs.value)
        words = f"is {now}, more than {allowed:g} worse than the serving model's {was}"
        return _finding(gate, part, candidate.count(), False, f"{words},")
    words = f"is at most {allowed:g} worse than the serving model's"
    return _finding(gate, part, candidate.count(), True, words)


def _finding(
    gate: MetricGate, part: Slice | None, n_rows: int, holds: bool | None, words: str
) -> Check:
    """A metric that all rows leave undefined fails. A slice may well hold only one class."""
    if holds and part:
        where = f"in every checked slice of {' by '.join(part.key)}"
    elif part:
        where = f"on the {count(n_rows, 'row')} where {slice_name(part.key)}"
    else:
        where = f"on {count(n_rows, 'eval row')}"
    return Check(
        status="passed" if holds else "skipped" if part and holds is None else "failed",
        message=f"{gate.metric} {words} {where}.",
        metric=gate.metric,
        slice_key=part.key if part and not holds else {},
    )


def _sum_up(gate: MetricGate, checks: list[Check]) -> list[Check]:
    if not checks:
        message = (
            f"{gate.metric} was not checked by {' and '.join(gate.slice or ())}: "
            f"no slice has {count(gate.min_rows, 'row')}."
        )
        return [Check(status="skipped", message=message, metric=gate.metric)]
    failed, passed, skipped = (
        [check for check in checks if check.status == status]
        for status in ("failed", "passed", "skipped")
    )
    return (failed or passed[:1]) + skipped


def refuse(check: Check, kind: str, waived: Collection[str]) -> Check:
    if kind in waived:
        message = f"{check.message} This was accepted."
        return check.model_copy(update={"status": "waived", "message": message})
    return check.model_copy(update={"kind": kind, "message": f"{check.message} {_TO_ACCEPT}"})


def _figures(key: str, difference: Difference) -> str:
    if difference.candidate == difference.baseline:
        return f"both have {key} {number(difference.baseline)}"
    return "{} {} against {}".format(key, *apart(difference.candidate, difference.baseline))
