import csv
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.analysis.models import OBJECTIVES, make_model, make_table, task_case
from tfx_boost.config.data import DataSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.readers import dividing
from tfx_boost.serving import attribution
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.table_writer import write_tables

HEADER = "id,x,gap,city,noise\n"


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def score_text(tmp_path, text, model=None, out="out.csv", **options):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    return score_file(model or make_model(), tmp_path / "in.csv", tmp_path / out, **options)


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_row_gets_the_served_prediction_in_order(objective, out, tmp_path, monkeypatch):
    monkeypatch.setattr(attribution, "MAX_CELLS", 1000)  # Many batches.
    model, table = task_case(objective, 900)
    pyarrow.csv.write_csv(table.select(table.column_names[::-1]), tmp_path / "in.csv")
    summary = score_file(model, tmp_path / "in.csv", tmp_path / out, explain=True)
    read = pq.read_table if out.endswith("parquet") else pyarrow.csv.read_csv
    found, served = read(tmp_path / out).to_pandas(), model.predict(table)

    assert (summary.rows, summary.warnings) == (900, [])
    assert list(found.prediction) == list(served["prediction"])
    for index, name in enumerate(model.card.classes):
        assert_allclose(found[f"probability_{name}"], served["probabilities"][:, index])
    shap = found.filter(like="shap_")
    assert list(shap) == [f"shap_{name}" for name in [*model.card.inputs, "base"]]
    assert_allclose(shap.sum(axis=1), model.margins(table).max(axis=1), atol=1e-12)
    assert_allclose(shap.sum(axis=1), found.margin, atol=1e-12)


def test_a_folder_of_other_formats_scores_like_one_csv(tmp_path):
    model, table, folder = make_model(), make_table(60), tmp_path / "parts"
    folder.mkdir()
    pq.write_table(table[:30], folder / "1.parquet")
    (folder / "2.jsonl").write_text("\n".join(map(json.dumps, table[30:].to_pylist())))
    score_file(model, folder, tmp_path / "out.csv.gz")
    with gzip.open(tmp_path / "out.csv.gz", "rt") as stream:
        found = [float(row["probability_yes"]) for row in csv.DictReader(stream)]
    assert_allclose(found, model.predict(table)["probabilities"][:, 1])


@pytest.mark.parametrize(
    ("classes", "written"), [((0, 1), "1"), ((0.0, 1.0), "1.0"), (("-1", "+1"), "+1"), ("-+", "+")]
)
def test_the_prediction_is_the_label_as_it_was_written(classes, written, tmp_path):
    score_text(tmp_path, HEADER + "1,3,,Lima,5\n", make_model(classes=classes))
    (row,) = read_rows(tmp_path / "out.csv")
    assert row["prediction"] == written
    assert float(row[f"probability_{written}"]) > 0.9


@pytest.mark.parametrize(
    ("ids", "in_parquet"),
    [
        (["007", "010"], ["007", "010"]),
        (["9007199254740993", "-4"], [9007199254740993, -4]),
        (["1234567.891", "2"], [1234567.891, 2.0]),
        (["NA", "b"], ["NA", "b"]),
        (["$3", "$4.50"], ["$3", "$4.50"]),
    ],
)
@pytest.mark.parametrize("inputs", [{}, {"city": "NA", "x": "0.123456789012"}])
def test_kept_columns_are_copied_exactly(ids, in_parquet, inputs, tmp_path):
    text = HEADER + "".join(f"{it},0.123456789012,1,NA,5\n" for it in ids)
    for out in ("out.csv", "out.parquet"):
        score_text(tmp_path, text, out=out, keep=["id", *inputs])
    rows = read_rows(tmp_path / "out.csv")
    assert [list(row.values())[:-4] for row in rows] == [[it, *inputs.values()] for it in ids]
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == in_parquet


