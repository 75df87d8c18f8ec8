"""Trains with scikit-learn's GradientBoosting and RandomForest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble

from tfx_boost.errors import ConfigError
from tfx_boost.trainer.boosting.monitor import margins_of_shares
from tfx_boost.trainer.engines.conversion import assemble
from tfx_boost.trainer.engines.from_sklearn import Encoding
from tfx_boost.trainer.engines.job import Converted, EngineJob

_LOSSES = {
    "squared": "squared_error",
    "absolute": "absolute_error",
    "huber": "huber",
    "quantile": "quantile",
    "logistic": "log_loss",
    "softmax": "log_loss",
}
_REFUSED = {"loss", "init", "n_estimators", "n_iter_no_change", "warm_start", "monotonic_cst"}
_ABSENT_CLASS_MARGIN = -30.0


def fit(job: EngineJob) -> Converted:
    is_forest = job.settings.is_forest
    objective = (job.served_task if is_forest else job.task).objective
    if objective not in (("squared", "logistic", "softmax") if is_forest else _LOSSES):
        learner = job.settings.learner
        raise ConfigError(f"Engine 'sklearn' has no objective {objective!r} for {learner}.")
    if job.rows.offset is not None:
        raise ConfigError("Engine 'sklearn' does not support an exposure.")
    encoding = Encoding(job.features, job.rows.features)
    return _fit_forest(job, encoding) if is_forest else _fit_boosting(job, encoding)


def _fit_forest(job: EngineJob, encoding: Encoding) -> Converted:
    task, settings = job.task, job.settings
    kind = ensemble.RandomForestClassifier if task.is_classifier else ensemble.RandomForestRegressor
    samples = None if settings.row_subsample == 1 else settings.row_subsample
    model = kind(max_samples=samples, n_jobs=settings.n_threads)
    _fit(model, job, encoding)

    # Training may lack a class, which then has no share.
    spread = np.eye(task.n_classes)[model.classes_] if task.is_classifier else np.ones((1, 1))
    trees = [
        encoding.convert(tree.tree_, tree.tree_.value[:, 0] @ spread / settings.n_trees)
        for tree in model.estimators_
    ]
    watched = [encoding.encode(rows.features) for rows in job.watched]
    sums = [np.zeros((len(rows), spread.shape[1])) for rows in job.watched]
    for done, tree in enumerate(model.estimators_, 1):
        for total, rows in zip(sums, watched, strict=True):
            total += tree.tree_.predict(rows).reshape(len(total), -1) @ spread
        means = [total / done for total in sums]
        if task.is_classifier:
            means = [margins_of_shares(shares.T[-task.n_outputs :]).T for shares in means]
        job.record(means)

    predict = model.predict_proba if task.is_classifier else model.predict
    return Converted(
        assemble(trees, job.features, task, "identity", np.zeros(spread.shape[1])),
        lambda rows: predict(encoding.encode(rows)).reshape(len(rows), -1) @ spread,
    )


def _fit_boosting(job: EngineJob, encoding: Encoding) -> Converted:
    task, settings = job.task, job.settings
    kind = ensemble.GradientBoostingRegressor
    if task.is_classifier:
        kind = ensemble.GradientBoostingClassifier
    model = kind(
        loss=_LOSSES[task.objective],
        learning_rate=settings.learning_rate,
        subsample=settings.row_subsample,
        init=None if settings.center_bias else "zero",
        **({"alpha": settings.quantile} if task.objective == "quantile" else {}),
    )
    # Training may lack a class. With two left, scikit-learn fits one margin, the second's.
    outputs, absent = np.zeros(1, np.intp), np.zeros(task.n_outputs)
    if task.objective == "softmax":
        present = np.unique(job.rows.label).astype(np.intp)
        outputs = present[1:] if len(present) == 2 else present
        absent[np.setdiff1d(np.arange(task.n_outputs), present)] = _ABSENT_CLASS_MARGIN

    def widened(margins: NDArray) -> NDArray:
        return margins.reshape(len(margins), -1) @ np.eye(task.n_outputs)[outputs] + absent

    watched = [encoding.encode(rows.features) for rows in job.watched]
    sums = [np.zeros((len(rows), len(outputs))) for rows in job.watched]

    def monitor(stage: int, *_: object) -> bool:
        for total, rows in zip(sums, watched, strict=True):
            steps = [tree.predict(rows, check_input=False) for tree in model.estimators_[stage]]
            total += model.learning_rate * np.column_stack(steps)
        return job.record([widened(_intercept(model) + total) for total in sums])

    _fit(model, job, encoding, monitor=monitor)
    model.estimators_ = model.estimators_[: job.curve.best_round]
    trees = [
        encoding.convert(tree.tree_, model.learning_rate * tree.tree_.value[:, 0], output)
        for stage in model.estimators_
        for tree, output in zip(stage, outputs, strict=True)
    ]
    predict = model.decision_function if task.is_classifier else model.predict
    start = widened(np.broadcast_to(_intercept(model), (1, len(outputs))))[0]
    return Converted(
        assemble(trees, job.features, task, task.link, start),
        lambda rows: widened(predict(encoding.encode(rows))),
    )


def _intercept(model: Any) -> NDArray[np.float64]:
    if model.init_ == "zero":
        return np.zeros(1)
    if not hasattr(model, "classes_"):
        return model.init_.constant_[0]
    least = np.finfo(np.float32).eps
    logs = np.log(model.init_.class_prior_.clip(least, 1 - least))
    return np.diff(logs) if len(logs) == 2 else logs - logs.mean()


def _fit(model: Any, job: EngineJob, encoding: Encoding, **arguments: object) -> None:
    settings, rows = job.settings, job.rows
    refused = {*_REFUSED, "alpha"} if job.task.objective == "quantile" else _REFUSED
    job.check_options(model.get_params(), refused)
    model.set_params(
        n_estimators=settings.n_trees,
        max_depth=settings.max_depth,
        max_leaf_nodes=settings.max_leaves,
        min_samples_leaf=settings.min_samples_leaf,
        min_samples_split=settings.min_samples_split,
        max_features=float(settings.node_column_subsample),
        random_state=settings.seed % 2**32,
    ).set_params(**settings.engine_options)
    label = rows.label.astype(np.intp) if job.task.is_classifier else rows.label
    try:
        model.fit(encoding.encode(rows.features), label, rows.weight, **arguments)
    except ValueError as error:
        raise ConfigError(f"scikit-learn refused: {error}") from error
