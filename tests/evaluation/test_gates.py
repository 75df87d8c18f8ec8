from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.analysis.models import INPUTS, make_model, make_table, pieces, task_case, true_margin
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.evaluator import evaluate

TABLE = make_table()


def judge(
    model,
    table=TABLE,
    *,
    serving=None,
    best=None,
    settings=None,
    unseen=None,
    accept=False,
    **options,
):
    if accept:
        refused = judge(model, table, serving=serving, best=best, settings=settings, **options)
        options["waived_gates"] = {check.kind for check in refused.checks}
    baselines = {
        name: EarlierModel(it, unseen)
        for name, it in {"serving": serving, "best": best}.items()
        if it
    }
    return evaluate(
        model, baselines, pieces(table), EvaluationSettings(**settings or {}), **options
    )


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


@pytest.mark.parametrize("accept", [False, True])
@pytest.mark.parametrize("skill", [0.0, -0.3])
def test_a_model_no_better_than_a_constant_is_refused_even_if_accepted(skill, accept):
    result = judge(make_model(skill=skill), accept=accept)
    assert not result.blessed
    assert not result.clearly_better
    assert result.reason.startswith("The model does not beat a constant prediction")


def test_waiving_the_interface_does_not_waive_the_comparison():
    options = {"interface_changes": ["'x' is a new input"], "waived_gates": {"interface"}}
    result = judge(make_model(skill=0.3), serving=make_model(), **options)
    assert [it.kind for it in result.checks if it.status == "failed"] == ["worse_than_serving"]


def test_a_model_that_is_ahead_of_the_constant_by_luck_is_refused():
    rng, model = np.random.default_rng(0), make_model(skill=0.01)
    results = [
        judge(model, with_column(TABLE[:500], "y", rng.choice(["no", "yes"], 500)))
        for _ in range(40)
    ]
    ahead = [it.comparisons[0].differences["log_loss"].change.value < 0 for it in results]
    assert sum(ahead) > 10
    assert sum(it.blessed for it in results) <= 2


def test_a_good_model_is_usually_blessed_on_a_few_dozen_rows():
    assert sum(judge(make_model(), make_table(40, seed)).blessed for seed in range(40)) >= 36


def test_a_class_weighted_model_is_judged_on_its_ranking():
    model = make_model()
    shifted = replace(model, ensemble=replace(model.ensemble, base_margin=np.array([3.0])))
    assert not judge(shifted).blessed
    result = judge(shifted, class_weighted=True)
    assert (result.blessed, result.metric) == (True, "auc")


def test_a_worse_model_is_refused_until_it_is_accepted():
    worse, serving = make_model(skill=0.4), make_model()
    refused, accepted = (judge(worse, serving=serving, accept=it) for it in (False, True))
    assert not refused.blessed
    assert "worse than the serving model, beyond sampling noise" in refused.reason
    assert "tfx-boost accept" in refused.reason
    assert accepted.blessed
    assert accepted.clearly_better  # Or the old best would refuse the next run all over again.
    assert judge(worse, serving=serving, settings={"tolerance": 0.2}).blessed


def test_a_model_whose_input_is_lost_is_compared_without_it():
    result = judge(make_model(skill=0.3), serving=make_model(**LOST_INPUT))
    assert result.comparisons[1].rows == len(TABLE)


def test_a_refit_must_do_as_well_as_the_model_that_was_measured():
    assert judge(make_model(skill=0.7), refit=make_model()).blessed
    broken = judge(make_model(), refit=make_model(skill=0.1))
    assert not broken.blessed
    assert broken.reason.startswith("The refit on all rows is worse")


def test_copies_of_a_row_do_not_narrow_the_interval():
    once = with_column(TABLE[:300], "noise", np.arange(300.0))
    copies = pa.concat_tables([once] * 4)
    pooled = judge(make_model(), copies, units=lambda rows: rows["noise"].to_numpy().astype(int))
    expected = judge(make_model(), once).scores["log_loss"]
    assert pooled.scores["log_loss"].low == pytest.approx(expected.low)


