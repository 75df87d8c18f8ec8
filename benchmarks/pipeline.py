"""The whole pipeline, from starting the command to its exit, beside stock TFX and a bare script.

    python -m benchmarks.pipeline --rows 30000 1000000
    python -m benchmarks.pipeline --rows 10000000 --sides ours
    python -m benchmarks.pipeline --rows 10000 --copies 72 --sides ours floor

Every side trains 100 trees of depth 6. Only ours also explains, reports and checks its export.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.tables import write_csv

CONFIG = """\
data: {path: csv}
label: label
trainer: {n_trees: 100, max_depth: 6, learning_rate: 0.1, early_stopping: false}
output: %s
"""
RUNNER = "from tfx_boost.pipeline import run_config\nrun_config(%r)\n"


@dataclass
class Measurement:
    seconds: float = 0
    stdout: str = ""
    megabytes: dict[str, int] = field(default_factory=dict)
    """The peak of all processes together, up to each line of progress, by its first word."""


def measure(command: list, folder: Path) -> Measurement:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "LOCAL_HOME": str(folder / "tfx")}
    result, peak, lines = Measurement(), [0], []

    def watch(process: psutil.Popen) -> None:
        while process.returncode is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family) >> 20)
            time.sleep(0.2)

    with tempfile.TemporaryFile("w+") as stdout:
        start = time.perf_counter()
        process = psutil.Popen(
            command, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
        )
        threading.Thread(target=watch, args=(process,), daemon=True).start()
        for line in process.stderr:
            lines.append(line)
            step = line.partition(" ")[0]
            result.megabytes[step], peak[0] = max(peak[0], result.megabytes.get(step, 0)), 0
        if process.wait():
            sys.exit("".join(lines[-30:]))
        result.seconds = time.perf_counter() - start
        result.megabytes["end"] = peak[0]
        stdout.seek(0)
        result.stdout = stdout.read()
    return result


def run_side(side: str, folder: Path) -> Measurement:
    config, here = folder / f"{side}.yaml", Path(__file__).parent
    config.write_text(CONFIG % side)
    if side == "ours":
        return measure(["tfx-boost", "run", config, "--json"], folder)
    if side == "floor":
        return measure([sys.executable, here / "bare_script.py", folder / "csv/table.csv"], folder)
    if side == "stock":
        options = ["--csv-dir", folder / "csv", "--label", "label", "--task", "binary"]
        script = [sys.executable, here / "stock_tfx.py"]
        return measure([*script, *options, "--out", folder / side], folder)
    (folder / "runner.py").write_text(RUNNER % str(config))
    engine = ["--engine", "local"]
    measure(["tfx", "pipeline", "create", *engine, "--pipeline_path", folder / "runner.py"], folder)
    return measure(["tfx", "run", "create", *engine, "--pipeline_name", side], folder)


def report(n_rows: int, n_columns: int, results: dict[str, Measurement]) -> None:
    print(f"\n| {n_rows:,} rows by {n_columns:,} | Seconds | Times ours | Peak MB | AUC |")
    print("|---|---|---|---|---|")
    printed = {side: json.loads(r.stdout) for side, r in results.items() if side != "tfx-cli"}
    for side, result in results.items():
        ratio, peak = result.seconds / results["ours"].seconds, max(result.megabytes.values())
        auc = f"{printed[side]['metrics']['auc']:.4f}" if side in printed else ""
        print(f"| {side} | {result.seconds:.1f} | {ratio:.1f} | {peak:,} | {auc} |")
    print("\n| Component | Seconds | Peak MB | Stock, seconds |\n|---|---|---|---|")
    stock = printed.get("stock", {}).get("wall_seconds", {})
    renamed = {"ExampleGen": "CsvExampleGen", "Gate": "ExampleValidator"}
    for step, seconds in printed["ours"]["seconds"].items():
        peak, theirs = results["ours"].megabytes[step], stock.get(renamed.get(step, step), "")
        print(f"| {step} | {seconds:.2f} | {peak or ''} | {theirs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 30_000, 1_000_000])
    parser.add_argument("--copies", type=int, default=1, help="times 28 columns")
    sides = ["ours", "tfx-cli", "floor", "stock"]
    parser.add_argument("--sides", nargs="+", choices=sides, default=sides)
    arguments = parser.parse_args()

    # The first, unreported, fills Numba's cache and the system's.
    for index, n_rows in enumerate([3000, *arguments.rows]):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "csv").mkdir()
            write_csv(n_rows, folder / "csv" / "table.csv", arguments.copies if index else 1)
            time.sleep(1)  # A file any younger would be watched for further writes.
            chosen = dict.fromkeys(["ours", *arguments.sides * bool(index)])
            results = {side: run_side(side, folder) for side in chosen}
        if index:
            report(n_rows, 28 * arguments.copies, results)


if __name__ == "__main__":
    main()
