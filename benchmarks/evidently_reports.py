"""What `monitor` is timed against: Evidently's drift and classification reports, as one page.

It is given the predictions, and so does less: `monitor` makes its own.

python -m benchmarks.evidently_reports reference.parquet live.parquet report.html
"""

import os
import sys

os.environ["DO_NOT_TRACK"] = "1"  # Turns its telemetry off.

import evidently
import pandas as pd
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently.presets import ClassificationPreset, DataDriftPreset


def main(reference: str, live: str, out: str) -> None:
    frames = [pd.read_parquet(path) for path in (live, reference)]
    definition = DataDefinition(
        numerical_columns=[name for name in frames[0] if name.startswith("number")],
        categorical_columns=[name for name in frames[0] if name.startswith("text")],
        classification=[BinaryClassification(target="label", prediction_probas="probability_1")],
    )
    datasets = [Dataset.from_pandas(frame, data_definition=definition) for frame in frames]
    Report([DataDriftPreset(), ClassificationPreset()]).run(*datasets).save_html(out)
    print(evidently.__version__)


if __name__ == "__main__":
    main(*sys.argv[1:])
