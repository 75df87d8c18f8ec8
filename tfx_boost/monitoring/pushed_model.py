"""A model with what was known when it was pushed."""

from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from tfx_boost.analysis.explanation_files import SUMMARY_FILE, read_attribution
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.evaluation.baselines import before_refit
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.examples.info import TableInfo
from tfx_boost.runtime.devices import hide_gpus
from tfx_boost.serving.attribution import Attribution
from tfx_boost.serving.layout import PLAN_FILE, TABLE_FILE, find_model
from tfx_boost.serving.row_checks import stored_usual
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.transform.plan import FeaturePlan
from tfx_boost.validation.usual import Usual, moving_columns


@dataclass(frozen=True)
class PushedModel:
    name: str
    """What sentences call it, such as `version 3`."""
    model: ServedModel
    measured: ServedModel
    """The same or, if that was refitted on all rows, the one that never saw the eval rows."""
    info: TableInfo
    usual: Usual | None
    evaluation: Evaluation | None
    shap: Attribution | None
    sample: pa.Table | None
    """The eval rows that `shap` explains, with their labels."""

    @classmethod
    def load(
        cls,
        name: str,
        folder: Path,
        settings: ValidationSettings,
        *,
        statistics: Path | None = None,
        evaluation: Path | None = None,
        explanations: Path | None = None,
    ) -> "PushedModel":
        """All but the model may be absent, and the checks that need them are then left out."""
        folder = find_model(folder)
        plan = FeaturePlan.model_validate_json((folder / PLAN_FILE).read_bytes())
        if plan.user_outputs:
            hide_gpus()
        model = ServedModel.load(folder)
        info = TableInfo.model_validate_json((folder / TABLE_FILE).read_bytes())
        usual: Usual | None
        if statistics and statistics.exists():
            texts = list(plan.texts)
            moving = {*moving_columns(info), *texts}
            usual = replace(Usual.of(info, statistics, settings), texts=texts, moving=moving)
        elif usual := stored_usual(folder):
            usual = replace(usual, settings=settings)
        then = shap = sample = None
        if evaluation and evaluation.exists():
            then = Evaluation.model_validate_json(evaluation.read_bytes())
        if explanations and (explanations / SUMMARY_FILE).exists():
            shap, sample = read_attribution(explanations)
        measured = before_refit(model, folder) or model
        return cls(name, model, measured, info, usual, then, shap, sample)
