"""Earlier models in the form in which they can be compared honestly."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.examples.held_out import Unseen, unseen_by
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.parts import Place
from tfx_boost.examples.reading import read_info
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.model.storage import load_ensemble
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import MEASURED_FILE, TABLE_FILE, find_model
from tfx_boost.serving.served_model import ServedModel


@dataclass(frozen=True)
class EarlierModel:
    model: ServedModel
    unseen: Unseen | None = None
    """Which eval rows it never trained on. By default, every one."""
    withheld: Collection[str] = ()
    """Inputs that it must do without, since they give the label away."""
    is_outdated: bool = False
    """Whether the new model differs from it only in having later rows."""

    def unseen_in(self, table: pa.Table, first_row: int) -> NDArray[np.bool_] | None:
        """For the eval rows from `first_row` on."""
        if callable(self.unseen):
            return self.unseen(table)
        return None if self.unseen is None else self.unseen[first_row : first_row + len(table)]


def before_refit(model: ServedModel, path: Path) -> ServedModel | None:
    """The trees that were measured, if the model at `path` was then refitted on all rows."""
    measured = find_model(path) / MEASURED_FILE
    return replace(model, ensemble=load_ensemble(measured)) if measured.exists() else None


def open_baselines(
    folders: Mapping[str, Path], examples: Place, card: ModelCard, withheld: Collection[str]
) -> dict[str, EarlierModel]:
    """By name, `serving` and `best`, and `served` for the serving refit on rows that came since."""
    info, opened = read_info(examples), {}
    now = info.recipe
    for name, folder in folders.items():
        model = ServedModel.load(folder)
        earlier = TableInfo.model_validate_json((folder / TABLE_FILE).read_bytes())
        then = earlier.recipe
        is_dated = now.method == then.method == "time" and now.types == then.types and now.refits
        is_outdated = (
            is_dated
            and now.times[-1] > then.times[-1]
            and model.card.trained_with == card.trained_with
            and 2 * info.rows["train"] > earlier.rows["train"]
        )
        if name == "best" and is_outdated:
            continue  # It guards against settings that worsen step by step, not against time.

        # A refitted model takes part itself only if every eval row is later than all of its own.
        latest = then.latest if is_dated else None
        is_older = latest is not None and now.times[-1] > latest
        compared = model if is_older else before_refit(model, folder) or model
        leaks = [column for column in withheld if column in model.card.inputs]
        opened[name] = EarlierModel(compared, unseen_by(examples, earlier), leaks, is_outdated)

        if name == "serving" and latest is not None and model.card.classes == card.classes:
            opened["served"] = EarlierModel(model, partial(_are_later, now, latest), leaks)
    return opened


def _are_later(recipe: SplitRecipe, time: float, table: pa.Table) -> NDArray[np.bool_]:
    return recipe.moments(table) > time
