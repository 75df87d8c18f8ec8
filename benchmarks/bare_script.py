"""The floor under any pipeline: DuckDB, XGBoost and scikit-learn's metrics, and nothing else."""

import json
import sys

import duckdb
import numpy as np
import xgboost
from sklearn.metrics import log_loss, roc_auc_score

if __name__ == "__main__":
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    rows = database.read_csv(sys.argv[1]).df()
    label = rows.pop("label")
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    held_out = np.arange(len(rows)) % 5 == 0
    model = xgboost.XGBClassifier(
        n_estimators=100, max_depth=6, learning_rate=0.1, enable_categorical=True
    ).fit(rows[~held_out], label[~held_out])
    scored = label[held_out], model.predict_proba(rows[held_out])[:, 1]
    print(json.dumps({"metrics": {"auc": roc_auc_score(*scored), "log_loss": log_loss(*scored)}}))
