"""Figures of many small panels, laid out by arithmetic.

An `Axes` costs far more to build, lay out and draw than its data does. Here a figure has none: it
holds one line for each style, and its labels.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from optscout.arrays import Floats
from optscout.report.plot import COLUMN, INK, PHONE_WIDTH, WIDTH, Plot, decades, short, wrapped

Style: TypeAlias = Mapping[str, Any]

#: Inches that a letter of 7 points takes, on average.
LETTER = 0.061
FRAME: Style = {"color": INK, "linewidth": 0.6, "zorder": 1.5}
_RULE: Style = {"color": "#e8e8e8", "linewidth": 0.5, "zorder": 0}
_LINE, _TITLE_LINE, _TICK, _GAP = 0.15, 0.11, 0.03, 0.12


class Canvas:
    """A figure to draw on in inches from its top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self._figure, self._size = Figure(figsize=(width, height)), (width, height)
        self._lines: dict[tuple[tuple[str, Any], ...], list[Floats]] = defaultdict(list)

    def line(self, x: ArrayLike, y: ArrayLike, style: Style) -> None:
        points = np.column_stack(np.broadcast_arrays(x, y))
        self._lines[tuple(style.items())] += [points, np.full((1, 2), np.nan)]

    def text(self, x: float, y: float, text: str, ha: str = "center", **more: Any) -> None:
        """Write one line, whose middle is at the height `y`."""
        # Baselines line up, whatever the letters.
        drop = 0 if "va" in more else 0.037
        place = x / self._size[0], 1 - (y + drop) / self._size[1]
        more.setdefault("fontsize", 7)
        self._figure.text(*place, text, ha=ha, **more)

    def figure(self) -> Figure:
        for style, pieces in self._lines.items():
            x, y = (np.concatenate(pieces) / self._size).T
            self._figure.add_artist(Line2D(x, 1 - y, **dict(style)))
        return self._figure


@dataclass(frozen=True)
class Scale:
    """An axis. Of its labelled `ticks`, as many are drawn as there is room for."""

    label: str
    low: float
    high: float
    ticks: Mapping[float, str]
    log: bool = False

    @classmethod
    def logarithmic(cls, label: str, low: float, high: float, least: float = 10) -> "Scale":
        (low, high), ticks = decades(low, high, 1000, least)
        return cls(label, low, high, ticks, log=True)

    def share(self, values: ArrayLike) -> Floats:
        """How far along the axis each value lies, from 0 to 1."""
        low, high, at = self.low, self.high, np.clip(values, self.low, self.high)
        along = np.log(at / low) / np.log(high / low) if self.log else (at - low) / (high - low)
        return np.asarray(along, dtype=float)

    def fitted(self, length: float, room: float) -> dict[float, str]:
        """Ticks by their inches along the axis, at least `room` apart on average."""
        at, names = length * self.share(list(self.ticks)), list(self.ticks.values())
        step = int(np.ceil(room * (len(at) - 1) / np.ptp(at))) if len(at) > 1 else 1
        first = names.index("1") % step if self.log and "1" in names else 0
        return dict(zip(at[first::step].tolist(), names[first::step], strict=True))


@dataclass(frozen=True)
class Panel:
    """Lines and markers in the units of the scales. `x` replaces the grid's own scale."""

    title: str
    x: Scale | None = None
    marks: list[tuple[ArrayLike, ArrayLike, Style]] = field(default_factory=list)

    def plot(self, x: ArrayLike, y: ArrayLike, style: Style) -> None:
        self.marks.append((x, y, style))


