"""The ways in which a column breaks a model. Each check compares it with what it was."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.validation import ValidationSettings
from tfx_boost.metrics.shares import wilson_interval
from tfx_boost.validation.columns import Columns, ColumnStatistics
from tfx_boost.validation.findings import Kind
from tfx_boost.validation.summaries import TOO_LONG

Quantiles = NDArray[np.float64]

_SIGMAS = 3.5
_MIN_VALUES, MIN_LEVELS = 10, 12
_MIN_OTHER_LABELS = 30
_STEADY = 0.12
_RANGE_VALUES, _RANGES_BEYOND, _MOST_OUT_OF_RANGE = 100, 5, 0.02
# Changes that are too small to tell from drift by size alone, as (name, factor, shift).
CONVERSIONS = (
    ("miles and kilometres", 1.609344, 0),
    ("kilograms and pounds", 2.204623, 0),
    ("inches and centimetres", 2.54, 0),
    ("metres and feet", 3.28084, 0),
    ("Celsius and Fahrenheit", 1.8, 32),
    ("Celsius and Kelvin", 1, 273.15),
)
_PERIOD = re.compile(
    r"((19|20)\d\d[-_/ ]?)?"
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
    r"|spring|summer|autumn|fall|winter|q[1-4]|w\d\d?|0[1-9]|[12]\d|3[01])"
    r"([-_/ ]?(19|20)?\d\d)?",
    re.IGNORECASE,
)
INDEX_ZERO, _INDEX_ONE = "f0", "f1"
"""What the LibSVM reader calls its first columns."""


@dataclass(frozen=True)
class Change:
    kind: Kind
    stops: bool
    expected: str
    found: str
    examples: list[str] = field(default_factory=list)
    remedy: str = ""


def changes(
    old: ColumnStatistics,
    latest: ColumnStatistics | None,
    new: ColumnStatistics,
    moves_on: bool,
    settings: ValidationSettings,
) -> Iterator[Change]:
    """If the `latest` of the known rows are apart from the `old`, a fault is unlike both."""
    found = list(_against(old, new, moves_on, settings))
    known = [old]
    if latest and latest.rows >= _MIN_VALUES:
        confirmed = {it.kind for it in _against(latest, new, moves_on, settings) if it.stops}
        found = [replace(it, stops=it.stops and it.kind in confirmed) for it in found]
        known.append(latest)
    yield from (it for it in found if it.stops or it.kind not in ("placeholder", "unit_change"))
    is_explained = moves_on or any(change.stops for change in found)
    if not is_explained and all(map(_has_numbers, [*known, new])):
        yield from filter(None, [_converted([it.quantiles for it in known], old, new)])


def _against(
    old: ColumnStatistics, new: ColumnStatistics, moves_on: bool, settings: ValidationSettings
) -> Iterator[Change]:
    if not old.present or not new.rows:
        return
    found = [_missing_values(old, new, settings.max_missing_increase)]
    if new.present and old.is_text and new.is_text and not moves_on:
        found.append(_unseen_categories(old, new, settings.max_unseen))
    elif _has_numbers(old) and _has_numbers(new) and not moves_on:
        found.append(_placeholder(old, new, settings.max_missing_increase))
        if not found[-1] and not _counts_on(old, new):
            found.append(_unit_change(old, new, _rescaling(old, new, settings.max_scale_change)))
    yield from filter(None, found)


def is_beyond_selection(kind: Kind, old: ColumnStatistics, new: ColumnStatistics) -> bool:
    """Whether no choice among rows like the `old` would show such a change."""
    if kind == "missing_values":
        return new.rows - new.present > 2 * (old.rows - old.present) + _MIN_VALUES
    if kind in ("placeholder", "unit_change"):
        low, high = old.quantiles[[0, -1]]
        return bool(np.mean((new.quantiles < low) | (new.quantiles > high)) > 0.2)
    return True


def _has_numbers(column: ColumnStatistics) -> bool:
    return not column.is_text and column.present >= _MIN_VALUES and len(column.quantiles) > 1


def one_text_for_many(old: ColumnStatistics, new: ColumnStatistics, limit: float) -> Change | None:
    """One text that has taken the place of many, as "[redacted]" or an error message does."""
    text, count = next((it for it in new.counts.items() if it[0] != TOO_LONG), ("", 0))
    if not count or not old.present:
        return None
    # Where "no comment" is already common, another wording of it changes nothing.
    usual = next((n for it, n in old.counts.items() if it != TOO_LONG), 0) / old.present
    share = count / new.present
    if share - usual <= limit or least_share(count, new.present) - usual < limit / 2:
        return None
    return Change(
        "placeholder",
        True,
        f"no text in more than {usual:.1%} of its values",
        f"{text[:60]!r} in {share:.0%} of them",
        remedy="If that means missing, add it to data.missing.",
    )


def is_passing_time(old: ColumnStatistics, new: ColumnStatistics) -> bool:
    """Whether the column names periods or counts on, so that its drift is no news."""
    if old.is_text:
        return all(map(_PERIOD.fullmatch, [*old.counts, *new.counts]))
    return old.is_integer and new.is_integer and _goes_on(old.quantiles, new.quantiles)


def stuck_label(old: ColumnStatistics, spans: list[ColumnStatistics]) -> Change | None:
    """One label in all new rows, as when outcomes are not known yet and default to no.

    The model gates cannot catch this, as the evaluation rows are wrong in the same way.
    """
    value, *others = {span.only_value for span in spans}
    if value is None or others or not old.present or old.is_text != isinstance(value, str):
        return None
    n_rows, usual = sum(span.present for span in spans), old.share_of(value)
    if n_rows * (1 - usual) < _MIN_OTHER_LABELS:
        return None
    shown = repr(value) if isinstance(value, str) else f"{value:g}"
    return Change(
        "placeholder",
        True,
        f"other labels than {shown} in about {1 - usual:.1%} of the rows",
        f"none in {n_rows:,} rows",
        remedy="Where the outcome is not known yet, leave the label empty.",
    )


def plausible_range(known: list[ColumnStatistics]) -> tuple[float, float]:
    """The range of the `known` numbers, widened so far that no trend or rare value leaves it."""
    if not all(map(_has_numbers, known)) or sum(it.present for it in known) < _RANGE_VALUES:
        return -np.inf, np.inf
    every = np.concatenate([it.quantiles for it in known])
    room = _RANGES_BEYOND * np.ptp(every) or np.inf
    return every.min() - room, every.max() + room


def out_of_range(known: list[ColumnStatistics], new: ColumnStatistics) -> Change | None:
    """For rows to score. Trees give such values the prediction of the nearest that they know."""
    if not _has_numbers(new) or not _has_numbers(known[0]) or _counts_on(known[0], new):
        return None
    if len(set(known[0].quantiles)) < MIN_LEVELS:  # A month or a code may go anywhere.
        return None
    low, high = plausible_range(known)
    far = new.quantiles[(new.quantiles < low) | (new.quantiles > high)]
    share = (len(far) - 1) / (len(new.quantiles) - 1)
    if share < _MOST_OUT_OF_RANGE or share * new.present < _MIN_VALUES:
        return None
    found = f"{share:.0%} of its values far beyond them"
    return Change(
        "unit_change", True, _range(known[0].quantiles), found, [f"{far[len(far) // 2]:g}"]
    )


def other_index_base(normal: Columns, columns: Columns) -> Change | None:
    """Of LibSVM's first column, which is all zeros in a file that counts from 1."""
    old, new = normal.get(INDEX_ZERO), columns.get(INDEX_ZERO)
    if old is None or new is None or _INDEX_ONE not in normal:
        return None
    if old.is_text or new.is_text or not (old.present and new.present):
        return None
    before, now = (1 - it.feature.num_stats.num_zeros / it.present for it in (old, new))
    if min(before, now) or before * new.present + now * old.present < _MIN_OTHER_LABELS:
        return None
    return Change(
        "placeholder",
        True,
        f"an entry in {before:.0%} of the rows",
        f"one in {now:.0%}",
        remedy="If this is LibSVM, one file counts its indices from 0 and the other from 1.",
    )


