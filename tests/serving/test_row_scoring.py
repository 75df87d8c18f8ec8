"""`ServedModel.predict` on a data frame gives what `tfx-boost predict` writes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

from tests.analysis.models import OBJECTIVES, make_model, make_table, task_case
from tests.serving.test_reasons import scored
from tfx_boost import DataWarning
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.serving import attribution

pytestmark = pytest.mark.filterwarnings("error::tfx_boost.errors.DataWarning")


@pytest.mark.parametrize("options", [{}, {"explain": True}, {"reasons": 2}])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_frame_gets_a_files_columns_and_its_own_index(objective, options, tmp_path, monkeypatch):
    monkeypatch.setattr(attribution, "MAX_CELLS", 600)  # Many batches.
    model, table = task_case(objective, 120)
    frame = table.to_pandas().set_axis(pd.Index(np.arange(120)[::-1] // 2, name="id"))
    before = frame.copy()
    found = model.predict(frame, **options)

    expected = scored(tmp_path, model, table, **options).set_axis(frame.index)
    assert_frame_equal(found, expected)
    assert list(model.predict(frame[:0], **options)) == list(expected)
    found.iloc[0, 0], found.index.name = found.iloc[1, 0], "other"
    assert_frame_equal(frame, before)


def test_a_background_frame_is_a_background_file(tmp_path):
    model, table, others = make_model(), make_table(40), make_table(90)[60:]
    pq.write_table(others, tmp_path / "others.parquet")
    expected = scored(tmp_path, model, table, explain=True, background=tmp_path / "others.parquet")
    found = model.predict(table.to_pandas(), explain=True, background=others.to_pandas())
    assert_frame_equal(found, expected)


def test_an_arrow_table_gets_the_signatures_outputs():
    model, table = replace(make_model(), version=7), make_table(40)
    assert list(model.predict(table)) == ["prediction", "probabilities", "margin"]
    explained, frame = (model.predict(it, explain=True) for it in (table, table.to_pandas()))
    assert_array_equal(explained["probabilities"][:, 1], frame.probability_yes)
    assert_array_equal(explained["shap_x"], frame.shap_x)
    assert set(frame.model_version) == {7}


def test_true_and_false_come_back_as_booleans():
    model, frame = make_model(), make_table(40).to_pandas()
    of_flags = replace(model, card=model.card.model_copy(update={"classes": ["false", "true"]}))
    assert_series_equal(
        of_flags.predict(frame).prediction, model.predict(frame).prediction == "yes"
    )


def test_columns_are_found_by_name_also_in_the_index_and_others_are_ignored():
    model, frame = make_model(), make_table(40).to_pandas()
    odd = frame.iloc[:, ::-1].rename(columns={"x": " X"}).assign(other=object()).set_index("city")
    assert_frame_equal(model.predict(odd).reset_index(drop=True), model.predict(frame))


def test_unknown_categories_and_new_gaps_warn_at_the_call_or_are_refused():
    model, frame = make_model(), make_table(40).to_pandas()
    model = replace(model, card=model.card.model_copy(update={"missing_shares": {"x": 0.0}}))
    odd = frame.assign(city="Atlantis", x=frame.x.mask(frame.index < 2))
    with pytest.warns(DataWarning) as caught:
        model.predict(odd)
    said = " ".join(str(it.message) for it in caught)
    assert "40 of 40 rows, such as 'Atlantis'" in said
    assert "'x' is missing in 2 of 40 rows" in said
    assert {it.filename for it in caught} == {__file__}
    with pytest.raises(DataError, match="Atlantis"):
        model.predict(odd, strict=True)


def test_bad_calls_name_their_cause():
    model, frame = make_model(), make_table(5).to_pandas()
    with pytest.raises(DataError, match=r"not a pandas.Series.*iloc\[\[0\]\]"):
        model.predict(frame.iloc[0])
    with pytest.raises(DataError, match=r"no column 'city'. Did you mean 'citty'"):
        model.predict(frame.rename(columns={"city": "citty"}))
    with pytest.raises(DataError, match="row 2: 'many' in column 'x' is not a number"):
        model.predict(frame.assign(x=[1.5, "many", 2, 3, 4]))
    with pytest.raises(ConfigError, match="A background is for SHAP values"):
        model.predict(frame, background=frame)
    with pytest.raises(DataError, match="The background has no rows"):
        model.predict(frame, explain=True, background=frame[:0])
