"""Runs the benchmarks behind docs/performance.md, one after another. It takes over an hour."""

import argparse
import subprocess
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="modules to run, such as pipeline; by default all")
    parser.add_argument("--peers", default=sys.executable, help="a Python with the newest peers")
    parser.add_argument("--data", type=Path, help="the folder that docs/experiments.md describes")
    arguments = parser.parse_args()
    ours, peers = sys.executable, arguments.peers
    data = ["--data", str(arguments.data)] if arguments.data else []
    runs = [
        (ours, "pipeline"),
        (ours, "pipeline", "--rows", "10000000", "50000000", "--sides", "ours"),
        (ours, "pipeline", "--rows", "10000", "--copies", "72", "--sides", "floor"),
        (ours, "saved_model"),
        (ours, "distributed"),
        (peers, "training", *data),
        (peers, "quality", *data),
        (peers, "prediction"),
        (peers, "tree_shap"),
        (peers, "tuning"),
    ]
    for python, module, *options in runs:
        if module in (arguments.only or [module]):
            print(f"\n## python -m benchmarks.{module} {' '.join(options)}\n", flush=True)
            subprocess.run([python, "-m", f"benchmarks.{module}", *options], check=True)


if __name__ == "__main__":
    main()
