"""Runs the benchmarks behind docs/performance.md, one after another, in over an hour."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

INTERFACES = "tfx-cli kubeflow floor"
RERUNS = "unchanged retrain defaults"
WITH_TFX = {
    "small": f"pipeline --shapes 1k 30k --sides {RERUNS} tuner {INTERFACES} imports stock",
    "cells": "pipeline --shapes cells-wide cells-long --sides",
    "shapes": f"pipeline --shapes numeric wide categories classes forest --sides {INTERFACES}",
    "1M": f"pipeline --shapes 1M --sides {RERUNS} {INTERFACES} stock",
    "10M": f"pipeline --shapes 10M --sides {INTERFACES}",
    "50M": "pipeline --shapes 50M --sides",
    "sources": "sources",
    "beam": "beam --rows 2000000 10000000",
    "decisions": "decisions",
    "explain": "explain",
    "frames": "frames",
    "monitor": "monitor {data} --peers {peers}",
    "onnx": "onnx_file {data}",
    "distributed": "distributed --trees 25",
}
WITH_NEWEST_PEERS = {
    "training": "training {data}",
    "ranking": "ranking",
    "quality": "quality {data}",
    "prediction": "prediction",
    "tree_shap": "tree_shap",
    "shap_variants": "shap_variants",
    "tuning": "tuning --parts speed search",
}


def main() -> None:
    runs = WITH_TFX | WITH_NEWEST_PEERS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(runs)}; by default all")
    parser.add_argument("--peers", default=sys.executable, help="a Python with the newest peers")
    parser.add_argument("--data", type=Path, help="the folder that docs/experiments.md describes")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(runs):
        parser.error(f"there is no part {unknown.pop()!r}")
    data = shlex.join(["--data", str(arguments.data)]) if arguments.data else ""
    for part in arguments.parts or runs:
        module, *options = shlex.split(
            runs[part].format(data=data, peers=shlex.quote(arguments.peers))
        )
        python = sys.executable if part in WITH_TFX else arguments.peers
        print(f"\n## {part}: python -m benchmarks.{module} {' '.join(options)}\n", flush=True)
        subprocess.run([python, "-m", f"benchmarks.{module}", *options], check=True)


if __name__ == "__main__":
    main()
