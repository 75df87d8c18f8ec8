"""From each kind of table to Examples, beside CSV and beside pandas' reading alone."""

import argparse
import io
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.matrices import numeric_matrix
from tests.support.delta import write_delta
from tests.support.postgresql import PASSWORD, postgresql_server

QUERY = "select * from rows"
_SQL_TYPES = {pa.float64(): "float8", pa.int64(): "bigint", pa.string(): "text"}


def make_table(n_rows: int, n_partitions: int) -> pa.Table:
    """26 numbers with four decimals, a region and a label."""
    numbers, labels = numeric_matrix(n_rows, 26, seed=0)
    regions = np.char.add("r", (np.arange(n_rows) * n_partitions // n_rows).astype(str))
    columns = {f"x{n}": values.astype(float).round(4) for n, values in enumerate(numbers.T)}
    return pa.table(columns | {"region": regions, "label": labels.astype(np.int64)})


def store(table: pa.Table, folder: Path, database, kinds: list[str]) -> dict[str, dict[str, str]]:
    """The `data` section for each kind."""
    sections = {kind: {"path": str(folder / kind)} for kind in kinds}
    for kind in kinds:
        if kind == "csv":
            csv.write_csv(table, folder / kind)
        elif kind == "parquet":
            pq.write_to_dataset(table, folder / kind, ["region"])
        elif kind == "delta":
            write_delta(folder / kind, table, partition_by=["region"])
        elif kind == "xlsx":
            sections[kind] = {"path": str(folder / "book.xlsx")}
            table.to_pandas().to_excel(folder / "book.xlsx", index=False)
        elif kind == "sqlite":
            sections[kind] = {"database": str(folder / kind), "query": QUERY}
            with closing(sqlite3.connect(folder / kind)) as connection:
                table.to_pandas().to_sql("rows", connection, index=False, chunksize=50_000)
        else:
            sections[kind] = {"database": database.address, "query": QUERY}
            columns = ", ".join(f"{it.name} {_SQL_TYPES[it.type]}" for it in table.schema)
            csv.write_csv(table, text := io.BytesIO())
            text.seek(0)
            with database.cursor() as cursor:
                cursor.execute(f"create table rows ({columns})")
                cursor.copy_expert("copy rows from stdin csv header", text)
                cursor.execute("vacuum rows")
    return sections


def to_examples(section: dict[str, str]):
    from tfx_boost.config.data import DataSettings, SplitSettings
    from tfx_boost.examples.writing import write_examples

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            write_examples(Path(folder), DataSettings(**section), SplitSettings(), label="label")

    return work


def to_frame(section: dict[str, str]):
    import pandas as pd
    import psycopg2

    warnings.simplefilter("ignore")  # pandas would rather have SQLAlchemy, which is slower.
    if "path" in section:
        return partial(pd.read_excel, section["path"])
    connect = psycopg2.connect if "://" in section["database"] else sqlite3.connect
    return lambda: pd.read_sql(QUERY, connect(section["database"]))


def measure(side: str, section: dict[str, str]) -> tuple[float, float]:
    """Seconds after the imports, and peak megabytes, in a process of its own."""
    command = [sys.executable, "-m", __spec__.name, "--one", side, json.dumps(section)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure_here(side: str, section: dict[str, str]) -> None:
    import pandas  # noqa: F401  Arrow imports it on first use.

    work = (to_examples if side == "examples" else to_frame)(section)
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps([seconds, int(peak) / 1024]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--partitions", type=int, default=12)
    parser.add_argument("--repeats", type=int, default=3)
    kinds = ["csv", "parquet", "delta", "postgresql", "sqlite"]
    parser.add_argument("--kinds", nargs="+", default=kinds, choices=[*kinds, "xlsx"])
    parser.add_argument("--alone", action="store_true", help="without pandas")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        return measure_here(arguments.one[0], json.loads(arguments.one[1]))

    os.environ["PGPASSWORD"] = PASSWORD
    with tempfile.TemporaryDirectory() as folder, postgresql_server() as database:
        table = make_table(arguments.rows, arguments.partitions)
        sections = store(table, Path(folder), database, arguments.kinds)
        runs = [(kind, "examples") for kind in sections]
        runs += [(kind, "pandas") for kind in sections if kind not in ("csv", "parquet", "delta")]
        runs = runs[: len(sections) if arguments.alone else None]
        rounds = [
            [measure(side, sections[kind]) for kind, side in runs] for _ in range(arguments.repeats)
        ]
    print("| From | To | Seconds | MB |\n| --- | --- | --- | --- |")
    for (kind, side), (seconds, peak) in zip(runs, np.median(rounds, axis=0), strict=True):
        print(f"| {kind} | {side} | {seconds:.2f} | {peak:.0f} |")
    return None


if __name__ == "__main__":
    main()
