import numpy as np
import pyarrow as pa
import pytest

from tests.support.models import as_table, plan_of
from tests.support.shards import InMemory
from tfx_boost.config.features import FeatureSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.transform import profile
from tfx_boost.transform.plan import Targets
from tfx_boost.transform.planning import plan_features, unused_columns
from tfx_boost.transform.warm_start import extend_plan

N = 2000
rng = np.random.default_rng(0)
X = rng.normal(size=N)
COIN = rng.integers(0, 2, N)


@pytest.mark.parametrize(
    ("label", "objective", "classes"),
    [
        (np.where(COIN, "yes", "no"), "logistic", ["no", "yes"]),
        (COIN * 7 + 3, "logistic", [3, 10]),
        (COIN * 0.1, "logistic", [0.0, 0.1]),
        (np.arange(N) % 3, "softmax", [0, 1, 2]),
        (rng.poisson(0.12, N), "poisson", []),
        (rng.poisson(3, N), "poisson", []),
        (rng.geometric(0.5, N), "poisson", []),
        (rng.negative_binomial(0.7, 0.15, N), "poisson", []),
        (rng.poisson(4, N) * COIN, "poisson", []),
        (rng.choice(3, N, p=[0.44, 0.2, 0.36]), "softmax", [0, 1, 2]),
        (rng.choice(3, N, p=[0.7, 0.2, 0.1]), "softmax", [0, 1, 2]),
        (1 + rng.choice(4, N, p=[0.3, 0.6, 0.09, 0.01]), "softmax", [1, 2, 3, 4]),
        (np.arange(N) % 50, "squared", []),
        (np.arange(N) % 3 / 2, "squared", []),
    ],
)
def test_objective_follows_from_the_label(label, objective, classes):
    plan = plan_of(as_table({"x": X, "y": label}))
    assert (plan.objective, plan.classes) == (objective, classes)


def test_counts_that_were_pinned_as_classes_stay_so_and_the_owner_is_told():
    first = plan_of(as_table({"x": X, "y": COIN}))
    later = plan_of(as_table({"x": X, "y": rng.poisson(0.5, N)}), previous=first)
    assert later.objective == "softmax"
    assert "objective is unsound" in later.notes[0]


def test_a_few_more_distinct_numbers_do_not_change_the_kind_of_model():
    first = plan_of(as_table({"x": X, "y": np.arange(N) % 20}))
    assert (
        plan_of(as_table({"x": X, "y": np.arange(N) % 21}), previous=first).objective == "softmax"
    )


@pytest.mark.parametrize(
    ("label", "settings", "message"),
    [
        (["a"] * N, {}, "is 'a' in every training row"),
        ([f"a{i}" for i in range(N)], {}, "too many classes"),
        (np.arange(N) % 3, {"objective": "logistic"}, "3 distinct values"),
        (np.where(COIN, "a", "b"), {"objective": "squared"}, "needs numbers"),
        (COIN, {"objective": "lambdarank"}, "needs `group`"),
        (COIN, {"weight": "X"}, "Did you mean 'x'"),
        (COIN, {"features": {"exclude": ["xx"]}}, "Did you mean 'x'"),
        (COIN, {"features": {"columns": [{"numeric": "y"}]}}, "is the label"),
        (COIN, {"features": {"columns": [{"categorical": "x"}]}}, "holds fractions"),
        (COIN, {"features": {"columns": [{"date_parts": "x"}]}}, "its type is float"),
        (COIN, {"features": {"exclude": ["x"]}}, "No column is left"),
    ],
)
def test_refusals_name_their_cause(label, settings, message):
    with pytest.raises((ConfigError, DataError), match=message):
        plan_of(as_table({"x": X, "y": label}), **settings)