def least_share(count: float, total: float) -> float:
    """The lower end of Wilson's interval for a share, wide enough for many columns and runs."""
    return float(wilson_interval(count / total, total, _SIGMAS)[0])


def _missing_values(old: ColumnStatistics, new: ColumnStatistics, limit: float) -> Change | None:
    before, now = 1 - old.present / old.rows, 1 - new.present / new.rows
    most_before = 1 - least_share(old.present, old.rows)
    rise = least_share(new.rows - new.present, new.rows) - most_before
    # A sparse column cannot rise by much, but it can vanish.
    vanished = not new.present and (1 - most_before) * new.rows > 30 and limit < 1
    stops = (rise > 0 and now - before > limit and rise > limit / 2) or vanished
    if not stops and rise < 0.02:
        return None
    return Change(
        "missing_values",
        stops,
        f"about {before:.1%} missing",
        f"{now:.1%} missing ({new.rows - new.present:,} of {new.rows:,} rows)",
    )


def _unseen_categories(old: ColumnStatistics, new: ColumnStatistics, limit: float) -> Change | None:
    unseen = [value for value in new.counts if value not in old.counts]
    # Good and Turing: a new row is as likely to be unseen as an old one was to be alone.
    repeated = sum(count for count in old.counts.values() if count > 1)
    usual = 1 - min(repeated / old.present, 1)
    listed = len(old.feature.string_stats.rank_histogram.buckets)
    if not unseen or usual > 0.5 or old.feature.string_stats.unique > 1.1 * listed:
        return None
    n_unseen = new.present - sum(n for value, n in new.counts.items() if value in old.counts)
    n_unseen = max(n_unseen, 0)
    share = n_unseen / new.present
    are_periods = all(map(_PERIOD.fullmatch, [*old.counts, *unseen]))
    if old.is_integer and new.is_integer:
        are_periods = _count_on(list(map(int, old.counts)), list(map(int, unseen)))
    beyond_noise = least_share(n_unseen, new.present) - usual > limit / 2
    stops = share - usual > limit and beyond_noise and len(old.counts) > 1 and not are_periods
    remedy = "If it always brings new values, add it to features.exclude or validation.ignore."
    return Change(
        "unseen_categories",
        stops,
        f"known categories ({', '.join(map(repr, list(old.counts)[:3]))}"
        f"{', ...' if len(old.counts) > 3 else ''})",
        f"{len(unseen):,} new in {share:.1%} of its values",
        unseen[:5],
        remedy if stops else "",
    )


