"""Which live rows a model can honestly be measured on. Those that it trained on hide decay."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfx_boost.examples.arrivals import describe_files
from tfx_boost.examples.fetching import Fetched
from tfx_boost.examples.hashing import combine, value_bits
from tfx_boost.monitoring.live_rows import LiveRows, Mask
from tfx_boost.monitoring.pushed_model import PushedModel
from tfx_boost.readers.snapshot import Snapshot
from tfx_boost.serving.served_model import ServedModel

_FEWEST_MATCHES, _MOST_KNOWN_SHARE = 2, 0.05
_FLATTERED = "which may flatter it, as they seem to include rows that it trained on"


@dataclass(frozen=True)
class NewRows:
    model: ServedModel
    holds: Callable[[pa.Table], Mask] = lambda table: np.ones(len(table), bool)
    note: str = ""


def without_known_files(rows: LiveRows, pushed: PushedModel) -> LiveRows:
    """Leaves out files that the model's run read, or the start of a log, if others remain."""
    if not rows.files or isinstance(rows.files[0], Snapshot):
        return rows
    then = pushed.info.files
    # Digests take time, and only a file of a known size, or a longer one, can match.
    sizes = {file.size for file in then}
    paths = {file.path for file in then}
    likely = [
        file
        for file in rows.files
        if file.name in paths
        or (size := file.path.stat().st_size) in sizes
        or (len(then) == 1 and size > then[0].size)
    ]
    described = describe_files(Fetched(likely), pushed.model.card.settings, then)
    known = {it.path: it.known_rows for it in described}
    later = rows.after({file.name: known.get(file.name, 0) for file in rows.files})
    return later if len(later) else rows


def new_to(pushed: PushedModel, labelled: LiveRows) -> NewRows:
    recipe, name = pushed.info.recipe, pushed.name.capitalize()
    can_tell = labelled.has(*recipe.columns)
    if recipe.latest is not None and can_tell:
        latest = recipe.latest
        is_later = recipe.moments(labelled.sample) > latest
        if is_later.all():
            return NewRows(pushed.model)
        if is_later.any():
            note = f"{name} is measured only on the rows that are later than all of its own."
            return NewRows(pushed.model, lambda table: recipe.moments(table) > latest, note)
        # One mistyped date can put `latest` years ahead. Known rows would match the eval sample.
        is_recent = recipe.kept_from_training(labelled.sample, recipe).all()
        if is_recent and pushed.sample is not None and not _holds_known_rows(pushed, labelled):
            return NewRows(pushed.model)
    elif not _holds_known_rows(pushed, labelled):
        return NewRows(pushed.model)

    def held_out(table: pa.Table) -> Mask:
        return recipe.kept_from_training(table, recipe)

    if not (can_tell and held_out(labelled.sample).any()):
        return NewRows(pushed.model, note=f"{name} is measured on all labelled rows, {_FLATTERED}.")
    refit = "" if pushed.measured is pushed.model else ", as it was before its refit"
    note = (
        f"The rows include some that {pushed.name} trained on, so it is measured only on those "
        f"that its split holds out{refit}."
    )
    return NewRows(pushed.measured, held_out, note)


def _holds_known_rows(pushed: PushedModel, labelled: LiveRows) -> bool:
    """The few eval rows that were kept stand for all rows of the model's run."""
    if pushed.sample is None or not labelled.has(*pushed.sample.column_names):
        return False
    live, known = (
        combine((value_bits(table[name]) for name in pushed.sample.column_names), len(table))
        for table in (labelled.sample, pushed.sample)
    )
    # Where columns have few values, new rows equal known ones as often as they equal each other.
    some, others = np.split(live, [min(len(known), len(live) // 2)])
    n_alike = np.count_nonzero(np.isin(others, some))
    scale = len(live) * len(known) / max(len(some) * len(others), 1)
    by_chance = scale * (n_alike + 3 * np.sqrt(n_alike))
    if_all_known = len(live) * len(known) / sum(pushed.info.rows.values())
    n_found = np.count_nonzero(np.isin(live, known))
    return bool(n_found - by_chance >= max(_FEWEST_MATCHES, _MOST_KNOWN_SHARE * if_all_known))
