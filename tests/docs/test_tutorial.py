"""Follows docs/tutorial.md as a reader does, up to its full-size step, which takes too long."""

import re
import shlex
from pathlib import Path

import pytest

from benchmark.store.folder import RunFolder

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"
STEPS, _ = (DOCS / "tutorial.md").read_text(encoding="utf-8").split("## 6.")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", STEPS, re.M | re.S)


def test_the_method_is_that_of_the_example_file():
    assert blocks("python") == [(DOCS / "examples" / "gaussian_dropout.py").read_text(encoding="utf-8")]


def test_its_commands_lead_to_the_latex_table(cli, tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "analysis.report.page.render", lambda figure: {"png": b"", "pdf": b""}
    )  # the slow part
    Path("mine.py").write_text(blocks("python")[0], encoding="utf-8")
    printed = ""
    for command in "".join(blocks("sh")).splitlines():
        result = cli(*shlex.split(command.removeprefix("python -m benchmark ")))
        assert result.status == 0, result.err
        printed += result.out

    assert "GaussianDropout keeps the contract." in printed
    assert "Cells: 18 ok" in printed
    named = set(re.findall(r"trial/[\w/-]+\.\w+", STEPS))
    assert {name for name in named if not Path(name).exists()} == set()
    scores = RunFolder(Path("trial")).scores().query("method == 'GaussianDropout'")
    table = Path("trial/tables/scores-ll.tex").read_text(encoding="utf-8")
    assert re.search(r"\\usepackage\{.*\}", blocks("latex")[0])[0] in table
    (row,) = [line for line in table.splitlines() if line.startswith("Gaussian dropout")]
    shown = [-float(number) for number in re.findall(r"\$-\$([\d.]+)", row)]
    assert shown == pytest.approx(scores.groupby("dataset")["ll"].mean().tolist(), abs=0.05)
