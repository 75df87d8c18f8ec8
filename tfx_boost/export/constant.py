"""The best predictor that ignores the features. Every model has to beat it."""

from collections.abc import Iterable

from tfx_boost.config.trainer import Objective
from tfx_boost.model.batch import Batch
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.task import Task
from tfx_boost.trainer.losses.choice import ObjectiveFunction
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.preparation.rows import join_batches

_BY_THE_MEAN: dict[str, Objective] = {"tweedie": "poisson", "lambdarank": "squared"}


def constant_margins(batches: Iterable[Batch], ensemble: Ensemble) -> list[float]:
    """In the ensemble's link, with row weights but without class weights."""
    task, objective = ensemble.task, ObjectiveFunction(ensemble.task, ensemble.loss_parameters)
    if task.objective in _BY_THE_MEAN:
        objective = ObjectiveFunction(Task(_BY_THE_MEAN[task.objective]), {})
    margins = objective.over(targets_of(join_batches(batches))).best_constant()
    is_forest = ensemble.link != task.link
    return (apply_link(task.link, margins[None])[0] if is_forest else margins).tolist()
