"""Which rule splits a table: the owner's, the pinned one, or the one that its rows call for."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType, SplitSettings
from tfx_boost.examples.entities import find_attributes, find_entity, find_unique_id
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.examples.time_order import (
    Times,
    fills_its_days,
    find_short_period,
    find_time,
    is_frequent,
    moments,
)

_MIN_ROWS = 100
_UNSOUND = "Its metrics may be too good, and a worse model may pass."


@dataclass(frozen=True)
class Rule:
    """By `key`, by `time`, or else by the rows' values."""

    key: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    inferred: bool = False
    refits: bool = False
    note: str | None = None


def choose_rule(
    sample: pa.Table,
    serials: NDArray[np.int64],
    sampled_share: float,
    types: dict[str, ColumnType],
    split: SplitSettings,
    label: str,
    excluded: Collection[str],
    counters: Collection[str],
    pinned: SplitRecipe | None,
) -> Rule:
    """`serials` are those of the rows' files. `types` has the columns of the newest rows."""
    if split.key or split.random:
        return Rule(key=split.key)
    others = {name: kind for name, kind in types.items() if name != label}
    time, entity = None, list[str]()
    if len(sample) >= _MIN_ROWS:
        time = find_time(sample, others)
        if not time and (numbered := [name for name in others if name in counters]):
            # Row numbers still show the order that a query or a sort has undone.
            time = find_time(sample.take(pc.sort_indices(sample[numbered[0]])), others)
        time = _if_it_divides(time, sample, label, split.eval_share)
        names = [name for name in others if name not in (*counters, *(time or ()))]
        entity = _entity(sample, serials, sampled_share, names, label, excluded, time)
        # The hours of one day are alike too. Days that follow each other are a time.
        days = {name: types[name] for name in entity}
        if not time and list(days.values()) == ["date"] and fills_its_days(sample, days):
            time, entity = _if_it_divides(days, sample, label, split.eval_share), []

    if split.time:
        return Rule(time=split.time, refits=True, note=_unsound(entity, None))
    if pinned and _still_applies(pinned, sample, types):
        if pinned.method == "time":
            return _by_time(pinned.columns, _unsound(entity, None))
        if pinned.method == "row":
            return Rule(note=_unsound(entity, time))
        if entity == pinned.columns:
            return _by_entity(entity)
        note = _unsound([] if pinned.refits else entity, None if entity else time)
        return Rule(key=pinned.columns, inferred=True, refits=pinned.refits, note=note)

    if entity:
        return _by_entity(entity)
    if not time and len(sample) >= _MIN_ROWS:
        if unique_id := find_unique_id(sample, others, counters):
            note = f"The split goes by {unique_id!r}, in case later rows repeat one."
            return Rule(key=[unique_id], inferred=True, note=note)
        time = _if_it_divides(find_short_period(sample, others), sample, label, split.eval_share)
    return _by_time(list(time)) if time else Rule()


def _entity(
    sample: pa.Table,
    serials: NDArray[np.int64],
    sampled_share: float,
    names: list[str],
    label: str,
    excluded: Collection[str],
    time: Times | None,
) -> list[str]:
    times = moments(sample, time) if time else None
    is_often = time is not None and is_frequent(sample, time)
    if name := find_entity(sample, sampled_share, names, label, excluded, times, is_often):
        return [name]
    periods = serials.astype(float) if times is None else times  # Each file may be a snapshot.
    return find_attributes(sample, names, label, periods) if sampled_share == 1 else []


def _by_entity(names: list[str]) -> Rule:
    note = (
        f"Rows with one {_listed(names)} are much alike, so each is kept on one side of the split. "
        "The metrics are for new ones. `split` sets another rule."
    )
    return Rule(key=names, inferred=True, refits=True, note=note)


def _by_time(names: list[str], warning: str | None = None) -> Rule:
    note = (
        f"The rows follow {_listed(names)}, so the latest are held out. `split` sets another rule."
    )
    return Rule(time=names, inferred=True, refits=True, note=warning or note)


def _unsound(entity: list[str], time: Times | None) -> str | None:
    if entity:
        return (
            f"This project's split is unsound: rows with one {_listed(entity)} are much alike, and "
            f"lie on both sides. {_UNSOUND} Set `split: {{key: [{', '.join(entity)}]}}`."
        )
    if time:
        return (
            f"This project's split is unsound: the rows follow {_listed(time)}, but are not split "
            f"by it. {_UNSOUND} Set `split: {{time: [{', '.join(time)}]}}`."
        )
    return None


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, names))


def _still_applies(pinned: SplitRecipe, sample: pa.Table, types: dict[str, ColumnType]) -> bool:
    """A rule from the config ends when it is taken out, and any other when its columns fail it."""
    if pinned.method == "row":
        return True
    if not (pinned.inferred and pinned.fits(types)):
        return False
    values = pinned.moments(sample) if pinned.method == "time" else pinned.hashes(sample)
    return len(np.unique(values[values == values])) > 1


def _if_it_divides(
    time: Times | None, sample: pa.Table, label: str, eval_share: float
) -> Times | None:
    """`time`, if cutting it leaves enough rows, and more than one label, on both sides."""
    if time is None:
        return None
    is_late = moments(sample, time) >= SplitRecipe.by_time(sample, time, eval_share).times[-1]
    sides = [sample[label].filter(pa.array(side)).unique() for side in (is_late, ~is_late)]
    is_fair = eval_share / 4 < is_late.mean() < max(0.6, eval_share + 0.1)
    return time if is_fair and min(map(len, sides)) > 1 else None
