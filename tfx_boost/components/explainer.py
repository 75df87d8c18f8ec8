"""SHAP values and importances."""

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec

from tfx_boost.analysis.explanation import explain
from tfx_boost.analysis.explanation_files import SUMMARY_FILE, ExplanationSummary
from tfx_boost.components.artifacts import Explanations
from tfx_boost.components.baseline import BASELINE_INPUT, read_stored, served
from tfx_boost.components.evaluator import MODEL_INPUTS
from tfx_boost.components.step import Artifacts, Executor, Step, make_spec
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.config.section import Section
from tfx_boost.registry.registry import EXPLANATIONS
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.tables.examples import labelled, read_split


class ExplainerSettings(Section):
    explain: ExplainSettings = ExplainSettings()
    class_weighted: bool = False


class ExplainerExecutor(Executor[ExplainerSettings]):
    NAME, SETTINGS = "Explainer", ExplainerSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: ExplainerSettings) -> None:
        model = ServedModel.load(inputs["model"])
        explain(
            model,
            read_split(labelled(inputs["examples"], model.card.label), "eval"),
            settings.explain,
            outputs["explanations"],
            previous=read_stored(ExplanationSummary, served(inputs, EXPLANATIONS), SUMMARY_FILE),
            class_weighted=settings.class_weighted,
        )


class Explainer(Step):
    """Explains a sample of the eval rows.

    Settings: optionally `explain`, and `class_weighted` if the trainer had class weights.
    Inputs: `examples`, `model`, and optionally `baseline`. Output: `explanations`.
    """

    SPEC_CLASS = make_spec(
        inputs=MODEL_INPUTS, optional=BASELINE_INPUT, outputs={"explanations": Explanations}
    )
    EXECUTOR_SPEC = ExecutorClassSpec(ExplainerExecutor)
