"""Keeps users' text as text in spreadsheets, LaTeX and Markdown. Jinja2 does it for HTML."""

from __future__ import annotations

import re

from tabulate import LATEX_ESCAPE_RULES

_FORMULA = re.compile(r"['\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = {
    **LATEX_ESCAPE_RULES,
    "|": r"\textbar{}",
    # At the start of a row, the previous row's \\ would take either of these as its argument.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": "--",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"\dag{}",
}


def spreadsheet_safe(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula.

    Text that already starts with an apostrophe gets one too, which makes the change reversible.
    """
    return "'" + text if _FORMULA.match(text) else text


def from_spreadsheet_safe(text: str) -> str:
    """The exact inverse of ``spreadsheet_safe``."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def one_line(text: str) -> str:
    """Replace line breaks and other control characters, which no table cell or label can hold, by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def latex(text: str) -> str:
    """LaTeX source that prints ``text`` in a table cell or a caption."""
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def markdown(text: str) -> str:
    """Markdown source that prints ``text`` in a table cell. An underscore inside a word needs no escape."""
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))
