from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as peer

from tests.analysis.models import make_model, make_table
from tests.evaluation.test_gates import TABLE, judge
from tfx_boost.config.decision import DecisionSettings
from tfx_boost.errors import ConfigError
from tfx_boost.evaluation.positive_class import check_decision, named_class, usual_class
from tfx_boost.report import ReportContent, write_report

LABELS = TABLE["y"].to_numpy()


def predictions(model, table=TABLE):
    return model.outputs(model.margins(table))


@pytest.mark.parametrize(
    ("classes", "totals", "expected"),
    [
        (["Churned", "Stayed"], [26, 74], "Churned"),
        (["<=50K", ">50K"], [76, 24], ">50K"),
        (["No", "Yes"], [1, 9], "Yes"),
        (["TRUE", "false"], [9, 1], "TRUE"),
        ([0, 1], [1, 9], 1),
        ([1.0, 2.0], [9, 1], 1.0),
        (["N", "Y"], [1, 9], "Y"),
        (["x", "y"], [1, 9], "x"),
        (["a", "b"], [5, 5], "b"),
    ],
)
def test_the_usual_positive_class_says_yes_or_is_the_rarer(classes, totals, expected):
    assert usual_class(classes, lambda: totals) == expected


@pytest.mark.parametrize(
    ("given", "classes", "expected"),
    [(True, ["False", "True"], "True"), (1.0, [0, 1], 1), (0, [0.0, 1.0], 0), ("a", "Aa", "a")],
)
def test_the_positive_class_is_found_however_yaml_typed_it(given, classes, expected):
    name = DecisionSettings(positive=given).positive
    assert named_class(name, make_model(classes=classes).card) == expected


@pytest.mark.parametrize(
    ("decision", "model", "message"),
    [
        ({"positive": "yess"}, make_model(), "no class of the label 'y'. Did you mean 'yes'"),
        ({"min_recall": 0.8}, make_model("softmax", classes="abc"), "min_recall .* has 3 classes"),
        ({"positive": 1}, make_model("squared"), "is taken as a number"),
    ],
)
def test_settings_that_do_not_fit_the_label_are_refused(decision, model, message):
    with pytest.raises(ConfigError, match=message):
        check_decision(DecisionSettings(**decision), model.card)


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_metrics_are_of_the_served_prediction_of_the_positive_class(positive):
    model = make_model(positive=positive, threshold=0.3, weight="weight")
    result, served = judge(model, settings={"slices": ["city"]}), predictions(model)
    truth, decided = positive == LABELS, served["prediction"] == positive
    p, weight = served["probabilities"][:, int(positive == "yes")], TABLE["weight"].to_numpy()
    assert (decided == (p > 0.3)).all()
    for name, function, output in [
        ("recall", peer.recall_score, decided),
        ("precision", peer.precision_score, decided),
        ("pr_auc", peer.average_precision_score, p),
        ("log_loss", peer.log_loss, p),
    ]:
        assert result.metrics[name] == pytest.approx(function(truth, output, sample_weight=weight))
    matrix = peer.confusion_matrix(LABELS, served["prediction"], sample_weight=weight)
    np.testing.assert_allclose(result.confusion, matrix, rtol=1e-4)
    in_lima = weight * (TABLE["city"].to_numpy() == "Lima")
    assert result.slices[0].scores["recall"].value == pytest.approx(
        peer.recall_score(truth, decided, sample_weight=in_lima)
    )
    assert 0.3 in [point.threshold for point in result.operating_points]
    for point in result.operating_points[::7]:
        taken = p > point.threshold
        assert point.recall == pytest.approx(peer.recall_score(truth, taken, sample_weight=weight))
        assert point.cost == pytest.approx(np.average(taken != truth, weights=weight))


def test_each_model_is_compared_at_its_own_threshold_on_the_new_positive_class():
    serving, model = make_model(threshold=0.2), make_model(positive="no", threshold=0.4)
    gates = {"gates": [{"metric": "precision", "max_regression": 0.01}]}
    result = judge(model, serving=serving, settings=gates)
    theirs = peer.precision_score(LABELS, predictions(serving)["prediction"], pos_label="no")
    differences = result.comparisons[1].differences
    assert differences["precision"].baseline == pytest.approx(theirs)
    assert differences["log_loss"].change.value == 0
    assert [it.kind for it in result.checks if it.status == "failed"] == ["max_regression"]
    assert "changes from 'yes' to 'no'" in result.notes[0]
    assert "moves from 0.8 to 0.4" in result.notes[1]


def test_class_weights_of_many_classes_move_the_metrics_but_not_the_calibration():
    classes = ("a", "b", "c")
    table, plain = make_table(2000, 0, "softmax", classes), make_model("softmax", classes=classes)
    model = make_model("softmax", classes=classes, class_weights=[1, 3, 1])
    differences = judge(model, table, serving=plain).comparisons[1].differences
    for it, value in ((model, "candidate"), (plain, "baseline")):
        right = predictions(it, table)["prediction"] == table["y"].to_numpy()
        assert getattr(differences["accuracy"], value) == pytest.approx(right.mean())
    assert differences["accuracy"].outcome == "worse"
    assert differences["calibration_error"].change.value == 0


def test_a_missed_target_refuses_the_model_unless_it_is_noise_or_accepted():
    recall = judge(make_model()).metrics["recall"]

    def aiming_at(least, **options):
        return judge(make_model(decision={"min_recall": least}), **options)

    assert aiming_at(recall + 0.005).blessed
    assert "short of the min_recall" in aiming_at(recall + 0.05).reason
    assert not aiming_at(recall + 0.05).blessed
    assert aiming_at(recall + 0.05, accept=True).blessed
    precision = judge(make_model()).metrics["precision"]
    unsure = make_model(decision={"min_precision": precision + 0.005}, reaches_target=False)
    assert not judge(unsure).blessed


def test_wrong_probabilities_do_not_replace_true_ones_as_level():
    model = make_model()
    shifted = replace(model, ensemble=replace(model.ensemble, base_margin=np.array([0.8])))
    result = judge(shifted, serving=model, settings={"metric": "auc"})
    assert [it.kind for it in result.checks if it.status == "failed"] == ["calibration"]
    assert "the probabilities are off by" in result.notes[0]


def test_the_report_shows_other_thresholds_and_keeps_class_names_as_text(tmp_path):
    classes, costs = ("<i>gone", "stayed"), {"false_positive": 1, "false_negative": 4}
    model = make_model(
        classes=classes, positive="<i>gone", threshold=0.2, decision={"costs": costs}
    )
    evaluation = judge(model, make_table(classes=classes))
    write_report(ReportContent("churn", "pushed", "", evaluation=evaluation), tmp_path / "it.html")
    page = (tmp_path / "it.html").read_text("utf-8")
    for title in ("Precision and recall", "Cost", "Lift"):
        assert f"<h4>{title} by threshold</h4>" in page
    assert "predicts &lt;i&gt;gone above a probability of 0.2." in page
    assert "a false negative 4" in page
    assert page.count("this model") == 1
    assert "<i>gone" not in page
