"""Each way to run the pipeline, and to score with its model, beside stock TFX and a bare script.

    python -m benchmarks.pipeline --shapes 30k wide --sides tfx-cli floor

Every side but `defaults`, `tuner` and `imports` trains the same trees. Only ours also validates,
explains, reports and checks its export.
"""

import argparse
import itertools
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from benchmarks.processes import Measurement, measure
from benchmarks.shapes import FOREST, SHAPES, Shape
from tests.kubeflow.launcher import Cluster

BARE_SCRIPT = [sys.executable, Path(__file__).with_name("bare_script.py")]
STOCK_SCRIPT = [sys.executable, Path(__file__).with_name("stock_tfx.py")]
TABLE = "csv/table.csv"
STOCK_NAMES = {"ExampleGen": "CsvExampleGen", "Gate": "ExampleValidator"}
IMPORTS = """
import os
from tfx_boost.runtime.imports import importing_quickly

with importing_quickly(owns_process=True):
    import tfx.orchestration.local.local_dag_runner
    import tensorflow_data_validation
    import numba
os._exit(0)
"""
"""The libraries that every run needs, with the short cuts that a run takes, and nothing else."""


def write_config(name: str, shape: Shape, folder: Path) -> Path:
    settings = {
        "data": {"path": "csv"},
        "label": "label",
        "trainer": shape.trainer,
        "output": name,
        "kubeflow": {"image": "unused", "volumes": [{"claim": "data", "mount": str(folder)}]},
    }
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(settings))
    return path


def run_ours(shape: Shape, folder: Path) -> Measurement:
    return measure(["tfx-boost", "run", write_config("ours", shape, folder), "--json"], folder)


def run_changed(*settings: str, shape: Shape, folder: Path) -> Measurement:
    """On a copy of the first run's output, so that there is a serving model to compare with."""
    with tempfile.TemporaryDirectory() as output:
        for part in ("registry", "serving"):
            shutil.copytree(folder / "ours" / part, Path(output, part))
        command = ["tfx-boost", "run", "ours.yaml", "--json", "--output", output]
        return measure([*command, *(f"--set={setting}" for setting in settings)], folder)


def run_tfx_cli(shape: Shape, folder: Path) -> Measurement:
    config, runner = write_config("tfx-cli", shape, folder), folder / "runner.py"
    runner.write_text(f"from tfx_boost.pipeline import run_config\nrun_config({str(config)!r})\n")
    engine = ["--engine", "local"]
    measure(["tfx", "pipeline", "create", *engine, "--pipeline_path", runner], folder)
    return measure(["tfx", "run", "create", *engine, "--pipeline_name", "tfx-cli"], folder)


def run_kubeflow(shape: Shape, folder: Path) -> Measurement:
    """The compiled steps' processes, one after another, without a cluster's own delays."""
    config, steps = write_config("kubeflow", shape, folder), {}
    measure(["tfx-boost", "kubeflow", "compile", config, "--out", "spec.yaml"], folder)
    cluster = Cluster(folder / "spec.yaml", folder / "bucket")
    cluster.run(lambda line, pod: steps.update({line[3]: measure(line, Path(pod))}))
    seconds = {name: round(step.seconds, 1) for name, step in steps.items()}
    megabytes = {name: step.peak_megabytes for name, step in steps.items()}
    return Measurement(sum(seconds.values()), json.dumps({"seconds": seconds}), megabytes)


def run_floor(shape: Shape, folder: Path) -> Measurement:
    flags = ["--forest"] if shape.trainer is FOREST else []
    return measure([*BARE_SCRIPT, "train", TABLE, "floor.ubj", *flags], folder)


def run_imports(shape: Shape, folder: Path) -> Measurement:
    return measure([sys.executable, "-c", IMPORTS], folder)


def run_stock(shape: Shape, folder: Path) -> Measurement:
    options = ["--csv-dir", "csv", "--label", "label", "--task", "binary", "--out", "stock"]
    return measure([*STOCK_SCRIPT, *options], folder)


SIDES: dict[str, Callable[..., Measurement]] = {
    "unchanged": run_changed,
    "retrain": partial(run_changed, "trainer.seed=1"),
    "defaults": partial(run_changed, "trainer={}"),
    "tuner": partial(run_changed, "trainer={}", "tuner.trials=25"),
    "tfx-cli": run_tfx_cli,
    "kubeflow": run_kubeflow,
    "imports": run_imports,
    "floor": run_floor,
    "stock": run_stock,
}


