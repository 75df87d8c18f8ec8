"""Two Beam workers with one core each, beside one process with two threads.

    python -m benchmarks.beam --rows 2000000 10000000

A stage's serial seconds are those in which no worker lives. They hold a fixed part, such as the
import of Beam and the first shard, which two numbers of rows tell from the part that grows.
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
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import yaml

from benchmarks.shapes import BOOSTING, Shape

TWO_WORKERS = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
DRIVER = "tfx_boost.sharding.driver"


@dataclass
class Stage:
    seconds: float = 0
    worker_seconds: float = 0
    """Those in which a worker lived."""
    worker_cpu: dict[int, float] = field(default_factory=dict)
    megabytes: int = 0
    """The peak of the largest process."""


def beam_workers(family: list[psutil.Process]) -> list[psutil.Process]:
    """They are forks of a fork of the process that submits the pipelines."""
    parents = {member.pid: member.ppid() for member in family if DRIVER in member.cmdline()}
    return [member for member in family if parents.get(parents.get(member.pid)) in parents]


class Run:
    def __init__(self, config: Path) -> None:
        self.stages: dict[str, Stage] = defaultdict(Stage)
        self._current, self._cores = Stage(), sorted(os.sched_getaffinity(0))
        command = [Path(sys.executable).with_name("tfx-boost"), "run", config, "--json"]
        with tempfile.TemporaryFile("w+") as stdout:
            start, lines = time.perf_counter(), []
            process = psutil.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
            threading.Thread(target=self._watch, args=(process,), daemon=True).start()
            for line in process.stderr:  # One for each stage that ends.
                lines.append(line)
                self.stages.setdefault(line.partition(" ")[0], self._current)
                self._current = Stage()
            if process.wait() not in (0, 3):
                sys.exit("".join(lines[-30:]))
            self.seconds = time.perf_counter() - start
            stdout.seek(0)
            self.result = json.load(stdout)
        for name, seconds in self.result["seconds"].items():
            self.stages[name].seconds = seconds

    def _watch(self, process: psutil.Popen) -> None:
        last = time.perf_counter()
        while process.returncode is None:
            time.sleep(0.1)
            stage, step, last = self._current, time.perf_counter() - last, time.perf_counter()
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                family = [process, *process.children(recursive=True)]
                workers = beam_workers(family)
                stage.worker_seconds += step * bool(workers)
                for worker, core in zip(workers, self._cores, strict=False):
                    stage.worker_cpu[worker.pid] = sum(worker.cpu_times()[:2])
                    for thread in worker.threads():
                        os.sched_setaffinity(thread.id, {core})
                peak = max(member.memory_info().rss for member in family) >> 20
                stage.megabytes = max(stage.megabytes, peak)


def run(folder: Path, name: str, beam_args: list[str], n_trees: int) -> Run:
    settings = {
        "data": {"path": "table.csv"},
        "label": "label",
        "trainer": BOOSTING | {"n_trees": n_trees},
        "output": name,
        "beam_args": beam_args,
    }
    (config := folder / f"{name}.yaml").write_text(yaml.safe_dump(settings))
    return Run(config)


def compare(n_rows: int, n_trees: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        Shape("", n_rows, 0).write_csv(folder / "table.csv")
        time.sleep(1)  # A file any younger would be watched for further writes.
        one, beam = run(folder, "one", [], n_trees), run(folder, "beam", TWO_WORKERS, n_trees)
    titles = "One process, s | Beam, s | Speed | Pipelines | Serial, s | Workers' CPU, s | Peak MB"
    print(f"\n| {n_rows:,} rows | {titles} |\n{'|---' * 8}|")
    for name in one.result["seconds"]:
        ours, theirs = one.stages[name], beam.stages[name]
        print(
            f"| {name} | {ours.seconds:.1f} | {theirs.seconds:.1f} "
            f"| {ours.seconds / max(theirs.seconds, 0.01):.0%} | {len(theirs.worker_cpu) // 2} "
            f"| {max(theirs.seconds - theirs.worker_seconds, 0):.1f} "
            f"| {sum(theirs.worker_cpu.values()):.1f} | {ours.megabytes}, {theirs.megabytes} |"
        )
    speed = one.seconds / beam.seconds
    print(f"| The whole run | {one.seconds:.1f} | {beam.seconds:.1f} | {speed:.0%} | | | | |")
    are_equal = one.result["metrics"] == beam.result["metrics"]
    print(f"\nThe metrics are {'equal' if are_equal else 'NOT equal'}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000_000])
    parser.add_argument("--trees", type=int, default=BOOSTING["n_trees"])
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    subprocess.run([sys.executable, "-m", "tfx_boost.kubeflow.kernels"], check=True)
    for n_rows in arguments.rows:
        compare(n_rows, arguments.trees)


if __name__ == "__main__":
    main()
