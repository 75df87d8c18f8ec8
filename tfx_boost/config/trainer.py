"""The parameters that the `trainer` section and the scikit-learn estimators share."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, ValidationError, model_validator

from tfx_boost.config.section import ImportPath, Section, nearest

Objective = Literal[
    "squared",
    "absolute",
    "huber",
    "quantile",
    "logistic",
    "softmax",
    "poisson",
    "tweedie",
    "gamma",
    "log_squared",
    "lambdarank",
]
Engine = Literal["native", "xgboost", "lightgbm", "sklearn"]

OF_THE_MACHINE = {"device", "n_threads", "workers", "checkpoint_seconds"}
"""The settings that have no bearing on the model."""
OF_THE_TREES = (
    *("n_trees", "max_depth", "max_leaves", "min_samples_leaf", "min_samples_split"),
    *("batch_size", "n_batches_per_layer"),
    *("learning_rate", "growth", "multiclass", "pruning", "additive_start"),
    *("l1", "l2", "min_child_weight", "min_loss_reduction"),
    *("row_subsample", "column_subsample", "node_column_subsample", "threshold_subsample"),
)
"""The settings in which the models of a blend may differ."""

MOST_ROUNDS, _MOST_ROWS = 1_000_000, 10**12


class TrainerSettings(Section):
    """How the trees are grown. Empty defaults are [searched for](training.md#how-many-trees) or,
    with `n_trees` or `early_stopping`, take [fixed
    values](training.md#defaults-without-the-search)."""

    engine: Engine = "native"
    """The library that grows the trees."""
    engine_options: dict[str, Any] = Field(default_factory=dict)
    """Parameters that are passed as they are to an engine other than `native`."""
    learner: Literal["boosting", "random_forest"] = "boosting"
    """Boosted trees, or the average of deep trees grown on bootstrap samples."""

    n_trees: int | None = Field(None, ge=1, le=MOST_ROUNDS)
    """The number of boosting rounds, or of trees in a forest. Null: found by early stopping, or 100
    in a forest."""
    learning_rate: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The factor that shrinks each tree's values, as XGBoost's `eta`."""
    growth: Literal["depth", "leaf", "layer"] | None = None
    """`depth` splits every node down to `max_depth`. `leaf` splits the best leaf first, up to
    `max_leaves`. `layer` takes a boosting step at every layer, as TF Boosted Trees did. Null:
    `leaf` if `max_leaves` is set."""
    max_depth: int | None = Field(None, ge=1, le=64)
    """The maximum depth of a tree."""
    max_leaves: int | None = Field(None, ge=2, le=1_000_000)
    """The maximum number of leaves in a tree, with `leaf` growth."""
    max_bins: int = Field(255, ge=2, le=255)
    """The maximum number of bins for a numeric column, besides the one for missing values."""
    multiclass: Literal["per_class", "diagonal", "full"] | None = None
    """`per_class` grows one tree per class in each round. `diagonal` and `full` grow one tree with
    a value for every class in each leaf, fitted with the diagonal or the full Hessian."""
    center_bias: bool = True
    """Start from the best constant prediction. False starts from a margin of zero."""
    additive_start: float | None = Field(None, ge=0, le=1)
    """Fit an additive model first, and boost from this share of it, from 0 to 1."""
    additive_l2: float | None = Field(None, gt=0, le=_MOST_ROWS)
    """The additive model's ridge penalty, in rows: each effect is shrunk as if this many more rows
    had shown no effect."""
    blend: list[dict[str, Any]] = Field(default_factory=list, max_length=100)
    """Train several models and add up their weighted margins. Each entry has a `weight`, and the
    tree settings that differ for that model. It needs `n_trees`."""

    l1: float = Field(0.0, ge=0)
    """The L1 penalty on leaf values, as XGBoost's `alpha`."""
    l2: float | None = Field(None, ge=0)
    """The L2 penalty on leaf values, as XGBoost's `lambda`."""
    min_child_weight: float | None = Field(None, ge=0)
    """The minimum sum of Hessians on each side of a split."""
    min_samples_leaf: int | None = Field(None, ge=1, le=_MOST_ROWS)
    """The minimum number of rows on each side of a split, of those that the tree is fitted to."""
    min_samples_split: int = Field(2, ge=2, le=_MOST_ROWS)
    """The minimum number of rows that a node needs to be split."""
    min_loss_reduction: float = Field(0.0, ge=0)
    """The gain that a split must exceed, as XGBoost's `gamma`."""
    pruning: Literal["pre", "post", "none"] = "pre"
    """How `min_loss_reduction` applies. `pre` refuses a split that gains too little. `post` grows
    the whole tree, then removes such splits from the leaves upward. `none` always takes the best
    split."""
    monotone: dict[str, Literal[-1, 0, 1]] = Field(default_factory=dict)
    """Numeric features that the prediction may only rise with (1) or only fall with (-1)."""

    row_subsample: float | None = Field(None, gt=0, le=1)
    """The share of rows that each tree sees. In a forest, the size of the bootstrap sample."""
    column_subsample: float = Field(1.0, gt=0, le=1)
    """The share of features that each tree sees."""
    node_column_subsample: float | None = Field(None, gt=0, le=1)
    """The share of the tree's features that each node chooses among."""
    threshold_subsample: float | None = Field(None, gt=0, le=1)
    """The share of a numeric feature's thresholds that each node tries, as one random range. A
    small share gives smoother models on small tables."""
    batch_size: int | None = Field(None, ge=1, le=_MOST_ROWS)
    """With `layer` growth, the rows in a batch. Null: every layer sees all rows."""
    n_batches_per_layer: int = Field(1, ge=1, le=1_000_000)
    """With `layer` growth and a `batch_size`, the batches that each layer sees."""
    class_weight: Literal["balanced"] | dict[str, NonNegativeFloat] | None = None
    """A weight for each class, by label. `balanced` gives all classes the same total weight. In a
    pipeline it moves the decision, and does not change the trees."""

    early_stopping: bool | None = None
    """Hold out some training rows, and end the model at the round that scores them best.
    Null: only if `n_trees` is not set."""
    validation_share: float | None = Field(None, gt=0, lt=1)
    """The share of training rows that early stopping holds out."""
    patience: int | None = Field(None, ge=1, le=MOST_ROUNDS)
    """The rounds without improvement that end the training, as XGBoost's
    `early_stopping_rounds`."""

    quantile: float = Field(0.5, gt=0, lt=1)
    """The quantile that the `quantile` objective predicts."""
    huber_delta: float | None = Field(None, gt=0)
    """The error at which the `huber` objective turns from squared to absolute. Null: the labels'
    median absolute deviation."""
    tweedie_power: float = Field(1.5, gt=1, lt=2)
    """The variance power of the `tweedie` objective."""
    loss: ImportPath | None = None
    """The import path of a loss of your own, `module.name`, to use in place of the objective's:
    a function of labels and margins that returns gradients and Hessians, or a TensorFlow loss."""

    device: Literal["cpu", "cuda"] = "cpu"
    """`cuda` trains on an NVIDIA GPU, one for each worker. The model does not depend on it."""
    n_threads: int | None = Field(None, ge=1, le=4096)
    """The threads to train on. Null: one for each core. The model does not depend on it."""
    workers: int = Field(1, ge=1, le=256)
    """The local processes that share the rows, each with `n_threads`. The model does not depend
    on it. For several hosts, set `kubeflow.hosts` or TF_CONFIG instead."""
    checkpoint_seconds: float = Field(60, ge=0)
    """The time between checkpoints, from which a run that was killed resumes."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Decides which rows and columns are sampled."""

    @property
    def may_hold_out(self) -> bool:
        is_open = self.n_trees is None and self.learner == "boosting"
        return is_open if self.early_stopping is None else self.early_stopping

    def models(self) -> list[tuple[float, "TrainerSettings"]]:
        """The weight and the settings of each model of the blend, or else of the only one."""
        shared = self.model_dump(exclude={"blend"})
        return [
            (
                entry["weight"],
                TrainerSettings(
                    **shared | {name: entry[name] for name in entry if name != "weight"}
                ),
            )
            for entry in self.blend
        ] or [(1.0, self)]

    @model_validator(mode="after")
    def _check_blend(self) -> "TrainerSettings":
        for entry in self.blend:
            for name in entry.keys() - {"weight", *OF_THE_TREES}:
                raise ValueError(f"blend cannot vary {name!r}. {nearest(name, list(OF_THE_TREES))}")
            if not isinstance(weight := entry.get("weight"), int | float) or not 0 < weight <= 100:
                raise ValueError("each entry of blend needs a weight above 0 and at most 100.")
        try:
            models = self.models()
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"{name}: " for name in first["loc"])
            raise ValueError(
                f"blend: {where}{first['msg'].removeprefix('Value error, ')}"
            ) from None
        if self.blend and (self.may_hold_out or any(it.n_trees is None for _, it in models)):
            raise ValueError("blend needs n_trees, and cannot be stopped early.")
        return self

    @model_validator(mode="after")
    def _refuse_settings_without_effect(self) -> "TrainerSettings":
        if self.max_leaves and self.growth in ("depth", "layer"):
            raise ValueError(f"max_leaves needs growth 'leaf', but growth is {self.growth!r}.")
        if self.batch_size and self.growth != "layer":
            raise ValueError("batch_size needs growth 'layer'. Otherwise use row_subsample.")
        if self.n_batches_per_layer > 1 and not self.batch_size:
            raise ValueError("n_batches_per_layer needs a batch_size.")
        if self.engine_options and self.engine == "native":
            raise ValueError("engine_options is for engines other than 'native'.")
        if self.device != "cpu" and self.engine != "native":
            raise ValueError(f"device {self.device!r} is for the engine 'native'.")
        if self.learner == "random_forest":
            for name in ("early_stopping", "loss", "learning_rate", "additive_start", "blend"):
                if getattr(self, name):
                    raise ValueError(f"{name} is for boosting, not for a random forest.")
            if self.growth == "layer":
                raise ValueError("growth 'layer' is for boosting, not for a random forest.")
        return self
