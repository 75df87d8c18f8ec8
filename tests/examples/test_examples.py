import numpy as np
import pandas as pd
import pytest

from tests.support.frames import Run, people
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.examples.reading import read_info, read_split
from tfx_boost.examples.writing import write_examples


def test_values_come_back_from_the_examples(tmp_path):
    frame = people(300).rename(columns={"age": "âge (years)", "income": "net.income"})
    frame.loc[::7, ["net.income", "city"]] = None
    run = Run(tmp_path, frame)
    found = pd.concat([run.frame("train"), run.frame("eval")]).sort_values("id", ignore_index=True)
    expected = frame.astype({"net.income": np.float32, "day": str})
    pd.testing.assert_frame_equal(found, expected)
    assert next(read_split(run.uri, "eval", ["y", "net.income"])).column_names == [
        "y",
        "net.income",
    ]
    assert read_info(run.uri) == run.info


def test_types_take_in_rows_far_down_the_file(tmp_path):
    rows = np.arange(70_000)  # More than one batch, and more than one block of the parser.
    frame = pd.DataFrame({"a": rows.astype(str), "b": rows.astype(str), "c": "", "y": rows % 2})
    frame.loc[len(rows)] = ["0.5", "007", "late", 1]
    frame["padding"] = "x" * 44
    frame.loc[len(rows) - 3000 : len(rows) - 1, "padding"] = "x" * 1500
    run = Run(tmp_path, frame)
    assert [run.info.types[name] for name in "abc"] == ["float", "text", "text"]
    found = pd.concat([run.frame("train"), run.frame("eval")])
    assert len(found) == len(frame)
    assert found.loc[found.c == "late", ["a", "b"]].to_numpy().tolist() == [[0.5, "007"]]


def test_stored_types_replace_guessing_except_for_a_column_that_was_empty(tmp_path):
    first = Run(tmp_path, people(100).assign(zip="02102", note=None))
    second = Run(tmp_path, people(100).assign(zip="10001", note="x", income=5), first)
    assert first.info.empty == ["note"]
    assert second.info.types == first.info.types | {"note": "text"}
    assert second.info.type_changes == []


def test_rows_without_a_label_are_dropped_and_counted(tmp_path):
    frame = people(200)
    frame.loc[:9, "y"] = None
    run = Run(tmp_path, frame)
    assert run.info.unlabelled == 10
    assert run.ids("train") | run.ids("eval") == set(range(10, 200))


def test_an_evaluation_file_in_the_training_folder_is_not_trained_on(tmp_path):
    people(50).to_csv(tmp_path / "a.csv", index=False)
    people(20, 1).to_csv(tmp_path / "test.csv", index=False)
    data = DataSettings(path=str(tmp_path), eval_path=str(tmp_path / "test.csv"))
    info = write_examples(tmp_path / "_out", data, SplitSettings(), label="y")
    assert info.rows == {"train": 50, "eval": 20}


def test_new_rows_are_known_by_content(tmp_path):
    first = Run(tmp_path, {"1.csv": people(100, 1), "2.csv": people(100, 2)})
    files = {
        "renamed.csv": people(100, 1),
        "2.csv": pd.concat([people(100, 2), people(30, 5)]),
        "3.csv": people(40, 3),
        "march/east.csv": people(10, 6),
        "march/west.csv": people(15, 7),
    }
    spans = {span.name: span.rows for span in Run(tmp_path, files, first).info.spans}
    assert spans == {"the new rows of 2.csv": 30, "3.csv": 40, "march/": 25}


@pytest.mark.parametrize(
    ("frame", "data", "error", "message"),
    [
        (people(50).assign(y=None), {}, DataError, "no row with a value for the label"),
        (people(50).drop(columns="y"), {}, DataError, "no label column 'y'"),
        (people(50)[["y"]], {}, DataError, "no column beside the label"),
        (people(1200).assign(y=lambda f: "c" + f.id.astype(str)), {}, DataError, "1,000"),
        (people(50), {"types": {"agee": "text"}}, ConfigError, "Did you mean 'age'"),
    ],
)
def test_a_table_that_cannot_train_says_why(tmp_path, frame, data, error, message):
    with pytest.raises(error, match=message):
        Run(tmp_path, frame, data=data)
