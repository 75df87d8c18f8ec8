"""TFX pipeline components for boosted trees in production."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfx_boost.trainer.estimators import BoostedTreesClassifier, BoostedTreesRegressor

__all__ = ["BoostedTreesClassifier", "BoostedTreesRegressor"]


def __getattr__(name: str) -> Any:
    """Import the estimators on first use: the command line must not wait for scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfx_boost.trainer import estimators

    return getattr(estimators, name)
