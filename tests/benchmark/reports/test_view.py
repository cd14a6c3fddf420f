"""Choosing, ordering and renaming what a report shows, and a user's own published figures."""

import shutil
import subprocess

import pandas as pd
import pytest

from analysis.report.escaping import latex
from analysis.report.sections import published
from benchmark.errors import InputError
from benchmark.reports.merging import read_results
from benchmark.reports.shipped import RESULTS
from benchmark.reports.view import View
from benchmark.store.folder import RunFolder

RUN = RunFolder(RESULTS / "uci-quick")
CLEAN = "dataset,method,metric,mean,spread\nyacht,Ours (2019),ll,-1.25,0.5\nwine,Ours (2019),ll,-0.9,\n"


def test_it_selects_orders_and_renames():
    view = View(methods=("dun", "bpd"), datasets=("yacht", "boston"), names={"bpd": "Ours", "yacht": "Hull"})
    results = read_results([RUN], view)
    assert list(results.titles.values()) == ["DUN", "Ours"]
    assert [info.name for info in results.datasets] == ["Hull", "boston"]
    stored = RUN.scores().query("dataset == 'yacht' and method == 'bpd'")["ll"]
    assert results.scores.query("dataset == 'Hull' and method == 'bpd'")["ll"].tolist() == stored.tolist()
    assert (len(results.scores), set(results.published["dataset"])) == (20, {"Hull", "boston"})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--method", "bdp"), "no method 'bdp'"),
        (("--dataset", "iris"), "no data set 'iris'"),
        (("--rename", "bdp=Ours"), "no method or data set 'bdp'"),
        (("--rename", "bpd"), "OLD=NEW"),
        (("--rename", "bpd= "), "empty"),
        (("--rename", "yacht=wine"), "same name"),
        (("--method", "dun", "--reference", "bpd"), "reference method 'bpd' has no scores; choose from dun"),
    ],
)
def test_a_wrong_name_is_refused(refused, tmp_path, options, words):
    assert words in refused("report", RUN.path, "--out", tmp_path, *options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text", [CLEAN, CLEAN.replace(",", ";").replace(".", ",").replace("yacht", " Yacht").replace("ll", "LL")]
)
def test_a_users_figures_stand_beside_the_runs(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    results = read_results([RUN], View(datasets=("yacht", "wine"), figures=tmp_path / "mine.csv"))
    table = published.section(results, "bpd").folded["published-ll"]
    assert [entry.text for entry in table.entries[-1]] == [
        "Ours (2019)",
        "\N{MINUS SIGN}1.25 ± 0.50",
        "\N{MINUS SIGN}0.9",
    ]
    assert table.data["source"].iloc[-1] == "mine.csv"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("ll,-0.9", "nll,0.9", "line 3"),
        ("-1.25", "", "needs a value"),
        ("wine", "yacht", "the only such"),
        ("wine", "wien", "names the data set 'wien'"),
        ("mean", "value", "no column 'mean'"),
    ],
)
def test_bad_figures_are_refused_by_their_place(tmp_path, old, new, words):
    (tmp_path / "mine.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(InputError, match=words):
        read_results([RUN], View(figures=tmp_path / "mine.csv"))


def test_characters_that_pdflatex_lacks_are_spelled_out():
    assert latex("Zięba's é \N{GREEK SMALL LETTER ALPHA}Ω 中") == r"Zieba's é $\alpha$$\Omega$ {[}U+4E2D]"


@pytest.mark.slow
def test_every_table_has_a_label_and_all_compile_together(cli, tmp_path):
    names = ("--rename", "bpd=β & 中_%é²", "yacht=#1 ñ")
    assert (
        cli(
            "report",
            RUN.path,
            "--out",
            tmp_path,
            "--dataset",
            "yacht",
            "wine",
            "--method",
            "bpd",
            "dun",
            *names,
        ).status
        == 0
    )
    tables = sorted((tmp_path / "tables").glob("*.tex"))
    assert all(f"\\label{{tab:{path.stem}}}" in path.read_text() for path in tables)
    assert (
        len(pd.read_csv(tmp_path / "tables" / "winners.csv").drop_duplicates(["dataset", "method", "split"]))
        == 20
    )
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    body = "".join(f"\\input{{tables/{path.name}}}" for path in tables)
    preamble = r"\documentclass{article}\usepackage{booktabs,adjustbox}"
    (tmp_path / "all.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout[-2000:]
