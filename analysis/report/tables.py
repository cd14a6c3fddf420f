"""A table with its CSV, LaTeX and Markdown forms, and the summary for the terminal. No plotting library is loaded."""

import functools
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from analysis.report.escaping import latex, markdown, spreadsheet_safe
from analysis.report.formatting import GAP, MINUS, decimals_for, plus_minus
from analysis.results import MANY_DATASETS, SCORE_NUMBERS, SCORE_TEXT, Results, complete
from analysis.statistics.failures import known, summarised, with_failures
from analysis.statistics.seeds import over_seeds

SUMMARY_METRICS = ("ll", "rmse", "coverage95", "error", "ece")
MANY_METHODS = 8
"""Beyond this number, a page is too narrow for a row of means with their errors beside them."""

Mark = Literal["", "first", "best", "better", "worse", "gap", "failed"]
_LATEX_MARKS = dict.fromkeys(("best", "better", "worse"), r"{\fontseries{b}\selectfont %s}")
_LATEX_MARKS["first"] = r"\underline{\fontseries{b}\selectfont %s}"
_MARKDOWN_MARKS = dict.fromkeys(_LATEX_MARKS, "**%s**") | {"first": "<ins>**%s**</ins>"}
_LONG_TEXT = 50  # characters, beyond which LaTeX wraps a column
_FLOAT_LINES, _TURNED_LINES = 56, 36  # of a page, and across one
_MOST_COLUMNS = 12  # beyond which a table is turned on its side
# A note goes under its entry: beside it, notes would double a table's width.
_LATEX_NOTE = r"\begin{tabular}[t]{@{}%(side)s@{}}%(text)s\\{\scriptsize %(note)s}\end{tabular}"
_LATEX_FLOAT = r"""%% Needs \usepackage{booktabs,adjustbox}
\begin{table}[htbp]
\centering
\caption{%s}
\label{tab:%s}
\smallskip\small\setlength{\tabcolsep}{%dpt}
\begin{adjustbox}{%smax width=\linewidth, max totalheight=0.85\textheight}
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
Entries = Mapping[tuple[str, str], str | Text]
"""By data set and method."""


@dataclass(frozen=True, eq=False)
class ReportTable:
    """``rows`` are for reading; ``data`` holds the same facts unrounded, a number a column, for the CSV.

    The first ``text_columns`` columns are aligned left and the others right. A row that is shorter than the header is
    the heading of those under it. Without rows the table is false, and not shown.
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
        """A float for ``\\input``, or several if it is long. It needs booktabs, and adjustbox to fit the page."""
        floats = []
        for page, (start, end) in enumerate(itertools.pairwise(self._breaks())):
            rows = self.entries[start:end]
            full = [row for row in rows if len(row) == len(self.header)]
            kept = [k for k in range(len(self.header)) if not full or any(row[k].text != GAP for row in full)]
            part = replace(
                self,
                title=f"{self.title}, continued" if page else self.title,
                caption="" if page else self.caption,
                header=[self.header[k] for k in kept],
                rows=[[row[k] for k in kept if k < len(row)] for row in rows],
            )
            floats.append(part._float(f"{label}-{page + 1}" if page else label, self._is_turned))
        return "".join(floats)

    @property
    def _is_turned(self) -> bool:
        return len(self.header) > _MOST_COLUMNS

    def _float(self, label: str, turned: bool) -> str:
        rows = [row for row in self.entries if len(row) == len(self.header)]
        columns = "".join(
            r"p{0.4\linewidth}" if any(len(row[column].text) > _LONG_TEXT for row in rows) else side
            for column, side in enumerate(self._aligned("l", "r"))
        )
        has_errors = any("±" in each.text for row in rows for each in row)
        upright = len(self.header) > MANY_METHODS + 1 and not has_errors
        turn = "" if not upright else "[origin=rB]{-90}" if turned else "{90}"  # so that none is upside down
        header = " & ".join(_heading(text, turn if column else "") for column, text in enumerate(self.header))
        heading = rf"\addlinespace\multicolumn{{{len(self.header)}}}{{@{{}}l}}{{\itshape %s}}"
        body = self._body(_breakable, _LATEX_MARKS, _LATEX_NOTE)
        lines = [" & ".join(row) if len(row) == len(self.header) else heading % row[0] for row in body]
        caption = latex(f"{self.title}. {self.caption}".strip())
        part = "".join(f"{line} \\\\\n" for line in lines)
        padding = 3 if upright else 5
        angle = "angle=90, " if turned else ""
        return _LATEX_FLOAT % (caption, label, padding, angle, columns, f"{header} \\\\\n", part)

    def _breaks(self) -> list[int]:
        """Give the rows at which pages start, and the end. A block under a heading is cut only if it is too long."""
        most = _TURNED_LINES if self._is_turned else _FLOAT_LINES
        most //= 2 if any(each.note for row in self.entries for each in row) else 1
        headings = [place for place, row in enumerate(self.rows) if len(row) < len(self.header)]
        breaks = [0]
        while len(self.rows) - breaks[-1] > most:
            fitting = [place for place in headings if breaks[-1] < place <= breaks[-1] + most]
            breaks.append(max(fitting, default=breaks[-1] + most))
        return [*breaks, len(self.rows)]

    def md(self) -> str:
        """A pipe table under its caption. Its columns are not padded, which would take longer than all the rest."""
        rows = [list(map(markdown, self.header)), self._aligned(":--", "--:")]
        for row in self._body(markdown, _MARKDOWN_MARKS, "%(text)s %(note)s"):
            rows.append(row if len(row) == len(self.header) else [f"*{row[0]}*"])
        grid = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        return f"**{markdown(self.title)}.** {markdown(self.caption)}\n\n{grid}"

    def _aligned(self, left: str, right: str) -> list[str]:
        return [left if column < self.text_columns else right for column in range(len(self.header))]

    def _body(self, escape: Callable[[str], str], marks: Mapping[str, str], noted: str) -> list[list[str]]:
        """The entries as markup. ``noted`` joins a ``text`` and its ``note`` on their column's ``side``."""

        def markup(entry: Text, side: str) -> str:
            text = marks.get(entry.mark, "%s") % escape(entry.text)
            return noted % {"text": text, "note": escape(entry.note), "side": side} if entry.note else text

        return [list(map(markup, row, self._aligned("l", "r"))) for row in self.entries]


