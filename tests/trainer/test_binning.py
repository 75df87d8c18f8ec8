import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from tests.trainer.samples import fit, margins, numbers
from tfx_boost.errors import DataError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.trainer.preparation.rows import bin_rows


def binned(values, weight=None, max_bins=255):
    batch = Batch(values[:, None], np.zeros(len(values)), weight)
    rows = bin_rows([batch], numbers(1), max_bins, 1)
    return rows.bins[0], rows.columns[0].edges


@given(arrays(st.sampled_from([np.float32, np.float64]), st.integers(1, 300)), st.integers(2, 255))
def test_bins_are_what_a_search_of_the_edges_gives(values, max_bins):
    bins, edges = binned(values, max_bins=max_bins)
    assert len(edges) < max_bins
    assert_array_equal(bins, np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1))


@given(arrays(np.float64, st.integers(1, 200), elements=st.floats(-1e300, 1e300)))
def test_few_distinct_values_get_a_bin_each(values):
    assert_array_equal(binned(values)[0], np.unique(values, return_inverse=True)[1] + 1)


def test_bins_hold_equal_weight():
    values = np.random.default_rng(0).random(200_000)
    bins, _ = binned(values, values**2, max_bins=20)
    assert_allclose(np.bincount(bins, values**2)[1:] / (values**2).sum(), 1 / 20, rtol=0.1)


def test_a_common_value_takes_one_bin_and_leaves_the_rest_to_others():
    bins, _ = binned(np.append(np.zeros(50_000), np.arange(1.0, 2001)))
    assert len(np.unique(bins)) > 250
    assert np.count_nonzero(bins == bins[0]) == 50_000


def test_a_value_too_rare_for_the_sample_still_gets_a_bin():
    values = np.zeros(400_000)
    for row in (3, 5, 7):
        values[:], values[row] = 0, 1
        assert_array_equal(binned(values)[0], values + 1)


def test_integers_stay_distinct_up_to_two_to_the_53():
    steps = np.arange(400) % 4
    rows = Batch((2**53 - steps).astype(float)[:, None], steps % 2 * 1.0)
    assert_allclose(
        margins(fit(rows, n_trees=1, learning_rate=1, l2=0), rows), rows.label, atol=1e-6
    )


@pytest.mark.parametrize("code", [-1, 3, 0.5, np.inf])
def test_a_code_outside_the_categories_is_refused(code):
    with pytest.raises(DataError, match="'kind' holds"):
        fit(Batch(np.array([[0.0], [code]]), np.zeros(2)), features=[Feature("kind", 3)])
