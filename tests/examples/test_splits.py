import struct
import zlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.frames import Run, people
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.examples.held_out import keeps_held_out, never_trained_on
from tfx_boost.examples.info import lost_columns
from tfx_boost.examples.split import SplitRecipe


def specified_hash(values):
    """The hash as docs/splits.md states it, in plain integers."""
    state = 0
    for value in values:
        if value is None:
            bits = 2**63 + 1
        elif isinstance(value, str):
            bits = zlib.crc32(value.encode())
        else:
            (bits,) = struct.unpack("<I", struct.pack("<f", value + 0.0))
        state = ((state ^ bits) + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        state ^= state >> 31
    return state


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-(2**62), 2**62),
            st.none() | st.floats(allow_nan=False, width=32),
            st.none() | st.text(),
        ),
        min_size=1,
    )
)
def test_the_hash_is_the_specified_one(rows):
    kinds = [pa.int64(), pa.float32(), pa.string()]
    columns = [pa.array([row[index] for row in rows], kind) for index, kind in enumerate(kinds)]
    types = {"i": "integer", "f": "float", "s": "text"}
    recipe = SplitRecipe(method="row", types=types, eval_share=0.2)
    assert recipe.hashes(pa.table(columns, list(types))).tolist() == list(map(specified_hash, rows))


def test_every_row_lands_on_one_side_in_the_asked_share(tmp_path):
    run = Run(tmp_path, people(5000), eval_share=0.3)
    assert sorted([*run.frame("train").id, *run.frame("eval").id]) == list(range(5000))
    assert run.info.rows["eval"] == pytest.approx(1500, abs=100)
    deciles = np.histogram(run.info.recipe.positions(run.table("train")), 10, (0, 1))[0]
    assert deciles == pytest.approx(350, abs=70)


SAME_ROWS = {
    "more rows": lambda frame: pd.concat([people(500, 1), frame]),
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "columns reversed": lambda frame: frame[frame.columns[::-1]],
    "a new column": lambda frame: frame.assign(extra=frame.income * 3),
    "labels corrected": lambda frame: frame.assign(y=frame.y.to_numpy()[::-1]),
    "integers become floats": lambda frame: pd.concat([frame, people(9, 1).assign(age=30.5)]),
}


@pytest.mark.parametrize("change", SAME_ROWS)
def test_a_row_keeps_its_side(tmp_path, change):
    first = Run(tmp_path, people(1000))
    second = Run(tmp_path, SAME_ROWS[change](people(1000)), first)
    assert first.ids("eval") <= second.ids("eval")
    assert first.ids("train") <= second.ids("train")
    assert never_trained_on(second.uri, first.info).all()


def test_renumbering_the_rows_moves_none(tmp_path):
    first = Run(tmp_path, people(1000))
    second = Run(tmp_path, people(1000).assign(id=np.arange(1000) + 7), first)
    assert second.ids("eval") == {number + 7 for number in first.ids("eval")}


RULES = {
    "rows": {},
    "more rows": {"eval_share": 0.5},
    "key": {"key": "age"},
    "time": {"time": "day"},
    "files": None,
}


@pytest.mark.parametrize("later", RULES)
@pytest.mark.parametrize("earlier", RULES)
def test_no_change_of_rule_scores_a_model_on_its_training_rows(tmp_path, earlier, later):
    def run(rule, frame, seed, previous=None):
        if RULES[rule] is not None:
            return Run(tmp_path, frame, previous, **RULES[rule])
        held_out = frame.sample(frac=0.3, random_state=seed)
        return Run(tmp_path, frame.drop(held_out.index), previous, evaluation=held_out)

    first = run(earlier, people(1000), 0)
    both = pd.concat([people(1000), people(1000, 1)], ignore_index=True)
    second = run(later, both, 1, first)
    comparable = set(second.frame("eval").id[never_trained_on(second.uri, first.info)])
    assert not comparable & first.ids("train")
    assert len(comparable) > 20


@pytest.mark.parametrize("markers", [([], ["Oslo", "30"]), (["Oslo", "30"], [])])
def test_rows_that_other_missing_markers_move_are_not_compared(tmp_path, markers):
    first = Run(tmp_path, people(2000), data={"missing": markers[0]})
    second = Run(tmp_path, people(2000), first, data={"missing": markers[1]})
    assert second.ids("eval") & first.ids("train")
    comparable = set(second.frame("eval").id[never_trained_on(second.uri, first.info)])
    assert len(comparable) > 200
    assert comparable <= first.ids("eval")


