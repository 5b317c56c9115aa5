"""Names that are markup, formulas or commands somewhere must stay text everywhere."""

import csv
import re
import shutil
import subprocess

import pandas as pd
import pytest
from matplotlib.text import Text

from optscout.report.plot import house_style
from optscout.report.relative_costs import relative_cost_plots
from optscout.report.table import Cell, Table, latex_text
from optscout.report.view import View


def test_csv_files_hold_no_formula(hostile):
    cells = set()
    for path in (hostile.folder / "tables").glob("*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells |= {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "'@SUM(A1)", "<b>", "(1+1)_ES"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("(1+1)_ES", r"(1+1)\_ES"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("50% & #1\n", r"50\% \& \#1 "),
        ("(μ,λ)--ES", r"($\mu$,$\lambda$)-{}-ES"),
    ],
)
def test_latex_escapes(name, latex):
    assert latex_text(name) == latex


def large_table():
    cell = Cell("8,888,888", "7,777,777–9,999,999 · 15/15")
    rows = [[Cell(f"f{r}"), *[cell] * 11] for r in range(40)]
    header = ["Function", *(f"optimizer_with_a_long_name_{c}" for c in range(11))]
    return Table("large", "Large", "", header, rows, pd.DataFrame())


def test_latex_in_pieces_has_every_cell_once_under_its_heading():
    pieces = large_table().to_latex().split(r"\toprule")[1:]
    assert len(pieces) > 2
    assert sum(piece.count("8,888,888") for piece in pieces) == 40 * 11
    assert all(piece.lstrip().startswith("Function & ") for piece in pieces)


def test_latex_rows_keep_their_columns(hostile):
    text = "".join(path.read_text(encoding="utf-8") for path in hostile.folder.glob("tables/*.tex"))
    tables = re.findall(r"{([lr]+)}\\toprule\n(.*?)\n\\bottomrule", text, re.DOTALL)
    assert len(tables) > 5
    for columns, body in tables:
        rows = re.sub(r"\\[&%$_]", "", body).splitlines()
        assert {row.count("&") for row in rows} == {len(columns) - 1}
        assert not re.search(r"[%_<>]|\\input", "".join(rows))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_pdflatex_fits_every_table_and_figure_on_a_page(hostile, tmp_path):
    folder = shutil.copytree(hostile.folder, tmp_path / "report")
    large_table().save(folder / "tables")
    body = [rf"\input{{tables/{path.name}}}" for path in folder.glob("tables/*.tex")]
    body += [
        rf"\noindent\includegraphics[width=\linewidth]{{figures/{path.name}}}"
        for path in folder.glob("figures/*.pdf")
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "paper.tex").write_text("\n\n".join([preamble, *body, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout


def test_figures_print_names_as_they_are(hostile):
    with house_style():
        plot = next(relative_cost_plots(View(hostile.results)))
        plot.figure.draw_without_rendering()
    texts = {text.get_text(): text for text in plot.figure.findobj(Text)}
    for name in [*hostile.results.budgets, "@SUM(A1)"]:
        assert not texts[name].get_parse_math()


def test_names_choose_no_file_path(hostile):
    names = [path.name for path in hostile.folder.parent.rglob("*")]
    assert all(re.fullmatch(r"[a-z0-9-]+(\.[a-z]+)?", name) for name in names)
    assert [path.name for path in hostile.folder.parent.iterdir()] == ["report"]