def _count_on(known: list[int], unseen: list[int]) -> bool:
    """Whether whole numbers move on as months, weeks or years do."""
    every = sorted(known + unseen)
    are_months = all(1 <= n <= 12 for n in every) or all(
        190_000 < n < 210_000 and 1 <= n % 100 <= 12 for n in every
    )
    starts_again = max(known) in (31, 52, 53) and min(unseen) == 1
    return are_months or starts_again or min(unseen) == max(known) + 1


def _placeholder(old: ColumnStatistics, new: ColumnStatistics, limit: float) -> Change | None:
    """One number that stands for missing: far outside the range, or in place of all others."""
    before, now = old.quantiles, new.quantiles
    values, counts = np.unique(now, return_counts=True)
    value, share = values[counts.argmax()], counts.max() / len(now)
    low, high = before[0], before[-1]
    if len(values) == 1:
        # Where the value was common, as 0 is in rainfall, a span of nothing else is only drift.
        is_blank = value in (0, -1) or re.fullmatch(r"-?9{2,}", f"{value:.0f}")
        suspect = bool(is_blank) and np.mean(before == value) < 0.1 and len(set(before)) > 31
    else:
        outside = (
            value < low - (high - low) / 2 or value > high + (high - low) / 2 or (value <= 0 < low)
        )
        # The next steps of a season or another small code, which may also start again at 0.
        if old.is_integer and new.is_integer and 0 <= low <= high <= 53:
            outside &= not (high < value <= high + 2 or (value == 0 and high in (6, 11, 23)))
        others = now[now != value]
        is_apart = min(abs(value - others[0]), abs(value - others[-1])) > 3 * np.ptp(others) > 0
        are_usual = np.mean((others >= low) & (others <= high)) > 0.8
        suspect = outside and low < high and (are_usual or is_apart)
    if not suspect or share <= limit or least_share(share * new.present, new.present) < limit / 2:
        return None
    return Change(
        "placeholder",
        True,
        _range(before),
        f"{value:g} in {share:.0%} of its values",
        remedy="If that means missing, add it to data.missing.",
    )


def _counts_on(old: ColumnStatistics, new: ColumnStatistics) -> bool:
    """Whether whole numbers are a count of days or rows, or the number of a month or a week."""
    before, now = old.quantiles, new.quantiles
    is_calendar = max(before[-1], now[-1]) <= 53 and all(1 in np.diff(q) for q in (before, now))
    return old.is_integer and new.is_integer and (_goes_on(before, now) or bool(is_calendar))


def _goes_on(before: Quantiles, now: Quantiles) -> bool:
    return bool(0 < now[0] - before[-1] <= 1 + 0.02 * np.ptp(before))


