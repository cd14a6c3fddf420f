"""A table with its CSV, LaTeX and Markdown forms, and the summary for the terminal. No plotting library is loaded."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from tabulate import tabulate

from analysis.report.escaping import latex, markdown, spreadsheet_safe
from analysis.report.formatting import GAP, MINUS, decimals_for, plus_minus
from analysis.results import SCORE_NUMBERS, SCORE_TEXT, complete
from analysis.statistics.failures import by_split, summarised, with_failures
from analysis.statistics.seeds import over_seeds

SUMMARY_METRICS = ("ll", "rmse", "coverage95", "error", "ece")
_MEDIAN = "median_ll"

Mark = Literal["", "best", "better", "worse", "gap", "failed"]
_BOLD = ("best", "better", "worse")
_LONG_TEXT = 50  # characters, beyond which LaTeX wraps a column
# A note goes under its entry: beside it, notes would double a table's width.
_LATEX_NOTE = r"\begin{tabular}[t]{@{}%(side)s@{}}%(text)s\\{\scriptsize %(note)s}\end{tabular}"
_LATEX_FLOAT = r"""%% Needs \usepackage{booktabs,adjustbox}
\begin{table}[htbp]
\centering
\caption{%s}
\label{tab:%s}
\begin{adjustbox}{max width=\linewidth, max totalheight=0.8\textheight}
\begin{tabular}{%s}
\toprule
%s\midrule
%s\bottomrule
\end{tabular}
\end{adjustbox}
\end{table}
"""


@dataclass(frozen=True)
class Text:
    """Plain text, never markup. ``note`` is a smaller remark that follows it."""

    text: str
    mark: Mark = ""
    note: str = ""


NO_VALUE = Text(GAP, "gap")


@dataclass(frozen=True, eq=False)
class ReportTable:
    """``rows`` are for reading; ``data`` holds the same facts unrounded, a number a column, for the CSV.

    The first ``text_columns`` columns are aligned left and the others right. Without rows it is false, and not shown.
    """

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Text]]
    data: pd.DataFrame
    text_columns: int = 1

    def __bool__(self) -> bool:
        return bool(self.rows)

    @functools.cached_property
    def entries(self) -> list[list[Text]]:
        """The rows, in which a plain string has become text without a mark or a note."""
        return [[Text(each) if isinstance(each, str) else each for each in row] for row in self.rows]

    def csv(self) -> str:
        """No text in it can become a formula in a spreadsheet; negative numbers stay numbers."""
        safe = self.data.astype(object).map(lambda x: spreadsheet_safe(x) if isinstance(x, str) else x)
        return safe.to_csv(index=False, lineterminator="\r\n")

    def tex(self, label: str) -> str:
        """A float for ``\\input``. It needs booktabs, and adjustbox to shrink a wide table to the page."""
        columns = "".join(
            r"p{0.4\linewidth}" if any(len(row[column].text) > _LONG_TEXT for row in self.entries) else side
            for column, side in enumerate(self._aligned("l", "r"))
        )
        body = self._body(_breakable, r"{\bfseries\boldmath %s}", _LATEX_NOTE)
        header, *rows = (" & ".join(row) + " \\\\\n" for row in [map(latex, self.header), *body])
        return _LATEX_FLOAT % (latex(f"{self.title}. {self.caption}"), label, columns, header, "".join(rows))

    def md(self) -> str:
        """A pipe table under its caption."""
        body, header = self._body(markdown, "**%s**", "%(text)s %(note)s"), list(map(markdown, self.header))
        grid = tabulate(body, header, "pipe", colalign=self._aligned("left", "right"), disable_numparse=True)
        return f"**{markdown(self.title)}.** {markdown(self.caption)}\n\n{grid}\n"

    def _aligned(self, left: str, right: str) -> list[str]:
        return [left if column < self.text_columns else right for column in range(len(self.header))]

    def _body(self, escape: Callable[[str], str], bold: str, noted: str) -> list[list[str]]:
        """The entries as markup. ``noted`` joins a ``text`` and its ``note`` on their column's ``side``."""

        def markup(entry: Text, side: str) -> str:
            text = bold % escape(entry.text) if entry.mark in _BOLD else escape(entry.text)
            return noted % {"text": text, "note": escape(entry.note), "side": side} if entry.note else text

        return [list(map(markup, row, self._aligned("l", "r"))) for row in self.entries]


def _breakable(text: str) -> str:
    """As LaTeX. In a wrapped column, an address would otherwise run into the next."""
    return re.sub("[/_]", r"\g<0>\\allowbreak{}", latex(text)) if len(text) > _LONG_TEXT else latex(text)


def method_table(
    title: str,
    caption: str,
    titles: Mapping[str, str],
    columns: Mapping[str, Mapping[str, str | Text]],
    data: pd.DataFrame,
) -> ReportTable:
    """Make a row for each of the methods in ``titles``. A column holds its entries by method, and may have gaps."""
    rows: list[list[str | Text]] = []
    for method, shown in titles.items():
        rows.append([shown, *(column.get(method, NO_VALUE) for column in columns.values())])
    return ReportTable(title, caption, ["Method", *columns], rows, data)


def mean_texts(values: pd.DataFrame) -> dict[str, str]:
    """Write each column's mean ± standard error, all with the same decimals, or how many of its splits failed."""
    found = summarised(values)
    decimals = decimals_for(found["mean"], found["standard_error"])
    return {
        method: f"{failed} of {splits} failed" if failed else plus_minus(mean, error, decimals)
        for method, mean, _, error, splits, failed in found.itertuples()
    }


def summary(scores: pd.DataFrame, median: bool = False) -> pd.DataFrame:
    """A row per data set and method, in order of appearance, for the terminal.

    Columns: ``dataset``, ``method``; as "mean ± standard error" over the splits, unless some failed, those of
    ``SUMMARY_METRICS`` that any row has ("" where one does not apply, the mean alone for one split); the mean
    ``depth`` as text; and the counts ``ok`` and ``failed``. With ``median``, that of the LL follows its mean.
    """
    every = with_failures(complete(scores, SCORE_TEXT, SCORE_NUMBERS))
    scores = over_seeds(every, seeded=())
    present = scores[scores["status"] == "ok"].notna().any()
    metrics = [name for name in SUMMARY_METRICS if present[name]]
    if median and "ll" in metrics:
        metrics.insert(1, _MEDIAN)
    rows = []
    for dataset in scores["dataset"].unique():
        cells = scores[scores["dataset"] == dataset]
        texts = {name: mean_texts(by_split(cells, dataset, name)) for name in metrics if name != _MEDIAN}
        texts[_MEDIAN] = {str(m): f"{ll:.3f}" for m, ll in by_split(cells, dataset, "ll").median().items()}
        depths = by_split(cells, dataset, "depth").mean()
        for method, own in every[every["dataset"] == dataset].groupby("method", sort=False):
            ok = int((own["status"] == "ok").sum())
            shown = [texts[name].get(str(method), "").replace(MINUS, "-") for name in metrics]
            depth = f"{depths[method]:.1f}" if method in depths else ""
            rows.append([dataset, method, *shown, depth, ok, len(own) - ok])
    return pd.DataFrame(rows, columns=["dataset", "method", *metrics, "depth", "ok", "failed"])
