"""Examples pass both ways between stock TFX components and ours."""

from pathlib import Path

import pandas as pd
import pytest
from google.protobuf.message import Message
from tfx import v1 as tfx
from tfx.types.standard_artifacts import Examples

from tests.support.beam import BEAM_ARGS
from tests.support.frames import Run, people
from tfx_boost.examples.held_out import never_trained_on
from tfx_boost.examples.reading import read_info, read_split
from tfx_boost.validation.columns import by_column
from tfx_boost.validation.statistics import read_statistics, write_statistics


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """A stock CsvExampleGen on a file, and a stock StatisticsGen on our Examples of it."""
    folder = tmp_path_factory.mktemp("stock")
    frame = people(400)
    frame.loc[::5, ["income", "city"]] = None
    ours = Run(folder, {"csv/all.csv": frame})
    imported = tfx.dsl.Importer(
        source_uri=str(ours.uri),
        artifact_type=Examples,
        properties={"split_names": '["train", "eval"]'},
        custom_properties={
            "payload_format": "FORMAT_PARQUET",
            "file_format": "FILE_FORMAT_PARQUET",
        },
    )
    pipeline = tfx.dsl.Pipeline(
        pipeline_name="stock",
        pipeline_root=str(folder / "root"),
        components=[
            tfx.components.CsvExampleGen(input_base=str(folder / "csv")),
            imported,
            tfx.components.StatisticsGen(examples=imported.outputs["result"]),
        ],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(folder / "metadata.db")
        ),
        beam_pipeline_args=BEAM_ARGS,
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)

    def output(path):
        return next(Path(folder, "root", path).iterdir())

    return frame, ours, output("CsvExampleGen/examples"), output("StatisticsGen/statistics")


def test_we_read_what_a_stock_example_gen_wrote(stock):
    frame, ours, uri, _ = stock
    info = read_info(uri)
    assert info.types == ours.info.types
    tables = [table for split in info.rows for table in read_split(uri, split, list(frame))]
    found = pd.concat([table.to_pandas() for table in tables]).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(found, frame.astype({"income": "float32", "day": str}))
    assert never_trained_on(uri, info).all()


def plain_figures(message):
    """Every single value in a proto, by its path. TFDV's median is from a sketch."""
    figures = {}
    for field, value in message.ListFields():
        if isinstance(value, Message):
            figures |= {f"{field.name}.{key}": it for key, it in plain_figures(value).items()}
        elif isinstance(value, int | float) and field.name != "median":
            figures[field.name] = value
    return {key: value for key, value in figures.items() if "num_values_histogram" not in key}


def test_a_stock_statistics_gen_reads_our_examples_and_agrees_with_us(stock, tmp_path):
    _, ours, _, uri = stock
    write_statistics(ours.uri, tmp_path)
    expected, found = by_column(read_statistics(uri)), by_column(read_statistics(tmp_path))
    assert found.keys() == expected.keys()
    for name, column in expected.items():
        assert found[name].counts == column.counts
        assert plain_figures(found[name].feature) == pytest.approx(plain_figures(column.feature))
        assert found[name].quantiles[::10] == pytest.approx(column.quantiles, rel=0.05, abs=2)
