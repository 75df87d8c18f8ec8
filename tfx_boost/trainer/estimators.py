"""The engine as scikit-learn estimators."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from tfx_boost.config.docstrings import field_docstrings
from tfx_boost.config.section import nearest
from tfx_boost.config.trainer import Objective, TrainerSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.batch import Batch
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.importance import gain_importance
from tfx_boost.model.interventional_shap import interventional_shap
from tfx_boost.model.links import apply_link
from tfx_boost.model.matrices import as_dense
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.shap_explanation import as_explanation
from tfx_boost.model.shap_interactions import interaction_matrices, ranked_pairs, shap_interactions
from tfx_boost.model.task import Task
from tfx_boost.model.tree_shap import tree_shap
from tfx_boost.trainer.arguments import (
    as_groups,
    as_numbers,
    as_offset,
    as_settings,
    as_vector,
    as_weights,
)
from tfx_boost.trainer.copies import placed_for_hold_out
from tfx_boost.trainer.frames import Schema, as_table, column_names
from tfx_boost.trainer.training import TAKE_SPARSE_ROWS, train

_CHECKED_LABELS = 10_000
_REGRESSION = [name for name in get_args(Objective) if not Task(name).is_classifier]
_PARAMETERS = {
    name: (inspect.formatannotation(TrainerSettings.model_fields[name].annotation), meaning)
    for name, meaning in field_docstrings(TrainerSettings).items()
} | {
    "monotone": (
        "dict or list",
        "Columns, by name or number, that the prediction may only rise with (1) or only fall with "
        "(-1); or one direction for each column.",
    ),
    "loss": (
        "callable or str",
        "A loss of your own, or its import path: a function of labels and margins that returns "
        "gradients and Hessians, or a TensorFlow loss.",
    ),
    "class_weight": ("dict or 'balanced'", "A weight by label, or the same total for all classes."),
    "categorical_features": ("list", "Names or numbers of numeric columns that are categories."),
    "warm_start": ("bool", "Have each `fit` add trees to those there are."),
    "objective": (str(_REGRESSION), "What to predict."),
}
"""Each one's type and meaning: the config's, unless the estimators take more."""
_ATTRIBUTES = """\
ensemble_ : Ensemble
    The trees.
settings_ : TrainerSettings
    The parameters, with the values chosen for those left at None.
curve_ : Curve
    The loss after each round.
