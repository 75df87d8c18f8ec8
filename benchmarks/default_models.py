"""Each library's model with no settings, and two stronger recipes that need no search either."""

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks import real_tables

PEERS = ("catboost", "catboost-stopped", "lightgbm", "lightgbm-tuned", "xgboost")

# Holzmüller, Grinsztajn and Steinwart (2024), "Better by default", as pytabkit has them.
_TUNED = {"n_estimators": 1000, "subsample_freq": 1, "min_child_weight": 1e-7, "verbose": -1}
_TUNED_CLASSES = {
    "learning_rate": 0.04,
    "num_leaves": 50,
    "subsample": 0.75,
    "min_child_samples": 40,
}
_TUNED_NUMBERS = {
    "learning_rate": 0.05,
    "num_leaves": 100,
    "subsample": 0.7,
    "min_child_samples": 3,
}
_PATIENCE = 300


def predict_with_defaults(library: str, train, labels, test, n_threads: int) -> np.ndarray:
    classifies = labels.dtype.kind == "i"
    if library.startswith("catboost"):
        text = list(train.select_dtypes("category"))
        train, test = real_tables.with_codes(train), real_tables.with_codes(test)
        model = _catboost(train, labels, text, library.endswith("stopped"), n_threads)
    elif library.startswith("lightgbm"):
        model = _lightgbm(train, labels, library.endswith("tuned"), n_threads)
    elif library == "xgboost":
        from xgboost import XGBClassifier, XGBRegressor

        kind = XGBClassifier if classifies else XGBRegressor
        model = kind(enable_categorical=True, n_jobs=n_threads).fit(train, labels)
    else:
        from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor

        kind = BoostedTreesClassifier if classifies else BoostedTreesRegressor
        model = kind(n_threads=n_threads).fit(train, labels)
    return model.predict_proba(test) if classifies else model.predict(test)


def _with_fifth_held_out(train, labels):
    classes = labels if labels.dtype.kind == "i" else None
    return train_test_split(train, labels, test_size=0.2, random_state=0, stratify=classes)


def _catboost(train, labels, text: list[str], stops: bool, n_threads: int):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if labels.dtype.kind == "i" else CatBoostRegressor
    model = kind(
        cat_features=text, thread_count=n_threads, verbose=False, allow_writing_files=False
    )
    if not stops:
        return model.fit(train, labels)
    train, held, labels, held_labels = _with_fifth_held_out(train, labels)
    return model.fit(train, labels, eval_set=(held, held_labels), early_stopping_rounds=50)


def _lightgbm(train, labels, is_tuned: bool, n_threads: int):
    from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping

    classifies = labels.dtype.kind == "i"
    kind = LGBMClassifier if classifies else LGBMRegressor
    if not is_tuned:
        return kind(verbose=-1, n_jobs=n_threads).fit(train, labels)
    model = kind(**_TUNED, **(_TUNED_CLASSES if classifies else _TUNED_NUMBERS), n_jobs=n_threads)
    train, held, labels, held_labels = _with_fifth_held_out(train, labels)
    stopping = early_stopping(_PATIENCE, verbose=False)
    return model.fit(train, labels, eval_set=[(held, held_labels)], callbacks=[stopping])
