"""Free text: the `tfx-boost` command beside CatBoost's `text_features`, both with defaults.

python -m benchmarks.text DATA WORK --peers .venv-peers/bin/python

docs/features.md says which files DATA holds. CatBoost's predictions are kept in WORK.
"""

import argparse
import csv
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error

MOST_ROWS, TEST_SHARE = 5000, 0.3
_TABS = {"sep": "\t", "quoting": csv.QUOTE_NONE}


@dataclass(frozen=True)
class Table:
    file: str
    label: str
    texts: list[str]
    others: list[str] = field(default_factory=list)
    reading: dict = field(default_factory=dict)
    is_amount: bool = False


TABLES = {
    "clothing": Table(
        "Womens Clothing E-Commerce Reviews.csv",
        "Recommended IND",
        ["Review Text", "Title"],
        ["Age", "Positive Feedback Count", "Division Name", "Department Name", "Class Name"],
    ),
    "wine": Table(
        "winemag-data-130k-v2.csv",
        "points",
        ["description"],
        ["country", "price", "province", "taster_name", "variety"],
        is_amount=True,
    ),
    "takeaway": Table("waimai_10k.csv", "label", ["review"]),
    "tweets": Table("Tweets.csv", "sentiment", ["text"]),
    "offence": Table(
        "germeval2018.training.txt",
        "kind",
        ["tweet"],
        reading=_TABS | {"names": ["tweet", "kind", "detail"]},
    ),
    "hotels": Table("ChnSentiCorp_htl_all.csv", "label", ["review"]),
    "sms": Table("sms.tsv", "kind", ["message"], reading=_TABS | {"names": ["kind", "message"]}),
}


def write_split(table: Table, data: Path, folder: Path) -> None:
    rows = pd.read_csv(data / table.file, **table.reading).dropna(subset=[table.label])
    rows = rows[[*table.texts, *table.others, table.label]].drop_duplicates()
    rows = rows.sample(min(len(rows), MOST_ROWS), random_state=0)
    n_test = round(TEST_SHARE * len(rows))
    folder.mkdir(parents=True, exist_ok=True)
    rows[n_test:].to_parquet(folder / "train.parquet", index=False)
    rows[:n_test].to_parquet(folder / "test.parquet", index=False)


def run_catboost(table: Table, folder: Path) -> None:
    from catboost import CatBoostClassifier, CatBoostRegressor

    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    labels, _ = train.pop(table.label), test.pop(table.label)
    words = list(train.select_dtypes(exclude="number"))
    for rows in (train, test):
        rows[words] = rows[words].fillna("")
        for name in table.texts:  # CatBoost splits at spaces, and would find no Chinese words.
            rows[name] = rows[name].str.replace("([\u4e00-\u9fff])", r" \1 ", regex=True)
    kind = CatBoostRegressor if table.is_amount else CatBoostClassifier
    model = kind(thread_count=1, verbose=False, allow_writing_files=False)
    categories = [name for name in words if name not in table.texts]
    model.fit(train, labels, text_features=table.texts, cat_features=categories)
    predict = model.predict if table.is_amount else model.predict_proba
    np.save(folder / "catboost.npy", predict(test))


def run_ours(table: Table, folder: Path) -> np.ndarray:
    """With `eval_path`, both libraries learn from the same rows."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "config.yaml").write_text(
        "data: {path: train.parquet, eval_path: test.parquet}\n"
        f"label: {table.label}\noutput: out\nretraining: {{settle_seconds: 0}}\n"
        + ("objective: squared\n" if table.is_amount else "")
    )
    for arguments in ("run config.yaml", "predict out/serving test.parquet --out ours.parquet"):
        command = [sys.executable, "-m", "tfx_boost", *arguments.split()]
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    scores = pd.read_parquet(folder / "ours.parquet")
    return scores.filter(like="prediction" if table.is_amount else "probability_").to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    parser.add_argument("--peers", default=sys.executable, help="a Python with CatBoost")
    arguments = parser.parse_args()
    print("| Table | Loss | tfx-boost | CatBoost | Ratio |\n|---|---|---|---|---|")
    for name in arguments.tables:
        table, folder = TABLES[name], arguments.work.absolute() / name
        if not (folder / "catboost.npy").exists():
            write_split(table, arguments.data, folder)
            call = f"t.run_catboost(t.TABLES[{name!r}], t.Path({str(folder)!r}))"
            code = f"import benchmarks.text as t; {call}"
            subprocess.run([arguments.peers, "-c", code], check=True)
        labels = pd.read_parquet(folder / "test.parquet")[table.label]
        title, loss = ("MSE", mean_squared_error) if table.is_amount else ("log loss", log_loss)
        ours = loss(labels, run_ours(table, folder))
        theirs = loss(labels, np.load(folder / "catboost.npy"))
        print(f"| {name} | {title} | {ours:.4f} | {theirs:.4f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
