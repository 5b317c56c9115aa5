"""A table of the report, and its CSV and LaTeX files."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from optscout.formats.tables import write_csv

# Longer tables do not fit on one printed page.
_MOST_LINES = 54

_SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "−": "$-$",
    "∞": r"$\infty$",
    "×": r"$\times$",
    "†": r"$\dagger$",
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


@dataclass(frozen=True)
class Cell:
    """A table cell, with an optional second line in small print."""

    text: str
    detail: str = ""
    strong: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """A table as it is read, and the `data` behind it at full precision.

    Attributes
    ----------
    name : str
        The stem of its files.
    labels : int
        How many columns at the left hold text rather than numbers.
    """

    name: str
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    data: pd.DataFrame
    labels: int = 1

    def save(self, folder: Path) -> None:
        """Write the data as CSV and the table as LaTeX."""
        write_csv(self.data, folder / f"{self.name}.csv")
        (folder / f"{self.name}.tex").write_text(self.to_latex(), encoding="utf-8")

    def to_latex(self) -> str:
        """A bare booktabs table to `\\input`, with its caption in a comment."""
        lines = sum(1 + any(cell.detail for cell in row) for row in self.rows)
        is_long = lines > _MOST_LINES
        environment = "longtable" if is_long else "tabular"
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        return "\n".join(
            [
                f"% Needs \\usepackage{{booktabs{',longtable' if is_long else ''}}}",
                f"% {latex_text(self.title)}. {latex_text(self.caption)}",
                f"\\begin{{{environment}}}{{{columns}}}",
                r"\toprule",
                " & ".join(map(latex_text, self.header)) + r" \\",
                r"\midrule" + (r"\endhead" if is_long else ""),
                *(" & ".join(map(_latex_cell, row, columns)) + r" \\" for row in self.rows),
                r"\bottomrule",
                f"\\end{{{environment}}}\n",
            ]
        )


def latex_text(text: str) -> str:
    """LaTeX that prints `text` as it is, on one line."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    # Two hyphens would join into a dash.
    return "{}".join(
        "".join(map(_latex_character, piece)) for piece in re.split("(?<=-)(?=-)", printable)
    )


def _latex_character(character: str) -> str:
    # Names such as (μ,λ)-ES are common, and pdfLaTeX knows Greek only in formulas.
    if character in _GREEK:
        letter = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{letter.title() if character.isupper() else letter}$"
    return _SYMBOLS.get(character, character)


def _latex_cell(cell: Cell, alignment: str) -> str:
    text = f"\\textbf{{{latex_text(cell.text)}}}" if cell.strong else latex_text(cell.text)
    if not cell.detail:
        return text
    lines = f"{text}\\\\[-3pt]\\tiny {latex_text(cell.detail)}"
    return f"\\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}{lines}\\end{{tabular}}"
