"""CSV to Examples, beside stock CsvExampleGen on the same file.

    python -m benchmarks.reading --rows 1000000

Both executors' work is timed after the imports: reading, splitting and writing.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import BEAM_ARGS
from benchmarks.tables import write_csv
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.tables.examples import write_examples


def stock_example_gen(folder: Path, out: Path) -> Callable[[], object]:
    from tfx.components.example_gen import utils
    from tfx.components.example_gen.csv_example_gen.executor import Executor
    from tfx.proto import example_gen_pb2
    from tfx.types.standard_artifacts import Examples
    from tfx.utils.proto_utils import proto_to_json

    examples, inputs = Examples(), utils.make_default_input_config()
    examples.uri = str(out)
    properties = {
        "input_base": str(folder),
        "input_config": proto_to_json(inputs),
        "output_config": proto_to_json(utils.make_default_output_config(inputs)),
        "output_data_format": example_gen_pb2.FORMAT_TF_EXAMPLE,
    }
    executor = Executor(Executor.Context(beam_pipeline_args=BEAM_ARGS))
    return lambda: executor.Do({}, {"examples": [examples]}, properties)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--without-stock", action="store_true")
    args = parser.parse_args()

    from tfx_boost.validation.statistics import write_statistics

    with tempfile.TemporaryDirectory() as scratch:
        folder, ours = Path(scratch, "csv"), Path(scratch, "ours")
        folder.mkdir()
        write_csv(args.rows, folder / "table.csv")
        stock = stock_example_gen(folder, Path(scratch, "stock"))
        data = DataSettings(path=str(folder))
        reading = seconds(lambda: write_examples(ours, data, SplitSettings(), label="label"))
        statistics = seconds(lambda: write_statistics(ours, Path(scratch, "statistics")))
        print(f"| {args.rows:,} rows by 29 columns | Seconds | Times ours |\n|---|---|---|")
        print(f"| Our ExampleGen | {reading:.2f} | 1 |")
        if not args.without_stock:
            theirs = seconds(stock)
            print(f"| Stock CsvExampleGen | {theirs:.2f} | {theirs / reading:.0f} |")
        print(f"| Our StatisticsGen | {statistics:.2f} | |")


if __name__ == "__main__":
    main()
