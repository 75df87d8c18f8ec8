import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.spatial.distance import jensenshannon
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies, AnomalyInfo

from tests.support.gate import Gate, month, some, with_april
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.examples.reading import labelled, read_info, read_split
from tfx_boost.validation.gate import validate
from tfx_boost.validation.schema import write_schema
from tfx_boost.validation.statistics import write_statistics

BROKEN = [
    ("miles", "lost_column", lambda f: f.drop(columns="miles")),
    ("miles", "changed_type", lambda f: some(f, "miles", 0.3, "far")),
    ("at", "changed_type", lambda f: f.assign(at=19700)),
    ("miles", "missing_values", lambda f: some(f, "miles", 0.4, None)),
    ("carrier", "missing_values", lambda f: f.assign(carrier=None).head(25)),
    ("miles", "placeholder", lambda f: some(f, "miles", 0.4, -999)),
    ("celsius", "placeholder", lambda f: f.assign(celsius=0)),
    ("delay", "unit_change", lambda f: f.assign(delay=f.delay * 60)),
    ("miles", "unit_change", lambda f: f.assign(miles=f.miles / 1000).head(40)),
    ("miles", "unit_change", lambda f: f.assign(miles=f.miles * 1.609)),
    ("celsius", "unit_change", lambda f: f.assign(celsius=f.celsius * 1.8 + 32)),
    ("gain", "unit_change", lambda f: f.assign(gain=f.gain * 100)),
    ("carrier", "unseen_categories", lambda f: some(f, "carrier", 0.5, "aa")),
    ("plane", "unseen_categories", lambda f: f.assign(plane=f.plane.str.lower())),
    ("y", "unlabelled", lambda f: some(f, "y", 0.5, None)),
    ("y", "placeholder", lambda f: f.assign(y="early")),
]


@pytest.mark.parametrize("before", ["spring", "dated_spring"])
@pytest.mark.parametrize(("column", "kind", "damage"), BROKEN)
def test_a_broken_span_stops_the_run_however_large_the_window(
    tmp_path, request, before, column, kind, damage
):
    gate = with_april(tmp_path, request.getfixturevalue(before), damage(month(4)))
    assert gate.stops == {(column, kind)}
    assert all(part in gate.verdict.reason for part in (repr(column), "4.csv", "expected", "found"))


ORDINARY = [
    (None, lambda f: f),
    (None, lambda f: month(12)),
    (None, lambda f: f.assign(at=45400)),
    (("rain", "drift"), lambda f: f.assign(rain=0)),
    (None, lambda f: f.head(3).assign(y=["late", None, "early"])),
    (("miles", "drift"), lambda f: f.assign(miles=f.miles * 2)),
    (None, lambda f: some(f.head(15), "miles", 0.25, None)),
    (("celsius", "drift"), lambda f: f.assign(celsius=f.celsius + 12)),
    (None, lambda f: f.assign(delay=(f.delay + 8) * 2 - 8)),
    (("carrier", "unseen_categories"), lambda f: some(f, "carrier", 0.05, "WN")),
    (("carrier", "drift"), lambda f: some(f, "carrier", 0.6, "AA")),
    (("miles", "missing_values"), lambda f: some(f, "miles", 0.08, None)),
    (("miles", "widened"), lambda f: f.assign(miles=f.miles + 0.5)),
    (("extra", "new_column"), lambda f: f.assign(extra=1)),
]


@pytest.mark.parametrize(("reported", "change"), ORDINARY)
def test_ordinary_life_is_reported_and_passes(tmp_path, spring, reported, change):
    gate = with_april(tmp_path, spring, change(month(4)))
    assert gate.stops == set()
    assert reported is None or reported in gate.found


