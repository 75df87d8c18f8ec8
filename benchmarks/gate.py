"""The gate's default verdicts on nycflights13: each month, and then February damaged.

python -m benchmarks.gate flights.csv.gz
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.examples.fetching import Fetched
from tfx_boost.examples.writing import write_examples
from tfx_boost.readers.data_file import as_data_file
from tfx_boost.validation.gate import ServingData, validate
from tfx_boost.validation.schema import write_schema
from tfx_boost.validation.statistics import write_statistics

LABEL = "arr_delay"


def variations(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    kept = np.random.default_rng(0).random(len(rows)) < 0.6
    return {
        "30 rows": rows.sample(30, random_state=0),
        "one day": rows[rows.day == 3],
        "fractions in distance": rows.assign(distance=rows.distance + 0.5),
        "no distance": rows.drop(columns="distance"),
        "distance as text": rows.assign(distance=rows.distance.astype(str) + " mi"),
        "distance in kilometres": rows.assign(distance=rows.distance * 1.609),
        "dep_delay in seconds": rows.assign(dep_delay=rows.dep_delay * 60),
        "40% of dest blank": rows.assign(dest=rows.dest.where(kept)),
        "40% of air_time -999": rows.assign(air_time=rows.air_time.where(kept, -999)),
        "carrier in lower case": rows.assign(carrier=rows.carrier.str.lower()),
    }


def check(name: str, files: list[Path], baseline: ServingData | None) -> ServingData:
    """Print one row of the table, and return this data as the next baseline."""
    folder, settings = files[-1].with_suffix(""), ValidationSettings()
    examples, statistics, schema = folder / "examples", folder / "statistics", folder / "schema"
    info = write_examples(
        examples,
        DataSettings(path=str(folder.parent)),
        SplitSettings(),
        label=LABEL,
        previous=baseline.info if baseline else None,
        rows=Fetched(list(map(as_data_file, files))),
    )
    write_statistics(examples, statistics)
    write_schema(statistics, schema, settings)
    verdict = validate(
        examples, statistics, schema, folder / "anomalies", settings, label=LABEL, baseline=baseline
    )
    shown = [f"{f.column} ({f.kind})" for f in verdict.findings if f.stops == verdict.stop]
    print(f"| {name} | {'stops' if verdict.stop else 'passes'} | {', '.join(shown)} |")
    return ServingData(info, statistics)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flights", type=Path)
    flights = pd.read_csv(parser.parse_args().flights)

    print("| New span | Verdict | Findings |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:

        def saved(name: str, rows: pd.DataFrame) -> Path:
            rows.to_csv(Path(scratch, f"{name}.csv"), index=False)
            return Path(scratch, f"{name}.csv")

        months = [saved(f"{number:02}", rows) for number, rows in flights.groupby("month")]
        january = baseline = check("Month 1", months[:1], None)
        for number in range(2, 13):
            baseline = check(f"Month {number}", months[:number][-3:], baseline)
        for name, rows in variations(flights[flights.month == 2]).items():
            check(f"Month 2, {name}", [months[0], saved(name, rows)], january)


if __name__ == "__main__":
    main()