def measurements(n_rows, seed):
    values = np.random.default_rng(seed).normal(50, 10, (n_rows, 10))
    return pd.DataFrame(values, columns=[*"abcdefghi", "y"]).assign(id=people(n_rows, seed).id)


EXPORTS = {
    "one rounded": (people, lambda frame: frame.round({"income": -2})),
    "one revised": (people, lambda frame: frame.assign(age=frame.age + 1)),
    "one lost": (people, lambda frame: frame.drop(columns="income")),
    "all rounded": (measurements, lambda frame: frame.round(2)),
}


@pytest.mark.parametrize("n_new", [0, 700])
@pytest.mark.parametrize("export", EXPORTS)
def test_rows_that_an_export_changes_keep_their_sides(tmp_path, export, n_new):
    make, change = EXPORTS[export]
    first = Run(tmp_path, make(2000, 0))
    rows = change(pd.concat([make(n_new, 1), make(2000, 0)]))
    second = Run(tmp_path, rows, first)
    comparable = set(second.frame("eval").id[never_trained_on(second.uri, first.info)])
    assert not comparable & first.ids("train")
    assert len(comparable & first.ids("eval")) > 0.9 * first.info.rows["eval"]
    assert second.info.rows["eval"] == pytest.approx(0.2 * len(rows), rel=0.15)
    third = Run(tmp_path, pd.concat([change(make(300, 2)), rows]), second)
    assert second.ids("eval") <= third.ids("eval")
    assert second.ids("train") <= third.ids("train")


def test_changed_rows_are_not_compared_where_the_split_knew_no_earlier_run(tmp_path):
    first = Run(tmp_path, people(2000))
    second = Run(tmp_path, people(2000).round({"income": -2}))
    comparable = set(second.frame("eval").id[never_trained_on(second.uri, first.info)])
    assert comparable <= first.ids("eval")
    assert len(comparable) > 50


@given(seed=st.integers(1, 99), n_columns=st.integers(1, 6), n_levels=st.integers(2, 40))
def test_unrelated_rows_are_not_taken_for_changed_ones(tmp_path_factory, seed, n_columns, n_levels):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("unrelated")
    names = [*"abcdef"[:n_columns], "y"]
    frames = [
        pd.DataFrame(rng.integers(0, n_levels, (900, len(names))), columns=names) for _ in "12"
    ]
    assert not Run(folder, frames[1], Run(folder, frames[0])).info.notes


def test_the_same_evaluation_file_is_compared_whole(tmp_path):
    first = Run(tmp_path, people(2000), evaluation=people(300, 1))
    second = Run(tmp_path, people(3000, 2), first, evaluation=people(300, 1))
    assert second.info.rows == {"train": 3000, "eval": 300}
    assert never_trained_on(second.uri, first.info).all()


