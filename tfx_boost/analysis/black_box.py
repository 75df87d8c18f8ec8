"""Explainers that only call the model: shap's KernelExplainer, and LIME."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.config.explain import ExplainSettings
from tfx_boost.errors import ConfigError, install_hint
from tfx_boost.evaluation.columns import distinct_values, levels
from tfx_boost.metrics.estimate import Floats
from tfx_boost.serving.attribution import Attribution
from tfx_boost.serving.served_model import ServedModel

_GLOBAL_RANDOM_STATE = threading.Lock()


class CodedModel:
    """The served model as a function of a matrix of numbers, which is what these libraries call.

    A cell is an index into its column's distinct values, of which missing is one. So text, dates,
    large integers and gaps reach the model's transform exactly as they are in `table`.
    """

    def __init__(self, model: ServedModel, table: pa.Table) -> None:
        self.model = model
        self.columns = list(model.card.inputs)
        codes, self._values = zip(
            *(distinct_values(table[name]) for name in self.columns), strict=True
        )
        self.codes = np.column_stack(codes)

    def __call__(self, codes: NDArray) -> Floats:
        """The margins of coded rows, shape (rows, outputs)."""
        indices = np.asarray(codes).astype(np.intp).T
        arrays = [values.take(index) for values, index in zip(self._values, indices, strict=True)]
        return self.model.margins(pa.table(arrays, names=self.columns))


def kernel_attribution(
    model: ServedModel, table: pa.Table, settings: ExplainSettings
) -> Attribution:
    """Interventional SHAP values of the first rows of `table`, against its last rows."""
    import shap

    coded = CodedModel(model, table)
    rows = coded.codes[: settings.black_box_rows].astype(float)
    background = coded.codes[-settings.background_rows :].astype(float)
    with _seeded_globally(settings.seed):
        explainer = shap.KernelExplainer(coded, background)
        # With its default, shap reports only the ten strongest columns.
        values = explainer.shap_values(
            rows, nsamples=settings.black_box_samples, l1_reg=False, silent=True
        )
    values = np.reshape(values, (len(rows), len(coded.columns), -1))
    base = np.tile(explainer.expected_value, (len(rows), 1))
    return Attribution(coded.columns, values, base)


def lime_attribution(
    model: ServedModel, table: pa.Table, settings: ExplainSettings
) -> tuple[Attribution, dict[str, list[str]]]:
    """LIME's weights for the first rows of `table`, and by column the condition of each row.

    A condition is a category, a quartile or missing. LIME sees only conditions, as categories:
    its own quartiles cannot hold a missing value.
    """
    try:
        from lime.lime_tabular import LimeTabularExplainer
    except ImportError as error:
        raise ConfigError(f"explain: `lime` is not installed. {install_hint('lime')}") from error

    coded, rng = CodedModel(model, table), np.random.default_rng(settings.seed)
    cuts = [levels(table[name], n_ranges=4, most_values=4) for name in coded.columns]
    conditions = np.column_stack([level for level, _ in cuts])
    n_rows, n_columns = min(settings.black_box_rows, len(table)), len(coded.columns)
    n_outputs = model.ensemble.n_outputs
    # Only in this mode does LIME fit several outputs to one set of variations.
    explainer = LimeTabularExplainer(
        conditions,
        mode="classification",
        categorical_features=list(range(n_columns)),
        discretize_continuous=False,
        feature_selection="none",
        random_state=settings.seed,
    )
    values, base = np.zeros((n_rows, n_columns, n_outputs)), np.zeros((n_rows, n_outputs))
    for row in range(n_rows):

        def margins(variations: NDArray, row: int = row) -> Floats:
            codes = _draw_values(variations.astype(np.intp), conditions, coded.codes, rng)
            codes[0] = coded.codes[row]  # LIME's first variation is the row itself.
            return coded(codes)

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\s*Prediction probabilties do not sum to 1")
            found = explainer.explain_instance(
                conditions[row],
                margins,
                labels=range(n_outputs),
                num_features=n_columns,
                num_samples=settings.black_box_samples,
            )
        for output in range(n_outputs):
            base[row, output] = found.intercept[output]
            for column, weight in found.local_exp[output]:
                values[row, column, output] = weight
    held = {
        name: [names[index] for index in level[:n_rows]]
        for name, (level, names) in zip(coded.columns, cuts, strict=True)
    }
    return Attribution(coded.columns, values, base), held


def _draw_values(
    wanted: NDArray[np.intp], conditions: NDArray, codes: NDArray, rng: np.random.Generator
) -> NDArray[np.intp]:
    """For each cell of `wanted`, the code of a real value that meets its condition."""
    drawn = np.empty_like(wanted)
    for column, level in enumerate(wanted.T):
        counts = np.bincount(conditions[:, column])
        place = (counts.cumsum() - counts)[level] + rng.integers(counts[level])
        drawn[:, column] = codes[np.argsort(conditions[:, column], kind="stable")[place], column]
    return drawn


@contextmanager
def _seeded_globally(seed: int) -> Iterator[None]:
    """KernelExplainer takes no seed: it draws from NumPy's global state."""
    with _GLOBAL_RANDOM_STATE:
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(state)