@dataclass(frozen=True)
class Grid:
    """Panels on common scales, under a heading and a legend. One fits a column, more a page."""

    panels: Sequence[Panel]
    x: Scale
    y: Scale
    legend: Sequence[tuple[str, Style]]
    aspect: float = 0.75
    heading: str = ""

    def plot(self, name: str, title: str, caption: str) -> Plot:
        n = len(self.panels)
        if n == 1:
            return Plot(name, title, caption, self.draw(COLUMN, 1))
        columns = n if n <= 4 else 3 if n <= 9 else 4 if n <= 16 else 6
        narrow = partial(self.draw, PHONE_WIDTH, 2 if n <= 9 else 3)
        return Plot(name, title, caption, self.draw(WIDTH, columns), narrow=narrow)

    def draw(self, width: float, columns: int) -> Figure:
        n, letters = len(self.panels), int(width / LETTER)
        heading = wrapped(self.heading, letters - 8) if self.heading else []
        labels = [wrapped(label, letters - 10) for label, _ in self.legend]
        entries = [(x, row + len(heading)) for x, row in _flowed(labels, width)]
        left = 0.28 + LETTER * max(map(len, self.y.ticks.values()), default=0)
        across = (width - left) / columns - _GAP
        down = min(across * self.aspect, 2.2 if n > 1 else across)
        has_own = any(panel.x for panel in self.panels)
        room = int((across + _GAP) / LETTER)
        titles = [wrapped(short(panel.title, 3 * room), room) for panel in self.panels]
        above = 0.11 + _TITLE_LINE * max(map(len, titles))
        ends = (row + len(lines) for (_, row), lines in zip(entries, labels, strict=True))
        pitch, top = above + down + 0.16 * has_own, _LINE * max(ends, default=len(heading))
        bottom = top + pitch * -(-n // columns)
        canvas = Canvas(width, bottom + 0.2 * (not has_own) + (0.17 if self.x.label else 0.05))
        for row, line in enumerate(heading):
            canvas.text(width / 2, _LINE * (row + 0.6), line, fontsize=7.5)
        for (x, row), lines, (_, style) in zip(entries, labels, self.legend, strict=True):
            y = _LINE * (row + 0.65)
            canvas.line([x, x + 0.2], y, {**style, "marker": ""})
            canvas.line(x + 0.1, y, {**style, "linestyle": ""})
            for below, line in enumerate(lines):
                canvas.text(x + 0.24, y + _LINE * below, line, "left")
        for place, panel in enumerate(self.panels):
            row, column = divmod(place, columns)
            corner = left + column * (across + _GAP), top + row * pitch + above + down
            for up, line in enumerate(reversed(titles[place])):
                canvas.text(
                    corner[0] + across / 2, corner[1] - down - 0.08 - _TITLE_LINE * up, line
                )
            labelled = has_own or place >= n - columns, column == 0
            _draw_panel(canvas, panel, panel.x or self.x, self.y, corner, across, down, labelled)
        canvas.text((left + width - _GAP) / 2, bottom + 0.27, self.x.label, fontsize=8)
        canvas.text(
            0.1, (top + 0.2 + bottom) / 2, self.y.label, fontsize=8, rotation=90, va="center"
        )
        return canvas.figure()


def _flowed(labels: list[list[str]], width: float) -> list[tuple[float, int]]:
    """Where each entry of a legend starts, and in which row. Several rows form columns."""
    sizes = np.array([0.36 + LETTER * max(map(len, lines)) for lines in labels])
    if sizes.sum() <= width:
        return [(x, 0) for x in (width - sizes.sum()) / 2 + np.cumsum(sizes) - sizes]
    rows = -(-len(labels) // max(1, int(width / sizes.max())))
    margin = (width - sizes.max() * -(-len(labels) // rows)) / 2 + 0.05
    return [
        (margin + sizes.max() * (i // rows), sum(map(len, labels[i - i % rows : i])))
        for i in range(len(labels))
    ]


def _draw_panel(
    canvas: Canvas,
    panel: Panel,
    x: Scale,
    y: Scale,
    corner: tuple[float, float],
    across: float,
    down: float,
    labelled: tuple[bool, bool],
) -> None:
    left, bottom = corner
    canvas.line([left, left, left + across], [bottom - down, bottom, bottom], FRAME)
    widest = LETTER * max(map(len, x.ticks.values()), default=0)
    for at, name in x.fitted(across, widest + (0.08 if x.log else 0.02)).items():
        canvas.line(left + at, [bottom, bottom - down], _RULE)
        canvas.line(left + at, [bottom, bottom + _TICK], FRAME)
        if labelled[0]:
            canvas.text(left + at, bottom + 0.11, name)
    for at, name in y.fitted(down, 0.17).items():
        canvas.line([left, left + across], bottom - at, _RULE)
        canvas.line([left - _TICK, left], bottom - at, FRAME)
        if labelled[1]:
            canvas.text(left - 0.05, bottom - at, name, "right")
    small = {"markersize": 2.8, "linewidth": 0.85, "markeredgewidth": 0.5} if across < 1.3 else {}
    for xs, ys, style in panel.marks:
        canvas.line(left + across * x.share(xs), bottom - down * y.share(ys), {**small, **style})
