"""Reruns the published experiments on a folder of data, and prints their tables as Markdown."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.datasets import BINARY, Dataset
from benchmarks.experiments import bike_buyers, cazoo, higgs, mushrooms, ranking_and_counts
from benchmarks.experiments.reporting import Folders
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature

EXPERIMENTS = {
    "housing": cazoo.housing,
    "census": cazoo.census,
    "layers": cazoo.sampled_layers,
    "mushrooms": mushrooms.run,
    "bikes": bike_buyers.run,
    "higgs": higgs.run,
    "ranking": ranking_and_counts.ranking,
    "claims": ranking_and_counts.claims,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.experiments", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/experiments.md describes")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--plots", type=Path, default=Path("runs/experiments"))
    arguments = parser.parse_args()

    # Compiling is not part of any fit's time.
    rows = Batch(np.arange(99, dtype=np.float32)[:, None], np.arange(99.0) % 2)
    Dataset(rows, (Feature("x"),), BINARY).fit(TrainerSettings(n_trees=2))
    for name in arguments.only:
        print(f"## {name}\n")
        EXPERIMENTS[name](Folders(arguments.data, arguments.plots))


if __name__ == "__main__":
    main()
