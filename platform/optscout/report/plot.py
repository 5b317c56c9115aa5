"""A figure of the report, and the style that all figures share."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill, wrap
from typing import Any

import numpy as np
from fontTools.subset import Options, Subsetter
from fontTools.ttLib import TTFont
from matplotlib import font_manager, get_data_path, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import NullLocator
from PIL import Image

from optscout.report.view import View

#: Inches: the text width of a two-column page, so that fonts print at their nominal size.
WIDTH = 7.0
#: Inches: one of its columns.
COLUMN = 3.35
#: Inches. On a screen of 400 px, the smallest font of a figure this wide is 9 px high.
PHONE_WIDTH = 3.7
INK, GREY, FAINT, BAND = "#222222", "#8c8c8c", "#c4c4c4", "#f3f3f3"

# Okabe and Ito's colour-blind-safe set without its yellow and black, then four of Paul Tol's.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#44AA99"),
)
# Inches of height for the legend and the label of the x-axis.
_MARGIN = 0.7
_MARKERS = "os^DvPX<>p"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

#: The small font, and the whole one for the characters that it lacks.
_FAMILIES = ["optscout Sans", "DejaVu Sans"]
_CHARACTERS = "".join(map(chr, range(32, 127))) + "−–…×·⁻⁰¹²³⁴⁵⁶⁷⁸⁹₀μλσ"

_STYLE = {
    "figure.dpi": 200,
    "font.family": _FAMILIES,
    "font.size": 8,
    "axes.titlesize": 8.5,
    # Otherwise every title measures all the ticks of its panel, on every draw.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.2,
    "lines.markeredgewidth": 0.8,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "legend.handletextpad": 0.4,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    # A name such as $x$ stays text.
    "text.parse_math": False,
    # Publishers refuse Matplotlib's default, Type 3 fonts.
    "pdf.fonttype": 42,
}


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure with its caption. `name` is the stem of its files.

    On a phone, at most `abreast` of its panels stand side by side. A figure without axes cannot
    be rearranged, so `narrow` draws it anew, unless it fits as it is.
    """

    name: str
    title: str
    caption: str
    figure: Figure
    abreast: int = 2
    narrow: Callable[[], Figure] | None = None

    def save(self, folder: Path) -> None:
        """Write the figure as PNG and as PDF."""
        (folder / f"{self.name}.png").write_bytes(as_png(self.figure))
        # The layout is settled now, and solving it again would cost as much as drawing.
        self.figure.set_layout_engine(None)
        self.figure.savefig(folder / f"{self.name}.pdf", metadata={"CreationDate": None})

    def for_phone(self) -> bytes:
        """Rearrange the saved figure to `PHONE_WIDTH` with its fonts unchanged, and draw a PNG.

        The result is empty if the figure fits already.
        """
        figure, axes = self.figure, self.figure.axes
        if self.narrow or not axes:
            return as_png(self.narrow()) if self.narrow else b""
        grid = axes[0].get_gridspec()
        assert grid is not None
        columns = min(grid.ncols, self.abreast)
        rows = -(-len(axes) // columns)
        height = (figure.get_figheight() - _MARGIN) / grid.nrows
        height *= 0.8 if columns > 1 and rows > 1 else 1
        figure.set_size_inches(PHONE_WIDTH, rows * height + _MARGIN)
        narrow = figure.add_gridspec(rows, columns)
        for place, ax in enumerate(axes):
            ax.set_subplotspec(narrow[place])
            ax.title.set_text(fill(ax.get_title(), 40 // columns))
            ax.xaxis.label.set_text(fill(ax.get_xlabel(), 48 // columns))
            if ax.get_shared_y_axes().joined(ax, axes[-1] if ax is axes[0] else axes[0]):
                lowest = place >= len(axes) - columns
                ax.tick_params(labelleft=place % columns == 0, labelbottom=lowest)
        for legend in figure.legends[:]:
            legend.remove()
            _legend(figure, legend.legend_handles, [text.get_text() for text in legend.texts])
        ConstrainedLayoutEngine().execute(figure)
        ticked = [*axes, *(secondary for ax in axes for secondary in ax.child_axes)]
        crowded = [each for each in ticked if _overlap(each.get_xticklabels())]
        for each in crowded:
            each.tick_params(axis="x", labelrotation=90)
        figure.set_layout_engine("constrained" if crowded else None)
        return as_png(figure)


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save in our style, whatever the user's matplotlibrc says."""
    _register_font()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def panels(
    n: int, columns: int, height: float, *, width: float = WIDTH, share: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure of `n` panels, each `height` inches high, with room for a legend."""
    rows = -(-n // columns)
    figure = Figure(figsize=(width, rows * height + _MARGIN), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=share, sharey=share)
    axes: list[Axes] = list(grid.ravel())
    for spare in axes[n:]:
        spare.remove()
    for lowest in axes[max(0, n - columns) : n]:
        lowest.tick_params(labelbottom=True)
    return figure, axes[:n]


def look(view: View, algorithm: str) -> dict[str, Any]:
    """The colour and marker that a featured optimizer has in every figure."""
    place = view.by_prominence.index(algorithm)
    return {"color": _COLOURS[place], "marker": _MARKERS[place]}


def add_legend(figure: Figure, entries: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
    """Put a legend of (label, line properties) above the panels."""
    handles = [Line2D([], [], **properties) for _, properties in entries]
    _legend(figure, handles, [label for label, _ in entries])


def _legend(figure: Figure, handles: Sequence[Any], labels: list[str]) -> None:
    width = figure.get_figwidth()
    lines = [wrapped(label, int((width - 0.6) / 0.07)) for label in labels]
    inches = [0.45 + 0.065 * max(map(len, each)) for each in lines]
    rows = 1 if sum(inches) < width else -(-len(labels) // max(1, int(width / max(inches))))
    figure.set_figheight(
        figure.get_figheight() + 0.17 * (rows - 1 + sum(map(len, lines)) - len(lines))
    )
    labels = ["\n".join(each) for each in lines]
    figure.legend(handles, labels, loc="outside upper center", ncols=-(-len(labels) // rows))


def log_axis(axis: Axis, low: float, high: float, most_ticks: int = 8) -> None:
    """Make an axis logarithmic, with the limits and ticks of `decades`."""
    limits, ticks = decades(low, high, most_ticks)
    name = "x" if axis is axis.axes.xaxis else "y"
    axis.axes.set(**{f"{name}scale": "log", f"{name}lim": limits})
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_minor_locator(NullLocator())


def decades(
    low: float, high: float, most_ticks: int, least: float = 10
) -> tuple[tuple[float, float], dict[float, str]]:
    """Limits that span at least the factor `least` from `low`, and labelled round ticks."""
    first, last = np.log10([low, max(high, least * low)])
    margin = 0.04 * (last - first)
    limits = 10 ** (first - margin), 10 ** (last + margin)
    if last - first < 2:
        steps = [1, 2, 5] if last - first >= 1 else [1, 1.5, 2, 3, 5, 7]
        ticks = np.outer(10 ** np.arange(np.floor(first) - 1, np.ceil(last) + 1), steps).ravel()
        return limits, {tick: f"{tick:,.10g}" for tick in ticks if limits[0] <= tick <= limits[1]}
    powers = range(int(np.ceil(first - margin)), int(np.floor(last + margin)) + 1)
    return limits, {10.0**k: _power_of_ten(k) for k in powers[:: -(-len(powers) // most_ticks)]}


def wrapped(name: str, letters: int) -> list[str]:
    """A name in full, on as many lines as it takes."""
    return wrap(short(name, len(name)), letters) or [""]


def short(name: str, most: int = 22) -> str:
    """A name on one line. Long ones lose their middle, since variants differ at the end."""
    line = "".join(character if character.isprintable() else " " for character in name)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def as_png(figure: Figure) -> bytes:
    # Unlike savefig, this lays the figure out and draws it in one pass.
    drawn, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    # A palette halves the size of the page.
    pixels = Image.frombytes("RGB", size, drawn, "raw", "RGBX")
    packed = BytesIO()
    pixels.quantize(method=Image.Quantize.MAXCOVERAGE).save(packed, "PNG", dpi=(figure.dpi,) * 2)
    return packed.getvalue()


def _overlap(labels: list[Text]) -> bool:
    return any(a.get_window_extent().x1 > b.get_window_extent().x0 - 4 for a, b in pairwise(labels))


def _power_of_ten(exponent: int) -> str:
    return (
        str(10**exponent) if exponent in (0, 1) else "10" + str(exponent).translate(_SUPERSCRIPTS)
    )


@cache
def _register_font() -> TemporaryDirectory[str]:
    """Give Matplotlib DejaVu Sans's common characters. The file lasts as long as the result.

    Every PDF embeds a subset of the font, which is quick only if the font is small.
    """
    folder = TemporaryDirectory(prefix="optscout-font-")
    path = Path(folder.name, "small.ttf")
    options = Options(glyph_names=True, notdef_outline=True, recommended_glyphs=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    with TTFont(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")) as font:
        subsetter = Subsetter(options)
        subsetter.populate(text=_CHARACTERS)
        subsetter.subset(font)
        font.save(path)
    entry = font_manager.FontEntry(fname=str(path), name=_FAMILIES[0], weight=400, size="scalable")
    font_manager.fontManager.ttflist.append(entry)
    return folder