def test_targets_row_ids_and_empty_columns_are_not_features():
    table = as_table(
        {
            "x": X,
            "row": np.arange(N),
            "EventId": rng.permutation(10**6)[:N],
            "code": [f"c-{i}" for i in range(N)],
            "salary": rng.permutation(10**6)[:N],
            "empty": pa.nulls(N, pa.float32()),
            **{name: rng.random(N) + 1 for name in ("w", "years")},
            "query": np.arange(N) // 10,
            "y": rng.poisson(1, N),
        }
    )
    plan = plan_of(table, weight="w", exposure="years", group="query")
    assert (list(plan.inputs), plan.objective) == (["x", "salary"], "poisson")
    assert list(plan.left_out) == ["row", "EventId", "code", "empty"]
    assert all(any(repr(name) in note for note in plan.notes) for name in plan.left_out)
    unused = unused_columns(table.column_names, plan.targets, plan.settings, plan)
    assert unused == set(plan.left_out)
    assert "row" in plan_of(table, {"columns": [{"numeric": "row"}]}).inputs


def test_a_short_run_of_years_is_no_row_id():
    assert "year" in plan_of(as_table({"year": np.arange(1950, 2020), "y": X[:70]})).inputs


def test_an_excluded_column_may_leave_the_data_later():
    settings = {"exclude": ["old"]}
    first = plan_of(as_table({"x": X, "old": X, "y": COIN}), settings)
    assert plan_of(as_table({"x": X, "y": COIN}), settings, previous=first).inputs == {"x": "float"}


def test_profile_counts_exactly_and_samples_the_whole_stream(monkeypatch):
    monkeypatch.setattr(profile, "SAMPLE_CELLS", 2000)
    words = rng.choice(list("abcd"), 50_000, p=[0.1, 0.4, 0.3, 0.2])
    table = pa.table({"word": words, "place": np.arange(50_000)})
    found = profile.profile_rows(InMemory(table, 999), ["word", "place"], ["word"])
    assert found.counts["word"]["counts"].to_pylist() == [(words == w).sum() for w in "bcda"]
    assert len(found.sample) == 1000
    assert np.mean(found.sample["place"].to_numpy()) == pytest.approx(25_000, rel=0.06)


def test_warm_start_keeps_codes_and_classes_and_appends_new_categories():
    old = plan_of(as_table({"c": ["A"] * 30 + ["B"] * 6, "y": list("pqr") * 12}))
    new = plan_of(as_table({"c": ["B"] * 30 + ["C"] * 6, "y": list("pq") * 18}))
    plan = extend_plan(old, new)
    assert plan.extends_serving
    assert plan.columns[0].vocabulary == ["A", "B", "C"]
    assert (plan.objective, plan.classes) == ("softmax", ["p", "q", "r"])

    backwards = extend_plan(new, old)
    assert not backwards.extends_serving
    assert "the class 'r' is new" in backwards.notes[-1]


def test_a_column_that_the_newest_file_lacks_is_no_input():
    table, types = (
        as_table({"x": X, "z": -X, "y": COIN}),
        {"x": "float", "z": "float", "y": "integer"},
    )
    arguments = (InMemory(table), types, lambda _: [], Targets(label="y"))
    first = plan_features(*arguments, FeatureSettings())
    plan = plan_features(*arguments, FeatureSettings(), first, lost=["z"])
    assert (list(first.inputs), list(plan.inputs)) == (["x", "z"], ["x"])
    assert "'z' is left out" in plan.notes[0]


def test_a_warm_start_gives_way_to_a_changed_split():
    plan = plan_of(as_table({"x": X, "y": COIN}))
    fresh = extend_plan(plan, plan, same_split=False)
    assert not fresh.extends_serving
    assert "the split changed" in fresh.notes[-1]


def test_classes_that_look_alike_are_pointed_out():
    plan = plan_of(as_table({"x": X, "y": np.resize(["spam", "ham", "Spam"], N)}))
    assert plan.notes[0].startswith("'Spam' and 'spam' are taken as two classes.")