def seasons(numbers):
    """Months in which a code steps on, and the weather warms by as much as a change of unit."""
    frames = {}
    for n in numbers:
        code = np.where(np.arange(600) < 400, n // 3 + 1, (n + 1) // 3 + 1)
        frames[f"{n}.csv"] = month(n, 600).assign(
            season=code, celsius=lambda f, n=n: f.celsius * 1.1**n
        )
    return frames


def test_the_next_step_of_a_code_and_the_seasons_pass_a_split_by_time(tmp_path):
    gate = Gate(tmp_path, seasons(range(1, 5)), random=False)
    for last in range(5, 11):
        gate = Gate(tmp_path, seasons(range(1, last + 1)), gate)
        assert gate.stops == set()
    frames = seasons(range(1, 12))
    frames["11.csv"].celsius += 273.15
    assert Gate(tmp_path, frames, gate).stops == {("celsius", "unit_change")}


def test_later_rows_of_a_rewritten_file_are_checked_on_their_own(tmp_path):
    known = pd.concat([month(n) for n in (1, 2, 3)])
    first = Gate(tmp_path, known.sort_values("at"), random=False)
    added = month(4, 200).assign(miles=lambda f: f.miles * 1000)
    second = Gate(tmp_path, pd.concat([added, known]), first)
    assert second.stops == {("miles", "unit_change")}


def test_a_leak_that_arrives_in_a_span_stops_the_run(tmp_path, spring):
    april = month(4).sort_values("y")
    gate = with_april(tmp_path, spring, april.assign(celsius=np.sort(april.celsius)))
    assert gate.stops == {("celsius", "leak")}
    assert "4.csv" in gate.verdict.reason


def test_values_that_only_one_outcome_has_in_a_new_span_are_a_leak(tmp_path, spring):
    april = month(4)
    april.loc[(april.y == "late") & (april.index % 10 < 7), "celsius"] = 15.05
    april = april.drop(april.index[(april.y == "late") & (april.index > 1500)])
    assert with_april(tmp_path, spring, april).stops == {("celsius", "leak")}


def test_a_date_that_gives_the_label_away_is_a_leak(tmp_path):
    rows = month(1)
    days = np.random.default_rng(0).integers(0, 300, len(rows)) + 300 * (rows.y == "late")
    seen = np.datetime64("2020-01-01T00") + days.to_numpy() * 24 + rows.index.to_numpy() % 24
    assert Gate(tmp_path, rows.assign(seen=seen)).stops == {("seen", "leak")}


def test_labels_that_collapse_in_the_last_days_stop_the_run(tmp_path):
    rows = month(1).assign(y=lambda f: f.miles.sample(frac=1, random_state=0).to_numpy())
    rows = rows.sort_values("at")
    assert Gate(tmp_path, rows, random=False).stops == set()
    rows.loc[rows.day_count >= rows.day_count.max() - 1, "y"] /= 5
    assert Gate(tmp_path, rows, random=False).stops == {("y", "unsettled_label")}


def test_a_few_zeros_in_place_of_labels_stop_the_run(tmp_path):
    def priced(number):
        return month(number).assign(y=lambda f: f.miles.to_numpy()[::-1])

    first = Gate(tmp_path, {"1.csv": priced(1)})
    second = Gate(tmp_path, {"1.csv": priced(1), "2.csv": some(priced(2), "y", 0.12, 0)}, first)
    assert second.stops == {("y", "placeholder")}


def test_a_random_split_shows_no_skew(spring):
    assert spring.found == set()
    assert spring.verdict.skew.keys() >= {"delay", "carrier"}


def test_a_stop_gives_example_values_and_is_written_for_tfx(tmp_path, spring):
    gate = with_april(tmp_path, spring, some(month(4), "carrier", 0.5, "aa"))
    assert "'aa'" in gate.verdict.reason
    anomalies = Anomalies.FromString(
        (gate.uri / "anomalies/Split-train/SchemaDiff.pb").read_bytes()
    )
    assert anomalies.anomaly_info["carrier"].severity == AnomalyInfo.ERROR


@pytest.mark.parametrize(("column", "kind", "damage"), [BROKEN[i] for i in (0, 1, 3, 7, 12)])
def test_an_accepted_change_is_the_new_normal(tmp_path, spring, column, kind, damage):
    accepted = with_april(tmp_path, spring, damage(month(4)), accepted=[(column, kind)])
    assert accepted.stops == set()
    assert any(f.message.endswith("This was accepted.") for f in accepted.verdict.findings)
    frames = {f"{n}.csv": month(n) if n < 4 else damage(month(n)) for n in range(1, 6)}
    assert Gate(tmp_path, frames, accepted).stops == set()


def test_rows_added_to_a_file_are_checked_on_their_own(tmp_path):
    first = Gate(tmp_path, month(1))
    added = month(2, 100).assign(miles=lambda f: f.miles * 1000)
    assert Gate(tmp_path, pd.concat([month(1), added]), first).stops == {("miles", "unit_change")}


def test_evaluation_files_are_checked_against_the_training_rows(tmp_path):
    gate = Gate(tmp_path, month(1), evaluation=month(2).assign(y=lambda f: f.y + "."))
    assert gate.stops == {("y", "unseen_categories")}
    assert "data.label_map" in gate.verdict.reason


def test_row_numbers_may_start_again_in_the_evaluation_file(tmp_path):
    frames = [month(1, n_rows).assign(row=range(n_rows)) for n_rows in (2000, 200)]
    assert Gate(tmp_path, frames[0], evaluation=frames[1]).stops == set()


def test_later_months_are_no_change_of_unit(tmp_path):
    first = Gate(tmp_path, pd.concat([month(n, 200) for n in (1, 1, 2)])[["month", "miles", "y"]])
    later = pd.concat([month(n, 200) for n in range(7, 13)])[["month", "miles", "y"]]
    assert Gate(tmp_path, {"later.csv": later}, first).stops == set()


def test_drift_has_the_value_of_its_definition_and_can_be_made_to_stop(tmp_path, spring):
    april = some(month(4), "carrier", 0.6, "AA").assign(celsius=lambda f: f.celsius + 6)
    gate = with_april(tmp_path, spring, april, max_drift=0.15, ignore=["month", "day_count"])
    assert gate.stops >= {("carrier", "drift"), ("celsius", "drift")}
    assert ("month", "drift") in gate.found - gate.stops
    assert "'AA' rose from 26% to 70%" in gate.verdict.reason

    before = spring.frame("train")
    shares = [frame.carrier.value_counts(normalize=True) for frame in (before, april)]
    assert gate.verdict.drift["carrier"].value == pytest.approx((shares[0] - shares[1]).abs().max())
    counts = [np.histogram(frame.celsius, 20, (-5, 45))[0] for frame in (before, april)]
    expected = jensenshannon(*counts, base=2) ** 2
    assert gate.verdict.drift["celsius"].value == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("stores", "stops"),
    [
        ([15, 25, 35, 45], {("store", "unseen_categories")}),
        ([10, 20, 7000, 8000, 9000, 7000, 8000, 9000], set()),
    ],
)
def test_whole_numbers_declared_as_categories_are_checked_as_such(tmp_path, stores, stops):
    def frame(number, stores):
        return month(number, 400)[["month", "miles", "y"]].assign(store=np.resize(stores, 400))

    categories = ["store", "month"]
    frames = {f"{n}.csv": frame(n, [10, 20, 30, 40] * 5 + [7000, 8000, 9000]) for n in (1, 2)}
    first = Gate(tmp_path, frames, categories=categories)
    assert first.found == set()
    later = Gate(tmp_path, frames | {"3.csv": frame(3, stores)}, first, categories=categories)
    assert later.stops == stops