def _unit_change(old: ColumnStatistics, new: ColumnStatistics, cause: str | None) -> Change | None:
    if cause is None:
        return None
    before, now = old.quantiles, new.quantiles
    examples = [f"{value:g}" for value in np.unique(now[len(now) // 4 :: len(now) // 4 + 1])]
    return Change("unit_change", True, _range(before), f"{_range(now)}, {cause}", examples)


def _converted(
    known: list[Quantiles], old: ColumnStatistics, new: ColumnStatistics
) -> Change | None:
    """A change of unit that is too small to tell from drift by its size alone."""
    if _counts_on(old, new) or len(set(new.quantiles)) < MIN_LEVELS:
        return None
    noise = 2 * np.sqrt(1 / old.present + 1 / new.present) + 0.02
    now = new.quantiles
    # Where the seasons move a column, they could by chance mimic a conversion.
    is_steady = len(known) == 1 or _distance(*known) < _STEADY
    if is_steady and (cause := _conversion(known[0], now, noise)):
        return _unit_change(old, new, cause)
    return _unit_change(old, new, _conversion_back(known, now)) if len(known) > 1 else None


def _conversion_back(known: list[Quantiles], now: Quantiles) -> str | None:
    """A conversion that brings values back from far beyond all that any season has shown."""
    every = np.sort(np.concatenate(known))
    low, high = np.quantile(every, [0.01, 0.99])
    if np.mean((now >= low - (high - low) / 4) & (now <= high + (high - low) / 4)) > 0.5:
        return None
    for name, factor, shift in CONVERSIONS:
        for undone in ((now - shift) / factor, now * factor + shift):
            if np.mean((undone >= low) & (undone <= high)) > 0.8:
                return f"as between {name}"
    return None


def _rescaling(old: ColumnStatistics, new: ColumnStatistics, limit: float) -> str | None:
    """A new unit scales the size of the values and their spread alike. Time scales only one."""
    if not (np.ptp(old.quantiles) and np.ptp(new.quantiles)):
        return None
    (size_before, n_before), (size_now, n_now) = _size(old), _size(new)
    if min(n_before, n_now) < _MIN_VALUES:
        return None
    level = np.log(size_now / size_before)
    if abs(level) < np.log(limit):
        return None
    spread = np.log(_spread(new.quantiles) / _spread(old.quantiles))
    # The error of a median, in logarithms, grows with how many orders of size the values span.
    sizes = np.abs(old.quantiles[old.quantiles != 0])
    scatter = np.std(np.log(sizes)) if len(sizes) > 2 else 1.0
    noise = _SIGMAS * 1.25 * scatter * np.sqrt(1 / n_before + 1 / n_now)
    if abs(level) < noise or spread * np.sign(level) < abs(level) / 2:
        return None
    return f"about {np.exp(abs(level)):,.0f} times as {'large' if level > 0 else 'small'}"


def _size(profile: ColumnStatistics) -> tuple[float, int]:
    """The usual magnitude of the values that are not zero, and their number."""
    statistics = profile.feature.num_stats
    count = profile.present - statistics.num_zeros
    sizes = np.abs(profile.quantiles[profile.quantiles != 0])
    if count >= 0.05 * profile.present and len(sizes):
        return float(np.median(sizes)), count
    # Too few for the quantiles to see.
    squares = (statistics.std_dev**2 + statistics.mean**2) * profile.present
    return float(np.sqrt(squares / max(count, 1))), count


def _spread(quantiles: Quantiles) -> float:
    return float(np.ptp(np.quantile(quantiles, [0.05, 0.95])) or np.ptp(quantiles))


def _conversion(before: Quantiles, now: Quantiles, noise: float) -> str | None:
    """A known conversion that alone turns the old distribution into the new one."""
    before, now = before[before != 0], now[now != 0]
    if min(len(set(before)), len(set(now))) < MIN_LEVELS:
        return None
    if _distance(before, now) < 0.1 + noise:
        return None
    ranks = np.linspace(0.1, 0.9, 17)
    before, now = np.quantile(before, ranks), np.quantile(now, ranks)
    error, name = min(
        (np.abs(converted - now).mean(), name)
        for name, factor, shift in CONVERSIONS
        for converted in (before * factor + shift, (before - shift) / factor)
    )
    fits = error <= min(0.04 * np.abs(now).mean(), 0.1 * np.ptp(now))
    return f"as between {name}" if fits else None


def _distance(first: Quantiles, second: Quantiles) -> float:
    """Kolmogorov and Smirnov's, between two sorted arrays."""
    points = np.concatenate([first, second])
    shares = [np.searchsorted(values, points, "right") / len(values) for values in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max())


def _range(quantiles: Quantiles) -> str:
    low, middle, high = np.quantile(quantiles, [0.01, 0.5, 0.99], method="nearest")
    return f"values from {low:g} to {high:g} with a median of {middle:g}"
