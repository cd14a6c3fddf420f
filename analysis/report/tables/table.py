"""A table, and its CSV, LaTeX and Markdown forms."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from tabulate import tabulate

from analysis.report.escaping import latex, markdown, spreadsheet_safe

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
%s\end{adjustbox}
\end{table}
"""


@dataclass(frozen=True)
class Entry:
    """Plain text, never markup. ``note`` is a smaller remark that follows it."""

    text: str
    mark: Mark = ""
    note: str = ""


@dataclass(frozen=True, eq=False)
class Table:
    """``rows`` are for reading; ``data`` holds the same facts unrounded, a number a column, for the CSV.

    The first ``text_columns`` columns are aligned left and the others right.
    """

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    data: pd.DataFrame
    text_columns: int = 1

    def csv(self) -> str:
        """No text in it can become a formula in a spreadsheet; negative numbers stay numbers."""
        safe = self.data.astype(object).map(lambda x: spreadsheet_safe(x) if isinstance(x, str) else x)
        return safe.to_csv(index=False, lineterminator="\r\n")

    def tex(self, label: str) -> str:
        """A float for ``\\input``. It needs booktabs, and adjustbox to shrink a wide table to the page."""
        columns = "".join(
            r"p{0.4\linewidth}" if any(len(row[column].text) > _LONG_TEXT for row in self.rows) else side
            for column, side in enumerate(self._aligned("l", "r"))
        )
        body = self._body(_breakable, r"{\bfseries\boldmath %s}", _LATEX_NOTE)
        styler = pd.DataFrame(body, columns=list(map(latex, self.header))).style.hide()
        tabular = styler.to_latex(column_format=columns, hrules=True)
        return _LATEX_FLOAT % (latex(f"{self.title}. {self.caption}"), label, tabular)

    def md(self) -> str:
        """A pipe table under its caption."""
        body, header = self._body(markdown, "**%s**", "%(text)s %(note)s"), list(map(markdown, self.header))
        grid = tabulate(body, header, "pipe", colalign=self._aligned("left", "right"), disable_numparse=True)
        return f"**{markdown(self.title)}.** {markdown(self.caption)}\n\n{grid}\n"

    def _aligned(self, left: str, right: str) -> list[str]:
        return [left if column < self.text_columns else right for column in range(len(self.header))]

    def _body(self, escape: Callable[[str], str], bold: str, noted: str) -> list[list[str]]:
        """The entries as markup. ``noted`` joins a ``text`` and its ``note`` on their column's ``side``."""

        def markup(entry: Entry, side: str) -> str:
            text = bold % escape(entry.text) if entry.mark in _BOLD else escape(entry.text)
            return noted % {"text": text, "note": escape(entry.note), "side": side} if entry.note else text

        return [list(map(markup, row, self._aligned("l", "r"))) for row in self.rows]


def _breakable(text: str) -> str:
    """As LaTeX. In a wrapped column, an address would otherwise run into the next."""
    return re.sub("[/_]", r"\g<0>\\allowbreak{}", latex(text)) if len(text) > _LONG_TEXT else latex(text)