def report_runs(shape: Shape, results: dict[str, Measurement]) -> None:
    without_json = ("tfx-cli", "imports")
    printed = {
        side: json.loads(r.stdout) for side, r in results.items() if side not in without_json
    }
    print(f"\n| {shape.title} | Seconds | Times ours | Peak MB | AUC | Log loss |")
    print("|---|---|---|---|---|---|")
    for side, result in results.items():
        ratio = result.seconds / results["ours"].seconds
        cells = [side, f"{result.seconds:.1f}", f"{ratio:.2f}", f"{result.peak_megabytes:,}"]
        metrics = printed.get(side, {}).get("metrics", {})
        cells += [f"{metrics[name]:.4f}" if name in metrics else "" for name in ("auc", "log_loss")]
        print(f"| {' | '.join(cells)} |")
    if "imports" in results:
        beyond = results["ours"].seconds - results["imports"].seconds
        print(f"\nOurs takes {beyond:.1f} s beyond the imports.")

    print("\n| Component | Seconds | Peak MB | Kubeflow step | Its MB | Stock |")
    print("|---|---|---|---|---|---|")
    peaks = results.get("kubeflow", Measurement()).megabytes
    steps = printed.get("kubeflow", {}).get("seconds", {})
    stock = printed.get("stock", {}).get("wall_seconds", {})
    for name, seconds in printed["ours"]["seconds"].items():
        others = f"{steps.get(name, '')} | {peaks.get(name, '')} | "
        others += f"{stock.get(STOCK_NAMES.get(name, name), '')}"
        print(f"| {name} | {seconds:.2f} | {results['ours'].megabytes[name] or ''} | {others} |")


def report_predictions(shape: Shape, folder: Path) -> None:
    with (folder / TABLE).open() as table, (folder / "head.csv").open("w") as head:
        head.writelines(itertools.islice(table, 1 + shape.explained_rows))
    cases = {"predict": (TABLE, [])}
    if shape.explained_rows:
        cases[f"predict --explain, {shape.explained_rows:,} rows"] = ("head.csv", ["--explain"])
    print("\n| Command | Seconds | Bare script | Times ours |\n|---|---|---|---|")
    for title, (file, flags) in cases.items():
        command = ["tfx-boost", "predict", "ours/serving", file, "--out", "scores.csv", *flags]
        ours = measure(command, folder).seconds
        floor = measure([*BARE_SCRIPT, "predict", file, "floor.ubj", *flags], folder).seconds
        print(f"| {title} | {ours:.1f} | {floor:.1f} | {floor / ours:.2f} |")
    models = [folder / "ours/serving/1", folder / "floor.ubj", folder / TABLE]
    command = [sys.executable, "-m", "benchmarks.saved_model", *models]
    print(f"\n{measure(command, Path.cwd()).stdout}")


def compare(shape: Shape, sides: list[str], is_reported: bool = True) -> float:
    """Returns the seconds of our run."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "csv").mkdir()
        shape.write_csv(folder / TABLE)
        time.sleep(1)  # A file any younger would be watched for further writes.
        results = {"ours": run_ours(shape, folder)}
        results |= {side: SIDES[side](shape=shape, folder=folder) for side in sides}
        if is_reported:
            report_runs(shape, results)
            if "floor" in sides:
                report_predictions(shape, folder)
            sys.stdout.flush()
    return results["ours"].seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["1k", "30k"])
    parser.add_argument("--sides", nargs="*", choices=SIDES, default=list(SIDES))
    arguments = parser.parse_args()
    measure([sys.executable, "-m", "tfx_boost.kubeflow.kernels"], Path.cwd())
    compare(SHAPES["1k"], [], is_reported=False)  # Fills the system's cache of the libraries.
    seconds = {name: compare(SHAPES[name], arguments.sides) for name in arguments.shapes}
    if {"cells-wide", "cells-long"} <= seconds.keys():
        ratio = seconds["cells-wide"] / seconds["cells-long"]
        print(f"\nThe wide table takes {ratio:.1f} times as long as the long one of as many cells.")


if __name__ == "__main__":
    main()
