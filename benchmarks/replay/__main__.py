"""python -m benchmarks.replay FOLDER [--tables NAME ...]"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.replay import faults
from benchmarks.replay.tables import GUIDING, HELD_BACK, DatedTable
from tfx_boost.components.events import Listener
from tfx_boost.config.loading import load_config
from tfx_boost.errors import TfxBoostError
from tfx_boost.export.fresh_process import fresh_process
from tfx_boost.pipeline.local import run_locally
from tfx_boost.registry.decisions import accept
from tfx_boost.registry.outcome import Outcome
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.served_model import ServedModel


def run(project: Path, label: str, spans: dict[int, pd.DataFrame], *overrides: str) -> Outcome:
    """Add `spans` to the project's data, and run it."""
    (project / "data").mkdir(parents=True, exist_ok=True)
    for number, rows in spans.items():
        rows.to_csv(project / "data" / f"{number}.csv", index=False)
    config = {"data": {"path": "data"}, "label": label, "output": "out"}
    (project / "replay.yaml").write_text(yaml.safe_dump(config))
    settings = load_config(project / "replay.yaml", ["retraining.settle_seconds=0", *overrides])
    try:
        outcome = run_locally(settings, Listener())
    except TfxBoostError as error:
        return Outcome(status="invalid_data", reason=str(error))
    assert outcome is not None
    return outcome


def error_on(model: str, rows: pd.DataFrame, label: str) -> tuple[str, float]:
    served = ServedModel.load(model)
    outputs = served.predict(rows)
    if classes := served.card.classes:
        return "log_loss", log_loss(
            rows[label], outputs.filter(like="probability_"), labels=classes
        )
    return "rmse", root_mean_squared_error(rows[label], outputs["prediction"])


def replay(table: DatedTable, spans: list[pd.DataFrame], scratch: Path) -> Iterator[dict]:
    """One record for each run."""
    project, copy, label = scratch / "project", scratch / "copy", table.label

    def in_a_copy(fault: str, new: dict[int, pd.DataFrame], *overrides: str) -> dict:
        shutil.rmtree(copy, ignore_errors=True)
        if project.exists():
            shutil.copytree(project, copy, ignore=shutil.ignore_patterns("artifacts", "*.db"))
        outcome = run(copy, label, new, *overrides)
        return {
            "span": max(new),
            "fault": fault,
            **outcome.model_dump(include={"status", "reason"}),
        }

    start = pd.concat(spans[: table.first_spans], ignore_index=True)
    for fault, rows in faults.in_a_first_table(start, table).items():
        yield in_a_copy(fault, {0: rows})

    steps = range(table.first_spans - 1, len(spans) - 1)
    for number in steps:
        if number in (steps[len(steps) // 3], steps[-1]):
            for fault, rows in faults.in_a_span(spans[number], table).items():
                yield in_a_copy(fault, {number: rows})
            yield in_a_copy("five trees", {number: spans[number]}, "trainer.n_trees=5")
        new = range(number + 1) if number == steps[0] else [number]
        outcome = run(project, label, {index: spans[index] for index in new})
        record = {"span": number, "fault": "", **outcome.model_dump(include={"status", "reason"})}
        if outcome.status == "invalid_data":  # As its owner would, or all later runs would stop.
            accept(open_registry(load_config(project / "replay.yaml").project))
            outcome = run(project, label, {})
        if outcome.model:
            metric, measured = error_on(outcome.model, spans[number + 1], label)
            record |= {"reported": outcome.metrics[metric], "next": measured}
        yield record


def summary(name: str, runs: pd.DataFrame) -> str:
    clean, faulty = runs[runs.fault == ""], runs[runs.fault != ""]
    ratios = (clean.reported / clean.next).dropna()
    # How near the error on one span comes to that on the next, which no estimate beats by much.
    steps = (clean.groupby("table").next.shift() / clean.next).dropna()
    cells = [
        name,
        len(clean),
        (clean.status == "invalid_data").sum(),
        (clean.status == "not_blessed").sum(),
        f"{(faulty.status == 'pushed').sum()} of {len(faulty)}",
        f"{ratios.median():.2f}",
        *(f"{np.expm1(np.abs(np.log(it)).median()):.0%}" for it in (ratios, steps)),
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    tables = GUIDING | HELD_BACK
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tables' files")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--out", type=Path, help="a CSV file for the record of every run")
    arguments = parser.parse_args()

    records = []
    for name in arguments.tables:
        with tempfile.TemporaryDirectory() as scratch, fresh_process():
            for record in replay(tables[name], tables[name].spans(arguments.folder), Path(scratch)):
                records.append({"table": name, **record})
                if (record["status"] == "pushed") == bool(record["fault"]):
                    print(*records[-1].values(), flush=True)
    runs = pd.DataFrame(records)
    if arguments.out:
        runs.to_csv(arguments.out, index=False)
    counts = "Table | Runs | Stopped | Refused | Faults pushed"
    print(f"| {counts} | Reported over next | Usual gap | Gap between spans |\n{'|---' * 8}|")
    for group, names in {"Guiding": GUIDING, "Held back": HELD_BACK}.items():
        if len(chosen := runs[runs.table.isin(names)]):
            for name, own in [*chosen.groupby("table", sort=False), (f"**{group}**", chosen)]:
                print(summary(name, own))


if __name__ == "__main__":
    main()