def test_a_nearly_perfect_model_is_not_refused_for_being_less_sure():
    table = with_column(TABLE, "y", np.where(true_margin(TABLE) > 0, "yes", "no"))
    model, serving = make_model(skill=36), make_model(skill=40)
    assert judge(model, table, serving=serving).blessed
    assert not judge(model, table, serving=serving, settings={"tolerance": 0}).blessed


def test_a_level_model_is_blessed_but_only_a_better_one_becomes_the_best():
    level = judge(make_model(skill=0.97), serving=make_model())
    assert (level.blessed, level.clearly_better) == (True, False)
    same = judge(make_model(), serving=make_model())
    assert (same.blessed, same.clearly_better) == (True, False)
    better = judge(make_model(), serving=make_model(skill=0.4))
    assert (better.blessed, better.clearly_better) == (True, True)


def test_models_of_equal_quality_are_rarely_refused():
    high, low = make_model("squared", skill=1.1), make_model("squared", skill=0.9)
    tables = (make_table(300, seed, "squared") for seed in range(80))
    assert (
        sum(not judge(high, it, serving=low, settings={"slices": []}).blessed for it in tables) <= 5
    )


def test_small_losses_cannot_add_up():
    table = make_table(600, objective="squared")
    best = serving = make_model("squared")
    rng = np.random.default_rng(0)
    for _ in range(30):  # Each step adds a little error, where the last model had none.
        model = _with_more_noise(serving, rng)
        result = judge(model, table, serving=serving, best=best)
        if judge(model, table, serving=serving).blessed and not result.blessed:
            break
        serving = model if result.blessed else serving
    assert "worse than the last clearly better model" in result.reason


def _with_more_noise(model, rng):
    phase = rng.uniform(1, 99)

    def transform(table):
        features = model.transform(table)
        features[:, 0] += 0.15 * np.sin(phase * (features[:, 3] - 2**40))
        return features

    return replace(model, transform=transform)


def test_each_model_scores_through_its_own_vocabulary_and_class_order():
    serving = make_model(cities=["Oslo", "Kyiv", "Lima"], classes=("yes", "no"), skill=-1)
    differences = judge(make_model(), serving=serving).comparisons[1].differences
    assert [it.change.value for it in differences.values()] == pytest.approx([0] * len(differences))


def test_a_new_class_does_not_hide_a_loss_on_the_old_ones():
    table = make_table(objective="softmax", classes=[*"abcd"])
    serving = make_model("softmax", classes=[*"abc"])
    assert judge(make_model("softmax", classes=[*"abcd"]), table, serving=serving).blessed
    result = judge(make_model("softmax", classes=[*"abcd"], skill=0.3), table, serving=serving)
    assert "worse than the serving model" in result.reason
    assert result.comparisons[1].rows == np.sum(table["y"].to_numpy() != "d")


LOST_INPUT = {"inputs": {"z": "float"} | {name: INPUTS[name] for name in ("gap", "city", "noise")}}


@pytest.mark.parametrize(
    ("serving", "why"),
    [
        ({"label": "churn"}, "the label changed from 'churn' to 'y'"),
        ({"objective": "squared"}, "the objective changed"),
        ({"classes": ("cat", "dog")}, "classes changed"),
        ({"inputs": INPUTS | {"x": "text"}}, "input 'x' is no longer of type text"),
    ],
)
def test_models_that_are_not_comparable_need_acceptance(serving, why):
    refused = judge(make_model(), serving=make_model(**serving))
    assert not refused.blessed
    assert "not comparable" in refused.reason
    assert why in refused.reason
    accepted = judge(make_model(), serving=make_model(**serving), accept=True)
    assert (accepted.blessed, accepted.clearly_better) == (True, True)


def test_another_quantile_is_not_comparable():
    def at(quantile):
        model = make_model("quantile")
        return replace(
            model, ensemble=replace(model.ensemble, loss_parameters={"quantile": quantile})
        )

    result = judge(at(0.5), make_table(objective="quantile"), serving=at(0.9))
    assert "the quantile changed from 0.9 to 0.5" in result.reason


def test_a_best_model_that_can_no_longer_score_is_replaced():
    result = judge(make_model(), serving=make_model(), best=make_model(**LOST_INPUT))
    assert (result.blessed, result.clearly_better) == (True, True)


