"""What each `decision` gives on Census rows that the run never saw, and what it costs."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn import metrics

from tfx_boost.components.events import Listener
from tfx_boost.config.loading import load_config
from tfx_boost.pipeline.local import run_locally
from tfx_boost.serving.served_model import ServedModel

CENSUS = Path(__file__).parents[1] / "data" / "census.csv"
OVERFITTED = {"n_trees": 200, "max_depth": 8, "learning_rate": 0.5}
CASES: dict[str, dict] = {
    "default": {},
    "balanced": {"trainer": {"class_weight": "balanced"}},
    "min_recall": {"decision": {"min_recall": 0.8}},
    "min_precision": {"decision": {"min_precision": 0.9}},
    "f1": {"decision": {"maximize": "f1"}},
    "costs": {"decision": {"costs": {"false_positive": 1, "false_negative": 5}}},
    "overfitted": {"trainer": OVERFITTED},
    "uncalibrated": {"trainer": OVERFITTED, "decision": {"calibrate": False}},
}


def measure(folder: Path, name: str, fresh: pd.DataFrame) -> list[str]:
    settings = {"data": {"path": "train.csv"}, "label": "income", "output": name, **CASES[name]}
    (config := folder / f"{name}.yaml").write_text(yaml.safe_dump(settings))
    outcome = run_locally(load_config(config, ["retraining.settle_seconds=0"]), Listener())
    assert outcome is not None
    if outcome.model is None:
        return [name, outcome.reason]
    model = ServedModel.load(outcome.model)
    served, truth = model.predict(fresh), fresh.income == outcome.positive
    decided = served["prediction"] == outcome.positive
    probability = served[f"probability_{outcome.positive}"]
    figures = [
        outcome.threshold,
        *metrics.precision_recall_fscore_support(truth, decided, average="binary")[:3],
        np.mean((decided != truth) * np.where(truth, 5, 1)),
        probability.mean(),
        metrics.log_loss(truth, probability),
    ]
    return [name, *(f"{it:.3f}" for it in figures), f"{outcome.seconds['Trainer']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    cases = parser.parse_args().cases
    table = pd.read_csv(CENSUS)
    train, fresh = table[::2], table[1::2]
    print(f"{len(fresh):,} fresh rows, of which {(fresh.income == '>50K').mean():.3f} are positive")
    print("| Case | Threshold | Precision | Recall | F1 | Cost | Mean p | Log loss | Trainer, s |")
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder) / "train.csv", index=False)
        for name in cases:
            print(f"| {' | '.join(measure(Path(folder), name, fresh))} |", flush=True)


if __name__ == "__main__":
    main()
