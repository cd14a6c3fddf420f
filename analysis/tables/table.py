"""A table, and its CSV, LaTeX and Markdown forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from analysis.escaping import latex, markdown, spreadsheet_safe

Mark = Literal["", "best", "better", "worse", "gap", "failed"]
_BOLD = ("best", "better", "worse")
_LONG_TEXT = 50  # characters, beyond which LaTeX wraps a column
# A note goes under its entry: beside it, notes would double a table's width.
_UNDER = r"\begin{tabular}[t]{@{}SIDE@{}}%s\\{\scriptsize %s}\end{tabular}"
_LATEX_NOTES = (_UNDER.replace("SIDE", "l"), _UNDER.replace("SIDE", "r"))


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

    def tex(self) -> str:
        """A float for ``\\input``. It needs booktabs, and adjustbox to shrink a wide table to the page."""
        alignment = "".join(
            r"p{0.4\linewidth}" if any(len(row[column].text) > _LONG_TEXT for row in self.rows) else side
            for column, side in enumerate(self._aligned("l", "r"))
        )
        lines = [
            r"% Needs \usepackage{booktabs,adjustbox}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex(self.title)}. {latex(self.caption)}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(map(latex, self.header)) + r" \\",
            r"\midrule",
            *(
                " & ".join(row) + r" \\"
                for row in self._body(latex, r"{\bfseries\boldmath %s}", _LATEX_NOTES)
            ),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def md(self) -> str:
        """A pipe table under its caption."""
        rows = [
            list(map(markdown, self.header)),
            self._aligned(":--", "--:"),
            *self._body(markdown, "**%s**", ("%s %s", "%s %s")),
        ]
        lines = [f"| {' | '.join(row)} |" for row in rows]
        return "\n".join([f"**{markdown(self.title)}.** {markdown(self.caption)}", "", *lines]) + "\n"

    def _aligned(self, left: str, right: str) -> list[str]:
        return [left if column < self.text_columns else right for column in range(len(self.header))]

    def _body(self, escape: Callable[[str], str], bold: str, noted: tuple[str, str]) -> list[list[str]]:
        """``noted`` joins a text and its note, in the left and in the right columns."""

        def text(entry: Entry, joined: str) -> str:
            main = bold % escape(entry.text) if entry.mark in _BOLD else escape(entry.text)
            return joined % (main, escape(entry.note)) if entry.note else main

        return [list(map(text, row, self._aligned(*noted))) for row in self.rows]
