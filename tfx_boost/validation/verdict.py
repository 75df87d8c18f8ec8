"""From all that the checks found to what is said."""

from collections.abc import Collection, Mapping

from tfx_boost.validation.findings import Finding

MOST_DRIFT_NOTES = 3


def settled(
    findings: list[Finding], ignore: set[str], accepted: Collection[tuple[str, str]]
) -> list[Finding]:
    """One finding of each kind for each column, the gravest, and none that another explains."""
    explained = {f.column for f in findings if f.kind in ("lost_column", "changed_type")}
    waived = {(column, kind) for column, kind in accepted}
    kept: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: not finding.stops):
        if finding.column not in explained or finding.kind in ("lost_column", "changed_type"):
            kept.setdefault((finding.column, finding.kind), finding)
    for key, finding in kept.items():
        if finding.stops and (finding.column in ignore or key in waived):
            finding.stops = False
            finding.remedy = "This was accepted." if key in waived else ""
    return sorted(kept.values(), key=lambda finding: not finding.stops)


def reason_of(findings: list[Finding]) -> str:
    stops = [finding.message for finding in findings if finding.stops]
    if stops:
        rest = [f"And {len(stops) - 5} more."] if len(stops) > 5 else []
        return "\n".join(stops[:5] + rest)
    columns = list(dict.fromkeys(finding.column for finding in findings))
    if not columns:
        return "The data is as expected."
    more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
    return f"The data passes, with changes to note in {', '.join(columns[:5])}{more}."


def without_minor_drift(findings: list[Finding], effects: Mapping[str, float]) -> list[Finding]:
    """Keeps what stops, and one note for each of the few columns with the greatest `effects`."""
    stopping = {finding.column for finding in findings if finding.stops}
    kept: list[Finding] = []
    notes: dict[str, Finding] = {}
    for finding in findings:
        if finding.stops or finding.kind not in ("drift", "skew"):
            kept.append(finding)
        elif finding.column not in stopping and effects.get(finding.column):
            notes.setdefault(finding.column, finding)
    ranked = sorted(notes.values(), key=lambda finding: -effects[finding.column])
    return kept + ranked[:MOST_DRIFT_NOTES]
