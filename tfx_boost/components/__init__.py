"""tfx-boost's TFX components, for its own pipeline and for yours.

An executor unpacks artifacts and calls plain functions. Start at `step.py`, which all share.
"""

import importlib
from typing import Any

_MODULES = {
    "Baseline": "baseline",
    "ExampleGen": "example_gen",
    "StatisticsGen": "statistics_gen",
    "SchemaGen": "schema_gen",
    "Gate": "gate",
    "Transform": "transform",
    "Tuner": "tuner",
    "Trainer": "trainer",
    "Evaluator": "evaluator",
    "Explainer": "explainer",
    "Pusher": "pusher",
    "Monitor": "monitor",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    # On demand, so that `events` can be imported without TFX.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
