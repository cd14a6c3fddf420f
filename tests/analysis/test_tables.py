import html
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from analysis.metrics import METRICS
from analysis.report.escaping import latex
from analysis.report.formatting import GAP, MINUS, decimals_for, number
from analysis.report.sections.audit import fairness_table
from analysis.report.sections.comparisons import mean_rank_table
from analysis.report.sections.scores import score_table
from analysis.report.tables import ReportTable, Text, summary
from analysis.results import Results
from analysis.statistics.standings import standings_of
from tests.analysis.synthetic import cells, dataset, method


def results_of(scores):
    return Results(scores, pd.DataFrame(), tuple(map(method, "abc")), (dataset("x"), dataset("y")), {})


def rendered(table):
    """The cells of the Markdown form, header first, as the HTML that a reader's browser gets."""
    page = MarkdownIt().enable("table").render(table.md())
    return [re.findall(r"<t[hd]\b.*?>(.*)</t[hd]>", row) for row in page.split("<tr>")[1:]]


def test_summary_by_hand():
    scores = cells({("x", "b"): [-1.0, -3.0, None], ("x", "a"): [-5.0, -7.0], ("y", "a"): [None]}).assign(
        depth=2
    )
    table = summary(scores)
    assert list(table) == ["dataset", "method", "ll", "depth", "ok", "failed"]
    assert table.to_numpy().tolist() == [
        ["x", "b", "1 of 3 failed", "2.0", 2, 1],
        ["x", "a", "-6.0 ± 1.0", "2.0", 2, 0],
        ["y", "a", "", "", 0, 1],
    ]
    assert summary(pd.DataFrame()).empty


def test_the_summary_loads_no_plotting_library():
    code = (
        "import sys, analysis.report.tables; print(sorted({'matplotlib', 'scipy.stats'} & set(sys.modules)))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "[]"


def test_score_table_shows_gaps_and_bolds_only_like_with_like():
    values = {("x", "a"): [1, 2, 3], ("x", "b"): [2, 3, 4], ("x", "c"): [None] * 3}
    table = score_table(
        results_of(cells(values | {("y", "a"): [1, 2, 3], ("y", "b"): [7, 9]})), METRICS["ll"]
    )
    assert rendered(table)[1:] == [
        ["a", "2.00 ± 0.58", "2.00 ± 0.58"],
        ["b", "<strong>3.00 ± 0.58</strong>", "8.00 ± 1.00 (2 of 3)"],
        ["c", "3 of 3 failed", GAP],
    ]
    assert "standard error" in table.caption
    assert table.data.iloc[0].tolist() == ["x", "a", 2, 1, pytest.approx(3**-0.5), 3, 0]


def test_a_fact_about_the_model_lists_only_the_methods_that_give_it():
    table = score_table(results_of(cells({("x", "b"): [0, 1, 1]}, "capped")), METRICS["capped"])
    assert rendered(table)[1:] == [["b", "0.67 ± 0.33"]]


def test_the_table_of_mean_ranks_by_hand():
    ranks = {"w": (1, 2, 3), "x": (1, 2, 3), "y": (2, 1, 3), "z": (1, 2, 3)}
    scores = cells({(name, m): [-row[i]] for name, row in ranks.items() for i, m in enumerate("abc")})
    results = Results(scores, pd.DataFrame(), tuple(map(method, "cab")), tuple(map(dataset, ranks)), {})
    table = mean_rank_table(results, standings_of(results, "regression", None))
    # Half an interval is 3.182 * 0.5 / 2. The rank sums 5, 7 and 12 give Friedman's 6.5, and p = exp(-3.25).
    assert rendered(table)[1:] == [
        ["c", "3.00 ± 0.00"],
        ["a", "<strong>1.25 ± 0.50</strong> [1.0, 2.0]"],
        ["b", "1.75 ± 0.50 [1.0, 2.5]"],
        ["Data sets", "4"],
        ["Friedman's p", "0.039"],
    ]
    row = table.data.set_index("method").loc["b", ["mean_rank", "low", "high", "friedman_p"]]
    assert row.tolist() == pytest.approx([1.75, 1, 2.5456, 0.0388], abs=1e-4)


def test_fairness_counts_what_failed_cells_spent():
    scores = cells({("x", "a"): [1, 2, None]}).assign(steps=[10, 20, 60], failed_trials=[0, 1, 5])
    row = fairness_table(results_of(scores)).data.iloc[0]
    assert row[["cells", "failed_cells", "failed_trials", "mean_steps"]].tolist() == [3, 1, 6, 30]


def test_small_scores_keep_their_digits_and_huge_ones_stay_short():
    assert number(0.000743, decimals_for([0.000743], [0.000048])) == "0.000743"
    assert number(-3.2e9, 3) == f"{MINUS}3.20e+09"
    assert number(-0.0001, 2) == "0.00"


def test_results_refuse_unplanned_and_repeated_cells():
    with pytest.raises(ValueError, match="method 'z', which is not among"):
        results_of(cells({("x", "z"): [1]}))
    with pytest.raises(ValueError, match="'a' on split 0 of 'x' twice"):
        results_of(pd.concat([cells({("x", "a"): [1]})] * 2))


def test_latex_wraps_long_text_and_puts_notes_under_their_entries():
    row = [Text("word " * 20 + "a/b"), Text("5%", "best", "[1, 9]")]
    table = ReportTable("Title", "Caption", ["Text", "Share"], [row], pd.DataFrame())
    assert r"a/\allowbreak{}b" in table.tex("t")
    assert r"\begin{tabular}{p{0.4\linewidth}r}" in table.tex("t")
    assert r"{@{}r@{}}{\fontseries{b}\selectfont 5\%}\\{\scriptsize {[}1, 9]}\end{tabular} \\" in table.tex(
        "t"
    )
    assert rendered(table)[1][1] == "<strong>5%</strong> [1, 9]"
    assert table.md().splitlines()[3] == "| :-- | --: |"


@pytest.mark.parametrize(
    "name", ["007", "1e3", "1.50", "nan", "True", "", "%s {0}", r"a|b \|<i>*c*", "Method"]
)
def test_a_name_is_not_taken_for_a_number_a_template_or_another_column(name):
    table = ReportTable(name, name, ["Method", name], [[Text(name), Text(name)]], pd.DataFrame())
    shown = html.escape(name)
    assert rendered(table) == [["Method", shown], [shown, shown]]
    assert f"Method & {latex(name)} \\\\\n\\midrule\n{latex(name)} & {latex(name)} \\\\\n" in table.tex("t")


def test_a_table_without_rows_keeps_its_header():
    table = ReportTable("Title", "Caption", ["a", "b"], [], pd.DataFrame())
    assert rendered(table) == [["a", "b"]]
    assert "a & b \\\\\n\\midrule\n\\bottomrule" in table.tex("t")


def test_a_long_table_goes_on_in_another_float_from_a_heading():
    rows = [row for block in "AB" for row in [[block], *[[f"{block}{i}", "1"] for i in range(40)]]]
    first, second = (
        ReportTable("T", "C", ["a", "b"], rows, pd.DataFrame()).tex("t").split(r"\begin{table}")[1:]
    )
    assert (re.findall(r"[AB]\d+", first), re.findall(r"[AB]\d+", second)) == tuple(
        [f"{block}{i}" for i in range(40)] for block in "AB"
    )
    assert r"\label{tab:t-2}" in second and r"\itshape B" in second
