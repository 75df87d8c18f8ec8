"""The floor under any pipeline: DuckDB, XGBoost and scikit-learn's metrics, and nothing else.

bare_script.py train CSV MODEL [--forest]
bare_script.py predict CSV MODEL [--explain]
"""

import json
import sys

import duckdb
import numpy as np
import pandas as pd
import xgboost


def train(rows: pd.DataFrame, label: pd.Series, model_file: str, is_forest: bool) -> None:
    from sklearn.metrics import log_loss, roc_auc_score

    codes, held_out = pd.factorize(label, sort=True)[0], np.arange(len(rows)) % 5 == 0
    common = {"n_estimators": 100, "enable_categorical": True}
    if is_forest:
        share = rows.shape[1] ** -0.5
        model = xgboost.XGBRFClassifier(max_depth=20, colsample_bynode=share, **common)
    else:
        model = xgboost.XGBClassifier(max_depth=6, learning_rate=0.1, **common)
    model.fit(rows[~held_out], codes[~held_out]).get_booster().save_model(model_file)
    truth, scores = codes[held_out], model.predict_proba(rows[held_out])
    metrics = {"log_loss": log_loss(truth, scores, labels=model.classes_)}
    if len(model.classes_) == 2:
        metrics["auc"] = roc_auc_score(truth, scores[:, 1])
    print(json.dumps({"metrics": metrics}))


def predict(rows: pd.DataFrame, model_file: str, explain: bool) -> pd.DataFrame:
    booster = xgboost.Booster(model_file=model_file)
    scores = booster.inplace_predict(rows)
    if not explain:
        return pd.DataFrame(scores)
    shap = booster.predict(xgboost.DMatrix(rows, enable_categorical=True), pred_contribs=True)
    if shap.ndim == 3:
        shap = shap[np.arange(len(rows)), scores.argmax(axis=1)]
    return pd.DataFrame(np.column_stack([scores, shap]))


if __name__ == "__main__":
    action, csv_file, model_file, *flag = sys.argv[1:]
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    rows = database.read_csv(csv_file).df()
    label = rows.pop("label")
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    if action == "train":
        train(rows, label, model_file, is_forest=bool(flag))
    else:
        database.from_df(predict(rows, model_file, bool(flag))).write_csv(f"{model_file}.csv")