def test_groups_stay_whole_also_in_the_hold_out_and_a_missing_key_is_no_group(tmp_path):
    frame = people(2000).assign(customer=lambda f: (2**60 + f.id // 10).astype("Int64"))
    frame.loc[1000:, "customer"] = None
    run = Run(tmp_path, frame, key="customer")
    train, held_out = run.frame("train"), run.frame("eval")
    groups = [set(part.id[part.id < 1000] // 10) for part in (train, held_out)]
    assert not groups[0] & groups[1]
    assert 10 <= len(groups[1]) <= 35
    assert held_out.customer.isna().sum() == pytest.approx(200, abs=50)
    train["position"] = run.info.recipe.positions(run.table("train"))
    assert (train[train.id < 1000].groupby(train.id // 10).position.nunique() == 1).all()


def test_a_split_by_time_holds_out_the_latest_rows(tmp_path):
    run = Run(tmp_path, people(2000), time="day")
    train = run.frame("train").assign(position=run.info.recipe.positions(run.table("train")))
    assert train.day.max() < run.frame("eval").day.min()
    assert run.info.rows["eval"] == pytest.approx(400, abs=25)
    assert train.sort_values("day").position.is_monotonic_increasing
    assert (train.position > 0.9).mean() == pytest.approx(0.1, abs=0.03)


def few_distinct(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.integers(0, 2, n_rows) for name in "aby"})


def test_few_distinct_rows_are_hashed_to_both_sides_whatever_their_order(tmp_path):
    first = Run(tmp_path, few_distinct(4000))
    counts = first.frame("eval").value_counts().sort_index()
    assert len(counts) == 8
    assert counts.to_numpy() == pytest.approx(100, abs=35)
    assert len(set(first.info.recipe.positions(first.table("train")))) > 3000

    shuffled = Run(tmp_path, few_distinct(4000).sample(frac=1, random_state=0), first)
    assert shuffled.frame("eval").value_counts().sort_index().equals(counts)
    window = Run(tmp_path, {"0.csv": few_distinct(99, 1), "all.csv": few_distinct(4000)}, first)
    tail = window.frame("eval").tail(first.info.rows["eval"])
    np.testing.assert_array_equal(tail, first.frame("eval"))
    assert never_trained_on(window.uri, first.info).all()


@pytest.mark.parametrize("seed", range(3))
def test_rare_classes_are_on_both_sides_and_stay_there(tmp_path, seed):
    frame = people(1000, seed)
    frame.loc[:59, "y"] = [f"rare {index // 2}" for index in range(60)]
    frame.loc[60:79, "y"] = [f"single {index}" for index in range(20)]
    first = Run(tmp_path, frame)
    assert set(first.frame("train").y) == set(frame.y)
    assert {f"rare {index}" for index in range(30)} <= set(first.frame("eval").y)
    second = Run(tmp_path, pd.concat([frame, people(300, 9).assign(y="rare 0")]), first)
    assert not first.ids("train") & second.ids("eval")


@pytest.mark.parametrize("n_rows", range(2, 12))
def test_a_tiny_table_has_rows_on_both_sides(tmp_path, n_rows):
    run = Run(tmp_path, people(n_rows).assign(y=np.arange(n_rows) + 0.5))
    assert run.info.rows["train"] >= run.info.rows["eval"] >= 1


@pytest.mark.parametrize(
    ("split", "error", "message"),
    [
        ({"key": "citty"}, ConfigError, "Did you mean 'city'"),
        ({"time": "city"}, ConfigError, "needs dates or numbers"),
        ({"time": "same"}, DataError, "two different times"),
        ({"key": "same"}, DataError, "too few different"),
    ],
)
def test_a_rule_that_cannot_split_says_why(tmp_path, split, error, message):
    with pytest.raises(error, match=message):
        Run(tmp_path, people(100).assign(same=1), **split)


@pytest.mark.parametrize(
    ("before", "after", "is_kept"),
    [
        ({}, {}, True),
        ({}, {"eval_share": 0.1}, True),
        ({"time": "day"}, {"time": "day"}, True),
        ({"evaluation": people(50, 9)}, {"evaluation": people(50, 9)}, True),
        ({}, {"eval_share": 0.3}, False),
        ({}, {"key": "id"}, False),
        ({}, {"time": "day"}, False),
        ({}, {"data": {"missing": ["Oslo"]}}, False),
        ({"time": "day"}, {"time": "day", "eval_share": 0.7}, False),
        ({"evaluation": people(50, 9)}, {}, False),
    ],
)
def test_old_trees_are_kept_only_while_their_rows_stay_in_training(
    tmp_path, before, after, is_kept
):
    first = Run(tmp_path, {"1.csv": people(500)}, **before)
    second = Run(tmp_path, {"1.csv": people(500), "2.csv": people(500, 1)}, first, **after)
    assert keeps_held_out(first.info, second.info) == is_kept
    assert not (is_kept and first.ids("train") & second.ids("eval"))


def test_a_lost_column_leaves_the_recipe_while_older_files_still_hold_it(tmp_path):
    frames = [people(300), *(people(300, seed).drop(columns="city") for seed in (1, 2))]
    first = Run(tmp_path, {"0.csv": frames[0]})
    second = Run(tmp_path, {"0.csv": frames[0], "1.csv": frames[1]}, first)
    third = Run(tmp_path, {"1.csv": frames[1], "2.csv": frames[2]}, second)
    assert "city" in first.info.recipe.columns
    assert lost_columns(second.info.files) == ["city"]
    assert never_trained_on(third.uri, second.info).all()
    unseen = second.frame("eval").id[never_trained_on(second.uri, first.info)]
    assert len(unseen)
    assert first.ids("train").isdisjoint(unseen)


@pytest.mark.parametrize("n_keys", [15, 80])
def test_a_price_for_each_key_is_no_rare_class(tmp_path, n_keys):
    product = np.arange(2000) % n_keys
    frame = people(2000).assign(product=product, y=product * 1.25)
    held_out = Run(tmp_path, frame, key=["product"]).frame("eval")
    assert 0.1 <= held_out["product"].nunique() / n_keys <= 0.4
