"""The geometry of the report's charts. Every mark is an SVG path, which the templates draw.

Drawing a dozen charts with matplotlib takes seconds, and turns their text into outlines.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from tfx_boost.metrics.estimate import Floats

WIDTH, HEIGHT = 340, 260
TOP, RIGHT, BOTTOM, LEFT = 8, 14, 40, 54
_DIGIT_WIDTH, _TITLE_WIDTH, _MOST_LEFT = 7, 20, 128
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Axis:
    """A range of values, and the places along it that are named."""

    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    title: str = ""

    @classmethod
    def over(cls, values: ArrayLike, title: str = "", *, whole: bool = False) -> "Axis":
        """An axis with round ticks, a little wider than `values`. `whole` keeps them integers."""
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        if high - low <= 1e-12 * abs(high):
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        low, high = low - (high - low) * 0.03, high + (high - low) * 0.03
        rough = max((high - low) / 7, whole)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough)
        places = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        ticks = [(place, _tick(place, step)) for place in places]
        crowded = max((len(text) for _, text in ticks), default=0) * len(ticks) > 40
        return cls(low, high, ticks[:: 1 + crowded], title)

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "Axis":
        return cls(-0.6, len(names) - 0.4, list(enumerate(names)), "")

    def share(self, values: ArrayLike) -> Floats:
        """How far along the axis `values` lie, from 0 to 1."""
        return ((np.asarray(values, float) - self.low) / (self.high - self.low)).clip(0, 1)


def _tick(value: float, step: float) -> str:
    for size, suffix in _SUFFIXES:
        if value and step >= size / 2 and step < 1e15 and (size > 1e3 or step >= 2e3):
            return f"{value / size:.14g}{suffix}"
    return f"{value + 0:.14g}"


@dataclass(frozen=True)
class Mark:
    path: str
    style: str
    """Classes of the style sheet."""


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    caption: str = ""
    left: int = LEFT
    right: int = WIDTH - RIGHT
    top: int = TOP
    bottom: int = HEIGHT - BOTTOM
    marks: list[Mark] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    """From a name to the style of its marks."""

    def __post_init__(self) -> None:
        needed = (_TITLE_WIDTH + _DIGIT_WIDTH * len(text) for _, text in self.y.ticks)
        self.left = max(self.left, min(max(needed, default=0), _MOST_LEFT))

    def across(self, x: ArrayLike) -> Floats:
        return self.left + self.x.share(x) * (self.right - self.left)

    def centre(self, x: float, text: str) -> float:
        """Where the middle of a tick's text goes, so that all of it is within the picture."""
        half = _DIGIT_WIDTH * len(text) / 2
        return float(self.across(x).clip(half, max(self.right, WIDTH) - half).round(1))

    def down(self, y: ArrayLike) -> Floats:
        return self.bottom - self.y.share(y) * (self.bottom - self.top)

    def line(self, x: ArrayLike, y: ArrayLike, style: str = "first", name: str = "") -> "Chart":
        return self._add("M" + "L".join(self._points(x, y)), "line", style, name)

    def dots(self, x: ArrayLike, y: ArrayLike, style: str = "first", name: str = "") -> "Chart":
        """A dot is a line of no length with round ends, which takes a dozen bytes."""
        return self._add("".join(f"M{it}h0" for it in self._points(x, y)), "dots", style, name)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, name: str = "") -> "Chart":
        outline = self._points(x, low) + self._points(x, high)[::-1]
        return self._add("M" + "L".join(outline) + "Z", "band", "first", name)

    def bars(self, y: ArrayLike, lengths: ArrayLike, style: str, name: str = "") -> "Chart":
        """They lie on their sides, and two fit between neighbouring whole numbers of `y`."""
        start, thickness = float(self.across(0)), float(self.down(0) - self.down(0.38))
        ends = zip(self.down(y) - thickness / 2, self.across(lengths), strict=True)
        path = "".join(
            f"M{start:.1f} {top:.1f}H{end:.1f}v{thickness:.1f}H{start:.1f}Z" for top, end in ends
        )
        return self._add(path, "bars", style, name)

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        across, down = self.across(x), self.down(y)
        shown = np.isfinite(across + down)
        pairs = zip(across[shown].tolist(), down[shown].tolist(), strict=True)
        return [f"{left:.1f} {top:.1f}" for left, top in pairs]

    def _add(self, path: str, kind: str, style: str, name: str) -> "Chart":
        if len(path) > len("MZ"):
            self.marks.append(Mark(path, f"{kind} {style}"))
            if name:
                self.legend[name] = f"{kind} {style}"
        return self


def swarm(share: Floats, n_bins: int = 90) -> Floats:
    """Offsets within [-1, 1] that spread dots by how many lie at the same `share` of an axis."""
    bins = np.rint(share * n_bins).astype(int)
    order = np.argsort(bins, kind="stable")
    place = np.empty(len(bins))
    place[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offset = np.ceil(place / 2) * (-1) ** place
    # The square root keeps one tall pile, often at zero, from flattening the rest.
    offset = np.sign(offset) * np.sqrt(np.abs(offset))
    return offset / max(np.abs(offset).max(initial=0), 3)
