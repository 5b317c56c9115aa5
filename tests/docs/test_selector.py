import re
from pathlib import Path

import numpy as np
import pandas as pd

PAGE = Path(__file__).parents[2] / "docs" / "selector.md"


def test_the_selectors_page(tmp_path, monkeypatch, unreported):
    monkeypatch.chdir(tmp_path)
    size = pd.Series(np.arange(20.0)).rename_axis("instance")
    pd.DataFrame({"size": size}).to_csv("features.csv")
    runtimes = {"small": (200 + size).where(size < 10), "large": (200 + size).where(size >= 10)}
    pd.DataFrame(runtimes).to_csv("runtimes.csv")
    notebook = {"__name__": "__main__"}
    for code in re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        exec(code, notebook)

    assert notebook["results"].verdict[0].startswith("Yes: on new instances")
    assert notebook["found"].fun < 1e-2
    assert notebook["found"].stages[-1]["optimizer"] == "ls-step"  # The new problem is separable.
    assert notebook["plan"].predict({"size": [0, 19]}) == ["small", "large"]
    assert list(notebook["picks"]) == ["bfgs", "cma-es"]
