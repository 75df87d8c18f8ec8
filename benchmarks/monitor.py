"""`monitor`: its time beside Evidently's, and how often it raises an alarm.

python -m benchmarks.monitor --data FOLDER --peers PYTHON
"""

import argparse
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import yaml

from benchmarks.processes import measure
from benchmarks.tables import mixed_table
from tfx_boost.components.events import Listener
from tfx_boost.components.monitor_run import open_version
from tfx_boost.config.loading import load_config
from tfx_boost.config.pipeline import Config
from tfx_boost.monitoring.check import check_rows
from tfx_boost.pipeline.local import run_locally
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.user_rows import open_rows

SIZES = (5, 20, 50, 200, 1000, 5000, 20_000)
QUICK = {"n_trees": 60, "max_depth": 5, "learning_rate": 0.2}
CLAIMS = "be_mtpl/beMTPL97.csv.gz"


def without(*columns: str, **settings: Any) -> dict[str, Any]:
    return {"features": {"exclude": list(columns)}, **settings}


# The files, the label, and the other settings.
TABLES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "adult, two classes": ("adult/adult.csv", "income", {}),
    "bike buyers, two classes": (
        "bike_buyer/TargetMail.csv",
        "BikeBuyer",
        without("CustomerKey", "CustomerAlternateKey"),
    ),
    "mushroom, nearly perfect": ("mushroom/mushroom.csv", "label", {}),
    "higgs, weights": (
        "higgs/train_sml_*.csv",
        "Label",
        without("EventId", "Weight", "KaggleSet", weight="KaggleWeight"),
    ),
    "taxi, repeated entities": (
        "chicago_taxi/big_tipper_label/data.csv",
        "big_tipper",
        without("tips", split={"key": "trip_start_timestamp"}),
    ),
    "letter, 26 classes": ("letter/letterdata.csv", "letter", {"trainer": QUICK | {"n_trees": 15}}),
    "penguins, 167 rows": ("penguins/labelled/*.csv", "species", {}),
    "housing, regression": ("california_housing/housing.csv", "median_house_value", {}),
    "claims, Poisson with exposure": (
        CLAIMS,
        "nclaims",
        without("id", "claim", "amount", "average", objective="poisson", exposure="expo"),
    ),
    "claims, Tweedie": (
        CLAIMS,
        "amount",
        without("id", "claim", "nclaims", "average", objective="tweedie", exposure="expo")
        | {"trainer": QUICK | {"max_depth": 2, "learning_rate": 0.1}},
    ),
    "ranking": (
        "lambdarank/rank_t*.csv",
        "relevance",
        {"group": "qid", "objective": "lambdarank", "split": {"eval_share": 0.5}},
    ),
    "flights, by time and refitted": (
        "nycflights13/flights.csv.gz",
        "arr_delay",
        without("arr_time", "air_time", "time_hour", split={"time": ["year", "month", "day"]}),
    ),
}


def trained(folder: Path, **settings: Any) -> Config:
    """A folder that already has the model is used again."""
    path = folder / "model.yaml"
    path.write_text(yaml.safe_dump({"output": "out", **settings}))
    config = load_config(path)
    if open_registry(config.project).serving.newest() is None:
        outcome = run_locally(config, Listener(), owns_process=True)
        assert outcome
        assert outcome.status == "pushed", outcome.reason
    return config


def speed(folder: Path, n_rows: int, peers: str) -> None:
    """Both read Parquet. The model is the default one, and Evidently's reference its 100k rows."""
    tables = {"reference": mixed_table(100_000), "live": mixed_table(n_rows, seed=1)}
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")
    config = trained(folder, data={"path": "reference.parquet"}, label="label")
    for name, table in tables.items():
        scores = folder / f"{name}-scored.parquet"
        score_file(config.serving_folder, folder / f"{name}.parquet", scores)
        predicted = pq.read_table(scores)["probability_1"]
        pq.write_table(table.append_column("probability_1", predicted), scores)
    scored = [folder / f"{name}-scored.parquet" for name in tables]
    sides = {
        "tfx-boost": [
            sys.executable,
            "-m",
            "tfx_boost",
            "monitor",
            folder / "model.yaml",
            scored[1],
        ],
        "Evidently": [peers, "-m", "benchmarks.evidently_reports", *scored, folder / "peer.html"],
    }
    print(f"| {n_rows:,} rows | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
    measure(sides["tfx-boost"], Path.cwd())  # Fills the cache of compiled kernels.
    for name, command in sides.items():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        it = measure(command, Path.cwd())
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"| {name} | {it.seconds:.1f} | {cpu:.1f} | {it.peak_megabytes:,} |", flush=True)


