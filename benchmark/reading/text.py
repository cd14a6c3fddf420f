"""Names and labels: when two spellings are the same, which mean "missing", and how messages show them."""

import functools
import re
import unicodedata
from collections.abc import Sequence

MISSING = frozenset({"", "na", "n/a", "n.a", "nan", "nat", "null", "?", "#n/a", "<na>", "\\n"})
"""Keys of a missing value in any column."""

NO_VALUE = MISSING | {"none", "nil", "missing", "unknown", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}
NO_VALUE |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
"""Keys of a missing value among numbers or dates. Among labels, "none" and its like are labels."""

_INVISIBLE = re.compile("[\x00\u200b\u200e\u200f\u2060\ufeff]")
_WHOLE = re.compile(r"(-?[0-9]+)[.,]0{1,2}")


def tidy(text: str) -> str:
    """The text without padding, runs of spaces or invisible marks."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


@functools.lru_cache(1 << 14)
def key(text: str) -> str:
    """What all spellings of a name or label share.

    Case, padding, Unicode form, a full stop after a word, and 1.0 for 1 make no difference.
    """
    folded = unicodedata.normalize("NFKC", tidy(text)).casefold()
    if folded.endswith(".") and folded[-2:-1].isalpha():
        return folded[:-1]
    whole = _WHOLE.fullmatch(folded)
    return whole[1] if whole else folded


def label_order(label_key: str) -> tuple[bool, float, str]:
    """Sorts whole numbers by value, before all other labels."""
    whole = re.fullmatch(r"-?[0-9]+", label_key)
    return not whole, float(label_key) if whole else 0.0, label_key


def quote(text: str) -> str:
    """A user's text for a message: on one line, short, and with control characters escaped."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(map(quote, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"
