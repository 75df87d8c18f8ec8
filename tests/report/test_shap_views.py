from tests.analysis.models import make_model, make_table
from tests.analysis.test_explanation import run
from tfx_boost.report.shap_views import shap_views


def test_the_explained_rows_are_about_the_class_that_is_predicted(tmp_path):
    case = {"objective": "softmax", "classes": ("a", "b", "c")}
    model = make_model(**case, class_weights=[1, 1e9, 1])
    run(model, make_table(300, **case), tmp_path)
    views = shap_views(tmp_path, model.card)
    assert views.outputs[0].name == "b"
    assert [row.prediction.split()[-1] for row in views.rows] == ["b"] * 3
    shares = [float(row.prediction.split("%")[0]) for row in views.rows]
    assert shares == sorted(shares, reverse=True)
    assert not shap_views(tmp_path).rows[0].prediction.endswith("b")