n_features_in_ : int
    The number of columns in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if all were strings."""

Estimator = TypeVar("Estimator", bound=type)


def _documented(cls: Estimator) -> Estimator:
    """Lists the parameters in the docstring."""
    entries = []
    for field in dataclasses.fields(cls):
        kind, meaning = _PARAMETERS[field.name]
        meaning = " ".join(meaning.replace("Null", "None").split())
        text = textwrap.indent(textwrap.fill(meaning, 80), "    ")
        entries.append(f"{field.name} : {kind}, default={field.default!r}\n{text}")
    template = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = template.format(parameters="\n".join(entries), attributes=_ATTRIBUTES)
    return cls


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class _BoostedTrees(BaseEstimator):
    """The dataclass writes the `__init__` that scikit-learn reads the parameters from."""

    engine: str = "native"
    engine_options: Mapping[str, Any] | None = None
    learner: str = "boosting"
    n_trees: int | None = None
    learning_rate: float | None = None
    growth: str | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    max_bins: int = 255
    multiclass: str | None = None
    center_bias: bool = True
    additive_start: float | None = None
    additive_l2: float | None = None
    blend: Sequence[Mapping[str, Any]] | None = None
    l1: float = 0.0
    l2: float | None = None
    min_child_weight: float | None = None
    min_samples_leaf: int | None = None
    min_samples_split: int = 2
    min_loss_reduction: float = 0.0
    pruning: str = "pre"
    monotone: Mapping[str | int, int] | Sequence[int] | None = None
    row_subsample: float | None = None
    column_subsample: float = 1.0
    node_column_subsample: float | None = None
    threshold_subsample: float | None = None
    batch_size: int | None = None
    n_batches_per_layer: int = 1
    early_stopping: bool | None = None
    validation_share: float | None = None
    patience: int | None = None
    loss: str | Callable[..., Any] | None = None
    categorical_features: Sequence[str | int] | None = None
    warm_start: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    seed: int = 0

    def shap_values(self, X: Any, *, background: Any = None) -> NDArray[np.float64]:
        """Each column's exact TreeSHAP contribution to each row's margin.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)
        background : like X, default=None
            Rows to compare with, all of which are used. With them the values are interventional,
            and without them path-dependent.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            With more than two classes, they are a last axis. A row's values add up to its margin
            less `expected_value_`, or less the background's mean margin.
        """
        return self._per_output(self._shap(self._features(X), background)[0])

    def shap_interaction_values(self, X: Any) -> NDArray[np.float64]:
        """Each row's exact path-dependent SHAP values, divided among pairs of columns.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features, n_features)
            With more than two classes, they are a last axis. Main effects are on the diagonal, and
            half of a pair's effect is on each side. Summing over axis 2 gives `shap_values`.
        """
        features = self._features(X)
        return self._per_output(interaction_matrices(self.ensemble_, features, self.n_threads))

    def strongest_pairs(self, X: Any) -> pd.DataFrame:
        """The pairs of columns that interact, in little memory however wide or long `X` is.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)

        Returns
        -------
        DataFrame
            `first`, `second` and `strength`, the strongest first. That is the mean absolute effect
            of the pair on the margin. With more than two classes, it is summed over them.
        """
        features = self._features(X)
        pairs, strength = ranked_pairs(shap_interactions(self.ensemble_, features, self.n_threads))
        first, second = np.array(self._schema.names, object)[pairs]
        return pd.DataFrame({"first": first, "second": second, "strength": strength})

    def explain(self, X: Any, *, background: Any = None, interactions: bool = False) -> Any:
        """SHAP values with their base and their rows, ready for `shap.plots`.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)
        background : like X, default=None
            As in `shap_values`.
        interactions : bool, default=False
            Give `shap_interaction_values` instead. They take no background.

        Returns
        -------
        shap.Explanation
            Its `data` holds numbers, with categories as codes, and its `display_data` holds `X`.
        """
        if interactions and background is not None:
            raise ConfigError("Interaction values are path-dependent, and take no background.")
        features = self._features(X)
        if interactions:
            values, base = self.shap_interaction_values(X), self.expected_value_
        else:
            values, base = map(self._per_output, self._shap(features, background))
        return as_explanation(
            values,
            np.full((len(values), *np.shape(base)), base),
            data=as_dense(features),
            display_data=np.asarray(as_dense(self._in_fitted_order(as_table(X)))),
            columns=self._schema.names,
            classes=[str(label) for label in getattr(self, "classes_", ())],
        )

    def _shap(self, features: NDArray, background: Any) -> tuple[NDArray, NDArray]:
        if background is None:
            return tree_shap(self.ensemble_, features, self.n_threads)
        try:
            others = self._features(background)
        except ValueError as error:
            raise DataError(f"The background must be rows like X. {error}") from error
        return interventional_shap(self.ensemble_, features, others, self.n_threads)

    @property
    def expected_value_(self) -> float | NDArray[np.float64]:
        """The mean margin of the training rows, from which SHAP values start."""
        check_is_fitted(self)
        row = np.full((1, self.n_features_in_), np.nan)
        return self._per_output(tree_shap(self.ensemble_, row)[1][None])[0]

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits."""
        check_is_fitted(self)
        return gain_importance(self.ensemble_)

    def _fit(self, X: Any, task: Task, classes: Sequence[Any], **per_row: Any) -> None:
        table = as_table(X)
        per_row = {name: array for name, array in per_row.items() if array is not None}
        check_consistent_length(table, *per_row.values())
        base = self.ensemble_ if self._continues else None
        if base is None:
            chosen = () if self.categorical_features is None else self.categorical_features
            schema = Schema.of(table, chosen)
        else:
            schema = self._schema.extend(table := self._in_fitted_order(table))
        settings = as_settings(self.get_params(deep=False), schema.names, classes)

        rows = Batch(schema.encode(table), **per_row)
        if rows.weight is not None and 0 < np.count_nonzero(rows.weight) < len(rows):
            rows = rows.take(np.flatnonzero(rows.weight))
        if settings.may_hold_out and task.objective != "lambdarank":
            rows = placed_for_hold_out(rows, schema.features, task, settings)
        loss = self.loss if callable(self.loss) else None
        numbers = [str(index) for index in range(len(classes))]
        training = train(
            [rows], schema.features, task, settings, classes=numbers, base=base, loss=loss
        )

        self.ensemble_: Ensemble = training.ensemble
        self.curve_, self.settings_ = training.curve, training.settings
        self._schema: Schema = schema
        self.n_features_in_ = len(schema.names)
        if base is None:
            self._labels = table.columns.tolist() if isinstance(table, pd.DataFrame) else []
            self.__dict__.pop("feature_names_in_", None)
            if names := column_names(table):
                self.feature_names_in_ = np.array(names, object)

    @property
    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "ensemble_")

    def _in_fitted_order(self, table: pd.DataFrame | np.ndarray) -> pd.DataFrame | np.ndarray:
        """Named columns are matched by name."""
        names = column_names(table)
        if names and hasattr(self, "feature_names_in_") and names != self._schema.names:
            for name in self._schema.names:
                if name not in names:
                    raise DataError(f"X lacks the column {name!r}. {nearest(name, names)}")
            table = table[self._schema.names]
        elif not names and isinstance(table, pd.DataFrame):
            # Numbers and tuples are names too, unless they are other ones than in fit.
            labels, given = getattr(self, "_labels", []), table.columns.tolist()
            if given != labels and set(given) == set(labels) and len(set(given)) == len(given):
                table = table.iloc[:, list(map(given.index, labels))]
        if table.shape[1] != self.n_features_in_:
            raise DataError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table

    def _features(self, X: Any) -> NDArray[np.floating]:
        if not hasattr(self, "ensemble_"):  # The check takes as long as predicting a row.
            check_is_fitted(self)
        return self._schema.encode(self._in_fitted_order(as_table(X)))

    def _margins(self, X: Any, exposure: ArrayLike | None = None) -> NDArray[np.float64]:
        features = self._features(X)
        if (offset := as_offset(exposure, self.ensemble_.task)) is not None:
            check_consistent_length(features, offset)
        return predict_margins(self.ensemble_, features, offset, self.n_threads)

    def _per_output(self, values: np.ndarray) -> np.ndarray:
        """Drops the last axis, unless it tells more than two classes apart."""
        return values if self.ensemble_.task.n_outputs > 1 else values[..., -1]

    def _more_tags(self) -> dict[str, Any]:
        return {"allow_nan": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.engine in TAKE_SPARSE_ROWS
        return tags


@_documented
@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class BoostedTreesClassifier(ClassifierMixin, _BoostedTrees):
    """Boosted trees for two or more classes.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    {attributes}

    Examples
    --------
    >>> model = BoostedTreesClassifier().fit(table, labels)
    >>> model.predict_proba(table), model.shap_values(table)
    """

    class_weight: str | Mapping[Any, float] | None = None

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        group: ArrayLike | None = None,
    ) -> "BoostedTreesClassifier":
        """Train the trees, and return this estimator.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)
            Text and pandas categories are categorical. Any value may be missing.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, of 0 or more.
        group : array-like of shape (n_samples,), default=None
            Such as each row's customer. Early stopping holds out whole groups.
        """
        y = as_vector(y, "y")
        if pd.isna(y).any():
            raise DataError(f"y is missing (NaN) in {pd.isna(y).sum():,} rows. Drop them.")
        codes, seen = pd.factorize(y)
        seen = np.array(seen.tolist()) if y.dtype == object else seen.astype(y.dtype)
        check_classification_targets(np.concatenate([seen, seen[codes[:_CHECKED_LABELS]]]))
        classes = self.classes_ if self._continues else np.sort(seen)
        if len(unknown := np.setdiff1d(seen, classes)):
            raise DataError(f"A warm start cannot add the new class {unknown.tolist()[0]!r}.")
        if len(classes) < 2:
            raise DataError(f"y has only one class, {classes.tolist()}. A classifier needs two.")
        task = Task("logistic" if len(classes) == 2 else "softmax", len(classes))
        label = np.searchsorted(classes, seen).astype(np.float64)[codes]
        del codes
        weight = as_weights(sample_weight, y)
        self._fit(X, task, classes.tolist(), label=label, weight=weight, group=as_groups(group))
        self.classes_: np.ndarray = classes
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The margins: the second class's log-odds for two classes, else one for each class.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            A forest's are its probabilities, less a half for two classes so that the sign decides.
        """
        margins = self._margins(X)
        is_binary_forest = margins.shape[1] == 2
        return margins[:, 1] - 0.5 if is_binary_forest else self._per_output(margins)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each class's probability, in the order of `classes_`.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        margins = self._margins(X)
        return apply_link(self.ensemble_.link, margins)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


@_documented
@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class BoostedTreesRegressor(RegressorMixin, _BoostedTrees):
    """Boosted trees for amounts, quantiles, counts and rankings.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> model = BoostedTreesRegressor(objective="poisson").fit(table, claims, exposure=years)
    >>> model.predict(table, exposure=years)
    """

    objective: Objective = "squared"
    quantile: float = 0.5
    huber_delta: float | None = None
    tweedie_power: float = 1.5

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        group: ArrayLike | None = None,
    ) -> "BoostedTreesRegressor":
        """Train the trees, and return this estimator.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)
            Text and pandas categories are categorical. Any value may be missing.
        y : array-like of shape (n_samples,)
            The amounts, counts or relevances.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, of 0 or more.
        exposure : array-like of shape (n_samples,), default=None
            For `poisson`, `tweedie`, `gamma` and `log_squared`, the time or size that each label
            is in proportion to.
        group : array-like of shape (n_samples,), default=None
            Each row's query, which `lambdarank` needs. Early stopping holds out whole groups.
        """
        if self.objective not in _REGRESSION:
            raise ConfigError(
                f"objective={self.objective!r}: {nearest(self.objective, _REGRESSION)}"
            )
        task, label = Task(self.objective), as_numbers(y, "y")
        offset, weight = as_offset(exposure, task), as_weights(sample_weight, label)
        self._fit(X, task, (), label=label, weight=weight, offset=offset, group=as_groups(group))
        if exposure is not None:
            self.ensemble_ = dataclasses.replace(self.ensemble_, offset_name="exposure")
        return self

    def predict(self, X: Any, *, exposure: ArrayLike | None = None) -> NDArray[np.float64]:
        """Each row's amount, quantile, count or ranking score.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Arrow table of shape (n_samples, n_features)
        exposure : array-like of shape (n_samples,), default=None
            As in `fit`. Without it, counts are predicted for an exposure of one.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        margins = self._margins(X, exposure)
        return apply_link(self.ensemble_.link, margins)[:, 0]
