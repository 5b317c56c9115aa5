import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "paper.md"
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
SMALLER = [
    "problems.functions=1-9",
    "problems.instances=1-2",
    "budget_per_dimension=20",
    "target=5",
]


def test_from_an_optimizer_to_a_paper(tmp_path, monkeypatch, coco_archive, coco_entry, run_inline):
    monkeypatch.chdir(tmp_path)
    coco_archive.add("2009/BFGS_ros_noiseless.zip", coco_entry(70, range(1, 10), (1, 2)))
    coco_archive.add("2019/BFGS-scipy-2019_Varelas.zip", coco_entry(90, range(1, 10), (1, 2)))
    blocks = BLOCK.findall(PAGE.read_text())
    for _, name, code in blocks:
        if name:
            Path(name).write_text(code)
    run, compile_ = (code for kind, _, code in blocks if kind == "sh")

    assert shlex.split(run) == ["optscout", "run", "es.toml", "--workers", "0"]
    done = run_inline("es.toml", "workspaces/es", *SMALLER, report=True)
    assert "of 8 optimizers" in " ".join(done.outcome.summary.verdict)
    assert "Picked on other instances" in Path("workspaces/es/report/report.html").read_text()

    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    latex = subprocess.run(["sh", "-ec", compile_], input=b"", capture_output=True)
    assert latex.returncode == 0, latex.stdout[-2000:].decode(errors="replace")
    assert not re.search(rb"Overfull|too large", latex.stdout)
