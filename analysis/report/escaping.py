"""Keeps users' text as text in spreadsheets, LaTeX and Markdown. Jinja2 does it for HTML."""

import re
import unicodedata

from tabulate import LATEX_ESCAPE_RULES

from analysis.report.formatting import one_line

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
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"\dag{}",
}
_IN_THE_FONTS = frozenset("ßæÆœŒøØłŁ°µ€£§©¹²³½×\N{EM DASH}\N{RIGHT SINGLE QUOTATION MARK}“”…")  # noqa: RUF001
_ACCENTS = frozenset("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327")
_GREEK = (  # the first eleven have capitals of their own
    *("gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "upsilon", "phi", "psi", "omega"),
    *("alpha", "beta", "epsilon", "zeta", "eta", "iota", "kappa", "mu", "nu", "rho", "tau", "chi"),
)


def spreadsheet_safe(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula.

    Text that already starts with an apostrophe gets one too, which makes the change reversible.
    """
    return "'" + text if _FORMULA.match(text) else text


def from_spreadsheet_safe(text: str) -> str:
    """The exact inverse of ``spreadsheet_safe``."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def latex(text: str) -> str:
    """LaTeX source that prints ``text`` in a table cell or a caption."""
    characters = unicodedata.normalize("NFC", one_line(text))
    return "".join(_LATEX.get(each) or _printable(each) for each in characters)


def _printable(character: str) -> str:
    """pdflatex stops at a character that its default fonts lack, so such a one is shown by its code."""
    base, *marks = list(unicodedata.normalize("NFD", character))
    if character in _IN_THE_FONTS or (base.isascii() and set(marks) <= _ACCENTS and len(marks) <= 1):
        return character if character.isascii() or character <= "\u017e" else _LATEX.get(base, base)
    if base.isascii() and base.isalpha():
        return base
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        if name in (_GREEK if greek[1] == "SMALL" else _GREEK[:11]):
            return f"$\\{name if greek[1] == 'SMALL' else name.title()}$"
    return f"{{[}}U+{ord(character):04X}]"


def markdown(text: str) -> str:
    """Markdown source that prints ``text`` in a table cell. An underscore inside a word needs no escape."""
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))
