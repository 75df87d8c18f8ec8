"""TFX pipeline components for boosted trees in production.

`run` goes from a table to a served model, and `load` opens a model to score data frames with.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRegressor",
    "DataWarning",
    "Result",
    "ServedModel",
    "TfxBoostError",
    "load",
    "run",
]

_MODULES = {
    "BoostedTreesClassifier": "trainer.estimators",
    "BoostedTreesRegressor": "trainer.estimators",
    "DataWarning": "errors",
    "Result": "pipeline.result",
    "ServedModel": "serving.served_model",
    "TfxBoostError": "errors",
    "load": "registry.loading",
    "run": "pipeline.python_run",
}

if TYPE_CHECKING:
    from tfx_boost.errors import DataWarning, TfxBoostError
    from tfx_boost.pipeline.python_run import run
    from tfx_boost.pipeline.result import Result
    from tfx_boost.registry.loading import load
    from tfx_boost.serving.served_model import ServedModel
    from tfx_boost.trainer.estimators import BoostedTreesClassifier, BoostedTreesRegressor
else:  # A type checker that saw this would take any misspelt name.

    def __getattr__(name: str) -> Any:
        """Import on first use: the command line must not wait for NumPy or scikit-learn."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if _MODULES[name].startswith("pipeline."):
            from tfx_boost.runtime.imports import import_rich

            import_rich()
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
