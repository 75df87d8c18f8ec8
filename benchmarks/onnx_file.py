"""`tfx-boost export`, and its file in ONNX Runtime on one thread, with raw held-out rows.

Census is trained as `pipeline/census.yaml` says, with 100 trees. With `--data`, so is the default
model of each table in docs/data.md.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

from tfx_boost.examples.reading import read_split
from tfx_boost.export.onnx.verification import open_session
from tfx_boost.serving.served_model import ServedModel

REPOSITORY = Path(__file__).parents[1]
ROWS = 2000


def tfx_boost(*arguments: object) -> None:
    command = [sys.executable, "-m", "tfx_boost", *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(ran.stdout + ran.stderr)


def public_tables(data: Path, work: Path) -> dict[str, Path]:
    page = (REPOSITORY / "docs" / "data.md").read_text("utf-8").split("## Public data sets")[1]
    configs = {}
    for title, block in re.findall(r"^```yaml\n# (.*?)\n(.*?)^```", page, re.M | re.S):
        settings = yaml.safe_load(block)
        for key in settings["data"].keys() & {"path", "eval_path"}:
            settings["data"][key] = str(data.resolve() / settings["data"][key])
        configs[title] = work / f"table-{len(configs)}.yaml"
        configs[title].write_text(yaml.safe_dump(settings))
    return configs


def measure(title: str, config: Path, output: Path) -> None:
    if not (output / "serving").exists():
        tfx_boost("run", config, "--output", output)
    file = output / "model.onnx"
    tfx_boost("export", output / "serving", "--out", file)
    model, session = ServedModel.load(output / "serving"), open_session(str(file), threads=1)
    examples = next(output.glob("artifacts/ExampleGen/examples/*"))
    rows = next(read_split(examples, "eval", list(model.card.inputs)))[:ROWS]
    columns = {
        name: (it.fill_null("") if it.type == pa.string() else it.cast(pa.float64())).to_numpy()
        for name, it in zip(rows.column_names, rows.columns, strict=True)
    }

    def microseconds(feed: dict[str, np.ndarray]) -> float:
        start = time.thread_time()
        session.run(None, feed)
        return 1e6 * (time.thread_time() - start)

    (margins,) = session.run(["margin"], columns)
    gap = np.abs(margins - model.outputs(model.margins(rows))["margin"]).max()
    singles = [
        {name: it[row : row + 1] for name, it in columns.items()} for row in range(len(rows))
    ]
    alone = np.median([microseconds(feed) for feed in singles])
    in_batch = min(microseconds(columns) for _ in range(3)) / len(rows)
    sizes = f"{model.ensemble.n_trees:,} | {file.stat().st_size / 1e6:.1f}"
    relative = gap / np.abs(margins).max()
    print(f"| {title} | {sizes} | {alone:,.0f} | {in_batch:,.1f} | {relative:.0e} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that docs/experiments.md describes")
    parser.add_argument("--work", type=Path, help="a folder that keeps the models for a rerun")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (arguments.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        configs = {"Census at 100 trees": REPOSITORY / "pipeline" / "census.yaml"}
        configs |= public_tables(arguments.data, work) if arguments.data else {}
        print("| Model | Trees | MB | One row, µs | A row in a batch, µs | Relative gap |")
        print("|---|---|---|---|---|---|")
        for title, config in configs.items():
            measure(title, config, work / config.stem)


if __name__ == "__main__":
    main()
