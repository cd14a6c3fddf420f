"""Numbers as text, with as many digits as their spread supports, and names that fit a label."""

import math
import re
from collections.abc import Iterable

import numpy as np

MINUS = "\N{MINUS SIGN}"
GAP = "\N{EN DASH}"


def decimals_for(means: Iterable[float], spreads: Iterable[float]) -> int:
    """Decimals for a column: two digits of the typical spread, or failing that three of the typical mean."""
    for values, digits in ((spreads, 2), (means, 3)):
        sizes = [abs(value) for value in values if math.isfinite(value) and abs(value) > 1e-14]
        if sizes:
            return max(0, digits - 1 - math.floor(math.log10(np.median(sizes))))
    return 2


def number(value: float, decimals: int, signed: bool = False) -> str:
    """Fixed-point text, or an exponent where that would be long. NaN is a dash."""
    if math.isnan(value):
        return GAP
    sign = "+" if signed else ""
    long = abs(value) >= 10.0 ** max(7 - decimals, 2) or (decimals > 7 and value != 0)
    text = f"{value:{sign}.2e}" if long else f"{value:{sign}z.{decimals}f}"
    return text.replace("-", MINUS)


def plus_minus(mean: float, spread: float, decimals: int) -> str:
    """``mean ± spread``, or the mean alone where there is no spread."""
    if math.isnan(mean) or math.isnan(spread):
        return number(mean, decimals)
    return f"{number(mean, decimals)} ± {number(spread, decimals)}"


def amount(value: float) -> str:
    """A count or a duration: thousands marks, and a decimal only where it matters."""
    if math.isnan(value):
        return GAP
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.1f}"


def counted(count: int, noun: str) -> str:
    """The count with its noun, in the plural where needed."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """Replace line breaks and other control characters, which no table cell or label can hold, by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def shortened(text: str, length: int = 18) -> str:
    """Give one line of at most ``length`` characters. The middle goes, since similar names differ at the ends."""
    text = one_line(text)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def probability(value: float) -> str:
    """A p-value. NaN is a dash."""
    return "< 0.001" if value < 0.001 else number(value, 3)


def ordinal(place: int) -> str:
    """Write 1st, 2nd, 3rd, 4th and so on."""
    return f"{place}{'th' if place % 100 // 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(place % 10, 'th')}"