def test_stock_examples_lose_their_unlabelled_rows_and_too_many_stop_the_run(tmp_path):
    for split in ("train", "eval"):
        (tmp_path / f"stock/Split-{split}").mkdir(parents=True)
        path = tmp_path / f"stock/Split-{split}/data_tfrecord-00000-of-00001.gz"
        with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
            for row in range(30):
                example = tf.train.Example()
                example.features.feature["x"].float_list.value.append(row / 7)
                example.features.feature["y"].int64_list.value.extend([row % 2] * (row % 3 > 0))
                writer.write(example.SerializeToString())
    uris = [tmp_path / name for name in ("stock", "statistics", "schema", "anomalies")]
    examples = labelled(uris[0], "y")
    info = read_info(examples)
    assert (info.rows, info.unlabelled) == ({"train": 20, "eval": 20}, 20)
    assert next(read_split(examples, "eval"))["y"].to_pylist() == [1, 0, 0, 1] * 5

    write_statistics(*uris[:2])
    write_schema(*uris[1:3], ValidationSettings())
    assert "33.3% (20 rows)" in validate(*uris, ValidationSettings(), label="y").reason
    assert not validate(*uris, ValidationSettings(max_unlabelled=0.4), label="y").stop


@pytest.mark.parametrize(
    ("before", "after"),
    [(["true", "false"], ["TRUE", "FALSE"]), (["a b", "c"], ["a\N{NO-BREAK SPACE}b", "c"])],
)
def test_spellings_that_the_model_takes_for_one_are_no_new_categories(tmp_path, before, after):
    def frame(number, words):
        return month(number, 300)[["miles", "y"]].assign(member=np.resize(words, 300))

    first = Gate(tmp_path, frame(1, before))
    assert Gate(tmp_path, {"2.csv": frame(2, after)}, first).found == set()


@pytest.mark.parametrize(
    ("positives", "labels", "stops"),
    [(0.3, [0], True), (0.3, [1], True), (0.3, [0, 1], False), (0.01, [0], False)],
)
def test_one_label_in_all_new_rows_stops_unless_chance_explains_it(
    tmp_path, positives, labels, stops
):
    first = Gate(tmp_path, some(month(1, 500)[["miles"]].assign(y=0), "y", positives, 1))
    frames = {f"{y}.csv": month(2 + y, 500)[["miles"]].assign(y=y) for y in labels}
    assert Gate(tmp_path, frames, first).stops == ({("y", "placeholder")} if stops else set())
