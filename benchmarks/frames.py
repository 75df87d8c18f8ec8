"""`ServedModel.predict` beside XGBoost on the same data frames, with 100 trees of depth 6."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import xgboost

import tfx_boost
from benchmarks.peer_models import best_seconds

CENSUS = Path(__file__).parents[1] / "data" / "census.csv"
SHAPE = {"max_depth": 6, "learning_rate": 0.1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 1000, 1_000_000])
    parser.add_argument("--model", help="one that was trained on the census table")
    arguments = parser.parse_args()
    table = pd.read_csv(CENSUS)
    with tempfile.TemporaryDirectory() as output:
        config = {"label": "income", "output": output, "trainer": {"n_trees": 100, **SHAPE}}
        ours = tfx_boost.load(arguments.model or tfx_boost.run(config, table, quiet=True).model)
    label = table.pop("income") == ">50K"
    kinds = {
        name: pd.CategoricalDtype(it.unique()) for name, it in table.items() if it.dtype.kind == "O"
    }
    theirs = xgboost.XGBClassifier(n_estimators=100, enable_categorical=True, **SHAPE)
    theirs.fit(table.astype(kinds), label)

    print(f"XGBoost {xgboost.__version__}, ms\n")
    print("| Rows | Text as | tfx-boost | XGBoost |\n|---|---|---|---|")
    for n_rows in arguments.rows:
        texts = table.sample(n_rows, replace=True, random_state=0)
        categories = texts.astype(kinds)
        for title, rows, peer in (
            ("categoricals", categories, theirs.predict_proba),
            # XGBoost takes no strings.
            ("strings", texts, lambda rows: theirs.predict_proba(rows.astype(kinds))),
        ):
            us, them = (1e3 * best_seconds(partial(it, rows), 1) for it in (ours.predict, peer))
            print(f"| {n_rows:,} | {title} | {us:,.1f} | {them:,.1f} ({them / us:.1f}x) |")


if __name__ == "__main__":
    main()