def test_rows_that_the_baseline_trained_on_are_left_out_of_the_comparison():
    honest = make_model()

    def remembering(table):
        features = honest.transform(table)
        answer = np.where(table["y"].to_numpy() == "yes", 9, -9)
        features[:, 0] = np.where(table["years"].to_numpy() < 1, answer, features[:, 0])
        return features

    serving, unseen = replace(honest, transform=remembering), TABLE["years"].to_numpy() >= 1
    assert not judge(honest, serving=serving).blessed
    result = judge(honest, serving=serving, unseen=unseen)
    assert result.blessed
    assert result.comparisons[1].rows == unseen.sum()
    nothing_new = judge(honest, serving=serving, unseen=unseen & False)
    assert "not comparable" in nothing_new.reason


@pytest.mark.parametrize("accept", [False, True])
def test_an_absolute_gate_gives_its_figures_and_is_never_waived(accept):
    passed = judge(make_model(), settings={"gates": [{"metric": "auc", "min": 0.7}]})
    assert passed.blessed
    failed = judge(
        make_model(), settings={"gates": [{"metric": "auc", "min": 0.95}]}, accept=accept
    )
    auc = passed.metrics["auc"]
    assert failed.reason == f"auc is {auc:.4f}, below the minimum of 0.95, on 4,000 eval rows."


def test_a_slice_gate_names_the_slice_and_ignores_small_ones():
    in_pune = TABLE["city"].to_numpy() == "Pune"
    label = TABLE["y"].to_numpy()
    table = with_column(TABLE, "y", np.where(in_pune, np.roll(label, 1), label))

    def gated(min_rows):
        gate = {"metric": "auc", "min": 0.7, "slice": "city", "min_rows": min_rows}
        return judge(make_model(), table, settings={"gates": [gate]})

    assert gated(100).reason.endswith(f"on the {in_pune.sum()} rows where city is Pune.")
    assert gated(500).blessed
    assert gated(9000).checks[-1].message == "auc was not checked by city: no slice has 9,000 rows."


def test_a_slice_gate_against_the_serving_model_finds_a_loss_that_the_total_hides():
    settings = {"gates": [{"metric": "log_loss", "max_regression": 0.02, "slice": "city"}]}
    good = make_model()

    def blind_in(city):
        def transform(table):
            features = good.transform(table)
            features[table["city"].to_numpy() == city, 0] = 0.1
            return features

        return replace(good, transform=transform)

    model, serving = blind_in("Oslo"), blind_in("Lima")
    assert judge(model, serving=serving).blessed
    result = judge(model, serving=serving, settings=settings)
    assert [it.slice_key for it in result.checks if it.status == "failed"] == [{"city": "Oslo"}]
    assert judge(model, serving=serving, settings=settings, accept=True).blessed
    assert judge(model, settings=settings).checks[-1].status == "skipped"


def test_a_gate_on_a_metric_that_is_not_defined_fails():
    model, table = task_case("squared")
    result = judge(model, table, settings={"gates": [{"metric": "msle", "max": 1}]})
    assert result.reason == "msle is not defined on 2,000 eval rows."


def test_a_few_rows_of_an_unknown_class_are_counted_and_many_are_refused():
    def with_unknown(n_rows):
        return with_column(TABLE, "y", ["yes."] * n_rows + TABLE["y"].to_pylist()[n_rows:])

    few = judge(make_model(), with_unknown(3), serving=make_model())
    assert (few.blessed, few.rows) == (True, 3997)
    assert "3 eval rows" in few.notes[0]
    for n_rows in (1000, 4000):
        assert (
            "no training row has, such as 'yes.'"
            in judge(make_model(), with_unknown(n_rows)).reason
        )


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("model", "table", "reason"),
    [
        (make_model(), TABLE[:1], "cannot be judged"),
        (
            make_model(weight="weight"),
            with_column(TABLE, "weight", np.zeros(4000)),
            "weight of zero",
        ),
        (make_model("poisson", skill=900), make_table(objective="poisson"), "not a finite number"),
    ],
)
def test_there_is_always_a_verdict(model, table, reason):
    result = judge(model, table)
    assert not result.blessed
    assert reason in result.reason
