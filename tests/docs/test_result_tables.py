import re
import shutil

import pandas as pd
import pytest

from results.scripts import tables

PAGES = {path.name: path.read_text(encoding="utf-8") for path in tables.PAGES}


@pytest.mark.parametrize("name", PAGES)
def test_the_tables_are_those_of_the_results(name):
    assert PAGES[name] == tables.filled(PAGES[name]), (
        "Run `make tables`, and check the sentences around them."
    )


def test_each_table_stands_once_and_has_no_gap():
    found = list(tables.MARKED.finditer("".join(PAGES.values())))
    assert sorted(marked[2] for marked in found) == sorted(tables.TABLES)
    assert [marked[2] for marked in found if re.search(r"\bnan\b", marked[0])] == []


def test_a_changed_score_changes_its_table(tmp_path, monkeypatch):
    shutil.copytree(tables.RESULTS / "uci-standard", tmp_path / "uci-standard")
    scores = tables.read("uci-standard")
    scores.loc[scores["method"] == "sdepth", "ll"] += 10
    scores.to_csv(tmp_path / "uci-standard" / "scores.csv", index=False)
    monkeypatch.setattr(tables, "RESULTS", tmp_path)
    assert tables.filled(PAGES["README.md"]) != PAGES["README.md"]
    first = tables.headline()["Log-likelihood"].head(2)
    assert (list(first.index), first.iloc[0]) == (["`sdepth`", "`ensemble`"], "**1.0**")


def test_ranks_by_hand(monkeypatch):
    scores = pd.DataFrame({"dataset": list("xxxyyy"), "method": list("abcabc"), "ll": [1, 1, 0, 1, 2, 3]})
    monkeypatch.setattr(tables, "read", lambda _: scores.assign(rmse=scores["ll"]))
    assert tables.mean_ranks("run", "ll").to_dict() == {"a": 2, "b": 1.5, "c": 2}
    assert tables.mean_ranks("run", "rmse").to_dict() == {"a": 1.5, "b": 2, "c": 2}


@pytest.mark.parametrize("stale", ["", "\n| stale |\n|--|", "\n\n| stale |\n|--|"])
def test_only_the_marked_table_is_rewritten(stale):
    before, after = "| mine |\n\n<!-- make tables: synthetic -->", "\n\nText.\n\n| mine too |\n"
    page = tables.filled(before + stale + after)
    assert page.startswith(before + "\n| Points ")
    assert page.endswith("|" + after)
    assert "stale" not in page


def test_an_unknown_table_is_refused_by_name():
    with pytest.raises(ValueError, match=r"no table 'rank'; choose from .*headline"):
        tables.filled("<!-- make tables: rank -->\n")


@pytest.mark.parametrize(("metric", "heading", "sign"), [("ll", "LL", 1), ("rmse", "RMSE", -1)])
def test_the_best_published_is_the_best_that_the_report_has(metric, heading, sign):
    theirs = tables.read("uci-standard", f"tables/published-{metric}")
    ours_or_unlike = theirs["label"].str.contains("this run|unreviewed|Salimbeni")
    spikes = (theirs["dataset"] == "wine") & theirs["label"].str.endswith("Flow") & (metric == "ll")
    theirs = theirs[~ours_or_unlike & ~spikes]
    best = sign * (sign * theirs["mean"]).groupby(theirs["dataset"]).max()
    quoted = tables.QUOTED["best"][f"Published {heading}"]
    assert {dataset: float(cell.split()[0]) for dataset, cell in quoted.items()} == best.to_dict()
