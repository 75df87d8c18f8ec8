import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import reference_margins
from tfx_boost.errors import DataError
from tfx_boost.model import routing
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins


@settings(max_examples=100)
@given(ensembles(), st.sampled_from([140, 9, 1, 0]))
def test_margins_equal_the_plain_predictor(ensemble, n_rows):
    rows = probing_rows(ensemble, n_rows)
    assert_array_equal(predict_margins(ensemble, rows), reference_margins(ensemble, rows))


@pytest.mark.parametrize("table_bytes", [0, 200_000, routing.MAX_TABLE_BYTES])
def test_sets_of_50000_categories_whether_or_not_they_fit_the_table(monkeypatch, table_bytes):
    monkeypatch.setattr(routing, "MAX_TABLE_BYTES", table_bytes)
    ensemble = random_ensemble(n_categories=(50_000, 0, 4), max_depth=5)
    rows = probing_rows(ensemble, 150)
    assert_array_equal(predict_margins(ensemble, rows), reference_margins(ensemble, rows))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n_trees", "depth", "split_chance"), [(5, 8, 1), (2, 13, 0.93)])
def test_trees_of_256_leaves_or_more_with_thousands_of_thresholds(
    dtype, n_trees, depth, split_chance
):
    shape = {"n_trees": n_trees, "max_depth": depth, "split_chance": split_chance}
    ensemble = random_ensemble(1, n_categories=(0, 0, 0, 9), **shape)
    assert np.diff(ensemble.tree_start).max() >= 511
    ensemble.threshold[::2] = np.random.default_rng(0).normal(size=len(ensemble.threshold))[::2]
    ensemble.threshold[::4] = ensemble.threshold[::4].clip(-9, 9).astype(np.float32)
    ensemble.feature[ensemble.feature == 1] = 0
    with np.errstate(over="ignore"):
        rows = probing_rows(ensemble, 1100).astype(dtype)
    expected = reference_margins(ensemble, rows.astype(np.float64))
    assert_array_equal(predict_margins(ensemble, rows), expected)
    assert_array_equal(predict_margins(ensemble, rows[:20]), expected[:20])


def test_threads_layout_and_float_width_do_not_change_the_margins():
    ensemble = random_ensemble(n_classes=3, n_trees=9)
    rows = probing_rows(ensemble, 5000).clip(-1e30, 1e30).astype(np.float32)
    expected = predict_margins(ensemble, rows.astype(np.float64), n_threads=1)
    assert_array_equal(expected[::50], reference_margins(ensemble, rows[::50]))
    assert_array_equal(predict_margins(ensemble, np.asfortranarray(rows), n_threads=3), expected)


def test_the_offset_is_added_to_the_margin():
    ensemble = random_ensemble()
    rows, offset = probing_rows(ensemble, 3), np.array([0.0, 1.0, -2.5])
    expected = reference_margins(ensemble, rows) + offset[:, None]
    assert_allclose(predict_margins(ensemble, rows, offset), expected)


@pytest.mark.parametrize("shape", [(4,), (2, 3), (2, 5), (2, 4, 1)])
def test_rows_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(DataError, match="4 features"):
        predict_margins(random_ensemble(), np.zeros(shape))


def test_offsets_of_the_wrong_length_are_refused():
    with pytest.raises(DataError, match="offsets"):
        predict_margins(random_ensemble(), np.zeros((3, 4)), np.zeros(1))


def test_links_match_scipy_even_for_extreme_margins():
    margins = np.array([[-800.0], [-40.0], [0.0], [3.0], [40.0], [800.0]])
    assert_allclose(apply_link("logit", margins), expit(np.hstack([-margins, margins])))
    assert_allclose(apply_link("softmax", margins.reshape(2, 3)), softmax(margins.reshape(2, 3), 1))
    assert_allclose(apply_link("log", margins[1:5]), np.exp(margins[1:5]))
    assert_array_equal(apply_link("identity", margins), margins)