@pytest.mark.parametrize("shard_bytes", [dividing.SHARD_BYTES, 1 << 20])
def test_the_last_row_can_decide_the_type_of_a_kept_column(shard_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(dividing, "SHARD_BYTES", shard_bytes)
    last = {"zip": "02102", "icd": "038.90", "sku": "A7", "price": 2.5, "count": 7}
    early = f"{'x' * 500},0,1,Oslo,5,10000,250.1,12,3,4\n" * 10_000
    text = f"{HEADER.strip()},{','.join(last)}\n{early}x,0,1,Oslo,5,02102,038.90,A7,2.5,7\n"
    score_text(tmp_path, text, out="out.parquet", keep=list(last))
    kept = pq.read_table(tmp_path / "out.parquet", columns=list(last)).to_pylist()
    assert kept[0] == {"zip": "10000", "icd": "250.1", "sku": "12", "price": 3, "count": 4}
    assert kept[-1] == last


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_error_names_the_first_line_of_a_record_of_several(end, tmp_path):
    text = HEADER + '"a\nb",0,1,Oslo,5\n1,oops,1,"New\n\nYork",5\n'
    with pytest.raises(DataError, match="line 4: 'oops'"):
        score_text(tmp_path, text.replace("\n", end))


SURPRISES = HEADER + "1,0,,Kyiv,5\n2,,1,Kyiv,5\n3,0,1,,5\n4,0,1,Rome,5\n5,0,1,Oslo,5\n"


def test_unseen_categories_and_newly_missing_values_are_counted(tmp_path):
    summary = score_text(tmp_path, SURPRISES)
    assert (summary.unseen, summary.newly_missing) == ({"city": 3}, {"x": 1, "city": 1})
    assert "3 of 5 rows, such as 'Kyiv', 'Rome'" in summary.warnings[0]
    rows = read_rows(tmp_path / "out.csv")
    assert rows[2] == rows[3] != rows[4]


def test_a_column_that_was_sometimes_missing_is_reported_when_it_is_far_more_often(tmp_path):
    assert score_text(tmp_path, HEADER + "1,0,,Lima,5\n" * 2).warnings == []
    assert score_text(tmp_path, HEADER + "1,0,,Lima,5\n" * 40).warnings == [
        "Column 'gap' is missing in 40 of 40 rows, against 30% of the training rows."
    ]


def test_files_are_read_with_the_training_settings_unless_others_are_given(tmp_path):
    model = make_model(data=DataSettings(path="gone.txt", format="csv", missing=["?", -999]))
    score_text(tmp_path, HEADER + "1,0,-999,?,5\n2,0,,,5\n", model)
    declared, blank = read_rows(tmp_path / "out.csv")
    assert declared == blank
    score_text(
        tmp_path, "0:-999:?:5\n", model, data={"columns": [*model.card.inputs], "separator": ":"}
    )
    assert read_rows(tmp_path / "out.csv") == [blank]


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        (SURPRISES, {"strict": True}, DataError, "'Kyiv'.*Nothing was written"),
        ("x,gap,noise\n1,2,3\n", {}, DataError, "no column 'city'"),
        (SURPRISES + "6,tall,1,Oslo,5\n", {}, DataError, "line 7: 'tall' in column 'x'"),
        (SURPRISES, {"keep": ["idd"]}, DataError, "Did you mean 'id'"),
        (SURPRISES.replace("id", "prediction"), {"keep": ["prediction"]}, ConfigError, "an output"),
        (SURPRISES, {"out": "in.csv"}, ConfigError, "also an input"),
        (SURPRISES, {"out": "out.xlsx"}, ConfigError, "must end in"),
        (SURPRISES, {"out": "in.csv/out.csv"}, DataError, "Cannot write"),
        (SURPRISES, {"data": {"seperator": ";"}}, ConfigError, "Did you mean 'separator'"),
    ],
)
def test_a_failure_is_named_and_leaves_every_file_as_it_was(
    text, options, error, message, tmp_path
):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(error, match=message):
        score_text(tmp_path, text, **options)
    assert {it.name: it.read_text() for it in tmp_path.iterdir()} == {
        "in.csv": text,
        "out.csv": "earlier",
    }


def test_text_is_not_left_for_a_spreadsheet_to_run(tmp_path):
    text = "=id,x,gap,city,noise\n" + "".join(
        f"{it},3,,Lima,5\n" for it in ["@SUM(1)", "-2+3", "-2"]
    )
    for out in ("out.csv", "out.parquet"):
        score_text(tmp_path, text, make_model(classes=("no", "=1+1")), out, keep=["=id"])
    rows = read_rows(tmp_path / "out.csv")
    assert [row["'=id"] for row in rows] == ["'@SUM(1)", "'-2+3", "-2"]
    assert rows[0]["prediction"] == "'=1+1"
    assert pq.read_table(tmp_path / "out.parquet")["prediction"][0].as_py() == "=1+1"


@given(st.lists(st.text('=+-@ \t\r\n",;1.eA', min_size=1, max_size=5), min_size=1, max_size=30))
def test_any_text_comes_back_whole_and_starts_no_formula(tmp_path_factory, texts):
    out = tmp_path_factory.mktemp("written") / "out.csv"
    write_tables([pa.table({"text": texts, "n": np.arange(len(texts))})], out)
    for text, row in zip(texts, read_rows(out), strict=True):
        assert row["text"] in (text, f"'{text}")
        bare = row["text"].strip()
        if bare[:1] in tuple("=+-@") and bare not in "+-":
            assert np.isreal(float(bare))
