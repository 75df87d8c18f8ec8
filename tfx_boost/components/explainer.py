"""SHAP values and importances."""

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel

from tfx_boost.analysis.explanation import explain, most_rows
from tfx_boost.analysis.explanation_files import SUMMARY_FILE, ExplanationSummary
from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.artifacts import Explanations
from tfx_boost.components.baseline import BASELINE_INPUT, read_stored, served
from tfx_boost.components.evaluator import MODEL_INPUTS
from tfx_boost.components.parameters import Given
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.config.section import Section
from tfx_boost.examples.reading import labelled
from tfx_boost.examples.shards import StoredRows
from tfx_boost.registry.registry import EXPLANATIONS
from tfx_boost.serving.served_model import ServedModel


class ExplainerSettings(Section):
    explain: ExplainSettings = ExplainSettings()
    class_weighted: bool = False


class ExplainerExecutor(Executor[ExplainerSettings]):
    NAME, SETTINGS = "Explainer", ExplainerSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: ExplainerSettings) -> None:
        model = ServedModel.load(inputs["model"])
        rows = StoredRows.open(labelled(inputs["examples"], model.card.label), ["eval"])
        # A query's rows may lie anywhere.
        wanted = len(rows) if model.card.group else most_rows(settings.explain)
        explain(
            model,
            rows.windows(fewest=wanted),
            settings.explain,
            outputs["explanations"],
            previous=read_stored(ExplanationSummary, served(inputs, EXPLANATIONS), SUMMARY_FILE),
            class_weighted=settings.class_weighted,
        )


class Explainer(Step):
    """Explains a sample of the eval rows.

    Args:
        examples: Rows from our ExampleGen or a stock one, with the splits `train` and `eval`.
        model: From our Trainer.
        explain: How many rows to explain, and by which methods.
        class_weighted: Measure a classifier's permutation importance by `auc`, not `log_loss`.
        baseline: The Baseline's output, in a pipeline with a registry.

    Outputs: `explanations`.
    """

    SPEC_CLASS = make_spec(
        inputs=MODEL_INPUTS, optional=BASELINE_INPUT, outputs={"explanations": Explanations}
    )
    EXECUTOR_SPEC = ExecutorClassSpec(ExplainerExecutor)

    def __init__(
        self,
        *,
        examples: BaseChannel,
        model: BaseChannel,
        explain: Given[ExplainSettings] | None = None,
        class_weighted: bool = False,
        baseline: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            examples=examples,
            model=model,
            explain=explain,
            class_weighted=class_weighted,
            baseline=baseline,
        )