def _breakable(text: str) -> str:
    """As LaTeX. In a wrapped column, an address would otherwise run into the next."""
    return re.sub("[/_]", r"\g<0>\\allowbreak{}", latex(text)) if len(text) > _LONG_TEXT else latex(text)


def _heading(text: str, turn: str) -> str:
    """A long heading is wrapped, and may be turned by these arguments of `rotatebox`, so as not to widen its column."""
    lines = textwrap.wrap(text, 20 if turn else 13, break_long_words=False)
    stack = r"\\".join(map(latex, lines))
    stack = rf"\shortstack[{'l' if turn == '{90}' else 'r'}]{{{stack}}}" if len(lines) > 1 else latex(text)
    return rf"\rotatebox{turn}{{{stack}}}" if turn else stack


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


def dataset_table(
    results: Results, title: str, caption: str, entries: Entries, data: pd.DataFrame
) -> ReportTable:
    """Lay out the entries as methods x data sets, or the other way round if the data sets are many."""
    titles, named = results.titles_of(method for _, method in entries), {dataset for dataset, _ in entries}
    datasets = [info.name for info in results.datasets if info.name in named]
    grid = [[entries.get((dataset, method), NO_VALUE) for method in titles] for dataset in datasets]
    if len(datasets) > MANY_DATASETS:
        rows = [[dataset, *row] for dataset, row in zip(datasets, grid, strict=True)]
        return ReportTable(title, caption, ["Data set", *titles.values()], rows, data)
    turned = list(zip(titles.values(), *grid, strict=True))
    return ReportTable(title, caption, ["Method", *datasets], turned, data)


def mean_texts(summary: pd.DataFrame, errors: bool = True) -> dict[tuple[str, str], str]:
    """Write each `summarised` mean ± standard error, or how many splits failed, with like decimals on a data set.

    Without the ``errors``, a mean of over three digits loses one.
    """
    rows, texts = list(summary.itertuples()), {}
    for _, group in itertools.groupby(rows, lambda row: row.Index[0]):
        own = list(group)
        means = [row.mean for row in own]
        decimals = decimals_for(means, [row.standard_error for row in own])
        if not errors and decimals > decimals_for(means, []):
            decimals -= 1
        for row in own:
            text = plus_minus(row.mean, row.standard_error if errors else math.nan, decimals)
            texts[row.Index] = f"{row.failed} of {row.splits} failed" if row.failed else text
    return texts


def summary(scores: pd.DataFrame, median: bool = False) -> pd.DataFrame:
    """A row per data set and method, in order of appearance, for the terminal.

    Columns: ``dataset``, ``method``; as "mean ± standard error" over the splits, unless some failed, those of
    ``SUMMARY_METRICS`` that any row has ("" where one does not apply, the mean alone for one split); the mean
    ``depth`` as text; and the counts ``ok`` and ``failed``. With ``median``, that of the LL follows its mean.
    """
    every = with_failures(complete(scores, SCORE_TEXT, SCORE_NUMBERS))
    scores, keys = over_seeds(every, seeded=()), ["dataset", "method"]
    columns = {}
    for name in SUMMARY_METRICS:
        if scores.loc[scores["status"] == "ok", name].notna().any():
            texts = mean_texts(summarised(known(scores, name)))
            columns[name] = {key: text.replace(MINUS, "-") for key, text in texts.items()}
            if median and name == "ll":
                medians = known(scores, name).groupby(keys)["value"].median()
                columns["median_ll"] = medians.map("{:.3f}".format)
    columns["depth"] = known(scores, "depth").groupby(keys)["value"].mean().map("{:.1f}".format)
    rows = []
    for _, cells in every.groupby("dataset", sort=False):
        for key, own in cells.groupby(keys, sort=False):
            ok = int((own["status"] == "ok").sum())
            rows.append([*key, *(column.get(key, "") for column in columns.values()), ok, len(own) - ok])
    return pd.DataFrame(rows, columns=[*keys, *columns, "ok", "failed"])
