import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_boost.config.validation import ValidationSettings
from tfx_boost.contract.words import number_words
from tfx_boost.validation.columns import by_column
from tfx_boost.validation.drift import histograms, movement
from tfx_boost.validation.findings import Finding
from tfx_boost.validation.summaries import TableSummary
from tfx_boost.validation.usual import Usual
from tfx_boost.validation.verdict import without_minor_drift

STEPS = np.arange(101)


def columns(**values):
    summary = TableSummary()
    summary.add(pa.table(values))
    return by_column(summary.describe())


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        (STEPS, STEPS - 30, "its median fell from 50 to 20"),
        (STEPS - 50, 3 * (STEPS - 50), "widened from between -40 and 40 to between -120 and 120"),
        (1 * (STEPS > 80), 1 * (STEPS > 30), "the value 1 rose from 20% to 69% of its values"),
        (list("aabc"), list("abbb"), "'b' rose from 25% to 75% of its values"),
    ],
)
def test_a_note_says_what_moved_and_which_way(before, now, words):
    assert words in movement(columns(x=before)["x"], columns(x=now)["x"])


@given(
    st.sampled_from([st.integers(-(10**6), 10**6), st.floats(-1e9, 1e9), st.text(max_size=2)])
    .map(lambda values: st.lists(values, min_size=1, max_size=60))
    .flatmap(lambda lists: st.tuples(lists, lists))
)
def test_any_two_samples_get_a_sentence_and_bars_that_hold_all_values(samples):
    old, new = (columns(x=values)["x"] for values in samples)
    bars = histograms(old, new)
    assert movement(old, new)
    assert len(bars.names) == len(bars.before) == len(bars.now) <= 12
    assert [sum(bars.before), sum(bars.now)] == pytest.approx([1, 1], abs=0.01)


def test_only_the_few_drifts_that_matter_are_noted_and_none_in_an_unused_column():
    old, new = (columns(**dict.fromkeys("abcdefg", STEPS * 1.0 + shift)) for shift in (0, 70))
    usual = Usual(old, {}, (), (), ValidationSettings(), unused={"a"})
    findings = list(usual.drifted(usual.distances(new), new, "drift", "May"))
    broken = Finding(column="b", kind="unit_change", stops=True, where="", expected="", found="")
    effects = {"a": 9, "b": 8, "c": 0, "d": 1, "e": 3, "f": 2, "g": 4}
    kept = without_minor_drift([broken, *findings], effects)
    assert [it.column for it in kept] == ["b", "g", "e", "f"]
    assert kept[1].message == "Column 'g' has drifted in May: its median rose from 50 to 120."


def test_a_model_keeps_no_ids_and_checks_as_the_gate_does():
    ids = [f"person {n}" for n in range(2020)]
    old, new = (columns(x=np.tile(STEPS, 20) * unit, id=ids) for unit in (1.0, 100.0))
    usual = Usual(old, {}, (), (), ValidationSettings())
    stored = Usual.from_json(usual.to_json().encode())
    assert list(stored.normal["id"].counts) == [""]
    assert list(stored.changes(new, "May")) == list(usual.changes(new, "May")) != []
    assert stored.distances(new).keys() == {"x"}


@pytest.mark.parametrize(("before", "now"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_libsvm_rows_that_count_from_another_base_stop(before, now):
    values = np.arange(200.0) % 2
    old, new = (columns(f0=values * (1 - base), f1=values) for base in (before, now))
    found = Usual(old, {}, (), (), ValidationSettings()).changes(new, "the file")
    assert [it.column for it in found if it.stops] == ["f0"] * (before != now)


def test_true_and_false_as_digits_are_understood_by_a_model_and_stop_training():
    old, new = (columns(paid=words * 100) for words in (["true", "false"], ["1", "0"]))
    usual = Usual(old, {}, (), (), ValidationSettings())
    assert [it.kind for it in usual.changes(new, "the file")] == ["unseen_categories"]
    assert not list(usual.live_changes(new, "the file"))

    word_ids, codes = number_words([["True", "False"], ["a", "true"]], [[], []])
    assert [codes.get(2 * word_ids[it]) for it in ("1", "0.0")] == [0, 1]
    assert 2 * word_ids["1"] + 1 not in codes
