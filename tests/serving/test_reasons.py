from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.analysis.models import INPUTS, OBJECTIVES, make_model, task_case
from tests.serving.test_scoring import HEADER, read_rows, score_text
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.serving import attribution
from tfx_boost.serving.layout import version_of
from tfx_boost.serving.reasons import reason_arrays
from tfx_boost.serving.scoring import score_file


def scored(tmp_path, model, table, **options):
    pyarrow.csv.write_csv(table, tmp_path / "in.csv")
    score_file(model, tmp_path / "in.csv", tmp_path / "out.parquet", **options)
    return pd.read_parquet(tmp_path / "out.parquet")


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_reasons_are_the_largest_shap_values_with_their_cells(objective, tmp_path, monkeypatch):
    monkeypatch.setattr(attribution, "MAX_CELLS", 300)  # Many batches.
    model, table = task_case(objective, 120)
    found = scored(tmp_path, model, table, explain=True, reasons=2)
    for row, cells in zip(found.to_dict("records"), table.to_pylist(), strict=True):
        ranked = sorted(model.card.inputs, key=lambda name: -abs(row[f"shap_{name}"]))
        for rank, name in enumerate(ranked[:2], 1):
            reason, value = row[f"reason_{rank}"], row[f"reason_{rank}_value"]
            if not row[f"shap_{name}"]:
                assert pd.isna([reason, value]).all()
                continue
            assert (reason, row[f"reason_{rank}_contribution"]) == (name, row[f"shap_{name}"])
            if cells[name] is None:
                assert pd.isna(value)
            else:
                assert (value if name == "city" else np.float32(value)) == cells[name]
    alone = scored(tmp_path, model, table, reasons=2)
    assert not alone.filter(like="shap_").size
    pd.testing.assert_frame_equal(alone, found[alone.columns])


@pytest.mark.parametrize("positive", ["Churned", "Stayed"])
def test_each_reason_names_the_class_that_it_speaks_for(positive, tmp_path):
    model = make_model(classes=("Churned", "Stayed"), positive=positive)
    score_text(tmp_path, HEADER + "1,-3,,Oslo,5\n", model, reasons=9)
    assert list(read_rows(tmp_path / "out.csv")[0].values())[3:] == [
        "Stayed",
        *["x", "-3", "-2.25", "Churned"],
        *["gap", "", "0.75", "Stayed"],
        *["city", "Oslo", "-0.5", "Churned"],
        *["", "", "", ""],  # `noise` contributes nothing, and there is no fifth column.
        "",
    ]


def test_the_prediction_follows_the_threshold(tmp_path):
    model, table = task_case("logistic", 300)
    card = model.card.model_copy(update={"positive": "no", "threshold": 0.2})
    found = scored(tmp_path, replace(model, card=card), table)
    assert list(found.prediction == "no") == list(found.probability_no > 0.2)


def test_of_many_classes_the_one_that_the_weights_choose_is_explained(tmp_path):
    model, table = task_case("softmax", 300)
    card = model.card.model_copy(update={"class_weights": [1, 5, 1]})
    found = scored(tmp_path, replace(model, card=card), table, explain=True)
    margins, chosen = model.margins(table), found.prediction.map("abc".index)
    assert (chosen != margins.argmax(axis=1)).any()
    assert list(found.explained_class) == list(found.prediction)
    assert_allclose(found.filter(like="shap_").sum(axis=1), margins[range(300), chosen], atol=1e-12)


def test_against_a_background_of_one_row_each_column_gets_what_it_changes(tmp_path):
    (tmp_path / "usual.csv").write_text("noise,city,gap,x,years\n1,Lima,,-3,2\n")
    model, usual = make_model("poisson", exposure="years"), tmp_path / "usual.csv"
    text = "x,gap,city,noise,years\n3,,Oslo,7,0.5\n"
    score_text(tmp_path, text, model, explain=True, background=usual)
    (row,) = read_rows(tmp_path / "out.csv")
    found = [float(row[f"shap_{name}"]) for name in [*INPUTS, "years", "base"]]
    assert_allclose(found, [4.5, 0, -1, 0, np.log(0.25), -0.75 + np.log(2)], atol=1e-12)


@pytest.mark.parametrize(
    ("background", "options", "error", "message"),
    [
        (None, {"reasons": -1}, ConfigError, "1 or more"),
        (HEADER + "1,0,0,Lima,5\n", {}, ConfigError, "--explain or --reasons"),
        (HEADER, {"reasons": 1}, DataError, r"usual\.csv.* no rows"),
        ("x,gap,noise\n1,2,3\n", {"reasons": 1}, DataError, r"usual\.csv.*no column 'city'"),
        (HEADER + "1,0,0,Lima,5\n", {"reasons": 1, "out": "usual.csv"}, ConfigError, "an input"),
    ],
)
def test_a_wrong_request_is_named(background, options, error, message, tmp_path):
    usual = background and tmp_path / "usual.csv"
    if usual:
        usual.write_text(background)
    with pytest.raises(error, match=message):
        score_text(tmp_path, HEADER + "1,0,0,Lima,5\n", background=usual, **options)


def test_a_value_is_not_left_for_a_spreadsheet_to_run(tmp_path):
    score_text(tmp_path, HEADER + "1,0,1,=1+1,5\n", reasons=3)
    (row,) = read_rows(tmp_path / "out.csv")
    assert (row["reason_2"], row["reason_2_value"]) == ("city", "'=1+1")


@given(st.lists(st.lists(st.integers(-2, 2), min_size=3, max_size=3), min_size=1, max_size=9))
def test_ties_go_to_the_earlier_column_and_each_cell_comes_from_its_own_row(shap):
    rows = range(len(shap))
    table = pa.table({"a": [f"a{row}" for row in rows], "b": list(rows)})
    found = pa.table(reason_arrays(table, ["a", "b", "made"], np.array(shap, float), 3, None))
    for row, cells in enumerate(found.to_pylist()):
        reasons = zip(["a", "b", "made"], [f"a{row}", str(row), None], shap[row], strict=True)
        ranked = sorted(reasons, key=lambda reason: -abs(reason[2]))
        assert list(cells.values()) == [it if one[2] else None for one in ranked for it in one]


def test_a_version_is_its_folders_name_even_through_a_link(tmp_path):
    (tmp_path / "12").mkdir()
    (tmp_path / "current").symlink_to("12")
    assert [version_of(tmp_path / name) for name in ("12", "current", "copy")] == [12, 12, None]
