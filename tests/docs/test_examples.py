"""Follows each page's commands and Python blocks in order, in an empty folder, at the `smoke` preset's size.

Small stand-ins take the place of downloads. CONTRIBUTING.md is followed by tests/benchmark/test_seams.py.
"""

import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.datasets import load_diabetes

import benchmark
from benchmark.cli.main import make_parser
from benchmark.data import catalog
from benchmark.data.tables import TABLES
from benchmark.protocol import PROTOCOL, Protocol
from benchmark.reports import shipped
from tests import stand_ins
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)
OURS = "python -m benchmark "
OTHER_PROGRAMS = ("make ", "pip ", "source ", "ray ", "python results/scripts/", "python -m results.scripts.")
ONLY_PARSED = re.compile(r"^speed|--address")  # test_speed.py and test_cluster.py run these
PRESUMED = {"report.md": "run --method plain --suite uci --out mine"}


def steps_of(page):
    """Give each block's language, its code, and the file that the text before it says to save it as."""
    text, end = page.read_text(encoding="utf-8"), 0
    for block in BLOCK.finditer(text):
        saved = re.findall(r"Save (?:it|this) as `(.+?)`", text[end : block.start()])
        yield block[1], block[2], saved[-1] if saved else None
        end = block.end()


@pytest.fixture
def small(tmp_path, monkeypatch):
    """Every preset is `smoke`, and a suite of downloaded tables is one table."""
    smoke, load = PROTOCOL.preset("smoke"), catalog.load
    downloaded = TABLES["uci"] | TABLES["tables"]

    def stand_in(name, *arguments):
        name = catalog.plain_name(name)
        return replace(load("diabetes" if name in downloaded else name, *arguments), name=name)

    def preset(self, name):
        assert name in [each.name for each in self.presets]
        return smoke

    monkeypatch.setattr(Protocol, "preset", preset)
    monkeypatch.setattr(catalog, "load", stand_in)
    for name in ("uci", "uci-gap", "tables"):
        monkeypatch.setitem(catalog.SUITES, name, catalog.Suite(catalog.SUITES[name].datasets[:1]))
    stand_ins.install(tmp_path / "data", monkeypatch)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    monkeypatch.setattr("analysis.report.page.render", lambda figure: {"png": b"", "pdf": b""})


@pytest.fixture
def follow(small, cli, tmp_path, monkeypatch, no_report):
    """Give a function that follows a page."""
    monkeypatch.chdir(tmp_path)
    Path("docs").symlink_to(ROOT / "docs")
    load_diabetes(as_frame=True).frame.rename(columns={"target": "price"}).to_csv("houses.csv", index=False)

    def command(line):
        words = shlex.split(line.replace("--method all", "--method bpd"), comments=True)
        if "--published" in words:
            monkeypatch.setattr(shipped, "RESULTS", tmp_path / "shipped")
            command("run --method bpd --suite uci --out shipped/uci-quick")
        if "--train" in words:  # it repeats the pages' own commands, and test_paper.py has it train
            words.append("--dry-run")
        make_parser().parse_args(words)
        if not ONLY_PARSED.search(line):
            result = cli(*words)
            assert result.status == 0, f"{line}\n{result.err}"

    def python(code, names):
        exec(code, names)
        for name in re.findall(r"^class (\w+)", code, re.M):
            if hasattr(names[name], "ask"):
                assert benchmark.check(names[name], verbose=False)
            else:
                scores = benchmark.run(names[name], dataset="diabetes", out=name, verbose=False)
                assert set(scores["status"]) == {"ok"}

    def follow_page(page):
        names = {"__name__": "__main__"}
        if page.name in PRESUMED:
            command(PRESUMED[page.name])
        for language, code, saved in steps_of(page):
            if saved:
                Path(saved).write_text(code, encoding="utf-8")
            elif language == "python":
                python(code, names)
            else:
                for line in code.replace("\\\n", "").splitlines():
                    if line.startswith(OURS):
                        command(line.removeprefix(OURS))
                    elif not line.startswith(OTHER_PROGRAMS):
                        subprocess.run(line, shell=True, check=True)

    return follow_page


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps_of(page))], ids=lambda page: page.name)
def test_a_reader_can_follow_the_page(page, follow):
    follow(page)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", f"{OURS}run --method bpd --suite demo --settings-from missing"),
        ("sh", f"{OURS}speed --fit"),
        ("sh", "depthbenhc list"),
        ("python", "import benchmark\nbenchmark.splits('diabetes', folds='missing')"),
    ],
)
def test_a_broken_example_is_found(language, code, follow):
    Path("page.md").write_text(f"```{language}\n{code}\n```\n", encoding="utf-8")
    with pytest.raises((AssertionError, ValueError, subprocess.CalledProcessError)):
        follow(Path("page.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_within_sentences_have_real_options(page):
    for line in re.findall(rf"`{OURS}([^`]+)`", page.read_text(encoding="utf-8")):
        assert make_parser().parse_args(shlex.split(line)).command
