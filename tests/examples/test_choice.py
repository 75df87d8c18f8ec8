"""The rule that a table gets when the config names none."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.frames import Run, people
from tfx_boost.examples import staging


def infer(folder, frames, previous=None):
    return Run(folder, frames, previous, random=False)


def rule(run):
    recipe = run.info.recipe
    return "row" if recipe.method == "row" else (recipe.method, *recipe.columns)


def customers(n_rows=500, seed=0):
    rng = np.random.default_rng([seed, 1])
    born = np.datetime64("1950-01-01") + rng.integers(0, 18_000, n_rows)
    return people(n_rows, seed).drop(columns=["id", "day"]).assign(born=born)


def snapshots(n_months=4, n_rows=500, seed=0, changing=0.0):
    rng, base = np.random.default_rng(seed), customers(n_rows, seed)
    months = []
    for month in pd.date_range("2024-01-01", periods=n_months, freq="MS"):
        y = base.y.where(rng.random(n_rows) >= changing, rng.choice(["no", "yes"], n_rows))
        noise = {"calls": rng.poisson(3, n_rows), "income": base.income + rng.normal(0, 99, n_rows)}
        months.append(
            base.assign(customer=[f"c{n}" for n in base.index], month=month, y=y, **noise)
        )
    return pd.concat(months, ignore_index=True)


def stores(n_days=60, n_stores=60):
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=n_days)
    rows = pd.merge(pd.DataFrame({"store_id": range(n_stores)}), days.to_frame(name="day"), "cross")
    size = rng.lognormal(5, 1, n_stores).round()[rows.store_id]
    return rows.assign(size=size, kind=rows.store_id % 3, y=size * rng.gamma(30, 1, len(rows)))


@given(
    n_months=st.integers(2, 14),
    seed=st.integers(0, 99),
    changing=st.sampled_from([0, 0.15]),
    order=st.sampled_from(["month", "customer", "calls"]),
)
def test_a_repeated_customer_stays_on_one_side(tmp_path_factory, n_months, seed, changing, order):
    rows = snapshots(n_months, 200, seed, changing).sort_values(order, kind="stable")
    run = infer(tmp_path_factory.mktemp("snapshots"), rows)
    assert not set(run.frame("train").customer) & set(run.frame("eval").customer)
    assert run.info.recipe.refits


def test_the_customer_is_found_in_a_thin_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "batch_rows", lambda _: 2000)
    assert rule(infer(tmp_path, snapshots(4, 5000))) == ("key", "customer")


@pytest.mark.parametrize("name", ["customer_id", "email"])
def test_an_id_that_does_not_repeat_yet_keeps_later_snapshots_together(tmp_path, name):
    months = dict(iter(snapshots().rename(columns={"customer": name}).groupby("month")))
    frames = {f"{n}.csv": rows for n, rows in enumerate(months.values())}
    later = infer(tmp_path, frames, infer(tmp_path, {"0.csv": frames["0.csv"]}))
    assert rule(later) == ("key", name)


def test_snapshots_without_an_id_are_split_by_what_stays_the_same(tmp_path):
    rng = np.random.default_rng(1)
    base = pd.DataFrame(rng.integers(0, 6, (500, 6)), columns=list("abcdef"))
    base["y"] = rng.integers(0, 2, 500)
    months = [base.assign(month=f"2024-0{n}", calls=rng.poisson(9, 500)) for n in range(1, 5)]
    assert sorted(infer(tmp_path, pd.concat(months)).info.recipe.columns) == list("abcdef")
    undated = {f"{n}.csv": rows.drop(columns="month") for n, rows in enumerate(months)}
    assert sorted(infer(tmp_path, undated).info.recipe.columns) == list("abcdef")


def test_unsorted_hours_are_split_by_their_day(tmp_path):
    rng = np.random.default_rng(0)
    day, weather = rng.integers(0, 200, 2000), rng.normal(size=(200, 3)).round(2)
    rows = pd.DataFrame(weather[day], columns=list("abc")).assign(hour=rng.integers(0, 24, 2000))
    rows = rows.assign(date=np.datetime64("2024-01-01") + day, y=rows.a + rows.hour / 20)
    assert rule(infer(tmp_path, rows)) == ("time", "date")


DAYS = pd.Series(pd.date_range("2022-03-01", periods=500))
DATED = {
    "ascending": ({"at": DAYS}, ["at"]),
    "descending": ({"at": DAYS[::-1].to_numpy()}, ["at"]),
    "every day, shuffled": ({"at": DAYS.sample(frac=1, random_state=0).to_numpy()}, ["at"]),
    "seconds": ({"timestamp": DAYS.astype("int64") // 10**9 + 1}, ["timestamp"]),
    "digits": ({"d": DAYS.dt.strftime("%Y%m%d")}, ["d"]),
    "months": ({"period": DAYS.dt.strftime("%Y-%m")}, ["period"]),
    "parts": (
        {"year": DAYS.dt.year, "month": DAYS.dt.month, "day": DAYS.dt.day},
        ["year", "month", "day"],
    ),
    "weeks": ({"week": DAYS.index // 4}, ["week"]),
}


@pytest.mark.parametrize("form", DATED)
def test_rows_that_follow_a_time_are_split_by_it(tmp_path, form):
    columns, expected = DATED[form]
    run = infer(tmp_path, customers().assign(**columns))
    assert rule(run) == ("time", *expected)
    assert run.info.rows["eval"] == pytest.approx(100, abs=20)
    assert "latest are held out" in run.info.notes[-1]


@pytest.mark.parametrize("order", ["day", "store_id", "y"])
@pytest.mark.parametrize("n_days", [5, 90])
def test_stores_by_day_are_split_by_time(tmp_path, order, n_days):
    assert rule(infer(tmp_path, stores(n_days).sort_values(order))) == ("time", "day")


@pytest.mark.parametrize("order", ["age", "y", "city"])
def test_a_date_of_birth_is_no_time(tmp_path, order):
    assert rule(infer(tmp_path, customers(3000).sort_values(order))) == "row"


def test_a_postcode_that_tells_of_the_label_is_no_entity(tmp_path):
    rows = customers(3000).assign(postcode=lambda f: "P" + (f.index % 500).astype(str))
    level = np.random.default_rng(0).normal(size=500)[rows.index % 500]
    assert rule(infer(tmp_path, rows.assign(y=level + rows.age / 20))) == "row"


@pytest.mark.parametrize(
    ("rows", "remedy"), [(snapshots(), "{key: [customer]}"), (stores(), "{time: [day]}")]
)
def test_a_pinned_split_is_kept_and_its_owner_is_told(tmp_path, rows, remedy):
    first = Run(tmp_path, rows)
    assert not first.info.notes  # Its owner asked for it.
    second = infer(tmp_path, rows, first)
    assert second.info.recipe == first.info.recipe
    assert "unsound" in second.info.notes[-1]
    assert remedy in second.info.notes[-1]


def test_an_inferred_time_is_kept_when_a_later_export_has_another_order(tmp_path):
    rows = customers().assign(at=DAYS + pd.to_timedelta(np.arange(500) ** 2, "m"))
    shuffled = rows.sample(frac=1, random_state=0)
    assert rule(infer(tmp_path, shuffled)) == "row"
    assert rule(infer(tmp_path, shuffled, infer(tmp_path, rows))) == ("time", "at")