def halves(rows: pd.DataFrame, settings: dict[str, Any]) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
    """Rows to train on, live rows, and what the live ones are drawn by: row, entity or query."""
    split, random = settings.get("split", {}), np.random.default_rng(0)
    if "time" in split:  # The live rows are the months that follow, with whatever those bring.
        known = rows[rows.month.between(3, 8)].sample(40_000, random_state=0).sort_index()
        return known, rows[rows.month > 8], None
    unit = settings.get("group") or split.get("key")
    codes = pd.factorize(rows[unit])[0] if unit else np.arange(len(rows))
    is_known = (random.random(codes.max() + 1) < 0.5)[codes]
    return rows[is_known], rows[~is_known], unit


def drawn(rows: pd.DataFrame, size: int, unit: str | None, seed: int) -> pd.DataFrame:
    if unit is None:
        return rows.sample(size, random_state=seed)
    order = np.random.default_rng(seed).permutation(rows[unit].unique())
    return rows.set_index(unit).loc[order].reset_index()[:size]


def alarms(folder: Path, data: Path, name: str, n_samples: int) -> Counter[str]:
    """Each check counts as a model's first look, which is the one most likely to err."""
    pattern, label, settings = TABLES[name]
    rows = pd.concat(map(pd.read_csv, sorted(data.glob(pattern))), ignore_index=True)
    known, live, unit = halves(rows, settings)
    known.to_csv(folder / "known.csv", index=False)
    config = trained(
        folder, **{"data": {"path": "known.csv"}, "label": label, "trainer": QUICK} | settings
    )
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as temporary:
        scratch, file = Path(temporary), Path(temporary, "live.csv")
        pushed = open_version(open_registry(config.project), 1, config.validation, scratch)

        def raises_alarm(sample: pd.DataFrame, is_expected: bool) -> bool:
            sample.to_csv(file, index=False)
            result = check_rows(
                pushed,
                *open_rows(pushed.model.card, file, {}, scratch),
                scratch,
                settings=config.evaluation,
                tolerance=config.monitor.tolerance,
            )
            if result.status != "healthy" and not is_expected:
                print(f"{name}, {len(sample)} rows: {result.reason}", file=sys.stderr)
            return result.status != "healthy"

        for size in (size for size in SIZES if size < len(live)):
            for seed in range(n_samples if size <= 1000 else n_samples // 4):
                counts["checks"] += 1
                counts["false"] += raises_alarm(drawn(live, size, unit, seed), False)
                summary = score_file(config.serving_folder, file, scratch / "scores.parquet")
                counts["predict"] += bool(summary.broken)
        for seed in range(n_samples // 4):
            sample, random = (
                drawn(live, min(len(live), 5000), unit, seed),
                np.random.default_rng(seed),
            )
            labels = sample[label].where(
                random.random(len(sample)) > 0.3, random.permutation(sample[label])
            )
            counts["damaged"] += 1
            counts["caught"] += raises_alarm(sample.assign(**{label: labels}), True)
    return counts


def show(name: str, counts: Counter[str]) -> None:
    cells = [counts["checks"], counts["false"], counts["predict"]]
    print(
        f"| {name} | {' | '.join(map(str, cells))} | {counts['caught']} of {counts['damaged']} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that docs/experiments.md describes")
    parser.add_argument("--peers", help="a Python with Evidently")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--samples", type=int, default=12, help="of each size up to 1,000 rows")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def folder(name: str) -> Path:
            path = (arguments.keep or Path(scratch)).absolute() / name.replace(" ", "")
            path.mkdir(parents=True, exist_ok=True)
            return path

        if arguments.peers:
            speed(folder("speed"), arguments.rows, arguments.peers)
        if arguments.data:
            print("\n| Table | Samples | False alarms | Of `predict` | 30% of labels shuffled |")
            print("|---|---|---|---|---|")
            total: Counter[str] = Counter()
            for name in arguments.tables:
                counts = alarms(folder(name), arguments.data, name, arguments.samples)
                show(name, counts)
                total += counts
            show("All", total)


if __name__ == "__main__":
    main()
