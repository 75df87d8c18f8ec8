"""The artifact types that TFX has no standard one for."""

from tfx import types


class BaselineState(types.Artifact):
    """What earlier runs left in the registry, and the files that this run takes."""

    TYPE_NAME = "tfx_boost.BaselineState"


class Explanations(types.Artifact):
    """SHAP values and importances, as Parquet and JSON."""

    TYPE_NAME = "tfx_boost.Explanations"


class RunReport(types.Artifact):
    """The run's HTML page and its outcome."""

    TYPE_NAME = "tfx_boost.RunReport"
